//! Short stories of retries, budgets, questions and restarts.

use insta::assert_snapshot;

use super::*;

/// `head` holds the top-level keys. Each node is an id and its keys, with an echo agent unless it names another.
fn rig(head: &str, nodes: &[(&str, &str)]) -> Rig {
    let node = |&(id, keys): &(&str, &str)| format!("  {id}: {{<<: {{agent: local://echo}}, {keys}}}\n");
    Rig::new(&format!("{head}\nnodes:\n{}", nodes.iter().map(node).collect::<String>()))
}

#[test]
fn a_failure_blocks_its_descendants_and_no_other_branch() {
    let mut rig = rig("", &[("a", ""), ("b", "depends_on: a"), ("c", "depends_on: [b, side]"), ("side", "")]);
    assert_snapshot!(rig.fail("a", FailureKind::Server).reply("side", "").story(), @r#"
    a started
    side started
    a failed, keeping 0: boom
    b blocked by a
    c blocked by a
    side completed
    run Failed
    "#);
}

#[test]
fn skips_pass_down_a_branch_but_not_through_a_join() {
    let mut rig = rig(
        "",
        &[
            ("gate", ""),
            ("yes", "depends_on: gate, when: '${gate.result} == approved'"),
            ("publish", "depends_on: yes, inputs: {x: '${gate.result} ${no.result}'}"),
            ("no", "depends_on: gate, when: '${gate.result} != approved'"),
            ("join", "depends_on: [publish, no]"),
        ],
    );
    assert_snapshot!(rig.reply("gate", "rejected").reply("no", "").reply("join", "").story(), @r#"
    gate started
    gate completed
    yes Skipped(ConditionFalse)
    no started
    no completed
    publish Skipped(DependenciesSkipped)
    join started
    join completed
    run Completed
    "#);
}

#[test]
fn a_condition_on_large_content_waits_for_it() {
    let mut rig = rig("", &[("a", ""), ("b", "depends_on: a, when: '${a.x} == large'")]);
    let blob = Payload::Stored { id: crate::model::ContentId::of(b""), size: 1 << 20 };
    rig.send(produced(rig.attempt("a"), vec![Output::new("x", blob)]));
    assert_eq!(rig.story(), "a started\na completed\n");
    assert!(rig.fire_timers().story().ends_with("b started\n"));
}

#[test]
fn max_retries_counts_attempts_and_a_retry_keeps_its_slot() {
    let retried = "retry_policy: {max_retries: 2}";
    let mut rig = rig("concurrency: 1", &[("a", retried), ("b", retried)]);
    let stale = rig.attempt("a");
    rig.fail("a", FailureKind::Timeout).fire_timers().send(produced(stale, vec![result("late")]));
    assert_snapshot!(rig.fail("a", FailureKind::Server).fail("b", FailureKind::Config).story(), @r#"
    a started
    a will retry
    a started
    a failed, keeping 0: boom
    b started
    b failed, keeping 0: boom
    run Failed
    "#);
}

#[test]
fn a_full_provider_or_a_question_holds_up_nothing_else() {
    let model = "agent: llm://gpt-4o";
    let nodes = [("m1", model), ("m2", model), ("ask", "agent: human://input"), ("e1", ""), ("e2", "")];
    let mut rig = rig("concurrency: {default: 2, openai: 1}", &nodes);
    rig.ask("ask").reply("e1", "").reply("m1", "").reply("m2", "").reply("e2", "");
    rig.send(answered(0, "first")).send(answered(0, "second"));
    assert_eq!(rig.jobs[0].question.as_ref().unwrap().answer, Some(Answer::Text("first".into())));
    assert_snapshot!(rig.reply("ask", "").story(), @r#"
    m1 started
    ask started
    e1 started
    ask asked
    e1 completed
    e2 started
    m1 completed
    m2 started
    m2 completed
    e2 completed
    run Waiting
    ask answered first
    run Running
    ask completed
    run Completed
    "#);
}

#[test]
fn a_stop_budget_turns_away_queued_nodes_and_lets_started_ones_finish() {
    let nodes = [("a", ""), ("b", ""), ("queued", ""), ("later", "depends_on: b")];
    let mut rig = rig("concurrency: 2\nbudget: {max_cost: 1, policy: stop}", &nodes);
    assert_snapshot!(rig.spend("a", Some(1.5)).reply("a", "").reply("b", "").story(), @r#"
    a started
    b started
    warning: spent $1.5, over the run's budget of $1
    queued Skipped(OverBudget)
    later Skipped(OverBudget)
    a completed
    b completed
    run OverBudget spent $1.5, over the run's budget of $1
    "#);
}

#[test]
fn a_warn_budget_goes_on_and_says_what_it_cannot_count() {
    let mut rig = rig("budget: {max_cost: 0.3, policy: warn}", &[("a", ""), ("b", "depends_on: a")]);
    rig.spend("a", Some(0.1)).spend("a", Some(0.2)).spend("a", None).spend("a", None).reply("a", "");
    assert_snapshot!(rig.spend("b", Some(0.1)).spend("b", Some(0.1)).reply("b", "").story(), @r#"
    a started
    warning: the run's budget of $0.3 cannot count a call whose cost in US dollars is unknown; add its model to `prices` in config.yaml, or have its agent report a number
    a completed
    b started
    warning: spent $0.4, over the run's budget of $0.3
    b completed
    run Completed spent $0.5, over the run's budget of $0.3
    "#);
}

#[test]
fn a_node_budget_refuses_output_and_retries() {
    let mut rig = rig("", &[("a", "budget: 0.5"), ("b", "budget: {max_cost: 0.5}, retry_policy: {max_retries: 3}")]);
    rig.spend("a", Some(0.6)).reply("a", "dear");
    assert_snapshot!(rig.spend("b", Some(0.5)).fail("b", FailureKind::Server).fire_timers().story(), @r#"
    a started
    b started
    a failed, keeping 1: spent $0.6, over the node's budget of $0.5
    b will retry
    b failed, keeping 0: no budget is left for a retry after: boom
    run Failed
    "#);
}

#[test]
fn a_reply_after_a_cancel_changes_nothing() {
    let mut rig = rig("", &[("a", ""), ("b", "depends_on: a")]);
    assert!(rig.send(Input::Cancel(Cancel::Once)).jobs.is_empty());
    assert_snapshot!(rig.reply("a", "late").story(), @r#"
    a started
    a Cancelled
    b Cancelled
    run Cancelled
    "#);
}

#[test]
fn after_a_crash_a_node_runs_again_unless_it_holds() {
    let mut rig = rig("", &[("done", ""), ("again", ""), ("held", "on_interrupt: hold")]);
    rig.reply("done", "").crash().reply("again", "").crash().send(Input::Release);
    assert_snapshot!(rig.reply("held", "").story(), @r#"
    done started
    again started
    held started
    done completed
    again interrupted, held: false
    held interrupted, held: true
    again started
    again completed
    run Interrupted `held` was in flight when binexd stopped, and has `on_interrupt: hold`
    held released
    held started
    run Running
    held completed
    run Completed
    "#);
}

#[test]
fn a_persons_own_deadline_holds_across_a_crash() {
    let mut rig = rig("", &[("ask", "agent: human://input, deadline_ms: 500")]);
    assert_snapshot!(rig.ask("ask").crash().fire_timers().send(answered(0, "late")).story(), @r#"
    ask started
    ask asked
    run Waiting
    ask failed, keeping 0: no answer within the deadline of 500 ms
    run Failed
    "#);
}

#[test]
fn a_paused_node_holds_no_slot_and_waits_as_long_after_a_restart() {
    let mut rig = rig("concurrency: 1", &[("a", "on_interrupt: hold"), ("b", "")]);
    rig.limit("a", 3600).reply("b", "").crash();
    assert!(rig.jobs.is_empty());
    assert_snapshot!(rig.sit_out("a").reply("a", "").story(), @r#"
    a started
    a paused until 3600 s
    b started
    run Running `a` waits until 1970-01-01 01:00:00 UTC for a usage limit to end: limited
    b completed
    a started
    run Running
    a completed
    run Completed
    "#);
}

#[test]
fn pauses_share_one_deadline_and_use_no_retry() {
    let mut rig = rig("", &[("a", "deadline_ms: 100000, retry_policy: {max_retries: 2}")]);
    rig.limit("a", 60).sit_out("a");
    assert_eq!((rig.jobs[0].deadline.unwrap().as_secs(), rig.jobs[0].earlier_failures), (39, 0));
    rig.limit("a", 60).fire_timers();
    assert_eq!(rig.jobs.last().unwrap().deadline, Some(Duration::from_secs(100)));
    assert!(rig.limit("a", 100).story().contains("limited; the node waits no longer than its deadline"));
}

#[test]
fn a_limit_that_never_ends_is_asked_ever_less_often_and_for_a_day() {
    let mut rig = rig("", &[("a", "")]);
    while rig.limit("a", 1).state().progress.unfinished() > 0 {
        rig.sit_out("a");
    }
    assert!(rig.story().contains("no longer than a day"));
    assert_eq!((rig.clock / 3_600_000_000, rig.state().nodes[rig.attempt("a").node].attempts.len()), (23, 105));
}

#[test]
fn a_spent_budget_ends_a_pause() {
    let mut rig = rig("budget: {max_cost: 1}", &[("a", ""), ("b", "")]);
    let story = rig.limit("a", 3600).spend("b", Some(2.0)).reply("b", "").story();
    assert!(story.contains("a failed, keeping 0: no budget is left") && story.contains("run OverBudget"), "{story}");
}
