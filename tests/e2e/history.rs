//! A history that the real Python Binex has made.

use serde_json::{Value, json};

use crate::harness::{Mock, Reply, Runnable, World, files_under};

const KEY: &str = "sk-only-in-their-shell-1";

#[test]
fn it_imports_agrees_and_replays() {
    let model = Mock::new(|request| {
        if request.path == "/execute" {
            Reply::error(400, "no")
        } else {
            Reply::text(request, &format!("réponse {}", request.said("system")))
        }
    });
    let world = World::with(&"nodes:
  a: {agent: 'llm://gpt-4o-mini', outputs: [x], system_prompt: 'On ${user.topic}.', config: {api_base: 'URL', api_key: '${env.THEIR_KEY}'}}
  b: {agent: local://echo, outputs: [x], depends_on: [a]}
  no: {agent: local://echo, outputs: [x], depends_on: [a], when: '${a.x} == never'}
  bad: {agent: 'a2a://URL', outputs: [x], depends_on: [a]}
  late: {agent: local://echo, outputs: [x], depends_on: [bad]}".replace("URL", &model.url).replace("no:", "off_path:"));
    world.write("ok.yaml", "name: ok\nnodes: {a: {agent: local://echo, outputs: [x]}}");
    world.write("suite.yaml", "name: s\nworkflow: ok.yaml\ncases: [{id: one}]");
    let theirs = |arguments: &str| world.python_binex(arguments).env("THEIR_KEY", KEY).outcome();
    theirs("eval run suite.yaml");
    theirs("eval bless suite.yaml").exits(0);
    theirs("run w.yaml --var topic=otters").exits(1);
    let (debug, contents) = (theirs("debug latest --json").json(), || {
        Vec::from_iter(files_under(&world.project.join(".binex")).iter().map(|file| std::fs::read(file).unwrap()))
    });
    let run = debug["run_id"].as_str().unwrap();
    let (cost, before) = (theirs(&format!("cost show {run} --json")).json(), contents());

    assert_eq!(world.json("import binex"), json!({"imported": 2, "unchanged": 0, "baselines": 1, "warnings": []}));
    assert_eq!((&world.json("import binex .binex")["unchanged"], contents() == before), (&json!(2), true));
    assert!(world.files_holding(KEY).is_empty());
    let ours = world.json(&format!("debug {run}"));
    let node = |report: &Value, id: &str| {
        report["nodes"].as_array().unwrap().iter().find(|node| node["node_id"] == id).unwrap().clone()
    };
    for (id, key) in [
        ("a", "/status"),
        ("a", "/output_artifacts/0/content"),
        ("b", "/status"),
        ("bad", "/status"),
        ("bad", "/error"),
    ] {
        assert_eq!(node(&ours, id).pointer(key).unwrap(), node(&debug, id).pointer(key).unwrap(), "{id}{key}");
    }
    assert_eq!((&ours["status"], &node(&ours, "late")["blocked_by"]), (&debug["status"], &json!(["bad"])));
    assert_eq!(node(&ours, "off_path")["status"], "skipped");
    let our_cost = world.json(&format!("cost show {run}"));
    assert!(
        (our_cost["total_cost"].as_f64().unwrap() - cost["total_cost"].as_f64().unwrap()).abs() < 1e-12
            && cost["total_cost"] != 0.0
    );

    let replay =
        world.command(&format!("replay {run} --only a --json")).env("THEIR_KEY", KEY).outcome().exits(0).json();
    assert_eq!(replay["output"]["a"], "réponse On otters.");
    world.binex(&format!("diff {run} latest")).exits(0);
    assert_eq!(world.json("eval run suite.yaml")["passed"], 1);

    world.edit("w.yaml", "On ${user.topic}.", "Against ${user.topic}.");
    let replay_b = |more: &str| world.command(&format!("replay {run} --only b {more}")).env("THEIR_KEY", KEY).outcome();
    assert_ne!(replay_b("").says("`a`").says("--allow-drift").code, 0);
    replay_b("--allow-drift").exits(0);
}
