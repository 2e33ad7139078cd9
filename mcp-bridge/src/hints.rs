//! The daemon words its advice for a terminal. A model has no terminal, so each command becomes the call that does
//! the same.

const PROGRAM: &str = "binex ";

/// Rewords the commands in a piece of advice. A command stands in backticks, or after a colon at the end of the text.
pub(crate) fn for_a_model(advice: &str) -> String {
    if advice.contains("`binex runs --all`") {
        return "start one with run_workflow".into();
    }
    if advice.contains("`binex artifacts list") {
        return "debug_node gives the ids of a node's artifacts".into();
    }
    let (body, last_command) = match advice.rsplit_once(&format!(": {PROGRAM}")) {
        Some((body, command)) if !command.contains('\n') => (body, Some(command)),
        _ => (advice, None),
    };
    let mut reworded = String::new();
    let mut rest = body;
    while let Some((before, after)) = rest.split_once(&format!("`{PROGRAM}"))
        && let Some((command, after)) = after.split_once('`')
    {
        reworded += before;
        reworded += &call_for(command, advice);
        rest = after;
    }
    reworded += rest;
    if let Some(command) = last_command {
        reworded += &format!(": {}", call_for(command, advice));
    }
    reworded
}

/// The tool call that does what a command does. `command` is without the program's name, and `advice` is the whole text
/// in which it stands.
fn call_for(command: &str, advice: &str) -> String {
    let words: Vec<_> = command.split_whitespace().collect();
    match words[..] {
        ["runs", ..] => "list_runs".into(),
        ["list", ..] => "list_workflows".into(),
        ["diff", ..] => "diff_runs".into(),
        ["eval", "run", ..] => "eval_run".into(),
        ["resume"] => "resume_run".into(),
        ["resume", run] => format!("resume_run(run_id: '{run}')"),
        ["cancel", run] => format!("cancel_run(run_id: '{run}')"),
        ["diagnose", run] => format!("diagnose_run(run_id: '{run}')"),
        ["attach", run] if advice.contains("answer") => format!("answer_prompt(run_id: '{run}')"),
        ["status" | "attach" | "wait" | "debug", run] => format!("get_run_status(run_id: '{run}')"),
        ["trace", "node", run, ..] => format!("debug_node(run_id: '{run}', node_id: '{}')", node_after(run, command)),
        ["replay", run, "--only", ..] => {
            format!("replay_node(run_id: '{run}', node_id: '{}')", node_after("--only", command))
        }
        ["replay", run, "--from", ..] => {
            format!("replay_node(run_id: '{run}', node_id: '{}', downstream: true)", node_after("--from", command))
        }
        ["replay", run, ..] => format!("replay_node(run_id: '{run}', node_id: the first to run, downstream: true)"),
        _ => format!("`{PROGRAM}{command}` (for the person, in a terminal)"),
    }
}

/// The node id that follows a word of a command. The id comes last, and is quoted if it holds spaces.
fn node_after<'a>(word: &str, command: &'a str) -> &'a str {
    match command.split_once(word) {
        Some((_, node)) => node.trim().trim_matches(['\'', '"']),
        None => "",
    }
}

#[cfg(test)]
mod tests {
    use super::for_a_model;

    #[test]
    fn commands_become_calls() {
        for (advice, reworded) in [
            (
                "`binex attach r` follows it, and `binex cancel r` ends it",
                "get_run_status(run_id: 'r') follows it, and cancel_run(run_id: 'r') ends it",
            ),
            ("To answer: binex attach r", "To answer: answer_prompt(run_id: 'r')"),
            (
                "Mend `a b`, then: binex replay run_1 --from 'a b'",
                "Mend `a b`, then: replay_node(run_id: 'run_1', node_id: 'a b', downstream: true)",
            ),
            ("`binex freeze` it again", "`binex freeze` (for the person, in a terminal) it again"),
            ("did you mean `b`?", "did you mean `b`?"),
        ] {
            assert_eq!(for_a_model(advice), reworded);
        }
    }
}
