# binex run -q triage.yaml --var tickets=tickets.csv
name: triage
description: Names a team for each ticket of a spreadsheet that is not low in priority.
inputs:
  tickets: {type: table, description: "One row a ticket, with `text` and `priority`"}
  teams: {type: string, default: "billing, shipping, support"}
output: ${team.result.items}
nodes:
  team:
    agent: llm://openai/gpt-5.4-mini
    foreach: ${user.tickets}
    when: ${item.priority} != low
    system_prompt: "Name one of these teams for the ticket: ${user.teams}"
    inputs: {ticket: "${item.text}"}
