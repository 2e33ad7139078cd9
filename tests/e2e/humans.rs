use insta::assert_snapshot;
use serde_json::json;

use crate::harness::{Mock, Runnable, Terminal, World, eventually, masked};

const GATED: &str = "nodes:
  draft: {agent: human://input, system_prompt: 'Your text?'}
  gate: {agent: human://approve, system_prompt: 'Send it?', depends_on: [draft]}
  send: {agent: local://echo, depends_on: [gate], when: '${gate.decision} == approved'}
  log: {agent: local://echo, depends_on: [send]}";

#[test]
fn without_input_the_run_waits_and_says_how_to_answer() {
    let _masked = masked();
    let world = World::with(GATED);
    assert_snapshot!(world.command("run w.yaml").fed("Dear all\n").shown(), @r#"
    exit 3
    --- stderr
    ▸ draft  started

    draft: Your text?
    > 
    ✓ draft  answered
    ▸ gate  started

    ── draft ──
    Dear all

    gate: Send it?
    [y]es or [n]o > 
    `gate` asks: Send it?
      binex answer run_ID gate yes    (or no, or 'no: feedback')
    Follow it with `binex attach run_ID`, or stop it with `binex cancel run_ID`.
    --- stdout

    Run ID: run_ID
    Workflow: test
    Status: waiting
    Nodes: 1/4 completed
    Cost: $0.0000
    "#);

    let question = world.binex("wait latest --json").exits(3).json()["questions"][0].clone();
    assert_eq!(question["context"], json!([{"title": "draft", "text": "Dear all"}]));
    world.binex("answer latest gate perhaps").exits(2).says("neither an approval nor a rejection");
    world.binex("answer latest send yes").exits(1).says("has asked nothing");
    world.binex(&format!("answer latest {} Y", question["id"].as_str().unwrap())).exits(0);
    world.binex("answer latest gate no").exits(1).says("already answered, by tester (cli)");
    assert_eq!(world.json("wait latest")["completed_nodes"], 4);
}

#[test]
fn a_rejection_skips_all_that_is_behind_it() {
    let world = World::with(GATED);
    let run = world.command("run w.yaml --json").fed("text\r\nr\r\nm\r\ntoo\r\nshort\r\n\r\n").exits(0).json();
    assert_eq!(run["skipped_nodes"], 2);
    let outputs = world.node("gate")["outputs"].clone();
    assert_eq!((&outputs[0]["content"], &outputs[1]["content"]), (&json!("rejected"), &json!("too\nshort")));
}

#[test]
fn an_unclear_piped_answer_does_not_borrow_the_next_line() {
    let world = World::with(GATED);
    world.command("run w.yaml").fed("text\nnope\nyes\n").exits(3).says("neither an approval");
    assert_eq!(world.node("gate")["status"], "waiting");
}

#[test]
fn answers_can_be_given_in_advance() {
    let world = World::with(GATED);
    world.binex("run w.yaml --answer gaet=yes").exits(2).says("the nodes that ask: draft, gate");
    world.binex("run w.yaml --answer gate=sure").exits(2).says("`gate`: `sure` is neither");
    assert_eq!(world.json("run w.yaml --answer draft=hi --answer gate=approve:fine")["completed_nodes"], 4);
    assert_eq!(world.node("gate")["outputs"].as_array().unwrap().len(), 1, "only a rejection gives feedback");
}

#[test]
fn parallel_questions_each_get_their_own_answer_while_other_work_goes_on() {
    let agent = Mock::agent();
    let asking: String = (1..=4).map(|n| format!("  q{n}: {{agent: human://input}}\n")).collect();
    let uri = format!("'a2a://{}'", agent.url);
    let world = World::with(&format!(
        "concurrency: 1\nnodes:\n{asking}  a: {{agent: {uri}}}\n  b: {{agent: {uri}, depends_on: a}}"
    ));
    world.detach();
    assert_eq!(world.binex("wait latest --json").exits(3).json()["completed_nodes"], 2);
    world.binex("answer latest q2 two").exits(0);
    let output = world.command("attach latest --json").fed("one\nthree\nfour\n").exits(0).json()["output"].clone();
    assert_eq!(output, json!({"b": "b", "q1": "one", "q2": "two", "q3": "three", "q4": "four"}));
}

#[test]
fn a_terminal_is_asked_again_and_told_of_an_answer_from_elsewhere() {
    let world = World::with(GATED);
    let mut terminal = Terminal::run(world.command("run w.yaml"));
    terminal.expect("Your text?");
    eventually("the answer is taken", || world.binex("answer latest draft elsewhere").code == 0);
    terminal.expect("no longer needs an answer").expect("Send it?").enter("hm").expect("neither an approval");
    assert_eq!(terminal.enter("y").expect("4/4 completed").exit_code(), Some(0));
}

#[test]
fn a_command_with_an_open_pipe_follows_a_run_that_is_answered_elsewhere() {
    use std::io::BufRead;
    use std::process::Stdio;

    let world = World::with("nodes: {ask: {agent: human://input, system_prompt: Why?}}");
    let mut run = world.command("run w.yaml").stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = std::io::BufReader::new(run.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("Why?")));
    world.binex("answer latest ask because").exits(0);
    assert_eq!(crate::harness::exit_status(&mut run).code(), Some(0));
}

#[test]
fn output_is_shown_and_waits_for_nobody() {
    let world = World::with(
        "nodes:\n  a: {agent: local://echo}\n  show: {agent: human://output, system_prompt: Report, depends_on: a}",
    );
    let outcome = world.binex("run w.yaml --json").exits(0).says("── Report ──");
    assert_eq!(outcome.json()["output"]["show"], r#"{"msg":"no input"}"#);
}

#[test]
fn what_was_typed_before_an_approval_showed_does_not_answer_it() {
    let agent = Mock::agent();
    let world = World::with(&format!(
        "nodes:\n  held: {{agent: 'a2a://{}'}}\n  gate: {{agent: human://approve, depends_on: held}}",
        agent.url
    ));
    let mut terminal = Terminal::run(world.command("run w.yaml"));
    agent.await_call("held");
    terminal.enter("approve").expect("approve\r\n");
    agent.release();
    assert_eq!(terminal.expect("[y]es or [n]o").enter("no:").exit_code(), Some(0));
    assert_eq!(world.node("gate")["outputs"][0]["content"], "rejected");
}
