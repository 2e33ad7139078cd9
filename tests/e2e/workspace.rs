use serde_json::{Value, json};

use crate::harness::{Mock, Reply, Runnable, World, assert_has, eventually};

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
    for (path, text) in &[("steps.py", STEPS), ("seed/log", "0"), ("seed/.env", "KEY=1")] {
        world.write(path, text);
    }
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

fn with_files(workflow: &str) -> World {
    let world = World::with(workflow);
    world.copy("tests/e2e/python/workspace", "");
    world
}

/// A node that runs a shell script in the workspace, and gives what it prints.
fn script(access: &str, script: &str, more: &str) -> String {
    format!("{{agent: local://files.run, workspace: {access}, config: {{script: {}}}{more}}}", json!(script))
}

fn shell(world: &World, script: &str) -> String {
    let script = format!("git() {{ command git -c user.name=t -c user.email=t@t \"$@\"; }}; {script}");
    world.program("sh").args(["-ec", &script]).outcome().exits(0).stdout
}

fn file_of(world: &World, run: &Value, name: &str) -> String {
    world.read(&format!("../home/workspaces/{}/{name}", run["run_id"].as_str().unwrap()))
}

/// Writer `a` reads a file and waits for an approval. Writer `b` edits the file. Then `a` writes back its own edit.
fn write_stale_content(edit_of_b: &'static str) -> (World, Value) {
    let model = Mock::new(move |request| {
        let results = request.body["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
        let results = Vec::from_iter(results.map(|message| message["content"].as_str().unwrap()));
        let write = |old: &str, new: &str| json!({"path": "f", "content": results[0].replace(old, new)}).to_string();
        match (request.said("system").as_str(), results.len()) {
            (_, 0) => Reply::calls(request, &[("read_file", r#"{"path": "f"}"#)]),
            ("a", 1) => Reply::calls(request, &[("calculator", r#"{"expression": "1"}"#)]),
            ("a", 2) => Reply::calls(request, &[("write_file", &write("one", "A"))]),
            ("b", 1) => Reply::calls(request, &[("write_file", &write(edit_of_b, "B"))]),
            _ => Reply::text(request, "done"),
        }
    });
    let workflow = "workspace: seed
nodes:
  a: {agent: MODEL, system_prompt: a, workspace: write, tools: [{tool: builtin://calculator, approve: true}]}
  b: {agent: MODEL, system_prompt: b, workspace: write}";
    let world = World::with_model(&model, workflow);
    world.write("seed/f", "one\ntwo\nthree\n");
    world.binex("run w.yaml").exits(3);
    assert_eq!(world.node("b")["status"], "completed");
    world.kill_daemon();
    world.binex("answer latest a yes").exits(0);
    let run = world.binex("wait latest --json").json();
    (world, run)
}

#[test]
fn a_writer_that_paused_is_merged_with_what_came_meanwhile() {
    let (world, run) = write_stale_content("three");
    assert_eq!((&run["status"], file_of(&world, &run, "f").as_str()), (&json!("completed"), "A\ntwo\nB\n"));
}

#[test]
fn a_writer_that_paused_fails_on_a_conflict_and_the_other_stands() {
    let (world, run) = write_stale_content("one");
    assert_eq!((&run["status"], file_of(&world, &run, "f").as_str()), (&json!("failed"), "B\ntwo\nthree\n"));
    assert_has(&world.node("a")["error"], "its changes to `f` conflict with those that another writer made");
}

#[test]
fn a_replay_reuses_a_writer_only_without_the_changes_of_one_that_runs_again() {
    let append = |node: &str, file: &str| script("write", &format!("echo {node} >> {file}; cat {file}"), "");
    let nodes = format!("{{a: {}, b: {}, c: {}}}", append("a", "log"), append("b", "other"), append("c", "other"));
    let world = with_files(&format!("workspace: {{}}\nnodes: {nodes}"));
    world.json("run w.yaml");
    let replay = world.json("replay latest --from a");
    assert_eq!([file_of(&world, &replay, "log"), file_of(&world, &replay, "other")], ["a\n", "b\nc\n"]);
    world.binex("replay latest --from b").exits(1).says("`c` cannot be reused: its changes to `other` build on");
}

#[test]
fn a_rollback_and_a_replay_bring_back_every_byte() {
    let world = with_files(
        "workspace: {}
nodes:
  make: {agent: local://files.make_odd_files, workspace: write}
  spoil: {agent: local://files.spoil_once, workspace: write, depends_on: make, retry_policy: {max_retries: 2}}
  look: {agent: local://files.describe, workspace: read, depends_on: spoil}",
    );
    let run = world.json("run w.yaml");
    let made = world.node("make")["outputs"][0]["content"].clone();
    assert_has(&world.node("spoil")["attempts"][0]["error"], "spoilt");
    assert!(made.to_string().contains("'app/.git/HEAD'") && made.to_string().contains("'empty/inner'"), "{made}");
    assert_eq!((&run["output"]["look"], history(&world, &run).as_str()), (&made, "workspace: baseline\nnode: make\n"));
    assert_eq!(world.json("replay latest --from look")["output"]["look"], made);
}

#[test]
fn a_copy_is_exact_and_writable_and_no_link_leads_out_of_it() {
    let check =
        "echo new > absolute; echo new > outside; echo new > climbs; ls -ld dir dir/f | cut -c1-10; cat dir/f dos";
    let node = script("write", check, ", depends_on: first");
    let world = with_files(&format!("workspace: seed\nnodes: {{first: {}, a: {node}}}", script("write", "true", "")));
    shell(
        &world,
        r"echo old > mine; mkdir -p seed/dir; cd seed; echo old > dir/f; echo '* text=auto' > .gitattributes
        printf 'x\r\ny' > dos; ln -s $PWD/dir/f absolute; ln -s $PWD/../mine outside; ln -s dir/../../mine climbs
        chmod 444 dir/f; chmod 555 dir",
    );
    let outcome = world.binex("run w.yaml").exits(0);
    outcome.says("left out of the workspace: `climbs` (a link that leads outside), `outside` (a link");
    assert_eq!(world.node("a")["outputs"][0]["content"], "drwxr-xr-x\n-rw-r--r--\nnew\nx\r\ny");
    assert_eq!(shell(&world, "chmod 755 seed/dir; cat mine seed/dir/f"), "old\nold\n");
}

/// Whether a text is in any file of the home, or in any object of a workspace's repository.
fn is_kept(world: &World, text: &str) -> bool {
    let objects = shell(
        world,
        "for w in ../home/workspaces/*; do git -C $w cat-file --batch --batch-all-objects; done | tr -cd ' -~'",
    );
    objects.contains(text) || !world.files_holding(text).is_empty()
}

#[test]
fn no_secret_comes_in_with_a_copy_or_with_a_clones_history() {
    let node = script("read", "echo $(ls -A) $(git log --format=%s)", "");
    let world = with_files(&format!("workspace: {{source: '${{user.source}}', path: seed}}\nnodes: {{a: {node}}}"));
    world.write(".env", "SERVICE_TOKEN=S3cret-of-the-run");
    world.write("seed/code", "plain");
    let run = |source: &str| world.binex(&format!("run w.yaml --var source={source}")).exits(0);
    shell(&world, "cd seed; git init -q");
    run("git").says(".git workspace: baseline");
    shell(&world, "cd seed; git add .; git commit -qm first; echo S3cret-of-the-run | git hash-object -w --stdin");
    run("git").says(".git code workspace: baseline first");

    world.write("seed/prod.env", "A=S3cret-in-env");
    world.write("seed/.npmrc", "_authToken=S3cret-in-npmrc");
    world.write("seed/notes.txt", "use S3cret-of-the-run");
    world.write("seed/other.yaml", "nodes:\n  a: {agent: llm://x, config: {api_key: S3cret-literal}}");
    shell(&world, "cd seed; git add .; git commit -qm second");
    for source in ["copy", "git"] {
        run(source)
            .says("`.npmrc` (private by its name), `notes.txt` (holds SERVICE_TOKEN), `other.yaml` (holds an `api_key`), `prod.env`")
            .says(".git code workspace: baseline\n");
    }
    shell(&world, "cd seed; git rm -q prod.env .npmrc notes.txt other.yaml; git commit -qm third");
    run("git").says("left out of the workspace: the repository's history");
    assert!(is_kept(&world, "plain") && !is_kept(&world, "S3cret"));
}

#[test]
fn a_writer_that_leaves_a_secret_fails_and_none_of_it_is_kept() {
    let node = script("write", "printenv SERVICE_TOKEN > settings", "");
    let world = with_files(&format!("workspace: {{}}\nnodes: {{a: {node}}}"));
    world.write(".env", "SERVICE_TOKEN=S3cret-of-the-run");
    world.binex("run w.yaml").exits(1).says("it wrote the secret SERVICE_TOKEN into `settings`");
    assert!(!is_kept(&world, "S3cret"));
}

#[test]
fn what_a_reader_writes_no_other_node_sees() {
    let reader = "{agent: local://files.write_beside_another, workspace: read, depends_on: first}";
    let (first, last) = (script("write", "touch shared", ""), script("read", "ls; touch last", ", depends_on: [a, b]"));
    let world =
        with_files(&format!("workspace: {{}}\nnodes: {{first: {first}, a: {reader}, b: {reader}, last: {last}}}"));
    let run = world.json("run w.yaml");
    for node in ["a", "b"] {
        assert_eq!(world.node(node)["outputs"][0]["content"], json!([".git", node, "shared"]));
    }
    assert_eq!(run["output"]["last"], "shared");
    eventually("only the commits' files are left", || {
        shell(&world, "cd ../home/workspaces; ls | wc -l; ls *").split_whitespace().eq(["1", "shared"])
    });
}

#[test]
fn a_retry_does_not_begin_while_the_stopped_attempt_can_still_write() {
    let world = with_files(
        "workspace: {}
nodes:
  a: {agent: local://files.write_while_stopping, workspace: write, deadline_ms: 3000, retry_policy: {max_retries: 2}}",
    );
    assert_eq!(world.json("run w.yaml")["output"]["a"], json!([".git"]));
}

#[test]
fn the_shell_tool_cannot_search_a_private_file() {
    let model = Mock::caller(&[("shell_command", json!({"command": "grep -rl needle src"}))]);
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL, tools: [builtin://shell_command]}}");
    for name in ["plain", "Prod.ENV", ".pypirc", "server.key", "gateway.yaml"] {
        world.write(&format!("src/{name}"), "needle");
    }
    world.json("run w.yaml");
    assert_eq!(world.tool_results("a"), ["src/plain\n"]);
}
