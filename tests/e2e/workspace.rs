use serde_json::{Value, json};

use crate::harness::{Mock, Runnable, World};

const STEPS: &str = "from pathlib import Path
def add(task, artifacts):
    root = Path(task.config['_workspace_root'])
    (root / '.git/hooks').mkdir(exist_ok=True)
    (root / '.git/hooks/pre-commit').write_text('#!/bin/sh\\nexit 1')
    (root / '.git/hooks/pre-commit').chmod(0o755)
    with open(root / 'log', 'a') as log: log.write(task.node_id)
    if task.node_id == 'b' and task.attempt == 1: raise OSError('once')
    return (root / 'log').read_text() + ' ' + ' '.join(sorted(path.name for path in root.iterdir()))";

fn history(world: &World, run: &Value) -> String {
    let folder = world.home.join("workspaces").join(run["run_id"].as_str().unwrap());
    world.program("git").args(["log", "--reverse", "--format=%s"]).current_dir(folder).outcome().exits(0).stdout
}

#[test]
fn each_writer_is_a_commit_and_a_failed_attempt_leaves_nothing() {
    let node = |more| format!("{{agent: local://steps.add, workspace: write, retry_policy: {{max_retries: 2}}{more}}}");
    let world = World::with(&format!("workspace: seed\nnodes: {{a: {}, b: {}}}", node(""), node(", depends_on: a")));
    [("steps.py", STEPS), ("seed/log", "0"), ("seed/.env", "KEY=1")]
        .iter()
        .for_each(|(path, text)| world.write(path, text));
    let run = world.json("run w.yaml");
    assert_eq!(
        (&run["output"]["b"], history(&world, &run).as_str()),
        (&json!("0ab .git log"), "workspace: baseline\nnode: a\nnode: b\n")
    );
    for _ in 0..2 {
        assert_eq!(world.json("replay latest --from b")["output"], run["output"]);
    }
    assert_eq!((&world.json("clean workspaces")["removed"], world.read("seed/log").as_str()), (&json!(3), "0"));
    world.binex("replay latest --from b").exits(1).says("cleaned away");
}

#[test]
fn a_reader_of_a_clone_cannot_write() {
    let model = Mock::caller(&[
        ("list_files", json!({})),
        ("write_file", json!({"path": "x", "content": ""})),
        ("read_file", json!({"path": ".git/HEAD"})),
    ]);
    let world = World::with_model(
        &model,
        "workspace: {source: git, path: repo, ref: first}\nnodes: {a: {agent: MODEL, workspace: read, tools: [builtin://write_file]}}",
    );
    world.write("repo/src/one", "1");
    let script = "cd repo; git init -q; git config user.name t; git config user.email t@t; git add .; git commit -qm 1; git tag first; touch two; git add .; git commit -qm 2";
    world.program("sh").args(["-ec", script]).outcome().exits(0);
    world.json("run w.yaml");
    assert_eq!(
        world.tool_results("a"),
        ["src/one", "Error: there is no tool `write_file`", "Error: `.git/HEAD` is off limits"]
    );
}

#[test]
fn an_approval_keeps_the_changes_before_it_and_the_order_after_it() {
    let model = Mock::caller(&[
        ("shell_command", json!({"command": "touch made"})),
        ("write_file", json!({"path": "f", "content": ""})),
        ("list_files", json!({})),
    ]);
    let world = World::with_model(
        &model,
        "workspace: {}\nnodes: {a: {agent: MODEL, workspace: write, tools: [builtin://shell_command, {tool: builtin://write_file, approve: true}]}}",
    );
    world.command("run w.yaml").env("BINEX_SHELL_ALLOW", "touch").fed("y\n").exits(0);
    assert_eq!(world.tool_results("a")[2], "f\nmade");
}
