//! What becomes of a loop whose condition still holds after its last pass.

use insta::assert_snapshot;

use super::*;

const FIRST_PASS: &str = "a started\na completed\na goes back\na started\n";

/// A run in which `a` has gone round once, which is its limit, and is at work on its last pass.
fn in_last_pass(on_limit: &str, starter: Starter) -> Rig {
    let edge = format!("{{target: a, when: '${{a.result}} != good', max_iterations: 1, on_limit: {on_limit}}}");
    let nodes =
        format!("nodes:\n  a: {{agent: local://echo, back_edge: {edge}}}\n  b: {{agent: local://echo, depends_on: a}}");
    let mut rig = Rig::started_by(starter, &nodes);
    rig.reply("a", "first");
    rig
}

fn attended() -> Starter {
    Starter { is_attended: true, ..Starter::default() }
}

fn decided(approved: bool) -> Input {
    Input::Answered { question: 0, answer: Answer::Decision { approved, feedback: None }, by: Answerer::default() }
}

/// The story from the end of the last pass.
fn rest_of_story(rig: &Rig) -> String {
    rig.story().strip_prefix(FIRST_PASS).unwrap().to_owned()
}

/// What the one job in flight has received.
fn received(rig: &Rig) -> Vec<StoredOutput> {
    let [job] = &rig.jobs[..] else { panic!("{:?}", rig.jobs) };
    job.inputs.iter().map(|input| input.artifact.output.clone()).collect()
}

#[test]
fn a_loop_that_settles_in_its_last_pass_has_not_reached_its_limit() {
    let mut rig = in_last_pass("fail", attended());
    assert_eq!(rest_of_story(rig.reply("a", "good")), "a completed\nb started\n");
}

#[test]
fn an_unattended_loop_fails_at_its_limit() {
    let mut rig = in_last_pass("fail", Starter::default());
    assert_snapshot!(rest_of_story(rig.reply("a", "last")), @r#"
    a failed, keeping 1: its loop has run 2 times, which is its limit, and its condition still holds; raise `max_iterations`, or keep the last result with `on_limit: continue`
    b blocked by a
    run Failed
    "#);
}

#[test]
fn with_continue_the_last_result_stands() {
    let mut rig = in_last_pass("continue", attended());
    assert_snapshot!(rest_of_story(rig.reply("a", "last")), @r#"
    warning: `a`: its loop has run 2 times, which is its limit, and its last result stands
    a completed
    b started
    "#);
    assert_eq!(received(&rig), [result("last")]);
}

#[test]
fn a_person_may_accept_the_last_result() {
    let mut rig = in_last_pass("fail", attended());
    assert_snapshot!(rest_of_story(rig.reply("a", "last").send(decided(true))), @r#"
    a asked
    run Waiting
    a answered approved
    a completed
    b started
    run Running
    "#);
    assert_eq!(received(&rig), [result("last")]);
}

#[test]
fn a_person_may_refuse_the_last_result() {
    let mut rig = in_last_pass("fail", attended());
    assert_snapshot!(rest_of_story(rig.reply("a", "last").send(decided(false))), @r#"
    a asked
    run Waiting
    a answered rejected
    a failed, keeping 1: its loop reached `max_iterations`, and the result was not accepted
    b blocked by a
    run Failed
    "#);
}

#[test]
fn a_restart_after_the_answer_neither_asks_nor_calls_again() {
    let mut rig = in_last_pass("fail", attended());
    // A daemon that is stopping stores the answer, and starts nothing.
    rig.reply("a", "last").send(Input::Drain).send(decided(true));
    assert_snapshot!(rest_of_story(rig.crash()), @r#"
    a asked
    run Waiting
    a answered approved
    run Running
    a interrupted, held: false
    a started
    a completed
    b started
    "#);
    assert_eq!(received(&rig), [result("last")]);
}
