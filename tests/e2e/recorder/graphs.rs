//! LangGraph: its steps, its interrupts and its threads.

use serde_json::json;

use super::provider::{counting, last_message, numbered};
use super::{asked, latest, of_calls, project};
use crate::harness::{Mock, Reply, Runnable, World, eventually};

/// Has the weather of Oslo looked up, then that of Rome, and then answers.
fn planner(held: Option<usize>) -> Mock {
    Mock::new(move |request| {
        let reply = match &*last_message(request) {
            "go" => Reply::calls(request, &[("weather", r#"{"city": "Oslo"}"#)]),
            "rain in Oslo" => Reply::calls(request, &[("weather", r#"{"city": "Rome"}"#)]),
            _ => numbered(request),
        };
        reply.held_if(Some(request.number) == held)
    })
}

fn with_graph(provider: &Mock, graph: &str, rest: &str) -> World {
    project(provider, "frameworks", &format!("nodes: {{a: {{agent: langchain://flows.{graph}, {rest}}}}}"))
}

#[test]
fn a_graph_goes_on_from_its_last_step_after_a_kill_and_in_a_fork() {
    let provider = planner(Some(2));
    let world = with_graph(&provider, "agent", "inputs: {question: go}");
    world.detach();
    eventually("the third call is made", || provider.seen().len() == 3);
    world.kill_daemon();
    assert_eq!(world.json("attach latest")["output"]["a"], "rain in Rome#4");
    assert_eq!((&*world.read("sent"), provider.seen().len()), ("Oslo\nRome\n", 4));
    assert_eq!(provider.seen()[3].body, provider.seen()[2].body);
    let first = latest(&world);

    assert_eq!(world.json("replay latest --call 2 --reply Dry.")["output"]["a"], "Dry.");
    assert_eq!(of_calls(&world, "a", "source"), ["played_back", "given"]);
    assert_eq!(world.json(&format!("replay {first} --call 2"))["output"]["a"], "rain in Rome#6");
    assert_eq!(world.read("sent"), "Oslo\nRome\nRome\n");
    world.binex("eval add latest --suite s.yaml --bless").exits(0);
    assert_eq!(world.json("eval run s.yaml --offline")["passed"], 1);
}

#[test]
fn an_interrupt_is_a_question_that_survives_a_restart() {
    for graph in ["asks", "asks_inside"] {
        let provider = counting();
        let world = with_graph(&provider, graph, "inputs: {topic: owls}");
        let question = world.binex("run w.yaml --json").exits(3).json()["questions"][0].clone();
        assert_eq!(
            json!([question["text"], question["context"]]),
            json!(["Send it?", [{"title": "draft", "text": "owls#1"}]])
        );
        world.kill_daemon();
        world.binex("answer latest a true").exits(0);
        assert_eq!(world.binex("wait latest --json").exits(3).json()["questions"][0]["text"], "To whom?");
        world.kill_daemon();
        world.binex("answer latest a 42").exits(0);
        let output = world.json("attach latest")["output"]["a"].as_str().unwrap().to_owned();
        assert!(output.contains(r#""said": ["owls#1", true, "42"]"#), "{output}");
        world.binex("eval add latest --suite s.yaml --bless").exits(0);
        assert_eq!(world.json("eval run s.yaml --offline")["passed"], 1);
        assert_eq!((&*world.read("sent"), provider.seen().len()), ("owls\n", 1));
    }
}

#[test]
fn parallel_interrupts_are_asked_in_turn_and_a_state_that_cannot_be_saved_still_runs() {
    let provider = counting();
    let world = with_graph(&provider, "asks_in_parallel", "inputs: {topic: none}");
    world.binex("run w.yaml").exits(3);
    for _ in 0..2 {
        let topic =
            world.binex("wait latest --json").exits(3).json()["questions"][0]["text"].as_str().unwrap().to_owned();
        world.binex(&format!("answer latest a for-{topic}")).exits(0);
    }
    world.binex("attach latest").exits(0).says(r#"["a: for-a", "b: for-b"]"#);
    world.edit("w.yaml", "asks_in_parallel", "cannot_be_saved");
    world.binex("run w.yaml").exits(0).says("a#1");
}

#[test]
fn a_guarded_tool_runs_only_once_it_is_approved() {
    let provider = planner(None);
    let world = with_graph(&provider, "guarded", "inputs: {question: go}");
    world.command("run w.yaml").fed("y\nn\nnot there\n").exits(0).says("May the model call `weather`?");
    assert_eq!(world.read("sent"), "Oslo\n");

    world.edit("w.yaml", "guarded", "stops_before_tools");
    world.binex("run w.yaml").exits(3);
    world.kill_daemon();
    world.binex("answer latest a yes").exits(0);
    world.binex("wait latest").exits(3).says("May the graph go on to `tools`?");
    world.binex("answer latest a no").exits(0);
    world.binex("wait latest").exits(1);
    world.binex("resume latest").exits(3);
    assert_eq!(world.read("sent"), "Oslo\nOslo\n");
}

#[test]
fn a_thread_carries_a_conversation_across_runs_and_a_fork_leaves_it_alone() {
    for graph in ["agent", "with_own_saver"] {
        let provider = counting();
        let world = with_graph(&provider, graph, "inputs: {question: '${user.q}'}, config: {thread_id: '${user.t}'}");
        let say = |text: &str, thread: &str| {
            world.binex(&format!("run w.yaml --var q={text} --var t={thread}")).exits(0);
            provider.seen().last().unwrap().said("user")
        };
        assert_eq!(say("one", "ann"), "one");
        world.kill_daemon();
        assert_eq!([say("other", "bob"), say("two", "ann")], ["other", "one\ntwo"]);
        world.binex("eval add latest --suite s.yaml --bless").exits(0);
        world.binex("replay latest --call 1 --reply mine").exits(0);
        world.binex("replay latest --from a").exits(0);
        assert_eq!(provider.seen().last().unwrap().said("user"), "one\ntwo");
        world.binex("eval run s.yaml");
        assert_eq!(world.json("eval run s.yaml --offline")["passed"], 1);
        world.binex("clean runs --keep 0").exits(0);
        assert_eq!(say("three", "ann"), "one\ntwo\nthree");
        assert_eq!(provider.seen().last().unwrap().said("assistant"), "one#1\ntwo#3");
        assert_eq!(asked(&provider).len(), 6);
    }
}

#[test]
fn a_thread_takes_only_an_output_that_has_passed_its_checks() {
    for graph in ["agent", "with_own_saver"] {
        let provider = counting();
        let world = with_graph(
            &provider,
            graph,
            "inputs: {question: q}, config: {thread_id: t}, assertions: [{contains: '#3'}]",
        );
        world.binex("run w.yaml").exits(1);
        world.binex("run w.yaml").exits(1);
        world.binex("resume latest").exits(0);
        world.binex("run w.yaml").exits(1);
        let remembered = Vec::from_iter(provider.seen().iter().map(|request| request.said("assistant")));
        assert_eq!(remembered, ["", "", "", "q#3"]);
    }
}

#[test]
fn two_nodes_of_a_replay_carry_on_one_copy_of_their_thread() {
    let provider = counting();
    let node = |question| {
        format!("agent: langchain://flows.agent, config: {{thread_id: t}}, inputs: {{question: {question}}}")
    };
    let workflow = format!("nodes: {{a: {{{}}}, b: {{{}}}}}", node("one"), node("'${a.text}'"));
    let world = project(&provider, "frameworks", &workflow);
    world.binex("run w.yaml").exits(0);
    world.binex("replay latest --from a").exits(0);
    assert_eq!(provider.seen()[3].said("assistant"), "one#3");
    world.binex("run w.yaml").exits(0);
    assert_eq!(provider.seen()[4].said("assistant"), "one#1\none#1#2");
}
