# binex run examples/gateway/research.yaml --var question='Why is the sky blue?'
name: research
description: Asks whichever healthy agent can do research
nodes:
  answer:
    agent: a2a://research
    inputs:
      question: ${user.question}
