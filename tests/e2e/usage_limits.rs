//! A provider's usage limit with a known end is waited out, durably and holding no slot.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::{Mock, Reply, World, assert_has, eventually};
use crate::wires::one_node;

fn wait_for_pause(world: &World, run: &str) -> String {
    let reason = || world.json(&format!("status {run}"))["reason"].as_str().map(String::from);
    eventually("the run says what it waits for", || reason().is_some());
    reason().unwrap()
}

#[test]
fn other_nodes_and_runs_go_on_meanwhile_and_a_restart_keeps_the_wait_nested_or_not() {
    for node in ["llm://openai/limited", "workflow://child.yaml"] {
        let model = Mock::new(|request| match request.body["model"].as_str() {
            Some("limited") => Reply::error(429, "daily quota").header("retry-after", "7200"),
            _ => Reply::text(request, "ok"),
        });
        let world = World::with_model(
            &model,
            &format!("concurrency: 1\nnodes: {{a: {{agent: '{node}'}}, b: {{agent: MODEL}}}}"),
        );
        world.write("child.yaml", "name: child\nnodes: {a: {agent: llm://openai/limited}}");
        world.write("../home/config.yaml", "provider_caps: {openai: 1}");
        let run = world.detach();
        let reason = wait_for_pause(&world, &run);
        assert!(reason.contains("`a` waits until") && reason.contains("daily quota"), "{reason}");
        eventually("the other node has run", || world.json(&format!("status {run}"))["completed_nodes"] == 1);

        world.kill_daemon();
        world.binex("daemon start").exits(0);
        world.write("other.yaml", "name: other\nnodes: {b: {agent: llm://gpt-4o-mini}}");
        world.json("run other.yaml");
        assert_eq!(wait_for_pause(&world, &run), reason);
        assert_eq!((&world.json(&format!("status {run}"))["status"], model.seen().len()), (&json!("running"), 3));
        world.binex(&format!("cancel {run}")).exits(0);
    }
}

#[test]
fn the_conversation_goes_on_after_the_wait_that_gemini_gives_in_its_body() {
    let content = |part| Reply::json(json!({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]}));
    let server = Mock::new(move |request| match request.number {
        0 => content(json!({"functionCall": {"name": "pay"}})),
        1 => Reply::json(json!({"error": {"status": "RESOURCE_EXHAUSTED", "details": [{"retryDelay": "1.5s"}]}}))
            .status(429),
        _ => content(json!({"text": "paid"})),
    });
    let world = one_node(&server, "gemini/m", "", "tools: [python://m.pay]");
    world.write("m.py", "def pay():\n    'Pay.'\n    open('paid', 'a').write('x')\n    return 'ok'\n");
    let started = Instant::now();
    world.binex("run w.yaml").exits(0).says("trying again in 1.5s");
    assert!(started.elapsed() >= Duration::from_millis(1500));
    assert_eq!((world.read("paid").as_str(), &server.seen()[2].body), ("x", &server.seen()[1].body));
    assert_eq!(world.node("a")["attempts"][0]["status"], "waiting");
}

#[test]
fn a_limit_that_outlasts_a_day_or_the_deadline_fails_at_once() {
    for (seconds, keys, limit) in [("90000", "", "a day"), ("600", "deadline_ms: 60000", "its deadline")] {
        let server = Mock::new(move |_| Reply::error(429, "later").header("retry-after", seconds));
        let world = one_node(&server, "gpt-5.4", "", keys);
        world.binex("run w.yaml").exits(1);
        assert_has(&world.node("a")["error"], &format!("no longer than {limit}"));
        assert_eq!(server.seen().len(), 1);
    }
}

#[test]
fn a_fallback_that_cannot_serve_leaves_the_node_waiting_for_its_own_model() {
    let server = Mock::new(|_| Reply::error(429, "later").header("retry-after", "600"));
    let world = one_node(&server, "gpt-5.4", "", "fallbacks: [mistral/no-key-set]");
    assert!(wait_for_pause(&world, &world.detach()).contains("gpt-5.4: HTTP 429"));
}

#[test]
fn a_fallback_that_was_paid_for_nothing_is_not_paid_again_after_a_wait() {
    let server = Mock::new(|request| match request.body["model"].as_str() {
        Some("gpt-5.4") => Reply::error(429, "later").header("retry-after", "600"),
        _ => Reply::chat(request, "half", "network_error"),
    });
    one_node(&server, "gpt-5.4", "", "fallbacks: [gpt-5.4-mini]").binex("run w.yaml").exits(1).says("broke off");
    assert_eq!(server.seen().len(), 2);
}

#[test]
fn an_output_waits_for_its_judge_through_a_restart_and_is_made_once() {
    let server = Mock::new(|request| match request.number {
        0 => Reply::error(429, "later").header("retry-after", "2"),
        _ => Reply::text(request, "PASS."),
    });
    let writer = "{agent: local://m.write, workspace: write, assertions: [{judge: Polite., judge_model: gpt-5.4}]}";
    let reader = "{agent: local://m.read, workspace: read, depends_on: a}";
    let long_wait = Mock::new(|request| match request.number {
        0 => Reply::error(429, "later").header("retry-after", "600"),
        _ => Reply::text(request, "PASS."),
    });
    let world =
        World::with_model(&long_wait, &format!("workspace: {{source: empty}}\nnodes: {{a: {writer}, b: {reader}}}"));
    let handlers = "import pathlib\n\
        def note(task): return pathlib.Path(task.config['_workspace_root'], 'note')\n\
        def write(task, artifacts):\n    open('calls', 'a').write('x')\n    note(task).write_text('kept')\n    return 'thanks'\n\
        def read(task, artifacts): return note(task).read_text()\n";
    world.write("m.py", handlers);
    let run = world.detach();
    assert_has(&json!(wait_for_pause(&world, &run)), "its judge gpt-5.4: HTTP 429");
    world.kill_daemon();
    world.binex(&format!("cancel {run}")).exits(0);
    world.binex(&format!("resume {run}")).exits(0).says("kept");
    assert_eq!((world.read("calls").as_str(), long_wait.seen()[1].said("user").as_str()), ("x", "thanks"));

    let world = World::with_model(&server, "nodes: {a: {agent: local://m.count, assertions: [{judge: Polite.}]}}");
    world.write("m.py", "def count(task, artifacts): return str(open('calls', 'a').write('x'))\n");
    world.binex("run w.yaml").exits(0).says("trying again in 2s");
    assert_eq!((world.read("calls").as_str(), server.seen().len()), ("x", 2));
}

#[test]
fn a_nested_wait_misses_no_heartbeat_of_the_node_above() {
    let model = Mock::new(|request| match request.number {
        0 => Reply::error(429, "later").header("retry-after", "7"),
        _ => Reply::text(request, "ok"),
    });
    let world = World::with_model(&model, "nodes: {a: {agent: workflow://child.yaml, heartbeat_timeout_ms: 5000}}");
    world.write("child.yaml", "name: child\nnodes: {a: {agent: llm://gpt-5.4}}");
    world.binex("run w.yaml").exits(0);
}

#[test]
fn a_fan_out_under_a_limit_on_its_rate_comes_back_spread_out() {
    let model = Mock::new(|_| Reply::error(429, "later").header("retry-after", "600"));
    let nodes: String = (0..5).map(|number| format!("  n{number}: {{agent: MODEL}}\n")).collect();
    let world = World::with_model(&model, &format!("nodes:\n{nodes}"));
    world.detach();
    let shown = || world.json("debug latest").to_string();
    eventually("the last to pause waits longest", || shown().contains("trying again in 600.2s"));
    assert!(shown().contains("trying again in 600s"));
}
