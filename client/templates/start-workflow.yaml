name: first-workflow
description: Drafts a note, and publishes it if you approve.

nodes:
  draft:
    # To have a model write it, put a key in .env and use llm://openai/gpt-5.4-mini.
    agent: local://steps.draft
    system_prompt: Write two sentences on the topic.
    inputs:
      topic: ${user.topic}

  review:
    agent: human://approve
    depends_on: [draft]
    back_edge:
      target: draft
      when: ${review.decision} == rejected

  publish:
    agent: local://steps.publish
    depends_on: [review]
    when: ${review.decision} == approved
    inputs:
      text: ${draft.result}
