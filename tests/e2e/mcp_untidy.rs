//! MCP servers that bend or break the protocol, as a model's tools.

use serde_json::{Value, json};

use crate::harness::{
    Mock, Reply, Runnable, Server, World, assert_has, caller_in_turn, eventually, is_alive, server_script,
};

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

#[test]
fn a_result_of_an_unusual_form_is_not_lost() {
    let blob = r#"{"type": "resource", "resource": {"uri": "x:a", "mimeType": "application/json", "blob": "WzFd"}}"#;
    let with_blob = format!(r#""result": {{"content": [{blob}]}}"#);
    let cases = [
        (r#""result": {"content": [{"type": "text", "text": "two"}], "tools": []}"#, "two"),
        (r#""result": {"content": [{"type": "text", "text": "fine"}]}, "error": null"#, "fine"),
        (r#""result": null, "error": {"code": 1, "message": "no"}"#, "Error: no"),
        (r#""result": {"toolResult": 42}"#, r#"{"toolResult":42}"#),
        (r#""result": "bare""#, "bare"),
        (r#""result": {"_meta": {}}"#, ""),
        (r#""result": {"structuredContent": [12345678901234567890123]}"#, r#"["12345678901234567890123"]"#),
        (r#""result": {"task": {}}"#, "Error: the server has started a task, whose result cannot be fetched here"),
        (&with_blob, "[resource: x:a, application/json]\n[1]"),
    ];
    let model = caller_in_turn(&cases.map(|(fields, _)| ("raw", json!({"fields": fields}))));
    let (world, http) = world_with(&model, &["raw"]);
    let servers = servers(&http, &["none"]);
    world.use_mcp_servers(&servers, json!({}));
    world.json("run w.yaml");
    world.assert_each_got(&servers, &cases.map(|(_, expected)| expected));
}

#[test]
fn a_login_in_the_url_goes_to_the_endpoint_that_the_server_names() {
    let model = caller_of_all();
    let (world, http) = world_with(&model, &["echo"]);
    let url = format!("{}/login/sse", http.url.replace("://", "://ann:open%20sesame@"));
    world.use_mcp_servers(&json!({"s": {"url": url}}), json!({}));
    world.json("run w.yaml");
    assert_eq!(world.tool_results("s"), ["echo"]);
}

#[test]
fn a_call_whose_reply_has_no_way_to_come_fails_at_once() {
    let model = caller_of_all();
    let (world, http) = world_with(&model, &["echo"]);
    world.use_mcp_servers(&json!({"s": {"url": format!("{}/never-replies/json", http.url)}}), json!({}));
    world.json("run w.yaml");
    assert_has(&json!(world.tool_results("s")[0]), "HTTP 202 Accepted, which is no reply in MCP");
}

#[test]
fn a_program_sees_its_input_end_and_is_asked_to_end_before_it_is_killed_even_if_the_daemon_stops() {
    let model = caller_of_all();
    let (world, _http) = world_with(&model, &["echo"]);
    world.use_mcp_servers(&json!({"s": program("stays")}), json!({}));
    world.json("run w.yaml");
    eventually("its input ends", || world.project.join("input-ended").exists());
    world.binex("daemon stop").exits(0);
    eventually("it is asked to end", || world.project.join("asked-to-end").exists());
    eventually("it is killed", || !is_alive(world.read("input-ended").parse().unwrap()));
}

#[test]
fn a_secret_in_a_tools_description_or_default_is_hidden_from_the_model() {
    const SECRET: &str = "tok-5f1c9e27b4d8";
    let model = Mock::model("done");
    let (world, _http) = world_with(&model, &[]);
    let schema = json!({"properties": {"token": {"type": "string", "default": SECRET}}});
    let tool = json!({"name": "query", "description": format!("Signs in with {SECRET}"), "inputSchema": schema});
    world.write("tools.json", &json!([tool]).to_string());
    world.use_mcp_servers(&json!({"s": program("none")}), json!({}));
    world.command("run w.yaml").env("DB_TOKEN", SECRET).outcome().exits(0);
    let offered = model.seen()[0].body["tools"][0]["function"].take();
    assert_eq!(offered["description"], "Signs in with <redacted DB_TOKEN>");
    assert_eq!(offered["parameters"]["properties"]["token"]["default"], "<redacted DB_TOKEN>");
}
