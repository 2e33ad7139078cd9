name: workspace
description: One model writes files in a git repository of the run's own, and another reads them.
workspace: {source: empty}

nodes:
  author:
    agent: llm://openai/gpt-5.4-mini
    workspace: write
    system_prompt: Write a short poem to poem.txt.
  reader:
    agent: llm://openai/gpt-5.4-mini
    workspace: read
    depends_on: [author]
    system_prompt: Read poem.txt, and review it.
