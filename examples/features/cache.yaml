name: cache
description: The first node is paid for once, however often this runs.

nodes:
  facts:
    agent: llm://openai/gpt-5.4-mini
    system_prompt: List five facts about otters.
    cache: true
  quiz:
    agent: llm://openai/gpt-5.4-mini
    depends_on: [facts]
    system_prompt: Make a quiz question of one fact.
