//! Replays that start at a call, or change calls.

use serde_json::json;

use super::provider::{counting, numbered};
use super::{asked, latest, of_calls, project, record};
use crate::harness::{Mock, Reply, Runnable, Sdk};

const CHAIN: &str = "nodes: {a: {agent: local://agent.chain, cache: true}, b: {agent: local://echo, depends_on: a}}";

#[test]
fn a_fork_plays_back_what_came_before_and_changes_one_call() {
    let provider = counting();
    let world = project(&provider, "model-sdks", CHAIN);
    world.binex("run w.yaml").exits(0);
    let first = latest(&world);
    let fork = |flags: &str| {
        let before = provider.seen().len();
        world.binex(&format!("replay {first} --from a {flags}")).exits(0);
        provider.seen().split_off(before)
    };

    assert_eq!(fork("--call 3").len(), 2);
    assert_eq!(of_calls(&world, "a", "reply"), ["a#1", "a#1#2", "a#1#2#5", "a#1#2#5#6"]);
    assert_eq!(world.read("sent"), "a#1#2\n", "the step before the call is not taken again");
    let step = world.json(&format!("diff {first} latest"))["steps"][0].clone();
    let changed =
        Vec::from_iter(step["calls"].as_array().unwrap().iter().map(|it| json!([it["call_b"], it["request_changed"]])));
    assert_eq!(changed, [json!([3, false]), json!([4, true])]);
    world.binex(&format!("bisect {first} latest")).exits(0).says("Call 3 got another reply.");

    let made = fork("--call 3 --model gpt-4o --prompt Shout");
    assert_eq!(
        made.iter().map(|it| (it.body["model"].as_str().unwrap(), it.said("system"))).collect::<Vec<_>>(),
        [("gpt-4o", "Shout".into()), ("gpt-4o-mini", "Be brief.".into())]
    );
    let made = fork("--call 3 --model anthropic/claude-haiku-4-5");
    assert_eq!([&made[0].path, &made[1].path], ["/v1/messages", "/v1/chat/completions"]);

    assert_eq!(fork("--call 2 --reply mine").len(), 2);
    assert_eq!(of_calls(&world, "a", "source"), ["played_back", "given", "provider", "provider"]);
    world.binex("replay latest --from a --call 4").exits(0);
    assert_eq!(of_calls(&world, "a", "reply")[1..3], ["mine", "mine#11"], "a fork of a fork keeps its change");

    let made = fork("--model gpt-4o --prompt Shout");
    assert!(made.len() == 4 && made.iter().all(|it| it.body["model"] == "gpt-4o" && it.said("system") == "Shout"));
    assert_eq!(world.json("run w.yaml")["nodes"][0]["cached"], true);
    assert_eq!(world.node("a")["outputs"][0]["content"], "a#1#2#3#4", "no fork has reached the cache");
}

#[test]
fn a_fork_that_would_not_do_what_was_asked_is_refused_or_fails() {
    let provider = counting();
    let world = project(&provider, "model-sdks", CHAIN);
    world.binex("run w.yaml").exits(0);
    let first = latest(&world);
    world.binex("replay latest --from a --call 5").exits(1).says("its calls are 1 to 4");
    world.binex("replay latest --from b --call 1").exits(1).says("it made none");
    world.binex("replay latest --from a --call 1 --reply x --model m").exits(2);
    world.edit("agent.py", "Be brief.", "Be long.");
    world.binex(&format!("replay {first} --call 3 --reply x")).exits(1).says("+ messages[0].content: Be long.");
    assert_eq!(provider.seen().len(), 4);
}

#[test]
fn a_models_round_can_be_forked_also_in_an_earlier_pass_of_a_loop() {
    let provider = Mock::new(|request| match request.said("tool").is_empty() {
        true => Reply::calls(request, &[("calculator", r#"{"expression": "1+1"}"#)]),
        false => numbered(request),
    });
    let workflow = "nodes:
  a:
    agent: llm://openai/gpt-4o-mini
    tools: builtin://calculator
    back_edge: {target: a, when: '${a.result} != done', max_iterations: 1, on_limit: continue}";
    let world = project(&provider, "model-sdks", workflow);
    world.binex("run w.yaml").exits(0);
    assert_eq!(of_calls(&world, "a", "iteration"), [1, 1, 2, 2]);
    let first = latest(&world);
    assert_eq!(world.json("replay latest --call 2 --reply done")["output"]["a"], "done");
    assert_eq!((of_calls(&world, "a", "iteration"), provider.seen().len()), (vec![json!(1); 2], 4));
    assert_eq!(world.json(&format!("replay {first} --call 4"))["output"]["a"], "2#5");
    assert_eq!(provider.seen()[4].body["messages"], provider.seen()[3].body["messages"]);
}

#[test]
fn a_chat_sees_a_recorded_commands_calls_and_forks_at_one() {
    let provider = counting();
    let world = project(&provider, "model-sdks", "");
    record(&world, "", "agent.py").outcome().exits(0);
    let mut chat = world.chat(Sdk::Python("2025-11-25"), false, "--project PROJECT");
    assert_eq!(chat.call("debug_node", json!({"run_id": "latest", "node_id": "main"}))["calls"][1]["reply"], "a#1#2");
    let call = chat.call("debug_node", json!({"run_id": "latest", "node_id": "main", "call": 2}));
    assert_eq!(call["calls"][0]["messages"][1]["content"], "a#1");
    let forked = chat.call("replay_node", json!({"run_id": "latest", "node_id": "main", "call": 3, "reply": "mine"}));
    assert_eq!(forked["node_output"][0]["content"], "mine#5\n");
}

#[test]
fn python_binexs_flags_send_one_call_again_and_run_nothing() {
    let provider = counting();
    let world = project(&provider, "model-sdks", "");
    record(&world, "", "agent.py").outcome().exits(0);
    let run = latest(&world);
    world.write("prompt.txt", "\u{feff}other");
    let expected = json!({
        "run_id": run, "call_id": "call_001", "original_model": "openai/gpt-4o-mini", "replay_model": "gpt-4o",
        "original_response": "a#1#2", "replay_response": "other#5", "changed": true, "cost": 0.0035, "tool_requests": [],
    });
    assert_eq!(world.json("replay latest --call call_001 --model gpt-4o --prompt-file prompt.txt"), expected);
    assert_eq!(world.json("replay latest --call call_000 --mock-response a#1")["changed"], false);
    assert_eq!((asked(&provider).len(), latest(&world)), (5, run));
}

#[test]
fn a_step_that_takes_a_changed_reply_from_around_it_is_taken_again() {
    let provider = counting();
    let world = project(&provider, "model-sdks", "nodes: {a: {agent: local://steps.captures}}");
    world.binex("run w.yaml").exits(0);
    assert_eq!(world.json("replay latest --call 1 --reply billing")["output"]["a"], "told billing");
}

#[test]
fn a_retry_keeps_the_reply_that_a_step_has_acted_on() {
    let provider = counting();
    let workflow = "nodes: {a: {agent: local://steps.acts_then_fails, retry_policy: {max_retries: 2}}}";
    let world = project(&provider, "model-sdks", workflow);
    world.binex("run w.yaml").exits(0);
    assert_eq!((world.read("sent"), provider.seen().len()), ("a#1\n".into(), 1));
}

#[test]
fn a_fork_plays_back_the_error_that_sent_its_program_another_way() {
    let provider = Mock::new(|request| match request.body["model"] == "gone" {
        true => Reply::error(404, "no such model"),
        false => numbered(request),
    });
    let world = project(&provider, "model-sdks", "nodes: {a: {agent: local://steps.falls_back}}");
    world.binex("run w.yaml").exits(0);
    assert_eq!(world.json("replay latest --call 3 --reply mine")["output"]["a"], "mine");
    assert_eq!(provider.seen().len(), 3);
}
