//! Our client of standard A2A, against the official Python SDK's servers.

use serde_json::{Value, json};

use crate::harness::{Mock, Reply, Runnable, Seen, Server, World, assert_has, eventually, venv};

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

/// Each of these agents refuses a call whose credential is anywhere but where its card says.
fn authenticates_as_the_card_asks(sdk: &str, binding: &str) {
    let world = World::new();
    world.copy("tests/e2e/python/a2a", "");
    let server = Server::start(world.program(venv(sdk).join("bin/python")).args(["server.py", binding]));
    let node = |id: &str, path: &str, config: &str| {
        format!("  {id}: {{agent: 'a2a://{}/{path}', inputs: {{q: slow}}, config: {{{config}}}}}\n", server.url)
    };
    let key = "api_key: 'ann:s3cr3t+/&=k'";
    let served = ["bearer", "header", "query", "cookie", "basic", "oauth", "private_card"];
    let mut nodes = served.map(|scheme| node(scheme, scheme, key)).concat();
    nodes += &node("by_card", "bearer/.well-known/agent-card.json", key);
    nodes += &node("by_login", "basic", "").replace("http://", "http://ann:s3cr3t%2B%2F%26%3Dk@");
    nodes += &node("by_proxy", "mtls", "protocol: a2a-0.3").replace("0.3", if sdk == "a2a-1" { "1.0" } else { "0.3" });
    let refused = [
        ("mtls", key, "asks for a client certificate (mutual TLS), which an `api_key` cannot give"),
        ("digest", key, "asks for HTTP `Digest` authentication, which an `api_key` cannot give"),
        ("basic", "api_key: no-password-1", "as `USER:PASSWORD`, and its `api_key` does not have that form"),
        ("query", "", "its card asks for a key in the query parameter `token`: set `api_key`"),
        ("bearer", "api_key: a-wrong-key-1", "401"),
    ];
    for (scheme, config, _) in refused {
        nodes += &node(&format!("no_{scheme}"), scheme, config);
    }
    world.write("w.yaml", &format!("name: test\nnodes:\n{nodes}"));

    let output = world.binex("run w.yaml --json").exits(1).json()["output"].take();
    for id in served.iter().chain(&["by_card", "by_login", "by_proxy"]) {
        assert_eq!(output[id], "heard slow", "{id}: {}", world.node(id)["error"]);
    }
    for (scheme, _, error) in refused {
        assert_has(&world.node(&format!("no_{scheme}"))["error"], error);
    }
    assert!(world.files_holding("s3cr3t").is_empty());

    world.write(
        "gateway.yaml",
        &format!("agents: [{{name: sdk, endpoint: '{}/cookie', {key}, headers: {{Cookie: a=b}}}}]", server.url),
    );
    world.write("w.yaml", "name: test\nnodes:\n  a: {agent: a2a://scribble, inputs: {q: forever}}");
    world.detach();
    eventually("the task starts", || world.project.join("forever.started").exists());
    world.binex("cancel latest").exits(0);
    eventually("the cancel has the key too", || world.project.join("cancelled").exists());
}

#[test]
fn the_key_goes_where_a_card_of_1_0_asks_over_json_rpc() {
    authenticates_as_the_card_asks("a2a-1", "rpc");
}

#[test]
fn the_key_goes_where_a_card_of_1_0_asks_over_rest() {
    authenticates_as_the_card_asks("a2a-1", "rest");
}

#[test]
fn the_key_goes_where_a_card_of_0_3_asks() {
    authenticates_as_the_card_asks("a2a-0.3", "rpc");
}

fn card_listing(url: &str) -> Value {
    json!({"name": "x", "protocolVersion": "0.3.0", "url": url, "capabilities": {}, "skills": []})
}

fn is_for_card(request: &Seen) -> bool {
    request.path.ends_with(".json")
}

#[test]
fn an_error_names_the_cards_url_and_the_one_called() {
    let elsewhere = Mock::agent();
    let listed = format!("{}/rpc", elsewhere.url);
    let card = card_listing(&listed);
    let agent =
        Mock::new(move |request| if is_for_card(request) { Reply::json(card.clone()) } else { Reply::error(404, "") });
    let failed = World::with_agent(&agent, "nodes:\n  a: {agent: AGENT}").binex("run w.yaml").exits(1);
    failed.says(&format!("lists {listed}, and the call went to {}/rpc", agent.url));
}

#[test]
fn the_address_of_a_card_is_that_card_and_nothing_else() {
    let agent = Mock::new(|request| match request.path.as_str() {
        "/.well-known/agent-card.json" | "/cards/x.json" => Reply::json(card_listing("/rpc")),
        "/rpc" => Reply::json(json!({"result": {"kind": "message", "parts": [{"kind": "text", "text": "served"}]}})),
        _ => Reply::error(404, "no such path"),
    });
    let paths = [("a", ".well-known/agent-card.json"), ("b", "cards/x.json"), ("c", "cards/gone.json")];
    let nodes = paths.map(|(id, path)| format!("  {id}: {{agent: 'a2a://{}/{path}'}}\n", agent.url)).concat();
    let outcome = World::with(&format!("nodes:\n{nodes}")).binex("run w.yaml --json").exits(1);
    let outcome = outcome.says(&format!("there is no valid agent card at {}/cards/gone.json", agent.url));
    assert_eq!(outcome.json()["output"], json!({"a": "served", "b": "served"}));
    assert_eq!(agent.seen().len(), 5);
}

#[test]
fn a_card_is_read_again_when_the_agent_wants_its_key_elsewhere() {
    let agent = Mock::new(|request| {
        let mut card = card_listing("/rpc");
        if request.number > 0 {
            card["securitySchemes"] = json!({"s": {"type": "http", "scheme": "bearer"}});
        }
        match request.header("authorization") {
            _ if is_for_card(request) => Reply::json(card),
            "Bearer the-key-1" => Reply::json(json!({"result": {"parts": [{"text": "served"}]}})),
            _ => Reply::error(401, "who are you?"),
        }
    });
    let world = World::with_agent(&agent, "nodes:\n  a: {agent: AGENT, config: {api_key: the-key-1}}");
    assert_eq!(world.json("run w.yaml")["output"]["a"], "served");
}

#[test]
fn the_history_is_polled_for_only_when_it_holds_the_output() {
    let agent = Mock::new(|request| {
        let mut task = json!({"id": "t", "status": {"state": "completed"}});
        if request.body["method"] == "message/send" {
            task["status"]["state"] = "working".into();
        } else if request.body["params"]["historyLength"] != 0 {
            task["history"] = json!([{"role": "agent", "parts": [{"text": "in the history"}]}]);
        }
        Reply::json(if is_for_card(request) { card_listing("/rpc") } else { json!({"result": task}) })
    });
    assert_eq!(
        World::with_agent(&agent, "nodes:\n  a: {agent: AGENT}").json("run w.yaml")["output"]["a"],
        "in the history"
    );
    assert_eq!(agent.seen_at("/rpc")[1].body["params"], json!({"id": "t", "historyLength": 0}));
}

#[test]
fn a_question_that_has_been_answered_is_not_taken_for_the_output() {
    let agent = Mock::new(|request| {
        let said = |role, text| json!({"role": role, "parts": [{"text": text}]});
        let history = [said("user", "go"), said("agent", "Which city?"), said("user", "Oslo")];
        let task = json!({"id": "t", "status": {"state": "completed"}, "history": history});
        Reply::json(if is_for_card(request) { card_listing("/rpc") } else { json!({"result": task}) })
    });
    let report = World::with_agent(&agent, "nodes:\n  a: {agent: AGENT}").json("run w.yaml");
    assert!(report["status"] == "completed" && report["output"]["a"].is_null(), "{report}");
}

#[test]
fn a_token_that_runs_out_does_not_send_the_work_again_on_another_wire() {
    let agent = Mock::new(|request| match request.number {
        0 => Reply::json(card_listing("/rpc")),
        1 => Reply::json(json!({"result": {"id": "t", "status": {"state": "working"}}})),
        _ => Reply::error(401, "the token has expired"),
    });
    let world = World::with_agent(&agent, "nodes:\n  a: {agent: AGENT, config: {api_key: the-key-1}}");
    world.binex("run w.yaml").exits(1).says("the token has expired");
    assert!(agent.seen_at("/execute").is_empty());
}

#[test]
fn a_later_version_is_passed_over_and_an_interfaces_query_is_kept() {
    let agent = Mock::new(|request| {
        let listed = |url, version| json!({"url": url, "protocolBinding": "HTTP+JSON", "protocolVersion": version});
        let interfaces = [listed("/two", "2.0"), listed("/one?api-version=7", "1.0")];
        let task = |state| json!({"id": "t", "status": {"state": state}, "artifacts": [{"parts": [{"text": "ok"}]}]});
        match request.path.as_str() {
            "/one/message:send?api-version=7" => Reply::json(json!({"task": task("TASK_STATE_WORKING")})),
            "/one/tasks/t?historyLength=0&api-version=7" => Reply::json(task("TASK_STATE_COMPLETED")),
            _ => Reply::json(json!({"name": "x", "skills": [], "capabilities": {}, "supportedInterfaces": interfaces})),
        }
    });
    assert_eq!(World::with_agent(&agent, "nodes:\n  a: {agent: AGENT}").json("run w.yaml")["output"]["a"], "ok");
}
