name: foreach
description: One worker for each item of a list.

nodes:
  plan:
    agent: llm://openai/gpt-5.4-mini
    system_prompt: List three cities, as a JSON array of objects with a `name`.
  visit:
    agent: llm://openai/gpt-5.4-mini
    foreach: plan
    item_key: $.name
    max_parallel: 2
    system_prompt: Name one sight in ${item.name}.
  guide:
    agent: llm://openai/gpt-5.4-mini
    system_prompt: "Make a day's tour of these: ${visit.result.results}"
