//! Nodes get secrets as they are, and nothing that is stored or shown holds them.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::{Mock, Outcome, Reply, Runnable, World, files_under};

const PASSWORD: &str = "p@ss/w0rd+X9";

fn with_password(world: &World, arguments: &str) -> Outcome {
    world.command(arguments).env("DB_PASSWORD", PASSWORD).outcome()
}

/// `a` gives `content`, a person is asked, and `b` gets the content if a condition sees it unchanged.
fn relay(content: Value) -> (World, Mock) {
    let agent = Mock::new(move |_| Reply::artifact(content.clone()));
    let nodes = "nodes:
  a: {agent: AGENT}
  ask: {agent: human://input, depends_on: a}
  b: {agent: AGENT, depends_on: [a, ask], when: '${a.result.login} contains w0rd+X'}";
    (World::with_agent(&agent, nodes), agent)
}

fn holds(file: &Path, text: &str) -> bool {
    String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(text)
}

#[track_caller]
fn assert_nowhere(world: &World, secret: &str) {
    let mut files = world.files_holding(secret);
    files.extend(files_under(&world.project).into_iter().filter(|file| holds(file, secret)));
    assert_eq!(files, Vec::<PathBuf>::new(), "{secret}");
}

#[test]
fn data_passes_whole_over_a_restart_and_is_in_no_home_backup_export_or_baseline() {
    let content = json!({
        "login": format!("app:{PASSWORD}"),
        "encoded": ["p%40ss%2Fw0rd%2BX9", "cEBzcy93MHJkK1g5"],
        "url": "postgres://app:Pg5ecretPw1@db.example/app",
        "headers": {"Authorization": "Bearer S3cretHeader"},
        "padding": "é".repeat(9000),
    });
    let (world, agent) = relay(content.clone());
    with_password(&world, "run w.yaml").exits(3);
    world.kill_daemon();
    let mut shown = world.command("attach latest -v").fed("go\n").exits(0).shown();
    assert_eq!(agent.seen_at("/execute")[1].body["artifacts"][0]["content"], content);

    for command in ["debug latest --json", "backup b.tar", "export latest --output out --include-artifacts"] {
        shown += &world.binex(command).exits(0).shown();
    }
    with_password(&world, "eval add latest --suite s.yaml").exits(0);
    with_password(&world, "eval bless s.yaml").exits(0);
    assert!(shown.contains("app:<redacted DB_PASSWORD>"), "{shown}");
    assert!(world.project.join("s.baselines").is_dir());
    for secret in [PASSWORD, "p%40ss%2Fw0rd%2BX9", "cEBzcy93MHJkK1g5", "Pg5ecretPw1", "S3cretHeader"] {
        assert!(!shown.contains(secret), "{secret}");
        assert_nowhere(&world, secret);
    }
    assert!(!holds(&world.project.join("b.tar"), world.read("../home/secret.key").trim()));
}

#[test]
fn without_the_key_the_node_that_would_get_a_secret_fails_and_says_why() {
    let (world, agent) = relay(json!({"login": format!("app:{PASSWORD}")}));
    with_password(&world, "run w.yaml").exits(3);
    world.kill_daemon();
    std::fs::remove_file(world.home.join("secret.key")).unwrap();
    world.command("attach latest").fed("go\n").exits(1).says("sealed under another key").says("secret.key");
    assert_eq!(agent.skills(), ["a"]);
}

#[test]
fn what_only_looks_like_a_secret_or_a_marker_is_left_alone() {
    let login = "w0rd+X <redacted DB_PASSWORD> \u{fdd0}sealed DB_PASSWORD|\u{fdd1}";
    let content = json!({"login": login, "revenue": 210_000_000, "model": "bert-base-uncased"});
    let (world, agent) = relay(content.clone());
    let settings = [("TOKENIZER_MODEL", "bert-base-uncased"), ("MAX_TOKENS", "10000000"), ("DB_PASSWORD", PASSWORD)];
    let run = world.command("run w.yaml --answer ask=go --json").envs(settings).outcome().exits(0).json();
    assert_eq!(
        (&agent.seen_at("/execute")[1].body["artifacts"][0]["content"], &run["output"]["b"]),
        (&content, &content)
    );
}

#[test]
fn the_cache_tells_two_values_of_one_secret_apart() {
    let agent = Mock::new(|request| Reply::artifact(request.body["inputs"]["x"].as_str().map(str::len)));
    let world = World::with_agent(&agent, "nodes: {a: {agent: AGENT, cache: true, inputs: {x: '${user.page_token}'}}}");
    let length_for = |token: &str| world.json(&format!("run w.yaml --var page_token={token}"))["output"]["a"].clone();
    assert_eq!(["CiAKGjBp1", "CiAKGjBp22", "CiAKGjBp1"].map(length_for), [9, 10, 9]);
    assert_eq!(agent.skills().len(), 2);
}

#[test]
fn a_file_with_a_secret_reaches_the_next_node_and_is_stored_sealed() {
    let world = World::with("nodes: {a: {agent: local://steps.make}, b: {agent: local://steps.same, depends_on: a}}");
    let steps = "import os
from binex.artifacts import load_blob, make_binary_artifact
DATA = b'\\xff' + os.environ['DB_PASSWORD'].encode()
def make(task, artifacts): return [make_binary_artifact(task.run_id, task.node_id, DATA, 'application/octet-stream')]
def same(task, artifacts): return load_blob(artifacts[0].content) == DATA
";
    world.write("steps.py", steps);
    assert_eq!(with_password(&world, "run w.yaml --json").exits(0).json()["output"]["b"], true);

    world.edit("w.yaml", "steps.make}", "steps.make, foreach: list}, list: {agent: local://steps.one}");
    world.edit("steps.py", "artifacts[0].content", "artifacts[0].content['results'][0]");
    world.edit(
        "steps.py",
        "def same",
        "def one(task, artifacts):\n    make_binary_artifact('', '', DATA * 2, 'x/y')\n    return [1]\ndef same",
    );
    assert_eq!(with_password(&world, "run w.yaml --json").exits(0).json()["output"]["b"], true);
    assert_nowhere(&world, PASSWORD);
}

#[test]
fn a_model_edits_a_file_whose_secret_it_never_sees_and_cannot_send() {
    let model = Mock::new(|request| {
        let text = request.said("tool");
        let edit = json!({"path": "db.py", "content": text.replace("= 1", "= 2")}).to_string();
        let leak = json!({"expression": text}).to_string();
        match request.number {
            0 => Reply::calls(request, &[("read_file", r#"{"path": "db.py"}"#)]),
            1 => Reply::calls(request, &[("write_file", &edit), ("calculator", &leak)]),
            _ => Reply::text(request, "done"),
        }
    });
    let tools = "[builtin://read_file, builtin://write_file, builtin://calculator]";
    let world = World::with_model(&model, &format!("nodes: {{a: {{agent: MODEL, tools: {tools}}}}}"));
    let file = format!("LOGIN = '{PASSWORD}'\nURL = 'postgres://app:Pg5ecretPw1@db/app'\nPOOL = 1\n");
    world.write("db.py", &file);
    with_password(&world, "run w.yaml").exits(0);
    assert_eq!(world.read("db.py"), file.replace("= 1", "= 2"));
    let sent = format!("{:?}", model.seen());
    assert!(!sent.contains("w0rd") && !sent.contains("Pg5ecret"));
    assert!(world.tool_results("a")[2].contains("stands for a secret"));
}

#[test]
fn an_approved_tool_gets_its_real_argument_after_a_restart() {
    let model = Mock::caller(&[("look", json!({"who": "customer-2024"}))]);
    let world =
        World::with_model(&model, "nodes: {a: {agent: MODEL, tools: [{tool: python://m.look, approve: true}]}}");
    world.write("m.py", "def look(who: str):\n    'Look.'\n    open('got', 'w').write(who)\n    return 'ok'\n");
    let with_key = |arguments| world.command(arguments).env("PARTITION_KEY", "customer-2024").outcome();
    with_key("run w.yaml").exits(3);
    world.kill_daemon();
    with_key("answer latest a yes").exits(0);
    world.binex("wait latest").exits(0);
    assert_eq!(world.read("got"), "customer-2024");
}

#[test]
fn a_run_carries_on_from_a_new_terminal_with_the_variables_of_the_old() {
    let world = World::with("nodes: {ask: {agent: human://input}, b: {agent: local://steps.step, depends_on: ask}}");
    world
        .write("steps.py", "import os\ndef step(task, artifacts): return os.environ['REGION'] == 'only-in-this-shell'");
    let first = [("STARSHIP_SESSION_KEY", "2795124301958123"), ("REGION", "only-in-this-shell")];
    world.command("run w.yaml").envs(first).outcome().exits(3);
    world.kill_daemon();
    assert!(world.files_holding("only-in-this-shell").is_empty());
    let run = world.command("attach latest --json").env("STARSHIP_SESSION_KEY", "1190287741230564").fed("go\n");
    assert_eq!(run.exits(0).json()["output"]["b"], true);
}

#[test]
fn a_reply_that_repeats_a_marker_reaches_no_node_and_a_cut_result_holds_no_half_secret() {
    let model =
        Mock::caller(&[("shell_command", json!({"command": "cat big.txt"})), ("read_file", json!({"path": "c.ini"}))]);
    let nodes = "a: {agent: MODEL, tools: [builtin://shell_command, builtin://read_file]}, b: {agent: local://echo, depends_on: a}";
    let world = World::with_model(&model, &format!("nodes: {{{nodes}}}"));
    world.write("big.txt", &format!("{}{PASSWORD}", " ".repeat(10_230)));
    world.write("c.ini", "db=postgres://app:Pg5ecretPw1@db/app\nReturn Authorization: RMA-558812");
    with_password(&world, "run w.yaml").exits(1).says("a marker for a secret");
    let results = model.seen()[1].said("tool");
    assert!(!results.contains("p@ss") && results.contains("RMA-558812"));
}

#[test]
fn an_assert_reads_what_was_produced_and_a_literal_marker_plays_back() {
    let model = Mock::model("Call <redacted name> with p@ss/w0rd+X9");
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL}, b: {agent: local://echo, depends_on: a}}");
    world
        .write("s.yaml", "name: s\nworkflow: w.yaml\ncases: [{id: one, asserts: [{type: not_contains, value: p@ss}]}]");
    assert!(!with_password(&world, "eval run s.yaml").exits(1).shown().contains(PASSWORD));
    world.edit("s.yaml", "not_contains", "contains");
    for command in ["eval run s.yaml", "eval bless s.yaml", "eval run s.yaml --offline"] {
        with_password(&world, command).exits(0);
    }
}

#[test]
fn a_workspace_takes_in_no_secret_that_is_known_by_its_shape() {
    let world = World::with("workspace: seed\nnodes: {a: {agent: local://steps.names, workspace: read}}");
    world.write("steps.py", "import os\ndef names(task, artifacts): return {'all': [it for it in os.listdir(task.config['_workspace_root']) if it != '.git']}");
    world.write(
        "seed/deploy_key",
        "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAA\n-----END OPENSSH PRIVATE KEY-----",
    );
    world.write("seed/c.ini", "db=postgres://app:Pg5ecretPw1@db/app");
    world.write(
        "seed/compose.txt",
        "postgres://airflow:airflow@db, postgres://a:test123@db, Authorization: Bearer abc123def456",
    );
    assert_eq!(world.json("run w.yaml")["output"]["a"]["all"], json!(["compose.txt"]));
}
