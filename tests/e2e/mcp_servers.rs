//! Servers on the official SDKs as a model's tools.

use serde_json::{Value, json};

use crate::harness::{Mock, Reply, Server, World, caller_in_turn, eventually, node_modules, server_script, venv};

const STATELESS: &str = "2026-07-28";

/// The Python SDK's server, over each transport.
fn python_servers(world: &World, revision: &str) -> (Server, Value) {
    let (python, script) = (venv("mcp").join("bin/python"), server_script("mcp_sdk.py"));
    let http = Server::start(world.program(&python).args([&script, "http", revision]));
    let servers = json!({
        "stdio": {"command": python, "args": [script, "stdio", revision]},
        "stream": {"url": format!("{}/mcp", http.url)},
        "sse": {"url": format!("{}/sse", http.url)},
    });
    (http, servers)
}

#[test]
fn every_revision_works_over_every_transport() {
    let model = caller_in_turn(&[("greet", json!({})), ("_", json!({"a": 2, "b": 3})), ("report", json!({}))]);
    let world = World::with_model(&model, "");
    let report =
        "Done\n[image: image/png]\n[resource: file:///t.csv, text/csv]\na,b\n[link: notes, file:///n.md]\n{\"rows\":1}";
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", STATELESS] {
        let (http, mut servers) = python_servers(&world, revision);
        servers["json"] = json!({"url": format!("{}/json", http.url)});
        world.use_mcp_servers(&servers, json!({}));
        world.json("run w.yaml");
        world.assert_each_got(&servers, &[&format!("binex on {revision}"), "5", report]);
    }
}

#[test]
fn a_call_is_repeated_with_its_state_but_no_question_is_answered() {
    let model =
        caller_in_turn(&[("later", json!({"rounds": 2})), ("ask", json!({})), ("later", json!({"rounds": -1}))]);
    let world = World::with_model(&model, "");
    let (_http, servers) = python_servers(&world, STATELESS);
    world.use_mcp_servers(&servers, json!({}));
    world.json("run w.yaml");
    let question = "Error: the server needs input that cannot be given here: Which branch?";
    let endless = "Error: the server had no result after asking for the call 20 times";
    world.assert_each_got(&servers, &["after 2", question, endless]);
}

#[test]
fn progress_is_a_heartbeat() {
    let model = caller_in_turn(&[("work", json!({"seconds": 6}))]);
    let world = World::with_model(&model, "");
    let (_old, old) = python_servers(&world, "2025-11-25");
    let (_new, mut servers) = python_servers(&world, STATELESS);
    for (name, server) in old.as_object().unwrap() {
        servers[format!("old-{name}")] = server.clone();
    }
    world.use_mcp_servers(&servers, json!({"heartbeat_timeout_ms": 4000}));
    world.json("run w.yaml");
    world.assert_each_got(&servers, &["worked"]);
}

/// A model that calls `hang`, which leaves files by the name of its server as it starts and as it is cancelled.
fn hanging_model() -> Mock {
    Mock::new(|request| {
        if !request.said("tool").is_empty() {
            return Reply::text(request, "done").held_if(true);
        }
        let server = request.offered()[0].split("__").next().unwrap();
        Reply::calls(request, &[(&format!("{server}__hang"), &json!({"mark": server}).to_string())])
    })
}

fn take_marks(world: &World, servers: &Value, mark: &str) {
    for name in servers.as_object().unwrap().keys() {
        let file = world.project.join(format!("{name}.{mark}"));
        eventually(&format!("{name} has {mark}"), || std::fs::remove_file(&file).is_ok());
    }
}

#[test]
fn a_cancel_or_a_time_limit_reaches_the_server() {
    for revision in ["2025-11-25", STATELESS] {
        let model = hanging_model();
        let world = World::with_model(&model, "");
        let (http, mut servers) = python_servers(&world, revision);
        servers["json"] = json!({"url": format!("{}/json", http.url)});
        world.use_mcp_servers(&servers, json!({}));
        world.detach();
        take_marks(&world, &servers, "started");
        world.binex("cancel latest").exits(0);
        take_marks(&world, &servers, "cancelled");

        world.use_mcp_servers(&servers, json!({"heartbeat_timeout_ms": 3000}));
        world.binex("run w.yaml").exits(1).says("no progress");
        take_marks(&world, &servers, "cancelled");

        world.use_mcp_servers(&servers, json!({}));
        // Here the run goes on, so no server learns of it by losing its connection.
        world.write("../home/config.yaml", "limits: {call_seconds: 3}");
        world.detach();
        take_marks(&world, &servers, "cancelled");
        eventually("the model is told", || world.tool_results("stdio") == ["Error: no result within 3 s"]);
    }
}

#[test]
fn a_server_of_all_revisions_is_served() {
    let model = caller_in_turn(&[("greet", json!({}))]);
    let world = World::with_model(&model, "");
    let (_http, servers) = python_servers(&world, "all");
    world.use_mcp_servers(&servers, json!({}));
    world.json("run w.yaml");
    let greetings = ["stdio", "stream", "sse"].map(|name| world.tool_results(name).remove(0));
    assert_eq!(greetings, ["binex on 2026-07-28", "binex on 2025-11-25", "binex on 2025-11-25"]);
}

/// An unknown method ends this SDK's program, and stops its HTTP server for good.
#[test]
fn an_early_python_sdk_works_and_is_left_standing() {
    let model = caller_in_turn(&[("add", json!({"a": 2, "b": 3}))]);
    let world = World::with_model(&model, "");
    let (python, script) = (venv("mcp-1.9").join("bin/python"), server_script("mcp_early_sdk.py"));
    let [stream, sse] = ["stream", "sse"].map(|style| Server::start(world.program(&python).args([&script, style])));
    let servers = json!({
        "stdio": {"command": python, "args": [script, "stdio"]},
        "stream": {"url": format!("{}/mcp", stream.url)},
        "sse": {"url": format!("{}/sse", sse.url)},
    });
    world.use_mcp_servers(&servers, json!({}));
    for _ in 0..2 {
        world.json("run w.yaml");
        world.assert_each_got(&servers, &["5"]);
    }
}

/// This SDK answers 400 where the protocol has 404.
#[test]
fn a_session_that_an_early_python_sdk_has_lost_is_opened_again() {
    let model = caller_in_turn(&[("forget", json!({})), ("add", json!({"a": 2, "b": 3}))]);
    let world = World::with_model(&model, "");
    let (python, script) = (venv("mcp-1.9").join("bin/python"), server_script("mcp_early_sdk.py"));
    let http = Server::start(world.program(&python).args([&script, "sessions"]));
    world.use_mcp_servers(&json!({"s": {"url": format!("{}/mcp", http.url)}}), json!({}));
    world.json("run w.yaml");
    assert_eq!(world.tool_results("s"), ["forgotten", "5"]);
}

#[test]
fn the_typescript_sdk_serves_all_but_its_tasks() {
    let model = caller_in_turn(&[("greet", json!({}))]);
    let world = World::with_model(&model, "");
    let (script, modules) = (server_script("mcp_sdk.cjs"), node_modules());
    let http = Server::start(world.program("node").env("NODE_PATH", &modules).args([&script, "http"]));
    let servers = json!({
        "stdio": {"command": "node", "args": [script, "stdio"], "env": {"NODE_PATH": modules}},
        "stream": {"url": format!("{}/mcp", http.url)},
        "sse": {"url": format!("{}/sse", http.url)},
    });
    world.use_mcp_servers(&servers, json!({}));
    world.edit("w.yaml", r#""mcp://sse""#, r#"{"tool": "mcp://sse", "approve": ["research"]}"#);
    world.json("run w.yaml");
    world.assert_each_got(&servers, &["binex"]);
    assert!(model.seen().iter().all(|request| request.offered().len() == 2));
    for name in ["stdio", "stream", "sse"] {
        let notice = format!("these tools of `{name}` are not offered, since they require MCP tasks: research");
        world.binex(&format!("trace node latest {name}")).exits(0).says(&notice);
    }

    let model = caller_in_turn(&[("forget", json!({})), ("greet", json!({}))]);
    let world = World::with_model(&model, "");
    world.use_mcp_servers(&json!({"s": servers["stream"]}), json!({}));
    world.json("run w.yaml");
    assert_eq!(world.tool_results("s"), ["forgotten", "binex"]);
}
