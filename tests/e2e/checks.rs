//! `output_schema` and `assertions`.

use serde_json::json;

use crate::harness::{Mock, Reply, World, assert_has};

const SCHEMA: &str = "output_schema: {type: object, required: [n], properties: {n: {type: integer}}}";

#[test]
fn repair_goes_on_to_the_next_model() {
    let model = Mock::new(|request| {
        Reply::text(
            request,
            if request.body["model"] == "gpt-4o" { r#"Sure: {"n": 1, "t": "a,}",}"# } else { r#"{"n": "one"}"# },
        )
    });
    let world = World::with_model(
        &model,
        &format!(
            "nodes: {{a: {{agent: MODEL, {SCHEMA}, repair: {{max_attempts: 1, escalate: true}}, fallbacks: [gpt-4o]}}}}"
        ),
    );
    assert_eq!(world.json("run w.yaml --stream")["output"]["a"], r#"{"n": 1, "t": "a,}"}"#);
    let (seen, metadata) = (model.seen(), &world.node("a")["outputs"][0]["metadata"]);
    assert_eq!(seen[0].body["response_format"]["json_schema"]["schema"]["required"], json!(["n"]));
    assert!(seen[1].said("user").contains("at $.n") && seen[2].said("assistant").is_empty());
    assert_eq!((&metadata["escalated_to"], &metadata["repair_attempts"]), (&json!("gpt-4o"), &json!(1)));
    world.binex("run w.yaml --no-fallback").exits(1).says("does not fit `output_schema`");
    assert_eq!(world.node("a")["outputs"][0]["content"], r#"{"n": "one"}"#);
}

#[test]
fn any_agent_is_tried_again_with_the_errors() {
    let agent = Mock::new(|request| {
        Reply::artifact(if request.body["artifacts"] == json!([]) { json!({}) } else { json!({"n": 2}) })
    });
    let world = World::with(&format!(
        "nodes: {{a: {{agent: 'a2a://{}', {SCHEMA}, retry_policy: {{max_retries: 2}}}}}}",
        agent.url
    ));
    for flag in ["--cache", "--offline"] {
        assert_eq!(world.json(&format!("run w.yaml {flag}"))["output"]["a"], json!({"n": 2}));
    }
    let second = agent.seen_at("/execute").pop().unwrap();
    assert_has(&second.body["artifacts"][1]["content"], "\"n\" is a required property");
}

#[test]
fn every_failed_assertion_is_named_and_none_is_retried() {
    let model = Mock::new(|request| match request.said("system") {
        rubric if rubric.contains("polite") => Reply::text(request, "**Pass**, it is."),
        rubric if rubric.contains("rhymes") => Reply::text(request, "FAIL: no rhyme"),
        _ => Reply::text(request, "héllo héllo"),
    });
    let world = World::with_model(
        &model,
        r"nodes:
  b: {agent: local://echo, depends_on: a}
  a:
    agent: MODEL
    retry_policy: {max_retries: 3}
    assertions:
      - {contains: llo, lacks: bye, matches: '(?<!x)(h\w+) \1', min_length: 11, max_length: 11, cost_max: 0.0003, judge: polite}
      - {name: short, max_length: 3, judge: never asked}
      - {judge: rhymes}",
    );
    world.binex("run w.yaml").exits(1).says("1 blocked");
    let record = world.node("a");
    assert_eq!(
        record["error"],
        "assertion failed: short: it has 11 characters, over 3; the judge says: FAIL: no rhyme"
    );
    assert_eq!(
        (model.seen().len(), record["costs"].as_array().unwrap().len(), &record["outputs"][0]["content"]),
        (3, 3, &json!("héllo héllo"))
    );
}

#[test]
fn a_judge_reads_to_the_end_and_passes_only_by_a_whole_word() {
    let model = Mock::new(|request| match (request.said("system").contains("polite"), request.said("user")) {
        (true, text) if text.ends_with("RUDE") => Reply::text(request, "Passive-aggressive at the end."),
        (true, _) => Reply::text(request, "PASS"),
        (false, _) => Reply::text(request, &format!("{}RUDE", "kind ".repeat(5000))),
    });
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL, assertions: [{judge: polite}]}}");
    world.binex("run w.yaml").exits(1).says("the judge gave no clear verdict: Passive-aggressive");
}

#[test]
fn offline_only_a_judges_earlier_pass_counts() {
    let model = Mock::model("PASS");
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL, assertions: [{judge: polite}]}}");
    world.binex("run w.yaml --cache").exits(0);
    world.binex("run w.yaml --offline").exits(0);
    world.edit("w.yaml", "polite", "rhymes");
    world.binex("run w.yaml --offline").exits(1).says("run once with --cache");
    assert_eq!(model.seen().len(), 2);
    world.binex("run w.yaml --cache").exits(0);
    world.binex("run w.yaml --offline").exits(0);
}

#[test]
fn an_unknown_cost_is_not_under_cost_max() {
    let model = Mock::model("text");
    let world = World::with_model(&model, "nodes: {a: {agent: llm://openai/homemade, assertions: [{cost_max: 1}]}}");
    world.binex("run w.yaml").exits(1).says("its cost is unknown");
}
