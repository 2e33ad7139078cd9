name: tools
description: A model that calculates, and looks up prices in Python.

nodes:
  quote:
    agent: llm://openai/gpt-5.4-mini
    system_prompt: Work out the total of the order. Use the tools for every price and sum.
    inputs:
      order: 3 pears and 2 figs
    tools:
      - builtin://calculator
      - python://shop.price_of
