//! `wait://` nodes, and human steps that time out.

use serde_json::json;

use super::{await_reason, statuses};
use crate::harness::{World, eventually};

#[test]
fn a_wait_holds_no_slot_and_keeps_its_time_through_a_crash() {
    let world = World::with(
        "concurrency: 1\nnodes: {nap: {agent: wait://time, for: '${user.time}'}, other: {agent: 'shell://', command: 'true'}}",
    );
    world.binex("run w.yaml --var time=soon").exits(2).says("`soon`");
    world.json("run w.yaml --detach --var time=1h");
    await_reason(&world, "waits until");
    let before = world.json("status latest")["reason"].clone();
    world.kill_daemon();
    await_reason(&world, before.as_str().unwrap());
    assert_eq!(statuses(&world, ["other"]), ["completed"]);

    world.json("run w.yaml --detach --var time=1s");
    world.kill_daemon();
    world.binex("attach latest").exits(0);
}

#[test]
fn an_early_signal_is_kept_through_a_crash_and_a_second_is_ignored() {
    let world = World::with(
        "output: ['${first.result}', '${second.result.n}']
nodes: {first: {agent: wait://event}, second: {agent: wait://event, depends_on: first}, plain: {agent: local://echo}}",
    );
    world.detach();
    world.binex(r#"signal latest second {"n":1}"#).exits(0).says("Signalled");
    world.binex("signal latest plain").says("wait://event");
    world.kill_daemon();
    world.binex(r#"signal latest second {"n":2}"#).exits(0).says("ignored");
    world.binex("signal latest first go").exits(0);
    assert_eq!(world.binex("attach latest -q").exits(0).json(), json!(["go", 1]));
}

#[test]
fn each_pass_of_a_loop_waits_for_a_signal_of_its_own() {
    let world = World::with(
        "nodes: {poll: {agent: wait://event, back_edge: {target: poll, when: '${poll.result} != done', max_iterations: 3}}}",
    );
    world.detach();
    for data in ["more", "done"] {
        await_reason(&world, "waits for a signal");
        world.binex(&format!("signal latest poll {data}")).exits(0).says("Signalled");
    }
    assert_eq!(world.binex("attach latest -q").exits(0).stdout, "done\n");
}

#[test]
fn a_timeout_fails_or_goes_on_and_is_never_an_approval() {
    let world = World::with(
        "nodes:
  hook: {agent: wait://event, timeout: 100ms, on_timeout: continue}
  late: {agent: local://echo, depends_on: hook, when: '${hook.timed_out} == true'}
  gate: {agent: human://approve, timeout: 100ms, on_timeout: continue}
  send: {agent: local://echo, depends_on: gate}",
    );
    let run_to = |status: &str| {
        world.detach();
        eventually(status, || world.json("status latest")["status"] == status);
    };
    run_to("completed");
    assert_eq!(statuses(&world, ["late", "send"]), ["completed", "skipped"]);
    world.write("w.yaml", &world.read("w.yaml").replace("continue", "fail"));
    run_to("failed");
    assert_eq!(statuses(&world, ["late", "send"]), ["blocked", "blocked"]);
}

#[test]
fn a_held_node_beside_a_wait_can_be_resumed() {
    let world = World::with(
        "nodes:
  order: {agent: 'shell://', on_interrupt: hold, command: 'test -e began || { touch began; sleep 600; }'}
  paid: {agent: wait://event}",
    );
    world.detach();
    eventually("it has begun", || world.project.join("began").exists());
    world.kill_daemon();
    eventually("it is held", || world.json("status latest")["status"] == "interrupted");
    world.binex("resume latest --detach").exits(0);
    world.binex("signal latest paid").exits(0);
    world.binex("attach latest").exits(0);
}
