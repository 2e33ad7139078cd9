# binex run examples/debate.yaml --var model=openai/gpt-5.4-mini
name: debate
description: A question, two models in parallel, a summary and an approval
budget: {max_cost: 0.50, policy: stop}
nodes:
  topic:
    agent: human://input
    system_prompt: What shall we debate?
  pro:
    agent: llm://${user.model}
    system_prompt: Argue in favour, in two sentences.
    inputs:
      topic: ${topic.answer}
  con:
    agent: llm://${user.model}
    system_prompt: Argue against, in two sentences.
    inputs:
      topic: ${topic.answer}
  summary:
    agent: llm://${user.model}
    system_prompt: file://prompts/summary.md
    depends_on: [pro, con]
    retry_policy: {max_retries: 2}
  review:
    agent: human://approve
    system_prompt: Publish this summary?
    depends_on: [summary]
  publish:
    agent: human://output
    system_prompt: Published
    depends_on: [review]
    when: ${review.decision} == approved
    inputs:
      summary: ${summary.text}
