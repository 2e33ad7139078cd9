# binex run fix.yaml
name: fix
description: Edits a copy of `repo` until its tests pass, and fails after four tries.
workspace: {source: copy, path: repo}
output: ${test.stdout}
nodes:
  edit:
    agent: llm://openai/gpt-5.4-mini
    system_prompt: Fix greet.sh so that test.sh passes. Do not change the test.
    tools: [builtin://read_file, builtin://write_file]
    workspace: write
  test:
    agent: shell://
    depends_on: edit
    command: sh test.sh 2>&1
    ok_codes: [0, 1]
    workspace: read
    back_edge: {target: edit, when: "${test.code} != 0", max_iterations: 3, on_limit: fail}
