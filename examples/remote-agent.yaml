# binex run examples/remote-agent.yaml --var agent=http://localhost:9001 --var question='Why is the sky blue?'
name: remote-agent
description: Two calls to a remote agent, with a deadline and retries
defaults:
  deadline_ms: 30000
  retry_policy: {max_retries: 3}
nodes:
  research:
    agent: a2a://${user.agent}
    inputs:
      question: ${user.question}
  send:
    agent: a2a://${user.agent}
    depends_on: [research]
    # After a crash a person decides whether to send again.
    on_interrupt: hold
