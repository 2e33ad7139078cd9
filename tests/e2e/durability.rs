//! Runs outlive their client and their daemon.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Mock, Outcome, Reply, Runnable, World, eventually, signal};

fn chain(agent: &Mock, held_keys: &str) -> World {
    let uri = format!("'a2a://{}'", agent.url);
    World::with(&format!(
        "nodes:
  first: {{agent: {uri}}}
  held: {{agent: {uri}, depends_on: first, {held_keys}}}
  last: {{agent: {uri}, depends_on: held}}"
    ))
}

#[test]
fn a_run_outlives_its_client() {
    for ending in [Signal::KILL, Signal::INT, Signal::HUP] {
        let agent = Mock::agent();
        let world = chain(&agent, "");
        let client = world.command("run w.yaml").spawn().unwrap();
        agent.await_call("held");
        signal(client.id(), ending);
        let outcome = Outcome::of(client);
        if ending != Signal::KILL {
            outcome.exits(130).says("binex attach run_").says("binex cancel run_");
        }
        agent.release();
        assert_eq!(world.json("attach latest")["output"], json!({"last": "last"}));
        assert_eq!(agent.skills(), ["first", "held", "last"]);
    }
}

#[test]
fn after_kill_9_only_the_node_in_flight_runs_again() {
    let agent = Mock::agent();
    let world = chain(&agent, "");
    world.detach();
    agent.await_call("held");
    world.kill_daemon();
    std::fs::remove_file(world.project.join("w.yaml")).unwrap();
    agent.release();
    assert_eq!(world.json("wait latest")["status"], "completed");

    assert_eq!(agent.skills(), ["first", "held", "held", "last"]);
    let calls = agent.seen_at("/execute");
    assert_eq!(
        (&calls[1].body, calls[1].header("idempotency-key")),
        (&calls[2].body, calls[2].header("idempotency-key"))
    );
    assert_eq!(calls[2].header("idempotency-key"), calls[2].body["task_id"]);
    let attempts = world.node("held")["attempts"].clone();
    assert_eq!([&attempts[0]["status"], &attempts[1]["status"]], ["interrupted", "completed"]);
}

#[test]
fn kills_at_any_moment_repeat_no_finished_node() {
    let agent = Mock::new(|request| Reply::artifact(request.skill()));
    let node = |n: usize| format!("  n{n}: {{agent: 'a2a://{}', depends_on: [n{}]}}\n", agent.url, n - 1);
    let world =
        World::with(&format!("nodes:\n  n0: {{agent: local://echo}}\n{}", (1..=600).map(node).collect::<String>()));
    world.detach();
    for kill in 1..=5 {
        eventually("the run moves on", || agent.skills().len() >= kill * 40);
        world.kill_daemon();
        world.binex("daemon start").exits(0);
    }
    assert_eq!(world.json("wait latest")["completed_nodes"], 601);
    // A call may only be repeated at once, as the one that was in flight.
    let mut called = agent.skills();
    assert!(called.len() <= 605);
    called.dedup();
    assert_eq!(called, (1..=600).map(|n| format!("n{n}")).collect::<Vec<_>>());
}

#[test]
fn an_attached_client_follows_its_run_across_a_crash() {
    let agent = Mock::agent();
    let world = chain(&agent, "");
    let client = world.command("run w.yaml").spawn().unwrap();
    agent.await_call("held");
    world.kill_daemon();
    agent.release();
    world.binex("daemon start").exits(0);
    let outcome = Outcome::of(client).exits(0).says("3/3 completed");
    assert_eq!(outcome.stderr.matches("✓ first").count(), 1);
}

#[test]
fn a_node_that_holds_waits_for_resume() {
    let agent = Mock::agent();
    let world = chain(&agent, "on_interrupt: hold");
    world.detach();
    agent.await_call("held");
    world.kill_daemon();
    agent.release();
    world.binex("wait latest").exits(3).says("interrupted").says("binex resume run_");
    assert_eq!((agent.skills().len(), &world.node("held")["status"]), (2, &json!("interrupted")));
    world.binex("resume latest").exits(0);
    assert_eq!(agent.skills(), ["first", "held", "held", "last"]);
}

#[test]
fn an_approval_given_after_a_restart_continues_its_run() {
    let world = World::with(
        "nodes:\n  gate: {agent: human://approve}\n  go: {agent: local://echo, depends_on: gate, when: '${gate.decision} == approved'}",
    );
    let question = world.binex("run w.yaml --json").exits(3).json()["questions"].clone();
    world.kill_daemon();
    assert_eq!(world.json("status latest")["questions"], question);
    world.binex("answer latest gate yes").exits(0);
    world.kill_daemon();
    assert_eq!(world.json("wait latest")["completed_nodes"], 2);
}

#[test]
fn sigterm_lets_calls_finish_and_starts_no_more() {
    let agent = Mock::agent();
    let world = chain(&agent, "");
    let id = world.detach();
    agent.await_call("held");
    signal(world.daemon_pid().unwrap(), Signal::TERM);
    eventually("new runs are refused", || world.binex("hello").stderr.contains("binexd is stopping"));
    agent.release();
    world.wait_for_no_daemon();
    assert_eq!(agent.skills(), ["first", "held"]);
    world.binex(&format!("wait {id}")).exits(0);
    assert_eq!(agent.skills(), ["first", "held", "last"]);
}

#[test]
fn a_held_run_still_takes_answers_and_its_cancel_reaches_the_agent() {
    let agent = Mock::agent();
    let world = World::with(&format!(
        "nodes:\n  held: {{agent: 'a2a://{}', on_interrupt: hold}}\n  ask: {{agent: human://input}}",
        agent.url
    ));
    world.detach();
    agent.await_call("held");
    world.kill_daemon();
    world.command("attach latest").fed("hi\n").exits(3).says("1/2 completed");
    world.binex("cancel latest").exits(0);
    eventually("the agent is told", || agent.seen_at("/cancel").len() == 1);
}

#[test]
fn a_log_that_does_not_match_its_workflow_is_refused() {
    let model = Mock::model("hi");
    let nodes = "nodes:
  best: {agent: MODEL, pattern: best_of_n, config: {variants: '${env.VARIANTS}'}}
  check: {agent: human://approve, depends_on: best}";
    let world = World::with_model(&model, nodes);
    let with_variants = |count, arguments| world.command(arguments).env("VARIANTS", count).outcome();
    with_variants("2", "run w.yaml").exits(3);
    world.kill_daemon();
    world.edit(".env", "sk-test-0", "sk-next-0");
    with_variants("4", "resume latest --force").exits(1).says("`best.variant_3` in place of `best.judge`");
    with_variants("2", "resume latest --force").exits(3).says("`check` asks");
    assert_eq!(model.seen().len(), 3);
}
