//! Every client's calls are seen, counted once, and can be played back.

use serde_json::json;

use super::provider::{counting, last_message, numbered};
use super::{KEY, ONE_CALL, asked, calls, of_calls, project, record};
use crate::harness::{Mock, Reply, Runnable, node_modules};

#[test]
fn the_python_sdks_are_recorded_on_four_wires_at_their_own_address_and_played_back() {
    let provider = counting();
    let world = project(&provider, "model-sdks", "");
    let live = record(&world, "", "sdks.py").outcome().exits(0).says("Recorded 9 calls");
    let replies = Vec::from_iter(live.stdout.lines());
    assert_eq!(replies[6..], ["gemini#7", "gemini streamed#8", "last#9"]);
    assert_eq!(of_calls(&world, "main", "reply"), replies);
    assert_eq!(of_calls(&world, "main", "prompt_tokens"), [1000; 9]);
    assert_eq!(of_calls(&world, "main", "cost")[..4], [ONE_CALL; 4]);
    let first = &provider.seen()[0];
    assert_eq!((&*first.path, first.header("authorization")), ("/own/v1/chat/completions", &*format!("Bearer {KEY}")));
    assert!(!first.headers.keys().any(|name| name.as_str().starts_with("binex")), "{:?}", first.headers);
    assert_eq!(world.files_holding(KEY), [""; 0].map(std::path::PathBuf::from));

    let call = world.json("debug latest --call 6")["nodes"][0]["calls"][0].clone();
    assert_eq!(call["messages"], json!([{"role": "user", "content": "messages streamed"}]));
    assert_eq!((&call["wire"], &call["model"]), (&json!("anthropic"), &json!("anthropic/claude-haiku-4-5")));
    world.binex("debug latest --call 10").exits(1).says("its calls are 1 to 9");

    let again = world.binex("replay latest --call 9").exits(0).says("(8 played back)");
    assert_eq!(again.stdout, live.stdout.replace("last#9", "last#10"));
    assert_eq!(world.json("status latest")["total_cost"], ONE_CALL);
}

#[test]
fn the_node_sdks_are_recorded_and_played_back() {
    let provider = counting();
    let world = project(&provider, "model-sdks", "");
    let run = |command: &str| world.command(command).env("NODE_PATH", node_modules()).outcome().exits(0);
    let live = run("record -- node sdks.cjs");
    assert_eq!(of_calls(&world, "main", "reply"), Vec::from_iter(live.stdout.lines()));
    assert_eq!(provider.seen().len(), 6);
    assert_eq!(run("replay latest --call 6").stdout, live.stdout.replace("last#6", "last#7"));
}

#[test]
fn each_http_client_is_recorded_also_behind_a_proxy_of_its_own_and_so_is_a_child_process() {
    let provider = counting();
    let workflow = "concurrency: 1
nodes:
  direct: {agent: local://plain_clients.all_of_them}
  proxied: {agent: local://plain_clients.all_of_them, inputs: {proxy: '${env.PROVIDER}'}}
  parent: {agent: local://plain_clients.in_a_child}
  unrecorded: {agent: local://plain_clients.all_of_them, record: false}
  unrecorded_parent: {agent: local://plain_clients.in_a_child, record: false}";
    let world = project(&provider, "frameworks", workflow);
    let output = world.json("run w.yaml")["output"].clone();
    for node in ["direct", "proxied"] {
        assert_eq!(json!(of_calls(&world, node, "reply")), output[node]);
        assert_eq!(of_calls(&world, node, "cost"), [ONE_CALL; 5]);
    }
    assert_eq!(provider.seen().iter().filter(|seen| seen.header("host") == "provider.invalid").count(), 5);
    assert_eq!(provider.seen_at("/chat/messages").len(), 3);
    assert_eq!(
        (of_calls(&world, "parent", "asked"), &output["parent"]),
        (vec![json!("child")], &json!(format!("{}/v1", provider.url)))
    );
    assert_eq!([calls(&world, "unrecorded").len(), calls(&world, "unrecorded_parent").len()], [0, 0]);
}

#[test]
fn agent_libraries_are_recorded_and_run_offline() {
    let provider = Mock::new(|request| match &*last_message(request) {
        "use a tool" => {
            let call = json!({"id": "c1", "type": "function", "function": {"name": "weather", "arguments": r#"{"city": "Oslo"}"#}});
            let choice = json!({"index": 0, "finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [call]}});
            Reply::json(
                json!({"id": "1", "object": "chat.completion", "created": 1, "model": "gpt-4o-mini", "choices": [choice]}),
            )
        }
        _ => numbered(request),
    });
    let workflow =
        "concurrency: 1\nnodes: {a: {agent: local://libraries.of_pydantic}, b: {agent: local://libraries.of_openai}}";
    let world = project(&provider, "model-sdks", workflow);
    assert_eq!(world.json("run w.yaml")["output"], json!({"a": "rain in Oslo#2#3", "b": "hello#4#5"}));
    assert_eq!(calls(&world, "a")[0]["tool_calls"], json!([{"name": "weather", "arguments": {"city": "Oslo"}}]));
    world
        .binex("debug latest --node a --call 2")
        .exits(0)
        .says("── tool weather ──\nrain in Oslo")
        .says("── tools ──\nweather");
    world.binex("eval add latest --suite s.yaml --bless").exits(0);
    world.write(".env", "");
    assert_eq!(world.json("eval run s.yaml --offline")["cases"][0]["similarity"], 1.0);
    assert_eq!(provider.seen().len(), 5);
}

#[test]
fn a_tools_calls_are_listed_among_its_nodes_rounds_and_reported_usage_counts_once() {
    let provider = Mock::new(|request| match request.body["tools"].is_array() && request.said("tool").is_empty() {
        true => Reply::calls(request, &[("look_up", r#"{"word": "owl"}"#)]),
        false => numbered(request),
    });
    let workflow = "concurrency: {default: 1, openai: 1}
nodes:
  model: {agent: llm://openai/gpt-4o-mini, tools: python://agent.look_up}
  honest: {agent: local://agent.reports_its_usage}";
    let world = project(&provider, "model-sdks", workflow);
    world.write("../home/config.yaml", "provider_caps: {openai: 1}");
    assert_eq!(world.json("run w.yaml")["total_cost"], 0.00105);
    assert_eq!(of_calls(&world, "model", "reply"), ["", "owl#2", "owl#2#3", "owl#2#3#4"]);
    let costs = world.json("cost show latest")["nodes"].clone();
    assert_eq!(Vec::from_iter(costs.as_array().unwrap().iter().map(|cost| &cost["call"])), [1, 2, 3, 4, 1]);
    let found = world.json("runs --grep OWL#2#3")[0]["found"].clone();
    assert_eq!((&found["node"], &found["part"]), (&json!("model"), &json!("call 3")));

    world.binex("replay latest --only model --call 3 --reply hawk").exits(0);
    assert_eq!(of_calls(&world, "model", "source"), ["played_back", "played_back", "given", "provider"]);
    assert_eq!(asked(&provider)[5..], ["hawk"]);
}
