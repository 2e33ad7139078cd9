name: NAME
nodes:
  ask:
    agent: a2a://http://127.0.0.1:9001
    inputs:
      greeting: Hello
