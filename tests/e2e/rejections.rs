//! Nothing runs behind a rejected approval, except what asks for the rejection.

use serde_json::json;

use crate::harness::{Mock, Reply, Runnable, World};

/// With the nodes of `w.yaml` and of `child.yaml`, in which `AGENT` stands for the mock.
fn world_with(agent: &Mock, nodes: &str, child: &str) -> World {
    let world = World::with_agent(agent, &format!("concurrency: 1\nnodes:\n{nodes}"));
    world.write("child.yaml", &format!("name: child\nnodes:\n{child}"));
    world
}

#[test]
fn a_join_and_a_condition_on_something_else_do_not_get_past_it() {
    let agent = Mock::agent();
    let nodes = "
  draft: {agent: AGENT}
  ok: {agent: human://approve, depends_on: draft}
  format: {agent: AGENT, depends_on: ok, when: '${ok.decision} == approved'}
  join: {agent: AGENT, depends_on: [format, draft]}
  other: {agent: AGENT, depends_on: [ok, draft], when: '${draft.result} == draft'}
  reads: {agent: AGENT, inputs: {why: '${ok.feedback}'}}
  tell: {agent: AGENT, depends_on: ok, when: '${ok.decision} == rejected'}
  file: {agent: AGENT, depends_on: [tell, format]}
  beside: {agent: AGENT, depends_on: draft}";
    let world = world_with(&agent, nodes, "");
    world.binex("run w.yaml --answer ok=no").exits(0).says("follows an approval that was rejected");
    let mut called = agent.skills();
    called.sort();
    assert_eq!(called, ["beside", "draft", "file", "tell"]);
}

#[test]
fn it_holds_out_of_a_nested_workflow_and_across_a_restart() {
    let agent = Mock::agent();
    let nodes = "
  draft: {agent: AGENT}
  sub: {agent: workflow://child.yaml}
  send: {agent: AGENT, depends_on: [sub, draft]}";
    let world = world_with(&agent, nodes, "  ok: {agent: human://approve}\n  side: {agent: local://echo}");
    world.binex("run w.yaml").exits(3);
    world.kill_daemon();
    world.command("attach latest").fed("no: wrong\n").exits(0);
    assert_eq!((agent.skills(), &world.node("send")["status"]), (vec!["draft".to_owned()], &json!("skipped")));
    world.command("run w.yaml").fed("yes\n").exits(0);
    assert_eq!(agent.skills(), ["draft", "draft", "send"]);
}

#[test]
fn a_loop_goes_round_on_it_and_what_follows_waits_for_a_yes() {
    let agent = Mock::agent();
    let nodes = "
  draft: {agent: AGENT}
  ok:
    agent: human://approve
    depends_on: draft
    back_edge: {target: draft, when: '${ok.decision} == rejected', max_iterations: 1, on_limit: continue}
  send: {agent: AGENT, depends_on: [ok, draft]}";
    let world = world_with(&agent, nodes, "");
    world.command("run w.yaml").fed("no: one\nno: two\n").exits(0);
    assert_eq!(agent.skills(), ["draft", "draft"]);
    world.command("run w.yaml").fed("no: one\nyes\n").exits(0);
    assert_eq!(agent.skills()[2..], ["draft", "draft", "send"]);
}

#[test]
fn one_rejected_item_stops_what_follows_its_fan_out() {
    let agent = Mock::new(|_| Reply::artifact(json!(["a", "b"])));
    let nodes = "
  list: {agent: AGENT}
  each: {agent: human://approve, foreach: list}
  send: {agent: AGENT, depends_on: each}";
    let world = world_with(&agent, nodes, "");
    world.command("run w.yaml").fed("yes\nno: not b\n").exits(0);
    assert_eq!(agent.skills(), ["list"]);
}

#[test]
fn a_decision_is_compared_only_with_approved_or_rejected() {
    for when in ["${ok.decision} == yes", "${ok.result} != Approved", "${ok.decision} > 0"] {
        let nodes =
            format!("ok: {{agent: human://approve}}, b: {{agent: local://echo, depends_on: ok, when: '{when}'}}");
        World::with(&format!("nodes: {{{nodes}}}")).binex("run w.yaml").exits(2).says("`approved` or `rejected`");
    }
}

#[test]
fn reading_one_decision_of_a_nested_workflow_or_the_feedback_does_not_get_past_another() {
    let agent = Mock::agent();
    let nodes = "
  sub: {agent: workflow://child.yaml}
  send: {agent: AGENT, depends_on: sub, when: '${sub.result.boss} == approved'}
  tell: {agent: AGENT, depends_on: sub, when: '${sub.result.legal} == rejected'}
  ok: {agent: human://approve, depends_on: tell}
  later: {agent: AGENT, depends_on: ok, when: '${ok.feedback} != wait'}";
    let child = "  legal: {agent: human://approve}\n  boss: {agent: human://approve}";
    let world = world_with(&agent, nodes, child);
    world.command("run w.yaml --answer ok=no:stop").fed("no: not legal\nyes\n").exits(0);
    assert_eq!(agent.skills(), ["tell"]);
    world.edit("w.yaml", "result.boss} == approved", "decision} != rejected");
    world.command("run w.yaml").fed("yes\nyes\n").exits(1).says("holds several values");
}

#[test]
fn it_holds_from_a_nested_run_that_also_fails() {
    let agent = Mock::new(|request| match request.skill() {
        "list" => Reply::artifact(json!(["a", "b"])),
        "check" if request.body["inputs"]["item"] == "b" => Reply::error(400, "no"),
        _ => Reply::artifact("fine"),
    });
    let nodes = "
  list: {agent: AGENT}
  each: {agent: workflow://child.yaml, foreach: list, max_parallel: 1, on_item_failure: continue}
  send: {agent: AGENT, depends_on: each}";
    let check = format!("check: {{agent: 'a2a://{}', inputs: {{item: '${{user.item}}'}}}}", agent.url);
    let world = world_with(&agent, nodes, &format!("  ok: {{agent: human://approve}}\n  {check}"));
    world.command("run w.yaml").fed("yes\nno: not b\n").exits(0);
    assert_eq!(agent.skills(), ["list", "check", "check"]);
}

#[test]
fn a_back_edge_that_a_rejection_would_skip_is_refused() {
    let nodes = "
  draft: {agent: local://echo}
  ok: {agent: human://approve, depends_on: draft}
  gate: {agent: local://echo, depends_on: ok, back_edge: {target: draft, when: '${ok.decision} == rejected'}}";
    World::with(&format!("nodes:{nodes}")).binex("run w.yaml").exits(2).says("move the `back_edge` to `ok`");
}
