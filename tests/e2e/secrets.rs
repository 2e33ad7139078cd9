//! Keys stay in memory, and with the run that they were given to.

use serde_json::json;

use crate::harness::{Mock, Reply, Runnable, World, assert_has};

#[test]
fn no_key_reaches_a_file_or_an_output() {
    // A careless server, which sends back whatever it was given.
    let server = Mock::new(|request| {
        let echo = format!("{} {} {}", request.header("authorization"), request.body, "padding ".repeat(2000));
        match request.body["model"].as_str() {
            Some("refuses") => Reply::error(401, &echo),
            Some(_) => Reply::chat(request, &echo, "stop"),
            None => Reply::json(json!({"artifacts": [{"content": request.body}], "stderr": echo})),
        }
    });
    let world = World::with(&format!(
        "nodes:
  provider: {{agent: llm://openai/m, inputs: {{token: '${{env.SERVICE_TOKEN}}'}}}}
  referenced: {{agent: llm://openai/refuses, config: {{api_key: '${{env.ANY_NAME}}'}}}}
  literal: {{agent: llm://openai/m, config: {{api_key: sk-literal-0003}}}}
  passed: {{agent: llm://openai/m, config: {{api_key: '${{user.k}}'}}}}
  remote: {{agent: 'a2a://{}', inputs: {{token: '${{env.SERVICE_TOKEN}}'}}}}
  person: {{agent: human://output, system_prompt: '${{env.SERVICE_TOKEN}}', depends_on: remote}}",
        server.url
    ));
    world.write(".env", "SERVICE_TOKEN=tok-dotenv-0004");
    let keys = ["sk-provider-0001", "sk-named-0002", "sk-literal-0003", "tok-dotenv-0004", "sk-var-0005"];
    let mut command = world.command("run w.yaml -v --stream --var k=sk-var-0005");
    command.envs([("OPENAI_BASE_URL", &*server.url), ("OPENAI_API_KEY", keys[0]), ("ANY_NAME", keys[1])]);
    let shown = command.outcome().exits(1).says("5/6 completed").says("<redacted OPENAI_API_KEY>").shown();
    world.binex("daemon stop").exits(0);

    assert!(!world.files_holding("<redacted ANY_NAME>").is_empty(), "the search can read the store");
    for key in keys {
        assert!(format!("{:?}", server.seen()).contains(key), "{key} was used");
        assert!(world.files_holding(key).is_empty() && !shown.contains(key), "{key} leaked");
    }
}

#[test]
fn one_clients_key_never_serves_another() {
    let model = Mock::model("hi");
    let world = World::with("nodes:\n  a: {agent: llm://gpt-4o}");
    world.write(".env", &format!("OPENAI_API_BASE={}\nOPENAI_API_KEY=from-project", model.url));
    world.write("../home/.env", "OPENAI_API_KEY=from-home");
    world.command("run w.yaml").env("OPENAI_API_KEY", "from-client").outcome().exits(0);
    world.binex("run w.yaml").exits(0);
    world.write(".env", &format!("OPENAI_API_BASE={}", model.url));
    world.binex("run w.yaml").exits(0);
    let keys: Vec<_> = model.seen().iter().map(|seen| seen.header("authorization").to_owned()).collect();
    assert_eq!(keys, ["Bearer from-client", "Bearer from-project", "Bearer from-home"]);
}

fn waiting_before_a_model(model: &Mock, config: &str) -> World {
    World::with(&format!(
        "nodes:\n  ask: {{agent: human://input}}\n  a: {{agent: llm://gpt-4o, depends_on: ask, config: {{api_base: '{}', {config}}}}}",
        model.url
    ))
}

#[test]
fn recovery_waits_for_the_very_key_that_the_run_had() {
    let model = Mock::model("hi");
    let world = waiting_before_a_model(&model, "");
    let with_key = |key, arguments| world.command(arguments).env("OPENAI_API_KEY", key).outcome();
    with_key("sk-original", "run w.yaml").exits(3);
    world.kill_daemon();
    world.write(".env", "OPENAI_API_KEY=sk-another-one");

    let run = world.binex("wait latest --json").exits(3).json();
    assert_eq!(run["status"], "interrupted");
    assert_has(&run["reason"], "OPENAI_API_KEY");
    with_key("sk-wrong-one", "answer latest ask hi").exits(1).says("needs OPENAI_API_KEY");
    with_key("sk-original", "answer latest ask hi").exits(0);
    world.binex("wait latest").exits(0);
    assert_eq!(model.seen()[0].header("authorization"), "Bearer sk-original");
}

#[test]
fn a_rotated_key_needs_force_and_an_interrupted_run_can_be_cancelled() {
    let model = Mock::model("hi");
    let world = waiting_before_a_model(&model, "");
    world.write(".env", "OPENAI_API_KEY=sk-old-value");
    let (first, second) = (world.detach(), world.detach());
    world.kill_daemon();
    world.write(".env", "OPENAI_API_KEY=sk-new-value");
    assert_eq!(world.json(&format!("cancel {first}"))["status"], "cancelled");
    world.binex(&format!("resume {second}")).exits(1).says("--force");
    world.command(&format!("resume {second} --force")).fed("hi\n").exits(0);
    assert_eq!(model.seen()[0].header("authorization"), "Bearer sk-new-value");
}

#[test]
fn a_key_written_in_the_workflow_outlasts_a_restart() {
    let model = Mock::model("hi");
    let world = waiting_before_a_model(&model, "api_key: sk-in-the-file");
    world.binex("run w.yaml").exits(3);
    world.kill_daemon();
    world.command("attach latest").fed("hi\n").exits(0);
    assert_eq!(model.seen()[0].header("authorization"), "Bearer sk-in-the-file");
}

#[test]
fn without_the_homes_key_a_changed_api_key_is_taken_from_its_own_node_and_remembered() {
    let model = Mock::model("hi");
    let write = |world: &World, key: &str| {
        let node = |id, key| {
            format!(
                "  {id}: {{agent: llm://openai/{id}, depends_on: ask, config: {{api_base: '{}', api_key: \"{key}\"}}}}\n",
                model.url
            )
        };
        let nodes = node("a", r"sk-first\/escaped") + &node("b", key);
        world.write("w.yaml", &format!("name: t\nconcurrency: 1\nnodes:\n  ask: {{agent: human://input}}\n{nodes}"));
    };
    let world = World::new();
    write(&world, "sk-second-old");
    world.binex("run w.yaml").exits(3);
    world.kill_daemon();
    write(&world, "sk-second-new");
    std::fs::remove_file(world.home.join("secret.key")).unwrap();
    world.binex("resume latest --force").exits(3);
    world.kill_daemon();
    world.command("attach latest").fed("hi\n").exits(0);
    let keys: Vec<_> = model.seen().iter().map(|seen| seen.header("authorization").to_owned()).collect();
    assert_eq!(keys, ["Bearer sk-first/escaped", "Bearer sk-second-new"]);
    assert!(world.files_holding("sk-first").is_empty());

    world.write("w.yaml", "nodes: {a: {config: {api_key: sk-in-a-broken-file, [}");
    assert!(!world.binex("run w.yaml").exits(2).says("api_key").shown().contains("sk-in-a"));
}

#[test]
fn a_run_keeps_its_proxy_across_a_restart() {
    let proxy = Mock::agent();
    let world =
        World::with("nodes:\n  ask: {agent: human://input}\n  a: {agent: a2a://agent.invalid:1, depends_on: ask}");
    world.binex("daemon start").exits(0);
    world.command("run w.yaml").env("HTTP_PROXY", &proxy.url).outcome().exits(3);
    world.kill_daemon();
    world.command("attach latest").fed("hi\n").exits(0);
    assert_eq!(proxy.seen_at("http://agent.invalid:1/execute").len(), 1);
}
