//! Files reach the model, from other nodes and from its tools, or else fail the node.

use serde_json::{Value, json};

use crate::harness::{Mock, Reply, World};
use crate::wires::claude;

/// The node `file` gives these bytes, which are written as in Python. `nodes` are the others.
fn with_file(server: &Mock, bytes: &str, mime: &str, nodes: &str) -> World {
    let world = World::with(&format!("nodes:\n  file: {{agent: local://m.file}}\n{nodes}"));
    let make = format!("make_binary_artifact(task.run_id, task.node_id, {bytes}, '{mime}')");
    let import = "from binex.artifacts import make_binary_artifact";
    world.write(
        "m.py",
        &format!("{import}\ndef file(task, artifacts): return [{make}]\ndef two(task, artifacts): return [1, 2]\n"),
    );
    let variables =
        ["OPENAI_API_BASE", "ANTHROPIC_API_BASE", "OLLAMA_API_BASE"].map(|name| format!("{name}={}\n", server.url));
    world.write(".env", &variables.concat());
    world
}

const READER: &str = "  a: {agent: llm://gpt-5.4, depends_on: file}";

#[test]
fn a_text_file_is_in_the_prompt_however_it_was_saved() {
    let model = Mock::model("ok");
    for (bytes, mime) in [
        ("'a;é\\n1'.encode()", "text/csv"),
        ("'a;é\\r\\n1'.encode('utf-8-sig')", "application/json"),
        ("'a;é\\n1'.encode('utf-16')", "Text/Plain"),
        ("'a;é\\n1'.encode('cp1252')", "text/csv; charset=windows-1252"),
        ("'a;é\\n1'.encode()", "image/svg+xml"),
    ] {
        with_file(&model, bytes, mime, READER).json("run w.yaml");
        let prompt = model.seen().pop().unwrap().said("user");
        assert!(prompt.ends_with("from file]\na;é\n1"), "{mime}: {prompt}");
    }
    for bytes in ["'é'.encode('cp1252')", "'a'.encode('utf-32')", "'a'.encode('utf-16-le')"] {
        with_file(&model, bytes, "text/csv", READER).binex("run w.yaml").exits(1).says("charset=");
    }
}

#[test]
fn a_secret_in_a_utf_16_file_is_sealed() {
    let model = Mock::model("ok");
    for encoding in ["utf-16", "utf-16-le"] {
        let bytes = format!("__import__('os').environ['MY_TOKEN'].encode('{encoding}')");
        let world = with_file(&model, &bytes, "text/plain", "");
        world.write(".env", "MY_TOKEN=tok-4711-Abcd");
        world.json("run w.yaml");
        assert_eq!(world.files_holding("4\x007\x001\x001\0-\0A"), Vec::<std::path::PathBuf>::new());
    }
}

#[test]
fn a_pdf_is_cached_with_its_prompt_and_claude_at_bedrock_sees_its_pages() {
    let server = Mock::new(|_| {
        Reply::json(json!({"output": {"message": {"content": [{"text": "ok"}]}}, "stopReason": "end_turn"}))
    });
    let reader = "  a: {agent: llm://bedrock/us.anthropic.claude-haiku-4-5, depends_on: file}";
    let world = with_file(&server, "b'%PDF'", "application/pdf", reader);
    world.write(".env", &format!("AWS_BEDROCK_RUNTIME_ENDPOINT={}\nAWS_BEARER_TOKEN_BEDROCK=0123456789", server.url));
    world.json("run w.yaml");
    world.json("run w.yaml");
    let blocks = &server.seen()[1].body["messages"][0]["content"];
    assert_eq!(blocks[1]["document"]["citations"], json!({"enabled": true}));
    assert_eq!(blocks[2], json!({"cachePoint": {"type": "default"}}));
}

#[test]
fn a_pdf_is_attached_also_from_a_fan_out_and_inside_a_nested_run() {
    let from_workers = "  two: {agent: local://m.two}\n  each: {agent: local://m.file, foreach: two}\n  a: {agent: llm://gpt-5.4, depends_on: each}";
    for nodes in [READER, from_workers, "  a: {agent: workflow://child.yaml, inputs: {doc: '${file.result}'}}"] {
        let model = Mock::model("ok");
        let world = with_file(&model, "b'%PDF'", "application/pdf", nodes);
        world.write("child.yaml", "name: child\nnodes: {a: {agent: llm://gpt-5.4, inputs: {doc: '${user.doc}'}}}");
        world.json("run w.yaml");
        let file = json!({"filename": "document.pdf", "file_data": "data:application/pdf;base64,JVBERg=="});
        assert_eq!(model.seen()[0].body["messages"][0]["content"][1]["file"], file, "{nodes}");
    }
}

#[test]
fn a_file_that_cannot_be_sent_fails_the_node_before_any_call() {
    let server = Mock::model("ok");
    for (model, mime) in
        [("gpt-5.4", "application/zip"), ("ollama/m", "application/pdf"), ("claude-haiku-4-5", "image/tiff")]
    {
        let world = with_file(&server, "b'x'", mime, &READER.replace("gpt-5.4", model));
        world.binex("run w.yaml").exits(1).says(&format!("a file of type {mime} cannot be sent"));
    }
    assert!(server.seen().is_empty());
}

/// A node with an MCP server whose one tool, `s__shot`, gives this result.
fn with_tool(server: &Mock, model: &str, result: Value) -> (World, Mock) {
    let mcp = Mock::new(move |request| {
        let result = match request.body["method"].as_str() {
            Some("initialize") => {
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}})
            }
            Some("tools/list") => json!({"tools": [{"name": "shot", "inputSchema": {"type": "object"}}]}),
            Some("tools/call") => result.clone(),
            _ => return Reply::body("text/plain", "").status(202),
        };
        Reply::json(json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result}))
    });
    let node = format!("{{agent: llm://{model}, tools: [mcp://s], config: {{api_base: '{}'}}}}", server.url);
    (World::with(&format!("mcp_servers: {{s: {{url: '{}'}}}}\nnodes: {{a: {node}}}", mcp.url)), mcp)
}

fn screenshot() -> Value {
    json!({"content": [{"type": "image", "mimeType": "image/png", "data": "UE5H"}]})
}

#[test]
fn a_tools_image_reaches_the_model_also_after_a_resume() {
    let server = Mock::new(|request| match request.number {
        0 => claude(&json!([{"type": "tool_use", "id": "c", "name": "s__shot", "input": {}}])),
        1 => Reply::error(400, "no"),
        _ => claude(&json!([{"type": "text", "text": "An owl."}])),
    });
    let (world, _mcp) = with_tool(&server, "claude-haiku-4-5", screenshot());
    world.binex("run w.yaml").exits(1);
    world.json("resume latest");
    let result = &server.seen()[2].body["messages"][2]["content"][0];
    assert_eq!(result["content"][1]["source"], json!({"type": "base64", "media_type": "image/png", "data": "UE5H"}));
}

#[test]
fn a_model_that_cannot_see_a_tools_image_is_told_so() {
    let server = Mock::new(|request| match request.number {
        0 => Reply::calls(request, &[("s__shot", "{}")]),
        _ if request.body.to_string().contains("data:image/png;base64,UE5H") => {
            Reply::error(400, "image input is not supported")
        }
        _ => Reply::text(request, &request.said("tool")),
    });
    let (world, _mcp) = with_tool(&server, "openai/blind", screenshot());
    world.binex("run w.yaml").exits(0).says("cannot be shown to you");
    assert_eq!(server.seen().len(), 3);
}

#[test]
fn a_long_result_is_cut_for_the_model_and_kept_whole() {
    let model = Mock::caller(&[("s__shot", json!({})), ("s__shot", json!("{\"id\": 123456789012345678901234567890}"))]);
    let (world, _mcp) =
        with_tool(&model, "openai/m", json!({"content": [{"type": "text", "text": "é".repeat(1_500_000)}]}));
    world.binex("run w.yaml").exits(0).says("limits.tool_result_kb");
    let shown = model.seen()[1].said("tool");
    assert!(
        shown.len() < 103_000 && shown.contains("cut here") && shown.contains("too long to be passed on as a number")
    );
    assert_eq!(world.tool_results("a")[0].len(), 3_000_000);
    world.write("../home/config.yaml", "limits: {tool_result_kb: 4000}");
    world.json("run w.yaml");
    assert!(model.seen()[3].said("tool").len() > 3_000_000);
}

#[test]
fn a_tools_files_reach_the_model_up_to_a_limit() {
    let model = Mock::caller(&[("s__shot", json!({}))]);
    let image = |digit: &str| json!({"type": "image", "mimeType": "image/png", "data": digit.repeat(800_000)});
    let (world, _mcp) = with_tool(&model, "openai/m", json!({"content": [image("A"), image("B")]}));
    world.write("../home/config.yaml", "limits: {tool_files_mb: 1}");
    world.binex("run w.yaml").exits(0).says("limits.tool_files_mb");
    let sent = model.seen()[1].body.to_string();
    assert!(sent.contains("base64,AAAA") && !sent.contains("base64,BBBB") && sent.contains("the last 1 of 2 files"));
}
