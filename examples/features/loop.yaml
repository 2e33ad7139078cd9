name: loop
description: Rewrites until the editor is content.

nodes:
  write:
    agent: llm://openai/gpt-5.4-mini
    system_prompt: Write a slogan for a bakery.
  edit:
    agent: llm://openai/gpt-5.4-mini
    depends_on: [write]
    system_prompt: Reply GOOD if the slogan is, or else say what to change.
    back_edge:
      target: write
      when: not ${edit.result} contains GOOD
      max_iterations: 3
