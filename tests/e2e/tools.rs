use serde_json::json;

use crate::harness::{Mock, Reply, Runnable, World, assert_has, eventually, node_modules};

#[test]
fn calls_are_made_stored_and_sent_back_streamed_or_not() {
    for mode in ["--stream", "--no-stream"] {
        let model = Mock::caller(&[
            ("calculator", json!({"expression": "2**70"})),
            ("json_parse", json!({"json_string": r#"{"a": 1.10, "b": 2}"#, "fields": "a, z"})),
            ("random_choice", json!({"options": " only ,"})),
            ("calculator", json!("{\"expression\": ")),
            ("missing", json!({})),
            ("described", json!({"x": "1"})),
            ("dice_roll", json!({"notation": "100d2+5"})),
        ]);
        let tools = "[builtin://calculator, builtin://json_parse, builtin://random_choice, builtin://dice_roll, {name: described}]";
        let world = World::with_model(&model, &format!("nodes: {{a: {{agent: MODEL, tools: {tools}}}}}"));
        assert_eq!(world.json(&format!("run w.yaml {mode}"))["total_cost"], 0.00042);
        let results = world.tool_results("a");
        assert_eq!(results[..3], ["1180591620717411303424", "{\n  \"a\": 1.10,\n  \"z\": null\n}", "only"]);
        assert!(
            results[3].contains("not a JSON object")
                && results[3..6].iter().all(|result| result.starts_with("Error: ")),
            "{results:?}"
        );
        assert!(
            (105..=205)
                .contains(&serde_json::from_str::<serde_json::Value>(&results[6]).unwrap()["total"].as_u64().unwrap())
        );
        let second = &model.seen()[1];
        assert_eq!(second.said("tool"), results.join("\n"));
        assert_eq!(second.body["messages"][1]["reasoning_content"], "thinking");
        assert_eq!(second.body["messages"][1]["tool_calls"][3]["function"]["arguments"], "{}");
        world.binex("debug latest").exits(0).says(r#"calculator {"expression":"2**70"}"#);
    }
}

#[test]
fn signatures_go_back_unchanged() {
    let thinking = json!({"type": "thinking", "thinking": "hm", "signature": "c2lnbmVk"});
    let (sent, usage) = (thinking.clone(), json!({"input_tokens": 1, "output_tokens": 1}));
    let model = Mock::new(move |request| match (request.path.contains("messages"), request.number % 2) {
        (true, 0) => Reply::json(
            json!({"content": [sent, {"type": "tool_use", "id": "t", "name": "calculator", "input": {"expression": "1"}}], "stop_reason": "tool_use", "usage": usage}),
        ),
        (true, _) => Reply::json(
            json!({"content": [{"type": "text", "text": "done"}], "stop_reason": "end_turn", "usage": usage}),
        ),
        (_, turn) => {
            let part = [
                json!({"functionCall": {"name": "calculator", "args": {"expression": "1"}}, "thoughtSignature": "c2lnbmVk"}),
                json!({"text": "done"}),
            ];
            Reply::json(json!({"candidates": [{"content": {"parts": [part[turn]]}, "finishReason": "STOP"}]}))
        }
    });
    let node = |name, more| {
        format!("{{agent: llm://{name}, tools: [builtin://calculator], config: {{api_base: '{}'}}{more}}}", model.url)
    };
    World::with(&format!(
        "nodes:\n a: {}\n b: {}",
        node("anthropic/claude-sonnet-4-5", ""),
        node("gemini/gemini-2.5-pro", ", depends_on: a")
    ))
    .json("run w.yaml");
    assert_eq!(model.seen()[1].body["messages"][1]["content"][0], thinking);
    assert_eq!(model.seen()[3].body["contents"][1]["parts"][0]["thoughtSignature"], "c2lnbmVk");
}

#[test]
fn rounds_and_spending_are_limited() {
    let model = Mock::new(|request| Reply::calls(request, &[("calculator", r#"{"expression": "1"}"#)]));
    let world = World::with_model(
        &model,
        "nodes: {a: {agent: MODEL, tools: [builtin://calculator], config: {max_tool_rounds: 2}}}",
    );
    world.binex("run w.yaml").exits(1).says("after 2 rounds");
    assert_eq!(model.seen().len(), 3);
    world.edit("w.yaml", "config: {max_tool_rounds: 2}", "budget: 0.0003");
    world.binex("run w.yaml").exits(1).says("no further call is made");
    assert_eq!(model.seen().len(), 5);
}

const MARKS: &str = "import os, time\ndef mark(name: str, times: int = 1):\n    'Leave a mark.'\n    open('marks', 'a').write(name)\n    while name == 's' and not os.path.exists('go'): time.sleep(0.01)\n    return [name]";

#[test]
fn a_finished_call_is_not_made_again_after_a_kill() {
    let model = Mock::caller(&[("mark", json!({"name": "s"})), ("mark", json!({"name": "q"}))]);
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL, tools: [python://marks.mark]}}");
    world.write("marks.py", MARKS);
    world.detach();
    eventually("the quick call is stored", || world.tool_results("a").len() == 1 && world.read("marks").len() == 2);
    world.kill_daemon();
    world.write("go", "");
    world.binex("wait latest").exits(0);
    assert_eq!((world.read("marks").matches('q').count(), model.seen().len()), (1, 2));
    assert_eq!(world.tool_results("a"), [r#"["s"]"#, r#"["q"]"#]);
    let described = &model.seen()[0].body["tools"][0]["function"];
    assert_eq!(
        (&described["description"], &described["parameters"]["required"]),
        (&json!("Leave a mark."), &json!(["name"]))
    );
}

#[test]
fn each_guarded_call_needs_its_own_approval() {
    let model = Mock::caller(&[("mark", json!({"name": "x"})), ("mark", json!({"name": "y"}))]);
    let world =
        World::with_model(&model, "nodes: {a: {agent: MODEL, tools: [{tool: python://marks.mark, approve: true}]}}");
    world.write("marks.py", MARKS);
    world.binex("run w.yaml --answer a=yes").exits(2);
    let first = world.binex("run w.yaml --json").exits(3).json()["questions"][0].clone();
    assert_has(&first["context"][0]["text"], "\"x\"");
    world.kill_daemon();
    assert!(!world.project.join("marks").exists());
    world.binex("answer latest a yes").exits(0);
    world.binex("wait latest").exits(3);
    world.binex(&format!("answer latest {} yes", first["id"].as_str().unwrap())).exits(1).says("already answered");
    world.command("attach latest").fed("n\nnot today\n").exits(0);
    assert_eq!((world.read("marks").as_str(), model.seen().len()), ("x", 2));
    assert!(world.tool_results("a")[1].starts_with("Error: the person refused"));
}

#[test]
fn the_real_filesystem_server_serves_its_tools() {
    let model = Mock::caller(&[
        ("files__read_text_file", json!({"path": "note.txt"})),
        ("files__read_text_file", json!({"path": "gone.txt"})),
    ]);
    let server = node_modules().join("@modelcontextprotocol/server-filesystem/dist/index.js");
    let node = "{agent: MODEL, tools: [{tool: mcp://files, approve: [write_file]}]}";
    let world = World::with_model(
        &model,
        &format!("mcp_servers: {{files: {{command: node, args: [{server:?}, .]}}}}\nnodes: {{a: {node}, b: {node}}}"),
    );
    world.write("note.txt", "héllo");
    world.json("run w.yaml");
    let results = world.tool_results("b");
    assert!(results[0] == "héllo" && results[1].starts_with("Error: "), "{results:?}");
    assert!(model.seen()[0].body["tools"].as_array().unwrap().len() > 10);
    world.edit("w.yaml", "write_file", "writefile");
    world.binex("run w.yaml").exits(1).says("`approve` names `writefile`");
    world.edit("w.yaml", "index.js", "absent.js");
    world.binex("run w.yaml").exits(1).says("Cannot find module");
}

#[test]
fn a_model_that_takes_no_images_fails_its_node() {
    let model = Mock::new(|request| match request.said("user").contains("image_url") {
        true => Reply::error(400, "Invalid content type. image_url is only supported by certain models."),
        false => Reply::text(request, &request.said("user")),
    });
    let world = World::with_model(&model, "");
    world.copy("examples/features", ".");
    world.binex("run image.yaml").exits(1).says("image_url is only supported");
    assert_eq!(model.seen().len(), 1);
}

#[test]
fn ollama_gets_every_result_of_a_round() {
    let call = |expression| json!({"function": {"name": "calculator", "arguments": {"expression": expression}}});
    let model = Mock::new(move |request| {
        let calls = if request.number == 0 { json!([call("1+1"), call("2+2")]) } else { json!([]) };
        Reply::json(
            json!({"message": {"role": "assistant", "content": "so", "tool_calls": calls}, "done": true, "done_reason": "stop"}),
        )
    });
    World::with(&format!(
        "nodes: {{a: {{agent: llm://ollama/qwen3, tools: [builtin://calculator], config: {{api_base: '{}'}}}}}}",
        model.url
    ))
    .json("run w.yaml");
    assert_eq!(model.seen()[1].said("tool"), "2\n4");
}

#[test]
fn reasoning_that_a_provider_refuses_is_left_out() {
    let model = Mock::new(|request| match request.number {
        0 => Reply::calls(request, &[("search_web", "{}")]),
        _ if request.body.to_string().contains("reasoning_content") => {
            Reply::error(400, "property 'reasoning_content' is unsupported")
        }
        _ => Reply::text(request, &request.said("tool")),
    });
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL, tools: [builtin://web_search]}}");
    assert_eq!(world.json("run w.yaml")["output"]["a"], "Error: the argument `query` is missing");
}

#[test]
fn a_resume_after_a_failed_round_repeats_no_finished_call_nested_or_not() {
    const NODE: &str = "{agent: llm://gpt-4o-mini, tools: [python://m.pay]}";
    for node in [NODE, "{agent: workflow://child.yaml}"] {
        let model = Mock::new(|request| match request.number {
            _ if request.said("tool").is_empty() => Reply::calls(request, &[("pay", "{}")]),
            1 => Reply::error(400, "no"),
            2 => Reply::chat(request, "cut of", "length"),
            _ => Reply::text(request, "done"),
        });
        let world = World::with_model(&model, &format!("nodes: {{a: {node}}}"));
        world.write("child.yaml", &format!("name: child\nnodes: {{a: {NODE}}}"));
        world.write("m.py", "def pay():\n    'Pay.'\n    open('paid', 'a').write('x')\n    return 'ok'\n");
        world.binex("run w.yaml").exits(1);
        world.binex("resume latest").exits(1).says("token limit");
        assert_eq!(world.json("resume latest")["output"]["a"], "done");
        assert_eq!((world.read("paid").as_str(), model.seen().len()), ("x", 4));
    }
}

#[test]
fn a_failed_worker_that_was_reused_goes_on_from_its_conversation() {
    let model = Mock::new(|request| match request.number {
        _ if request.said("tool").is_empty() => Reply::calls(request, &[("pay", "{}")]),
        1 => Reply::error(400, "no"),
        _ => Reply::text(request, "done"),
    });
    let world = World::with_model(
        &model,
        "nodes:
  list: {agent: local://m.items}
  each: {agent: MODEL, foreach: list, tools: [python://m.pay], on_item_failure: continue}
  last: {agent: local://echo, depends_on: [each], assertions: [{contains: done}]}",
    );
    world.write("m.py", "def items(task, inputs): return ['a', 'b']\ndef pay():\n    'Pay.'\n    open('paid', 'a').write('x')\n    return 'ok'\n");
    world.edit("w.yaml", "nodes:", "concurrency: 1\nnodes:");
    world.edit("w.yaml", "contains: done", "contains: never");
    world.binex("run w.yaml").exits(1);
    world.binex("resume latest").exits(1);
    world.binex("resume latest --from each::aggregate").exits(1);
    assert_eq!((world.read("paid").as_str(), model.seen().len()), ("xx", 5));
}
