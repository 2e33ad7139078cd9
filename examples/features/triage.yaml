name: triage
description: Structured output, with repair, an assertion, and a branch on one of its fields.

nodes:
  triage:
    agent: llm://openai/gpt-5.4-mini
    system_prompt: Classify the bug report.
    inputs:
      report: The app deletes all my files when I save.
    output_schema:
      type: object
      required: [severity, summary]
      properties:
        severity: {enum: [low, high]}
        summary: {type: string, maxLength: 200}
    repair: {max_attempts: 2}
    assertions:
      - max_length: 1000

  page:
    agent: llm://openai/gpt-5.4-mini
    depends_on: [triage]
    when: ${triage.result.severity} == high
    system_prompt: "Write a one-line alert about: ${triage.result.summary}"
