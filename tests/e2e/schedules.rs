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
    let run = runs(&world)[0]["run_id"].as_str().unwrap().to_owned();
    eventually("it is named", || world.json("scheduler list")[0]["blocked_by"] == run.as_str());
    world.binex("doctor").exits(0).says("has skipped").says(&format!("{run} is waiting"));
}

/// Starts a schedule whose first run is in flight when the daemon dies, and checks that everyone is told.
fn assert_an_interruption_is_told(node_settings: &str, meanwhile: impl Fn(&World)) {
    let (receiver, agent) = (Mock::new(|_| Reply::json(json!({}))), Mock::agent());
    let nodes = format!("held: {{agent: 'a2a://{}', {node_settings}}}", agent.url);
    let world = World::with(&format!("{EACH_SECOND}\nwebhook: {{url: '{}'}}\nnodes: {{{nodes}}}", receiver.url));
    world.write(".env", "MY_TOKEN=t0ken-one");
    world.binex("scheduler add w.yaml").exits(0);
    agent.await_call("held");
    let run = runs(&world)[0]["run_id"].as_str().unwrap().to_owned();
    world.kill_daemon();
    meanwhile(&world);
    eventually("it is named", || world.json("scheduler list")[0]["blocked_by"] == run.as_str());
    world.binex("scheduler list").exits(0).says(&format!("ticks are skipped until {run} ends"));
    world.binex("doctor").exits(1).says(&format!("skips all while {run} is interrupted"));
    eventually("the webhook is told", || {
        receiver
            .seen()
            .iter()
            .any(|call| call.body["event"] == "run.interrupted" && call.body["run_id"] == run.as_str())
    });
    world.binex(&format!("cancel {run}")).exits(0);
    eventually("it fires again", || runs(&world).len() == 2);
    world.binex("doctor").exits(0);
}

#[test]
fn a_held_run_that_stops_a_schedule_is_told_of() {
    assert_an_interruption_is_told("on_interrupt: hold", |_| {});
}

#[test]
fn a_run_that_lacks_a_variable_and_stops_a_schedule_is_told_of() {
    assert_an_interruption_is_told("inputs: {x: '${env.MY_TOKEN}'}", |world| world.write(".env", "MY_TOKEN=t0ken-two"));
}

#[test]
fn doctor_fails_for_a_schedule_that_cannot_run() {
    let world = World::with("schedule: '@yearly'\nnodes: {a: {agent: local://echo}}");
    world.binex("scheduler add w.yaml").exits(0);
    world.edit("w.yaml", "agent:", "agnet:");
    world.binex("doctor").exits(1).says("binex scheduler remove");
}

/// With the releases `v1` and `v2` of `w.yaml`, and `current` leading to the first.
fn releases(agent: &str) -> World {
    let world = World::new();
    world.write("pyproject.toml", "");
    for name in ["v1", "v2"] {
        world.write(
            &format!("{name}/w.yaml"),
            &format!("name: {name}\n{EACH_SECOND}\nnodes: {{a: {{agent: {agent}}}}}"),
        );
    }
    release(&world, "v1");
    world
}

fn release(world: &World, name: &str) {
    std::os::unix::fs::symlink(name, world.project.join("next")).unwrap();
    std::fs::rename(world.project.join("next"), world.project.join("current")).unwrap();
}

fn newest_is(world: &World, name: &str) {
    eventually(name, || runs(world).first().is_some_and(|run| run["workflow_name"] == name));
}

#[test]
fn a_schedule_follows_a_switched_link() {
    for (folder, add, remove) in [
        (".", "add current/w.yaml", "current/w.yaml"),
        (".", "start current/", "v2"),
        ("current", "start", "v1/../current"),
    ] {
        let world = releases("local://echo");
        let folder = world.project.join(folder);
        world.command(&format!("scheduler {add}")).current_dir(&folder).env("PWD", &folder).outcome().exits(0);
        newest_is(&world, "v1");
        release(&world, "v2");
        std::fs::remove_dir_all(world.project.join("v1")).unwrap();
        newest_is(&world, "v2");
        for under in ["", ".", "current", "v2"] {
            let listed = world.json(&format!("scheduler list {under}"));
            assert_eq!((listed.as_array().unwrap().len(), &listed[0]["active"]), (1, &json!(true)), "{listed}");
            assert_has(&listed[0]["path"], "project/current/w.yaml");
        }
        world.binex(&format!("scheduler remove {remove}")).exits(0).says("Nothing is scheduled");
    }
}

#[test]
fn a_run_of_the_last_release_holds_back_the_next() {
    let world = releases("human://input");
    world.binex("scheduler add current/w.yaml").exits(0);
    newest_is(&world, "v1");
    let run = runs(&world)[0]["run_id"].as_str().unwrap().to_owned();
    release(&world, "v2");
    let skipped = || world.json("scheduler list")[0]["skipped_ticks"].as_u64().unwrap();
    let before = skipped();
    eventually("ticks are skipped", || skipped() >= before + 2);
    assert_eq!((runs(&world).len(), &world.json("scheduler list")[0]["blocked_by"]), (1, &json!(run)));
    world.binex(&format!("answer {run} a hello")).exits(0);
    newest_is(&world, "v2");
}

#[test]
fn a_file_that_is_added_by_several_paths_fires_once() {
    let world = releases("local://echo");
    for command in ["add v1/w.yaml", "add current/w.yaml", "start v1"] {
        world.binex(&format!("scheduler {command}")).exits(0);
    }
    assert_eq!(world.json("scheduler list").as_array().unwrap().len(), 1);
    eventually("it fires", || runs(&world).len() >= 3);
    let runs = runs(&world);
    let seconds = HashSet::<_>::from_iter(runs.iter().map(|run| &run["started_at"].as_str().unwrap()[..19]));
    assert_eq!(seconds.len(), runs.len());
}

#[test]
fn a_workflow_that_needs_a_var_is_refused_with_advice_that_works() {
    let world = World::with("schedule: '@daily'\nnodes: {a: {agent: llm://gpt-4o, system_prompt: '${user.topic}'}}");
    let refusal = world.binex("scheduler add w.yaml").exits(2).says("needs `${user.topic}`").says("${env.NAME}");
    assert!(!refusal.stderr.contains("--var"), "{refusal:?}");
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
    let nodes = format!(
        "a: {{agent: human://input}}, held: {{agent: 'a2a://{}', inputs: {{x: '${{env.MY_TOKEN}}'}}}}",
        agent.url
    );
    let world = World::with(&format!("webhook: {{url: '{}'}}\nnodes: {{{nodes}}}", receiver.url));
    let is_told = |event: &str| eventually(event, || receiver.seen().iter().any(|call| call.body["event"] == event));
    world.command("run w.yaml -d").env("MY_TOKEN", "t0ken-value").outcome().exits(0);
    is_told("run.waiting");
    world.kill_daemon();
    world.binex("cancel latest").exits(0);
    for event in ["run.interrupted", "run.cancelled"] {
        is_told(event);
    }
}
