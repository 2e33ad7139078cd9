//! Runs as traces.

use serde_json::{Value, json};

use super::{await_import, await_runs, collector};
use crate::harness::{Mock, Reply, Runnable, Server, World, eventually, venv};

const GREET: &str = "nodes:\n  greet: {agent: local://echo}";

fn run_exporting(world: &World, protocol: &str, endpoint: &str) {
    let mut run = world.command("run w.yaml");
    run.env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol).env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint).outcome().exits(0);
}

#[track_caller]
fn await_log(world: &World, text: &str) {
    eventually(&format!("the log has {text:?}"), || world.binex("daemon logs").stdout.contains(text));
}

/// A real gRPC server, which gives these replies in turn.
fn grpc_receiver(world: &World, replies: &[&str]) -> Server {
    world.write("receive.py", include_str!("../python/otel/receive_spans.py"));
    Server::start(world.program(venv("frameworks").join("bin/python")).arg("receive.py").args(replies))
}

#[test]
fn a_run_is_exported_as_spans_without_its_content() {
    let (sender, receiver) =
        (World::with("nodes:\n  greet: {agent: local://echo, inputs: {a: private}}"), World::new());
    let (_server, url) = collector(&receiver);
    let mut run = sender.command("run w.yaml");
    run.env_remove("OTEL_SDK_DISABLED").env("OTEL_EXPORTER_OTLP_ENDPOINT", url).outcome().exits(0);
    await_import(&receiver);
    assert!(!receiver.binex("debug latest --json").says("greet").stdout.contains("private"));
}

#[test]
fn spans_reach_a_grpc_receiver_that_is_busy_at_first() {
    let world = World::with(GREET);
    let receiver = grpc_receiver(&world, &["UNAVAILABLE", "throttle", "accept"]);
    run_exporting(&world, "grpc", &receiver.url);
    let names = || std::fs::read_to_string(world.project.join("spans.txt")).unwrap_or_default();
    eventually("the spans arrive", || names() == "test greet");
}

#[test]
fn what_a_grpc_receiver_refuses_is_logged_and_not_sent_again() {
    let world = World::with(GREET);
    let receiver = grpc_receiver(&world, &["RESOURCE_EXHAUSTED", "reject"]);
    run_exporting(&world, "grpc", &receiver.url);
    await_log(&world, "refused them (ResourceExhausted): not now");
    run_exporting(&world, "grpc", &receiver.url);
    await_log(&world, "rejected 1 of 2: too old");
}

#[test]
fn an_http_collector_is_tried_again_only_while_it_is_busy() {
    let collector = Mock::new(|request| match request.number {
        0 => Reply::error(429, "slow down").header("retry-after", "0"),
        1 => Reply::error(503, "starting"),
        2 => Reply::json(json!({"partialSuccess": {"rejectedSpans": "1", "errorMessage": "too old"}})),
        _ => Reply::error(400, "no such tenant"),
    });
    let world = World::with(GREET);
    run_exporting(&world, "http/json", &collector.url);
    await_log(&world, "rejected 1 of 2: too old");
    run_exporting(&world, "http/json", &collector.url);
    await_log(&world, "no such tenant");
    let seen = collector.seen();
    assert_eq!((seen.len(), &seen[2].body), (4, &seen[0].body));
}

#[test]
fn a_busy_collector_does_not_hold_up_a_daemon_that_stops() {
    let collector = Mock::new(|_| Reply::error(503, "starting").header("retry-after", "100"));
    let world = World::with(GREET);
    run_exporting(&world, "http/protobuf", &collector.url);
    eventually("the spans are sent", || collector.seen().len() == 1);
    world.binex("daemon stop").exits(0);
    await_log(&world, "refused them (503");
}

#[test]
fn a_nested_runs_calls_are_exported_once() {
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 100});
    let choice = json!({"message": {"role": "assistant", "content": "Hoot"}, "finish_reason": "stop"});
    let model = Mock::new(move |_| Reply::json(json!({"choices": [choice], "usage": usage})));
    let (sender, receiver) = (World::with("nodes:\n  inner: {agent: workflow://child.yaml}"), World::new());
    sender.write("child.yaml", "name: child\nnodes:\n  ask: {agent: llm://openai/gpt-4o-mini, inputs: {a: b}}");
    sender.write(".env", &format!("OPENAI_BASE_URL={}\nOPENAI_API_KEY=sk-test-0123456789\n", model.url));
    let (_server, url) = collector(&receiver);
    run_exporting(&sender, "http/protobuf", &url);
    let runs = await_runs(&receiver, 2);
    assert_eq!(runs.iter().filter_map(|run| run["total_cost"].as_f64()).sum::<f64>(), 0.00021);
}

#[test]
fn each_of_a_programs_calls_is_a_span_and_is_counted_once() {
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 100});
    let choice = json!({"message": {"role": "assistant", "content": "Hoot"}, "finish_reason": "stop"});
    let model = Mock::new(move |_| Reply::json(json!({"choices": [choice], "usage": usage})));
    let (sender, receiver) = (World::with("nodes:\n  ask: {agent: 'shell://', command: sh ask.sh}"), World::new());
    let ask = r#"curl -sf "$OPENAI_BASE_URL/chat/completions" -d '{"model": "gpt-4o-mini", "messages": []}'"#;
    sender.write("ask.sh", &format!("{ask} && {ask}"));
    sender.write(".env", &format!("OPENAI_BASE_URL={}\n", model.url));
    let (_server, url) = collector(&receiver);
    run_exporting(&sender, "http/protobuf", &url);
    let run = &await_runs(&receiver, 1)[0];
    assert_eq!((&run["total_cost"], &run["total_nodes"]), (&json!(0.00042), &json!(4)));
}

#[test]
fn the_runs_own_span_is_in_the_last_request() {
    let collector = Mock::new(|_| Reply::json(json!({})));
    let nodes = String::from_iter((0..1000).map(|number| format!("  n{number}: {{agent: local://echo}}\n")));
    let world = World::with(&format!("nodes:\n{nodes}"));
    run_exporting(&world, "http/json", &collector.url);
    let has_root = |body: &Value| body.to_string().contains("binex.run.id");
    eventually("the spans are sent", || collector.seen().len() == 2);
    assert_eq!(Vec::from_iter(collector.seen().iter().map(|request| has_root(&request.body))), [false, true]);
}

#[test]
fn a_key_that_the_collector_quotes_is_not_logged() {
    let collector = Mock::new(|_| Reply::error(401, "no team has hoot-0123456789"));
    let world = World::with(GREET);
    world.write(".env", "OTEL_EXPORTER_OTLP_HEADERS=x-team=hoot-0123456789\n");
    run_exporting(&world, "http/json", &collector.url);
    await_log(&world, "no team has <redacted");
    assert!(world.files_holding("hoot-0123456789").is_empty());
}
