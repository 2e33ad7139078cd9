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
