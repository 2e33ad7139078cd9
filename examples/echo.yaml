# Needs no model and no key:  binex run examples/echo.yaml
name: echo
description: A diamond of built-in echo nodes
nodes:
  start:
    agent: local://echo
  left:
    agent: local://echo
    depends_on: [start]
  right:
    agent: local://echo
    depends_on: [start]
  join:
    agent: local://echo
    depends_on: [left, right]
