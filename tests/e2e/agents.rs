//! `a2a://` nodes, called directly.

use axum::body::Body;
use serde_json::json;

use crate::harness::{Mock, Reply, World, assert_has, eventually};

fn one_node(agent: &Mock, keys: &str) -> World {
    World::with(&format!("nodes:\n  held: {{agent: 'a2a://{}', {keys}}}", agent.url))
}

#[test]
fn the_request_carries_the_task_and_the_reply_its_cost_and_log() {
    let agent = Mock::new(|_| {
        let stderr = "plain line\n{\"_binex_trace\": true, \"type\": \"log\"}";
        Reply::json(
            json!({"artifacts": [{"content": {"n": 1}}, {"type": "extra", "content": "x"}], "cost": 0.25, "stderr": stderr}),
        )
    });
    let world = World::with(&format!(
        "nodes:
  first: {{agent: 'a2a://{0}/', outputs: [data, extra]}}
  second:
    agent: a2a://{0}
    system_prompt: Use ${{first.extra}}
    inputs: {{data: '${{first.data}}'}}",
        agent.url.trim_start_matches("http://")
    ));
    let run = world.json("run w.yaml");
    let (id, first) = (run["run_id"].as_str().unwrap(), world.node("first"));
    let ids = &first["output_artifact_refs"];
    let expected = json!({
        "task_id": format!("{id}_second"),
        "skill": "second",
        "system_prompt": "Use x",
        "trace_id": first["trace_id"],
        "artifacts": [{"id": ids[0], "type": "unknown", "content": {"n": 1}}, {"id": ids[1], "type": "extra", "content": "x"}],
        "inputs": {"data": {"n": 1}},
    });
    assert_eq!(agent.seen_at("/execute")[1].body, expected);
    assert_eq!((&run["total_cost"], &first["costs"][0]["source"]), (&json!(0.5), &json!("agent_report")));
    assert_eq!(
        (&first["attempts"][0]["log"], &first["trace_events"][0]["type"]),
        (&json!(["plain line"]), &json!("log"))
    );
}

#[test]
fn only_failures_that_may_pass_are_retried() {
    for (status, calls) in [(503, 3), (429, 3), (422, 1)] {
        let agent = Mock::new(move |_| Reply::error(status, "not now"));
        let world = one_node(&agent, "retry_policy: {max_retries: 3, backoff: fixed}");
        world.binex("run w.yaml").exits(1).says("not now");
        assert_eq!((agent.skills().len(), world.node("held")["attempts"].as_array().unwrap().len()), (calls, calls));
    }
}

#[test]
fn a_bad_reply_is_never_a_success() {
    let endless = || Body::from_stream(futures_util::stream::repeat(Ok::<_, String>(" ".repeat(65_536))));
    let cases: [(Box<dyn Fn() -> Reply + Send + Sync>, _); 3] = [
        (Box::new(|| Reply::json(json!({"result": "done"}))), "has no `artifacts` list"),
        (Box::new(|| Reply::body("text/html", "<h1>Welcome</h1>")), "<h1>Welcome</h1>"),
        (Box::new(move || Reply::body("application/json", endless())), "over the limit of 1 MiB"),
    ];
    for (reply, message) in cases {
        let agent = Mock::new(move |_| reply());
        let world = one_node(&agent, "");
        world.write("../home/config.yaml", "limits: {artifact_mb: 1}");
        world.binex("run w.yaml").exits(1).says(message);
    }
}

#[test]
fn a_deadline_hangs_up_and_cancels() {
    let agent = Mock::agent();
    let world = one_node(&agent, "deadline_ms: 300");
    world.binex("run w.yaml").exits(1);
    let record = world.node("held");
    assert_eq!(record["status"], "timed_out");
    assert_has(&record["error"], "300 ms");
    eventually("the work stops", || agent.open() == 0 && agent.seen_at("/cancel").len() == 1);
}

#[test]
fn cancel_stops_the_work_and_starts_no_more() {
    let agent = Mock::agent();
    let uri = format!("'a2a://{}'", agent.url);
    let world = World::with(&format!("nodes:\n  held: {{agent: {uri}}}\n  next: {{agent: {uri}, depends_on: held}}"));
    let id = world.detach();
    agent.await_call("held");
    world.binex("cancel latest").exits(0).says(&format!("Run '{id}' cancelled."));
    eventually("the work stops", || agent.open() == 0 && !agent.seen_at("/cancel").is_empty());
    assert_eq!(agent.seen_at("/cancel")[0].body, json!({"task_id": format!("{id}_held")}));
    assert_eq!(world.binex("wait latest --json").exits(1).json()["cancelled_nodes"], 2);
    world.binex("cancel latest").exits(1).says("already ended");
    assert_eq!(agent.skills(), ["held"]);

    let _two_more = [world.detach(), world.detach()];
    world.binex("cancel latest").exits(1).says("any of 2 runs");
}

#[test]
fn a_stop_budget_ends_the_run() {
    let agent = Mock::new(|_| Reply::json(json!({"artifacts": [], "cost": 0.6})));
    let nodes: String = (0..5).map(|n| format!("  n{n}: {{agent: 'a2a://{}'}}\n", agent.url)).collect();
    let world = World::with(&format!("concurrency: 1\nbudget: {{max_cost: 1, policy: stop}}\nnodes:\n{nodes}"));
    let run = world.binex("run w.yaml --json").exits(1).json();
    assert_eq!((&run["status"], &run["skipped_nodes"], agent.skills().len()), (&json!("over_budget"), &json!(3), 2));
}

#[test]
fn a_large_artifact_passes_whole_and_is_stored_once() {
    let text = "é".repeat(3 << 20);
    let reply = text.clone();
    let agent = Mock::new(move |_| Reply::artifact(reply.as_str()));
    let uri = format!("'a2a://{}'", agent.url);
    let world = World::with(&format!(
        "nodes:\n  a: {{agent: {uri}}}\n  b: {{agent: {uri}, depends_on: a, when: '${{a.result}} != short'}}"
    ));
    assert!(world.json("run w.yaml")["output"]["b"] == text);
    assert!(agent.seen_at("/execute")[1].body["artifacts"][0]["content"] == text);
    assert!(world.home_bytes() < text.len() as u64 * 3 / 2);
}

#[test]
fn probe_asks_each_agent_for_its_health() {
    let (well, ill) = (Mock::agent(), Mock::new(|_| Reply::error(503, "")));
    let world = World::with(&format!(
        "nodes:\n  a: {{agent: 'a2a://{}'}}\n  b: {{agent: 'a2a://{}'}}\n  c: {{agent: llm://gpt-4o}}",
        well.url, ill.url
    ));
    let found = world.binex("validate w.yaml --probe --json").exits(1).json();
    let health: Vec<_> = found["health"].as_array().unwrap().iter().map(|probe| &probe["health"]).collect();
    assert_eq!(health, ["alive", "degraded", "down"]);
    assert_eq!((well.seen_at("/health").len(), well.skills().len()), (1, 0));
}
