//! Calls and steps that look alike each get their own result.

use serde_json::json;

use super::offline::elsewhere;
use super::project;
use super::provider::{counting, holding, last_message};
use crate::harness::{Mock, Reply, Runnable, World, eventually};

fn with_handler(provider: &Mock, handler: &str) -> World {
    project(provider, "model-sdks", &format!("nodes: {{a: {{agent: local://lookalikes.{handler}}}}}"))
}

#[test]
fn after_a_kill_an_equal_call_leaves_a_finished_reply_to_its_own_lane() {
    let provider = holding(|request| request.number == 1);
    let world = with_handler(&provider, "equal_lanes");
    world.detach();
    eventually("the second call is made", || provider.seen().len() == 2);
    world.kill_daemon();
    world.binex("attach latest").exits(0);
    assert_eq!(world.read("sent"), "a same#1\nb same#3\n");
}

#[test]
fn calls_that_come_from_other_lanes_than_before_are_still_paid_for_once() {
    let provider = counting();
    let world = with_handler(&provider, "other_lanes");
    world.binex("run w.yaml").exits(1);
    world.write("mended", "");
    assert_eq!((&world.json("resume latest")["output"]["a"], provider.seen().len()), (&json!(["x", "y"]), 2));
}

#[test]
fn a_call_never_gets_the_reply_of_another_server() {
    let provider = counting();
    let other = Mock::new(|request| match request.number {
        0 => Reply::json(json!({"error": {"message": "down"}})).status(400),
        _ => Reply::text(request, &format!("other {}", last_message(request))),
    });
    let world = with_handler(&provider, &format!("two_servers, inputs: {{other: '{}/v1'}}", other.url));
    world.binex("run w.yaml").exits(1);
    world.write("mended", "");
    assert_eq!(world.json("resume latest")["output"]["a"], json!(["other same", "same#1"]));
}

#[test]
fn a_time_in_a_prompt_counts_unless_it_was_read_off_the_clock() {
    let provider = counting();
    let world = with_handler(&provider, "times_of_today");
    // The hours that it books are 3 and 6 from its own, which is neither UTC's nor the other zone's.
    world.command("run w.yaml").env("TZ", "WEST+12").outcome().exits(0);
    world.binex("eval add latest --suite s.yaml --bless").exits(0);
    let result = world.command("eval run s.yaml --offline --json").env("TZ", "EAST-13").outcome().exits(0).json();
    assert_eq!(result["cases"][0]["similarity"], 1.0);
}

#[test]
fn a_step_knows_an_object_by_its_data_and_stores_none_of_its_secrets() {
    let provider = counting();
    let world = with_handler(&provider, "orders");
    world.binex("run w.yaml").exits(1);
    world.write("mended", "");
    assert_eq!(world.json("resume latest")["output"]["a"], json!(["same#2", "same#3", "same#1", "same#4"]));
    assert_eq!(world.read("sent"), "1 1\n2 1\n1 2\n");
    world.binex("eval add latest --suite s.yaml --case one --bless").exits(0);
    assert!(world.files_holding("-in-code").is_empty());
    let baselines = crate::harness::files_under(&world.project).into_iter().filter(|file| file.ends_with("one.json"));
    let baselines = Vec::from_iter(baselines.map(|file| std::fs::read_to_string(file).unwrap()));
    assert!(matches!(&baselines[..], [baseline] if baseline.contains("ann") && !baseline.contains("-in-code")));

    let result = elsewhere(&world, "model-sdks").json("eval run s.yaml --offline");
    assert_eq!(result["cases"][0]["similarity"], 1.0, "a call within a step answers none outside it");
}
