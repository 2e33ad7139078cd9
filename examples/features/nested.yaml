name: nested
description: Runs another workflow as one node, under this one's budget.
budget: {max_cost: 0.05, policy: stop}

nodes:
  tour:
    agent: workflow://foreach.yaml
  postcard:
    agent: llm://openai/gpt-5.4-mini
    depends_on: [tour]
    system_prompt: Write a postcard from the tour.
