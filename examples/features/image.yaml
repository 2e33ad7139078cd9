name: image
description: A picture made in Python goes to a model that can see.

nodes:
  paint:
    agent: local://shop.swatch
  describe:
    agent: llm://openai/gpt-5.4-mini
    depends_on: [paint]
    system_prompt: Name the colour.
