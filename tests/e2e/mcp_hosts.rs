//! The bridge as a process among others: rough hosts, kills and restarts, and the hosts' settings.

use serde_json::{Value, json};

use crate::harness::{Lines, Mock, World, eventually};

fn bridge(world: &World) -> Lines {
    let mut bridge = Lines::of(&mut world.program(env!("CARGO_BIN_EXE_binex-mcp")));
    let hello =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    bridge.send(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}));
    assert_eq!(
        bridge.receive()["result"]["serverInfo"],
        json!({"name": "binex", "version": env!("CARGO_PKG_VERSION")})
    );
    bridge.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    bridge
}

fn call(id: u32, name: &str, arguments: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name, "arguments": arguments}})
}

fn held() -> (World, Mock) {
    let agent = Mock::agent();
    (World::with(&format!("nodes: {{held: {{agent: 'a2a://{}'}}}}", agent.url)), agent)
}

#[test]
fn a_run_outlives_a_cancelled_call_and_a_killed_bridge() {
    let (world, agent) = held();
    let mut bridge = bridge(&world);
    bridge.send(call(1, "run_workflow", json!({"path": "w.yaml"})));
    agent.await_call("held");
    assert_eq!(world.json("runs")[0]["status"], "running");
    bridge.send(call(2, "list_runs", json!({})));
    assert_eq!(bridge.receive()["id"], 2);
    bridge.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}));
    bridge.send(call(3, "list_runs", json!({})));
    assert_eq!(bridge.receive()["id"], 3);
    drop(bridge);
    agent.release();
    assert_eq!(world.json("wait latest")["status"], "completed");
    assert_eq!(agent.skills(), ["held"]);
}

#[test]
fn a_call_carries_on_across_a_daemon_restart() {
    let (world, agent) = held();
    let mut bridge = bridge(&world);
    bridge.send(call(1, "run_workflow", json!({"path": "w.yaml"})));
    agent.await_call("held");
    crate::harness::signal(world.daemon_pid().unwrap(), rustix::process::Signal::KILL);
    eventually("the node runs again", || agent.skills().len() == 2);
    agent.release();
    assert_eq!(bridge.receive()["result"]["structuredContent"]["status"], "completed");
    world.binex("daemon stop").exits(0);
    bridge.send(call(2, "list_runs", json!({})));
    assert_eq!(bridge.receive()["result"]["structuredContent"]["runs"].as_array().unwrap().len(), 1);
}

#[test]
fn stdout_holds_only_json_rpc() {
    let world = World::with("nodes: {a: {agent: local://h.noisy}, b: {agent: human://output, depends_on: [a]}}");
    world.write("h.py", "import os\ndef noisy(task, inputs):\n    print('x')\n    os.write(1, b'y\\n')\n    return 1");
    let mut bridge = bridge(&world);
    for line in &["not json", "", "[]", "{}", "\u{0}", r#"{"jsonrpc":"2.0","id":7,"method":"nope"}"#] {
        bridge.send(line);
    }
    bridge.send(call(8, "no_such_tool", json!({})));
    bridge.send(call(9, "run_workflow", json!({"path": "w.yaml"})));
    let replies = std::iter::repeat_with(|| bridge.receive()).inspect(|reply| assert_eq!(reply["jsonrpc"], "2.0"));
    let errors: Vec<_> =
        replies.take_while(|reply| reply["id"] != 9).map(|reply| reply["error"]["code"].clone()).collect();
    assert!(errors.contains(&json!(-32601)) && errors.contains(&json!(-32602)), "{errors:?}");
    drop(bridge.child.stdin.take());
    assert!(crate::harness::exit_status(&mut bridge.child).success());
}

#[test]
fn installing_keeps_the_rest_of_a_hosts_settings() {
    let world = World::new();
    let before = r#"{"n": 12345678901234567890123, "mcpServers": {"other": {"command": "x"}, "binex": {"command": "old", "env": {"K": "v"}}}}"#;
    world.write("../user/.cursor/mcp.json", &format!("\u{feff}{before}"));
    let entry = world.binex("mcp install cursor --print --project .").exits(0).json()["mcpServers"]["binex"].clone();
    assert_eq!(entry["args"], json!(["mcp", "serve", "--project", world.project]));
    for host in ["cursor", "claude-code", "claude-desktop"] {
        let text =
            std::fs::read_to_string(world.json(&format!("mcp install {host}"))["config"].as_str().unwrap()).unwrap();
        let servers = serde_json::from_str::<Value>(&text).unwrap()["mcpServers"].take();
        assert_eq!(servers["binex"]["command"], env!("CARGO_BIN_EXE_binex"));
        let is_kept = text.contains("12345678901234567890123")
            && servers["other"]["command"] == "x"
            && servers["binex"]["env"]["K"] == "v";
        assert_eq!(is_kept, host == "cursor");
    }
    world.write("../user/.claude.json", "{oops");
    world.binex("mcp install claude-code").exits(2).says("is left as it is");
}
