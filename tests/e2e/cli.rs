use insta::assert_snapshot;
use serde_json::json;

use crate::harness::{Mock, Reply, Runnable, World, masked};

const ECHO: &str = "nodes:\n  a: {agent: local://echo}\n  b: {agent: local://echo, depends_on: [a]}";

#[test]
fn hello_works_in_an_empty_home() {
    let _masked = masked();
    assert_snapshot!(World::new().binex("hello").shown(), @r#"
    exit 0
    --- stderr
    --- stdout
    greeter: Hello from Binex!
    responder: {"greeter":"Hello from Binex!"}

    Run completed (2/2 nodes)
    Run ID: run_ID

    Next: `binex trace node latest responder`, or `binex run FILE` for a workflow of your own.
    "#);
}

#[test]
fn a_failed_run_says_where_and_what_it_blocked() {
    let _masked = masked();
    let agent = Mock::new(|_| Reply::error(500, "\u{1b}[2Jout of coffee"));
    let world = World::with(&format!(
        "nodes:
  a: {{agent: local://echo}}
  b: {{agent: 'a2a://{}', depends_on: [a]}}
  c: {{agent: local://echo, depends_on: [b]}}",
        agent.url
    ));
    assert_snapshot!(world.binex("run w.yaml").shown(), @r#"
    exit 1
    --- stderr
    ▸ a  started
    ✓ a  TIME
    ▸ b  started
    ✗ b  failed: the agent answered 500 Internal Server Error: {"error":{"message":"\u001b[2Jout of coffee"}}
    - c  blocked: `b` failed
    `binex diagnose run_ID` says why, and what to do.
    --- stdout

    Run ID: run_ID
    Workflow: test
    Status: failed
    Nodes: 1/3 completed, 1 failed, 1 blocked
    Cost: $0.0000
    "#);
    assert_eq!(world.node("c")["reason"], "`b` failed");
    world.binex("status latest").exits(0).says("blocked");
}

#[test]
fn an_invalid_workflow_shows_snippets_and_starts_nothing() {
    let _masked = masked();
    let world = World::with("nodes:\n  a:\n    agent: local://echo\n    dependson: [b]\n    cache: maybe\n");
    assert_snapshot!(world.binex("run w.yaml").shown(), @r#"
    exit 2
    --- stderr
    error: unknown key `dependson`
     --> w.yaml:5:5
      |
    5 |     dependson: [b]
      |     ^^^^^^^^^
      |
      = hint: did you mean `depends_on`?

    error: expected true or false, found `maybe`
     --> w.yaml:6:12
      |
    6 |     cache: maybe
      |            ^^^^^

    Error: w.yaml has 2 errors
    --- stdout
    "#);
    let validation = world.binex("validate w.yaml --json").exits(2).json();
    assert_eq!((&validation["valid"], validation["errors"].as_array().unwrap().len()), (&json!(false), 2));
    assert_eq!(world.json("runs"), json!([]));
    assert_eq!(world.binex("run nowhere.yaml --json").exits(2).json()["code"], "file_not_found");
    assert_eq!(world.binex("run w.yaml --var x --json").exits(2).json()["code"], "invalid_input");
}

#[test]
fn a_hundred_errors_all_arrive() {
    let nodes: String = (0..150).map(|n| format!("  n{n}: {{agent: local://echo, depends_on: [gone{n}]}}\n")).collect();
    World::with(&format!("nodes:\n{nodes}")).binex("run w.yaml").exits(2).says("`gone99`").says("50 more problems");
}

#[test]
fn json_holds_the_run_and_its_output() {
    let world = World::with(&format!("budget: {{max_cost: 2}}\n{ECHO}"));
    let run = world.json("run w.yaml -v");
    assert_eq!(run["output"], json!({"b": {"art_a": {"msg": "no input"}}}));
    assert_eq!(run["artifacts"][0], json!({"node": "a", "type": "result", "content": {"msg": "no input"}}));
    assert_eq!(
        (&run["status"], &run["total_nodes"], &run["remaining_budget"]),
        (&json!("completed"), &json!(2), &json!(2.0))
    );
    assert_eq!(run["workflow_path"], json!(world.project.join("w.yaml")));
    assert_eq!(world.node("b")["input_artifact_refs"], world.node("a")["output_artifact_refs"]);
    let validation = world.json("validate w.yaml");
    assert_eq!((&validation["edge_count"], &validation["agents"]), (&json!(1), &json!(["local://echo"])));
}

#[test]
fn latest_and_lists_keep_to_the_project_while_an_id_works_anywhere() {
    let world = World::with(ECHO);
    world.write("../other/w.yaml", &format!("name: other\n{ECHO}"));
    let id = world.detach();
    let elsewhere = |arguments: &str| world.command(arguments).current_dir(world.project.join("../other")).outcome();
    elsewhere("status latest").exits(1).says("no runs yet");
    elsewhere("run w.yaml").exits(0);
    assert_eq!(world.json("status latest")["run_id"], id);
    // Runs that start in one burst share their first digits.
    assert_eq!(elsewhere(&format!("wait {} --json", &id[..14])).exits(0).json()["run_id"], id);
    let count = |arguments| world.json(arguments).as_array().unwrap().len();
    assert_eq!(
        [count("runs"), count("runs --all"), count("runs --all --workflow other"), count("runs --status failed")],
        [1, 2, 1, 0]
    );
    world.binex("status run_000000000000").exits(1).says("Run 'run_000000000000' not found");
    world.binex("trace node latest bb").exits(1).says("did you mean `b`?");
}

#[test]
fn list_finds_workflows_and_passes_over_dependencies() {
    let world = World::with(ECHO);
    world.write("deep/er/x.json", r#"{"nodes": {"a": {}}}"#);
    world.write("compose.yaml", "services: {nodes: 1}");
    for hidden in ["deep/node_modules/w.yaml", ".git/w.yaml"] {
        world.write(hidden, ECHO);
    }
    let found = world.json("list");
    let names: Vec<_> = found["local"].as_array().unwrap().iter().map(|entry| &entry["name"]).collect();
    assert_eq!(names, ["x", "test"]);
}

#[test]
fn files_from_windows_give_the_same_request() {
    let agent = Mock::agent();
    let world = World::new();
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let workflow = "name: 1.10\nnodes:\n  é:\n    agent: a2a://${env.AGENT}\n    system_prompt: file://p.md\n";
    world.write("flows/w.YML", &windows(workflow));
    world.write("flows/p.md", &windows("Très ${user.how}\nbien"));
    world.write(".env", &windows(&format!("AGENT={}\n", agent.url)));
    assert_eq!(world.json("run flows/w.YML --var how=a=b")["workflow_name"], "1.10");
    assert_eq!(agent.seen_at("/execute")[0].body["system_prompt"], "Très a=b\nbien");
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let agent = Mock::new(|_| Reply::artifact("\u{1b}]0;title\u{7}text"));
    let world = World::with(&format!("nodes:\n  a: {{agent: 'a2a://{}'}}", agent.url));
    for command in ["run w.yaml", "trace node latest a"] {
        let shown = world.binex(command).exits(0).says("\\u{1b}]0;title");
        assert!(!shown.shown().contains(['\u{1b}', '\u{7}']));
    }
}

#[test]
fn limits_are_named_and_can_be_raised() {
    let world = World::with(ECHO);
    world.write("../home/config.yaml", "limits: {nodes: 1, file_mb: 1}");
    world.binex("run w.yaml").exits(2).says("more nodes than the limit of 1");
    world.write("big.yaml", &"#".repeat(2 << 20));
    world.binex("validate big.yaml").exits(2).says("limits.file_mb");
    world.write("../home/config.yaml", "limits: {nodse: 2}");
    world.binex("run w.yaml").exits(2).says("did you mean `nodes`?");
    world.write("../home/config.yaml", "limits: {nodes: 2}");
    world.binex("run w.yaml").exits(0);
}

#[test]
fn an_unrelated_key_gets_no_hint() {
    let world = World::with(&format!("finally: x\nvars: {{}}\nconcurrency_limit: 2\n{ECHO}"));
    let shown = world.binex("validate w.yaml").says("unknown key `finally`").says("valid key is `concurrency`").shown();
    assert_eq!(shown.matches("hint:").count(), 1, "{shown}");
}

#[test]
fn child_runs_are_listed_only_on_request() {
    let world = World::with("nodes: {a: {agent: workflow://child.yaml}, b: {agent: workflow://child.yaml}}");
    world.write("child.yaml", &format!("name: child\n{ECHO}"));
    let parent = world.json("run w.yaml");
    assert_eq!(world.json("runs -n 1")[0]["run_id"], parent["run_id"]);
    assert_eq!(world.json("runs --children").as_array().unwrap().len(), 3);
}

#[test]
fn a_large_fan_out_is_folded_and_items_are_not_called_outputs() {
    let world = World::with(
        "nodes:
  list: {agent: local://steps.numbers}
  each: {agent: local://steps.invert, foreach: list, on_item_failure: continue}",
    );
    world.write(
        "steps.py",
        "def numbers(task, artifacts): return list(range(60))\ndef invert(task, artifacts): return 1 // artifacts[0].content",
    );
    let run =
        world.binex("run w.yaml").exits(0).says("each  59 of 60 items completed, 1 failed").says("ZeroDivisionError");
    assert!(run.stderr.lines().count() < 30, "{}", run.stderr);
    let debug = world.binex("debug latest").says("more workers of each: 56 completed").says("ZeroDivisionError");
    assert!(debug.stdout.lines().count() < 70, "{}", debug.stdout);
    assert_eq!(world.binex("debug latest --all").stdout.matches("local://steps.invert").count(), 60);
    let verbose = world.binex("attach latest -v").says("── each: input of worker 60 ──");
    assert!(!verbose.stdout.contains("── each ──"), "{}", verbose.stdout);
}

#[test]
fn a_runs_reason_warnings_and_successor_are_shown() {
    let model =
        Mock::new(|request| if request.number == 0 { Reply::error(400, "no") } else { Reply::text(request, "x") });
    let world = World::with_model(&model, "budget: {max_cost: 0.0001, policy: warn}\nnodes: {a: {agent: MODEL}}");
    let failed = world.binex("run w.yaml --json").exits(1).json()["run_id"].as_str().unwrap().to_owned();
    for command in ["resume latest", "status latest"] {
        let shown = world.binex(command).exits(0).stdout;
        assert!(shown.contains("Status: completed (spent $") && shown.contains("\nWarning: spent $"), "{shown}");
    }
    let successor = world.json("status latest");
    assert_eq!(successor["warnings"].as_array().unwrap().len(), 1);
    for command in ["status", "debug"] {
        world
            .binex(&format!("{command} {failed}"))
            .says(&format!("Resumed by: {}", successor["run_id"].as_str().unwrap()));
    }
}
