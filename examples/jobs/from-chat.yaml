# A chat with `binex mcp serve` can write this, when asked: "Make a workflow that drafts release notes from my commits."
# It calls validate_workflow, then save_workflow, which asks you, and then run_workflow.
name: release-notes
inputs:
  count: {type: number, default: 20, description: How many commits to read}
output: ${notes.result}
nodes:
  log: {agent: "shell://", command: "git log --format=%s -n ${user.count}"}
  notes:
    agent: llm://openai/gpt-5.4-mini
    system_prompt: Write release notes from these commits.
    inputs: {commits: "${log.stdout}"}
