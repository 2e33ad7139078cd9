//! Schedules and webhooks.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::harness::{Mock, REPOSITORY, Reply, Runnable, World, assert_has, eventually};

const EACH_SECOND: &str = "schedule: '* * * * * *'";

fn runs(world: &World) -> Vec<Value> {
    world.json("runs").as_array().unwrap().clone()
}

#[test]
fn a_schedule_outlives_the_daemon_and_fires_each_tick_once() {
    let world = World::with(&format!("{EACH_SECOND}\nnodes: {{a: {{agent: local://echo}}}}"));
    world.binex("scheduler add w.yaml").exits(0);
    for count in 1..=3 {
        eventually("it fires", || runs(&world).len() >= count);
        world.kill_daemon();
    }
    world.edit("w.yaml", "name: test", "name: edited");
    eventually("the edit counts", || runs(&world)[0]["workflow_name"] == "edited");
    world.binex("scheduler remove w.yaml").exits(0).says("Nothing is scheduled");
    let runs = runs(&world);
    assert_eq!(
        HashSet::<_>::from_iter(runs.iter().map(|run| &run["started_at"].as_str().unwrap()[..19])).len(),
        runs.len()
    );
    world.binex("status latest").exits(1).says("no runs yet");
}

#[test]
fn a_tick_is_skipped_while_the_last_run_waits() {
    let world = World::with(&format!("{EACH_SECOND}\nnodes: {{a: {{agent: human://input}}}}"));
    world.binex("scheduler start").exits(0);
    eventually("a tick is skipped", || world.json("scheduler list")[0]["skipped_ticks"] != 0);
    assert_eq!(runs(&world).len(), 1);
    world.binex("doctor").exits(0).says("has skipped");
}

#[test]
fn a_zone_counts_and_a_shells_variable_is_refused() {
    let world = World::with("schedule: 30 9 * * *\nnodes: {a: {agent: local://echo, inputs: {x: '${env.ONLY_HERE}'}}}");
    world.command("scheduler add w.yaml").env("ONLY_HERE", "1").outcome().exits(2).says("only this shell has");
    world.write(".env", "ONLY_HERE=1");
    assert_has(&world.json("scheduler add w.yaml --timezone Asia/Tokyo")[0]["next_run"], "T00:30:00");
    world.binex(&format!("scheduler list {REPOSITORY}/examples")).exits(0).says("(Europe/Paris)").says("not added");
}

#[test]
fn webhooks_are_signed_and_survive_a_kill() {
    let receiver = Mock::new(|request| Reply::json(json!({})).held_if(request.number == 1));
    let world =
        World::with(&format!("webhook: {{url: '{}/hook'}}\nnodes: {{a: {{agent: human://input}}}}", receiver.url));
    world.write(".env", "BINEX_WEBHOOK_SECRET=s3cret-value");
    let run = world.binex("run w.yaml --json").exits(3).json();
    world.binex("answer latest a hello").exits(0);
    eventually("the end is being told", || receiver.seen().len() == 2);
    world.kill_daemon();
    world.binex("daemon start").exits(0);
    let ends = || Vec::from_iter(receiver.seen().into_iter().filter(|call| call.body["event"] == "run.completed"));
    eventually("it is told again", || ends().len() == 2);
    let (first, ends) = (&receiver.seen()[0].body, ends());
    assert_eq!(
        (&first["event"], &first["data"]["question_ids"][0]),
        (&json!("run.waiting"), &run["questions"][0]["id"])
    );
    assert_eq!(ends[0].header("x-binex-delivery"), ends[1].header("x-binex-delivery"));
    let digest = world
        .program("openssl")
        .args(["dgst", "-sha256", "-r", "-hmac", "s3cret-value"])
        .fed(&ends[1].body.to_string())
        .stdout;
    assert_eq!(ends[1].header("x-binex-signature"), format!("sha256={}", &digest[..64]));
}

#[test]
fn a_question_beside_a_slow_node_and_an_interruption_are_told() {
    let (receiver, agent) = (Mock::new(|_| Reply::json(json!({}))), Mock::agent());
    let nodes =
        format!("a: {{agent: human://input}}, held: {{agent: 'a2a://{}', inputs: {{x: '${{env.MINE}}'}}}}", agent.url);
    let world = World::with(&format!("webhook: {{url: '{}'}}\nnodes: {{{nodes}}}", receiver.url));
    let is_told = |event: &str| eventually(event, || receiver.seen().iter().any(|call| call.body["event"] == event));
    world.command("run w.yaml -d").env("MINE", "1").outcome().exits(0);
    is_told("run.waiting");
    world.kill_daemon();
    world.binex("cancel latest").exits(0);
    ["run.interrupted", "run.cancelled"].into_iter().for_each(is_told);
}
