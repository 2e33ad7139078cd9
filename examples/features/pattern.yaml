name: pattern
description: Three debaters and a judge, for two rounds.

nodes:
  decide:
    pattern: debate
    agent: llm://openai/gpt-5.4-mini
    inputs:
      question: Should a small team keep one repository?
    config: {agents: 3, rounds: 2}
