//! MCP servers that bend or break the protocol, as a model's tools.

use serde_json::{Value, json};

use crate::harness::{Mock, Reply, Server, World, assert_has, caller_in_turn, server_script};

/// A world whose servers list these tools, and the server that serves it over HTTP.
fn world_with(model: &Mock, tools: &[&str]) -> (World, Server) {
    let world = World::with_model(model, "");
    list_tools(&world, tools);
    let http = Server::start(world.program("python3").args([&server_script("mcp_untidy.py"), "http"]));
    (world, http)
}

fn list_tools(world: &World, names: &[&str]) {
    let tools = Vec::from_iter(names.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})));
    world.write("tools.json", &json!(tools).to_string());
}

fn program(fault: &str) -> Value {
    json!({"command": "python3", "args": [server_script("mcp_untidy.py"), fault]})
}

/// A server with each fault, over each transport.
fn servers(http: &Server, faults: &[&str]) -> Value {
    let mut servers = json!({});
    for fault in faults {
        servers[format!("{fault}-stdio")] = program(fault);
        for style in ["json", "stream", "sse"] {
            servers[format!("{fault}-{style}")] = json!({"url": format!("{}/{fault}/{style}", http.url)});
        }
    }
    servers
}

/// A model that calls every tool that it is offered.
fn caller_of_all() -> Mock {
    Mock::new(|request| {
        if request.said("tool").is_empty() {
            Reply::calls(request, &Vec::from_iter(request.offered().into_iter().map(|name| (name, "{}"))))
        } else {
            Reply::text(request, "done")
        }
    })
}

#[test]
fn a_server_is_reached_however_it_meets_discovery() {
    let model = caller_in_turn(&[("echo", json!({"tail": " HALF"}))]);
    let (world, http) = world_with(&model, &["echo"]);
    let mut servers = servers(&http, &["silent", "exits", "batches"]);
    for fault in ["slow", "slow-and-strict", "agreeable"] {
        servers[fault] = program(fault);
    }
    servers["moved"] = json!({"url": format!("{}/moved/json", http.url)});
    world.use_mcp_servers(&servers, json!({}));
    world.json("run w.yaml");
    world.assert_each_got(&servers, &["echo \u{fffd}"]);
}

#[test]
fn a_server_that_cannot_be_used_is_told_of_with_the_cause() {
    let model = Mock::model("unused");
    let (world, http) = world_with(&model, &[]);
    let elsewhere = Mock::model("unused");
    let location = elsewhere.url.clone();
    let guarded = Mock::new(move |request| match request.path.as_str() {
        "/away" => Reply::error(307, "moved").header("location", &location),
        "/page" => Reply::body("text/html", "<p>".repeat(999)),
        _ => Reply::error(401, "bad token"),
    });
    let at = |path: &str| json!({"url": format!("{}/{path}", guarded.url), "headers": {"X-Team": "ours"}});
    let cases = [
        (
            "future",
            program("future"),
            r#"it speaks ["2099-01-01"], and Binex the revisions from 2024-11-05 to 2026-07-28"#,
        ),
        ("endless", program("endless"), "its list of tools has not ended after 1000 pages"),
        ("heavy", json!({"url": format!("{}/heavy/json", http.url)}), "raise `limits.artifact_mb`"),
        (
            "locked",
            at("mcp"),
            r#"HTTP 401 Unauthorized: {"error":{"message":"bad token"}}; check the server's `headers`"#,
        ),
        ("away", at("away"), "HTTP 307"),
        ("page", at("page"), "HTTP 200 OK, which is no reply in MCP; check the server's `url`"),
    ];
    world.write("../home/config.yaml", "limits: {artifact_mb: 1}");
    world.use_mcp_servers(&Value::from_iter(cases.iter().map(|(name, server, _)| (*name, server.clone()))), json!({}));
    world.binex("run w.yaml").exits(1);
    for (name, _, cause) in cases {
        assert_has(&world.node(name)["error"], cause);
    }
    assert!(guarded.seen().iter().all(|request| request.header("x-team") == "ours"));
    assert!(elsewhere.seen().is_empty() && model.seen().is_empty());
}

#[test]
fn paging_ends_where_no_new_page_can_come() {
    let model = caller_of_all();
    let (world, http) = world_with(&model, &[]);
    for (fault, tools) in [("circular", &["a", "b"][..]), ("empty-cursor", &["a"])] {
        let servers = servers(&http, &[fault]);
        world.use_mcp_servers(&servers, json!({}));
        world.json("run w.yaml");
        world.assert_each_got(&servers, tools);
    }
}

#[test]
fn a_message_past_the_limit_is_refused_while_it_is_read() {
    let large = json!({"tail": "x", "times": 1_000_000});
    let model = caller_in_turn(&[("flood", json!({})), ("echo", large)]);
    let (world, http) = world_with(&model, &["echo", "flood"]);
    let servers = servers(&http, &["none"]);
    world.write("../home/config.yaml", "limits: {artifact_mb: 1}");
    world.use_mcp_servers(&servers, json!({}));
    world.json("run w.yaml");
    for name in servers.as_object().unwrap().keys() {
        let results = world.tool_results(name);
        assert_eq!(
            results[0],
            "Error: the output is over the limit of 1 MiB; raise `limits.artifact_mb` in config.yaml"
        );
        assert!(results[1].starts_with("echoxxx"), "{name}: {}", results[1]);
    }
}

#[test]
fn a_program_that_ends_is_quoted_and_started_again() {
    let model = caller_in_turn(&[("crash", json!({})), ("echo", json!({}))]);
    let (world, _http) = world_with(&model, &["echo", "crash"]);
    world.use_mcp_servers(&json!({"s": program("none")}), json!({}));
    world.json("run w.yaml");
    assert_eq!(world.tool_results("s"), ["Error: the server's program ended\nout of luck", "echo"]);
}

#[test]
fn names_stay_distinct_and_outlast_a_restart_and_a_new_order() {
    let [by_author, by_date] = ["by_author", "by_date"].map(|end| format!("list_{}{end}", "review_".repeat(9)));
    let tools = ["查询天气", "查询股票", &by_author, &by_date, "a.b", "a_b"];
    let model = caller_of_all();
    let (world, _http) = world_with(&model, &tools);
    world.use_mcp_servers(&json!({"1s": program("none")}), json!({}));
    world.edit("w.yaml", r#""mcp://1s""#, r#"{"tool": "mcp://1s", "approve": ["查询天气"]}"#);
    world.binex("run w.yaml").exits(3);
    world.kill_daemon();
    list_tools(&world, &Vec::from_iter(tools.into_iter().rev()));
    world.binex("answer latest 1s yes").exits(0);
    world.binex("wait latest").exits(0);
    assert_eq!(world.tool_results("1s"), tools);

    let seen = model.seen();
    assert_eq!(Vec::from_iter(seen[1].offered().into_iter().rev()), seen[0].offered());
    assert!(seen[0].offered().iter().all(|name| name.starts_with("_1s__") && name.len() <= 64 && name.is_ascii()));
    assert_eq!(seen[0].body["tools"][0]["function"]["parameters"], json!({"type": "object", "properties": {}}));
}
