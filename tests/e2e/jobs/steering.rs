//! `--break` and `--set`.

use crate::harness::{Mock, World};

const CHAIN: &str = "output: ${b.stdout}
nodes:
  a: {agent: MODEL, cache: true}
  b: {agent: 'shell://', command: 'echo ${a.result} | tee -a ran'}";

#[test]
fn a_breakpoint_shows_the_request_and_outlasts_a_crash() {
    let model = Mock::model("draft");
    let world = World::with_model(&model, CHAIN);
    world.binex("run w.yaml --break c").exits(2);
    world.binex("run w.yaml --break b").exits(3).says("Stopped before `b`").says("draft");
    world.kill_daemon();
    assert!(!world.project.join("ran").exists());
    world.binex("answer latest b no");
    world.binex("attach latest").exits(1);
    world.binex("resume latest").exits(3).says("Stopped before `b`");
    world.binex("answer latest b yes").exits(0);
    world.binex("attach latest").exits(0);
    assert_eq!(world.read("ran"), "draft\n");
}

#[test]
fn a_replay_goes_on_from_an_output_of_ones_own_which_no_cache_gets() {
    let model = Mock::model("draft");
    let world = World::with_model(&model, CHAIN);
    world.binex("run w.yaml").exits(0);
    world.write("mine.txt", "\u{feff}my own");
    assert_eq!(world.binex("replay latest --set a=@mine.txt -q").exits(0).stdout, "my own\n");
    world.binex("trace node latest a").says("a replay set its output");
    assert_eq!(world.binex("run w.yaml -q").exits(0).stdout, "draft\n");
    assert_eq!(model.seen().len(), 1);
}

#[test]
fn the_output_of_a_node_that_deals_with_a_rejection_can_be_set() {
    let world = World::with(
        "nodes: {gate: {agent: human://approve}, shelve: {agent: local://echo, depends_on: gate, when: '${gate.decision} == rejected'}}",
    );
    world.binex("run w.yaml --answer gate=no").exits(0);
    assert_eq!(world.binex("replay latest --set shelve=mine -q").exits(0).stdout, "mine\n");
}
