# binex run -q summarise.yaml --var notes=notes
name: summarise
description: Summarises each file of a folder, and then all of them.
inputs:
  notes: {type: files, description: "A folder, or a pattern such as notes/*.md"}
output: ${whole.result}
nodes:
  each:
    agent: llm://openai/gpt-5.4-mini
    foreach: ${user.notes}
    system_prompt: Summarise ${item.name} in one sentence.
    inputs: {text: "${item.content}"}
  whole:
    agent: llm://openai/gpt-5.4-mini
    system_prompt: Join these into one paragraph.
    inputs: {summaries: "${each.result.results}"}
