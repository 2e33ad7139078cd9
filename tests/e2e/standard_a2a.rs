//! Standard A2A, against the official Python SDK.

use serde_json::json;

use crate::harness::{Mock, Reply, Runnable, Server, World, assert_has, eventually, venv};

const EVERYTHING: &str = "nodes:
  slow: {agent: 'a2a://${user.to}', inputs: {q: slow}}
  quick: {agent: 'a2a://${user.to}', inputs: {q: quick}}
  fail: {agent: 'a2a://${user.to}', inputs: {q: fail}}
  ask: {agent: 'a2a://${user.to}', inputs: {q: ask}}
  parts: {agent: 'a2a://${user.to}', inputs: {q: parts}}
  back: {agent: 'a2a://${user.to}', inputs: {q: back}, depends_on: parts}";

fn serves_every_kind_of_task(sdk: &str, binding: &str, protocol: &str) {
    let world = World::with(EVERYTHING);
    world.copy("tests/e2e/python/a2a", "");
    let agent = Server::start(world.program(venv(sdk).join("bin/python")).args(["server.py", binding]));
    let check = |arguments: &str| {
        let outcome =
            world.command(&format!("run w.yaml --json {arguments}")).fed("Oslo\n").exits(1).says("Which city?");
        let expected = json!({"slow": "heard slow", "quick": "at once", "ask": "answered Oslo", "back": "heard back x=1.5 bytes=256"});
        assert_eq!(outcome.json()["output"], expected, "{}", world.binex("status latest").stdout);
        assert_has(&world.node("fail")["error"], "out of ink");
        let parts = world.node("parts")["outputs"].clone();
        assert_eq!((&parts[0]["content"], &parts[1]["content"]["size"]), (&json!({"n": 1, "x": 1.5}), &json!(3)));
    };
    check(&format!("--var to={}", agent.url));

    world
        .write("long.yaml", &format!("name: t\nnodes:\n  a: {{agent: 'a2a://{}', inputs: {{q: forever}}}}", agent.url));
    world.json("run long.yaml --detach");
    eventually("the task starts", || world.project.join("forever.started").exists());
    world.binex("cancel latest").exits(0);
    eventually("the agent is told", || world.project.join("cancelled").exists());

    // The card's skill is the only capability.
    world.write(
        "gateway.yaml",
        &format!("fallback: {{retry_count: 0}}\nagents: [{{name: sdk, endpoint: '{}'}}]", agent.url),
    );
    check("--var to=scribble");
    let listed = world.json("gateway agents")["agents"][0].clone();
    assert_eq!([&listed["health"], &listed["protocol"], &world.node("ask")["routed_to"]], ["alive", protocol, "sdk"]);
    let gateway = Server::start(&mut world.command("gateway --port 0"));
    check(&format!("--var to=scribble --gateway {}", gateway.url));
}

#[test]
fn version_1_over_json_rpc() {
    serves_every_kind_of_task("a2a-1", "rpc", "a2a-1.0");
}

#[test]
fn version_1_over_rest() {
    serves_every_kind_of_task("a2a-1", "rest", "a2a-1.0");
}

#[test]
fn version_0_3() {
    serves_every_kind_of_task("a2a-0.3", "rpc", "a2a-0.3");
}

#[test]
fn a_card_is_read_once_and_cannot_send_a_key_elsewhere() {
    let elsewhere = Mock::agent();
    let card = json!({"name": "x", "skills": [], "capabilities": {}, "url": format!("{}/rpc", elsewhere.url)});
    let agent = Mock::new(move |request| match request.path.as_str() {
        "/.well-known/agent-card.json" => Reply::json(card.clone()),
        "/execute" => Reply::artifact("own wire"),
        _ => Reply::json(
            json!({"result": {"kind": "message", "parts": [{"kind": "text", "text": request.body["method"]}]}}),
        ),
    });
    let node = |id, config| format!("  {id}: {{agent: 'a2a://{}', config: {{{config}}}}}\n", agent.url);
    let nodes =
        [("a", "api_key: the-key-1"), ("b", "api_key: the-key-1"), ("c", "protocol: binex"), ("d", "protocol: 1.0")];
    let world = World::with(&format!("nodes:\n{}", nodes.map(|(id, config)| node(id, config)).concat()));
    for _ in 0..2 {
        let expected = json!({"a": "message/send", "b": "message/send", "c": "own wire", "d": "SendMessage"});
        assert_eq!(world.json("run w.yaml")["output"], expected);
    }
    assert_eq!((agent.seen_at("/.well-known/agent-card.json").len(), elsewhere.seen().len()), (2, 0));
}

fn publishing(workflow: &str) -> (World, Server) {
    let world = World::with(workflow);
    let keys = "[{name: ci, key: the-gateway-key}, {name: other, key: another-callers-key}]";
    world.write("gateway.yaml", &format!("auth: {{keys: {keys}}}\nworkflows: [{{path: w.yaml, name: greet}}]"));
    let gateway = Server::start(&mut world.command("gateway --port 0"));
    (world, gateway)
}

const ASKS: &str = "nodes:\n  city: {agent: human://input, system_prompt: 'Where does ${user.who} live?'}";

#[test]
fn the_sdks_client_calls_a_published_workflow() {
    let (world, gateway) = publishing(ASKS);
    world.copy("tests/e2e/python/a2a", "");
    let url = format!("{}/workflows/greet", gateway.url);
    let client = |key| world.program(venv("a2a-1").join("bin/python")).args(["client.py", &url, key]).outcome();
    client("wrong").exits(1).says("401");
    let printed = client("the-gateway-key").exits(0).stdout;
    let (task, text) = printed.trim().split_once(' ').unwrap();
    assert_eq!((text, &world.json(&format!("status {task}"))["status"]), ("London", &json!("completed")));
}

#[test]
fn another_daemon_calls_a_published_workflow_in_either_version() {
    let (_publisher, gateway) = publishing(ASKS);
    for protocol in ["auto", "a2a-0.3"] {
        let config = format!("{{api_key: the-gateway-key, protocol: {protocol}}}");
        let node = format!(
            "{{agent: 'a2a://{}/workflows/greet', inputs: {{who: Ada, extra: 1}}, config: {config}}}",
            gateway.url
        );
        let run = World::with(&format!("nodes:\n  a: {node}")).command("run w.yaml --json").fed("Paris\n");
        assert_eq!(run.exits(0).says("Where does Ada live?").json()["output"]["a"], "Paris");
    }
}

#[test]
fn a_caller_cannot_approve_or_see_anothers_task_and_a_resend_starts_nothing() {
    let (world, gateway) = publishing("nodes:\n  gate: {agent: human://approve}");
    let http = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let rpc = |key: &str, method: &str, params: serde_json::Value| {
        let request = http.post(format!("{}/workflows/greet", gateway.url)).header("x-api-key", key);
        request
            .json(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
            .send()
            .unwrap()
            .json::<serde_json::Value>()
            .unwrap()
    };
    let key = "the-gateway-key";
    let send = |task: &serde_json::Value| {
        let message = json!({"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "yes"}], "taskId": task});
        rpc(key, "SendMessage", json!({"message": message, "configuration": {"returnImmediately": true}}))
    };
    let id = send(&json!(null))["result"]["task"]["id"].clone();
    world.binex("wait latest").exits(3);
    assert_eq!((&send(&json!(null))["result"]["task"]["id"], &send(&id)["error"]["code"]), (&id, &json!(-32602)));
    assert_eq!(rpc(key, "GetTask", json!({"id": id}))["result"]["status"]["state"], "TASK_STATE_WORKING");
    assert_eq!(rpc("another-callers-key", "GetTask", json!({"id": id}))["error"]["code"], -32001);
    assert_eq!(rpc(key, "CancelTask", json!({"id": world.detach()}))["error"]["code"], -32001);

    world.binex(&format!("answer {} gate yes", id.as_str().unwrap())).exits(0);
    eventually("the task ends", || {
        rpc(key, "tasks/get", json!({"id": id}))["result"]["status"]["state"] == "completed"
    });
    assert_eq!(rpc(key, "CancelTask", json!({"id": id}))["error"]["code"], -32002);
}

#[test]
fn a_resent_message_does_nothing_more_even_after_a_restart_and_files_are_refused() {
    let (world, gateway) = publishing(&format!("{ASKS}\n  age: {{agent: human://input, depends_on: [city]}}"));
    let http = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let send = |gateway: &Server, part: serde_json::Value, task: &serde_json::Value| {
        let message = json!({"messageId": "m", "role": "ROLE_USER", "parts": [part], "taskId": task});
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}});
        let request = http.post(format!("{}/workflows/greet", gateway.url)).header("x-api-key", "the-gateway-key");
        request.json(&body).send().unwrap().json::<serde_json::Value>().unwrap()
    };
    let refusal = send(&gateway, json!({"raw": "AA=="}), &json!(null));
    crate::harness::assert_has(&refusal["error"]["message"], "takes no files");
    let converse = |gateway: &Server| {
        let id = send(gateway, json!({"text": "Ada"}), &json!(null))["result"]["task"]["id"].clone();
        let answered = send(gateway, json!({"text": "Paris"}), &id);
        assert_eq!(answered["result"]["task"]["status"]["state"], "TASK_STATE_INPUT_REQUIRED");
        id
    };
    let id = converse(&gateway);
    assert_eq!(converse(&gateway), id);
    world.kill_daemon();
    assert_eq!(converse(&Server::start(&mut world.command("gateway --port 0"))), id);
    assert_eq!(world.node("age")["status"], "waiting");
}

#[test]
fn a_cancel_reaches_an_agent_that_asked_through_an_external_gateway() {
    let ((publisher, published), relay) = (publishing(ASKS), World::new());
    let agent = format!(
        "{{name: g, endpoint: '{}/workflows/greet', capabilities: [greet], api_key: the-gateway-key}}",
        published.url
    );
    relay.write("gateway.yaml", &format!("agents: [{agent}]"));
    let gateway = Server::start(&mut relay.command("gateway --port 0"));
    let world = World::with("nodes:\n  a: {agent: a2a://greet, inputs: {who: Ada}}");
    world.binex(&format!("run w.yaml --gateway {}", gateway.url)).exits(3);
    world.binex("cancel latest").exits(0);
    eventually("the agent's run is cancelled", || publisher.json("status latest")["status"] == "cancelled");
}
