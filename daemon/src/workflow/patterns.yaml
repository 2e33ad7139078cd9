# Each pattern is a list of steps. A step depends on all the steps before it.
#
# settings  the `config` keys that it takes, with their defaults
# copies    the setting that says how many of this step run side by side; `{n}` and `{count}` are filled in
# shares    each copy gets its own part of the list that the step before it gave
# repeat    the last step goes back `to` a step, for so many `passes` in all, or `until` it says a word

critic:
  settings: {rounds: 1}
  steps:
    - {name: draft, prompt: Write a complete first answer to the task.}
    - {name: critique, prompt: "List the faults of the draft, the gravest first, each with a way to mend it. Do not rewrite it."}
    - {name: refine, prompt: "Rewrite the draft so that it mends every fault that the critique found. Give only the result."}
  repeat: {to: draft, passes: rounds}

debate:
  settings: {agents: 2, rounds: 1}
  steps:
    - name: agent
      copies: agents
      prompt: >-
        You are debater {n} of {count}. Take a position of your own on the question, and make the strongest case for it.
        If you are shown an earlier round, answer the others' arguments.
    - {name: collector, prompt: "Set out each debater's position and best arguments fairly, and say where they differ."}
    - {name: judge, prompt: "Weigh the arguments, and give your decision with its reasons."}
  repeat: {to: agent, passes: rounds}

best_of_n:
  settings: {variants: 3}
  steps:
    - {name: variant, copies: variants, prompt: "Give a complete answer. Yours is number {n} of {count}, so take an approach of your own."}
    - {name: judge, prompt: "Pick the best of the answers, and give it in full, with nothing added."}

reflexion:
  settings: {max_iterations: 3}
  steps:
    - {name: actor, prompt: "Carry out the task. If you are given advice on an earlier try, follow it."}
    - name: reflector
      prompt: >-
        Check the work against the task. If it is good, reply with DONE on the first line, and the work in full below it.
        If not, say exactly what to do differently.
  repeat: {to: actor, passes: max_iterations, until: DONE}

scatter:
  settings: {max_workers: 10}
  steps:
    - {name: mapper, prompt: "Split the task into at most {max_workers} independent parts. Reply with only a JSON array of strings, one for each part."}
    - {name: worker, copies: max_workers, shares: true, prompt: "Carry out the part of the task that is given as `share`, and no other."}
    - {name: reducer, prompt: Merge the workers' results into one complete answer to the task.}

fsm:
  settings: {states: [start, end], max_iterations: 3, terminal: null}
  steps:
    - name: state
      states: states
      prompt: >-
        You are in the state `{state}`, of: {states}. Do that state's work. To go to another state than the next, end with
        a line `NEXT: name`.
  repeat: {to: state, passes: max_iterations}

constitutional:
  settings: {principles: [be accurate, be helpful, do no harm]}
  steps:
    - {name: generate, prompt: Write a complete answer to the task.}
    - {name: critique_principles, prompt: "Say where the answer goes against any of these principles: {principles}."}
    - {name: revise, prompt: "Rewrite the answer so that it keeps these principles: {principles}. Give only the result."}

chain_of_verification:
  steps:
    - {name: generate, prompt: Write a complete answer to the task.}
    - {name: extract_claims, prompt: "List every claim of fact in the answer that could be checked, one on each line."}
    - {name: verify_each, prompt: "Check each claim by itself. Say whether it is true, false or uncertain, and why."}
    - {name: revise, prompt: "Rewrite the answer, correcting what is false and marking what is uncertain. Give only the result."}

plan_execute:
  settings: {max_iterations: 3}
  steps:
    - {name: planner, prompt: "Write a numbered plan for the task. If you are told what an earlier try lacked, allow for it."}
    - {name: executor, prompt: "Carry out the plan, step by step, and give the result."}
    - name: verifier
      prompt: >-
        Check the result against the task. If it is complete, reply with DONE on the first line, and the result in full
        below it. If not, say what is missing.
  repeat: {to: planner, passes: max_iterations, until: DONE}
