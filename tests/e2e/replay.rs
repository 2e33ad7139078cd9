//! `replay` and `resume`.

use crate::harness::{Mock, Reply, World};
use crate::models::served_by;

fn chain(agent: &Mock) -> String {
    "nodes:
  a: {agent: 'a2a://URL', system_prompt: a}
  b: {agent: 'a2a://URL', system_prompt: b, depends_on: [a]}
  c: {agent: 'a2a://URL', system_prompt: c, depends_on: [b]}"
        .replace("URL", &agent.url)
}

#[test]
fn a_replay_can_be_replayed_even_without_its_file() {
    let agent = Mock::agent();
    let world = World::with(&chain(&agent));
    world.binex("run w.yaml").exits(0);
    world.binex("replay latest --from b").exits(0);
    world.binex("replay latest --from c").exits(0);
    std::fs::remove_file(world.project.join("w.yaml")).unwrap();
    world.binex("replay latest --from b").exits(0);
    world.binex("replay latest --only b").exits(0);
    assert_eq!(agent.skills().concat(), "abc|bc|c|bc|b".replace('|', ""));
    assert_eq!(agent.seen_at("/execute").last().unwrap().body["artifacts"][0]["content"], "a");
    world.binex("replay latest --from nowhere").says("nowhere");
}

#[test]
fn an_edit_before_the_replayed_node_is_refused_allowed_or_rerun() {
    let agent = Mock::agent();
    let world = World::with(&chain(&agent));
    let run = world.json("run w.yaml")["run_id"].as_str().unwrap().to_owned();
    world.write("w.yaml", &format!("name: test\n{}", chain(&agent).replace("prompt: b", "prompt: B")));
    world.binex(&format!("replay {run} --from c")).exits(2).says("--allow-drift");
    world.binex(&format!("replay {run} --from c --allow-drift")).exits(0);
    world.binex(&format!("replay {run} --changed")).exits(0);
    assert_eq!(agent.skills().concat(), "abccbc");
    world.binex(&format!("workflow compare {run} latest")).exits(0).says("prompt: B");
}

#[test]
fn an_approval_covers_only_what_it_saw() {
    let agent = Mock::agent();
    let workflow = "nodes:
  draft: {agent: 'a2a://URL', system_prompt: draft}
  gate: {agent: human://approve, depends_on: [draft]}
  send: {agent: 'a2a://URL', system_prompt: send, depends_on: [gate], when: '${gate.decision} == approved'}";
    let world = World::with(&workflow.replace("URL", &agent.url));
    let decide = |command: &str, answer: &str| {
        world.binex(command).exits(3);
        world.binex(&format!("answer latest gate {answer}")).exits(0);
        world.binex("wait latest").exits(0);
    };
    decide("run w.yaml", "reject");
    world.binex("replay latest --from send").exits(0);
    assert_eq!(world.node("send")["status"], "skipped");
    decide("replay latest --from gate", "approve");
    world.binex("replay latest --from draft").exits(3);
    assert_eq!(agent.skills(), ["draft", "send", "draft"]);
}

#[test]
fn a_replay_takes_another_model_prompt_variable_or_agent() {
    let model = Mock::new(|request| Reply::chat(request, "Hi.", "stop"));
    let world = served_by(&model, "nodes:\n  a: {agent: llm://gpt-4o-mini, system_prompt: 'Greet ${user.who}.'}");
    world.binex("run w.yaml --var who=Ann").exits(0);
    world.binex("replay latest --from a --var who=Bo").exits(0);
    world.binex("replay latest --from a --model gpt-4o --prompt Wave.").exits(0);
    world.binex("replay latest --from a --agent a=local://echo").exits(0);
    let sent = |seen: &crate::harness::Seen| format!("{} {}", seen.body["model"], seen.body["messages"][0]["content"]);
    let expected = [r#""gpt-4o-mini" "Greet Ann.""#, r#""gpt-4o-mini" "Greet Bo.""#, r#""gpt-4o" "Wave.""#];
    assert_eq!(model.seen().iter().map(sent).collect::<Vec<_>>(), expected);
}

#[test]
fn a_new_prompt_or_model_fails_a_node_that_makes_no_call() {
    let world = World::with("nodes: {a: {agent: langchain://objects.chain}}");
    world.write(
        "objects.py",
        "class Chain:\n    def invoke(self, value, *rest, **more): return 'mine'\nchain = Chain()",
    );
    assert_eq!(world.json("run w.yaml")["output"]["a"], "mine");
    world.binex("replay latest --only a --prompt Other").exits(1).says("had no effect");
    world.binex("replay latest --only a --model gpt-4o").exits(1).says("had no effect");
}

#[test]
fn neither_a_replay_nor_a_stricter_policy_lets_an_unsettled_loop_pass() {
    let agent = Mock::agent();
    let edge = "back_edge: {target: a, when: true, max_iterations: 1, on_limit: fail}";
    let world = World::with_agent(
        &agent,
        &format!("nodes: {{a: {{agent: AGENT, {edge}}}, send: {{agent: AGENT, depends_on: a}}}}"),
    );
    world.binex("run w.yaml").exits(1);
    world.binex("replay latest --only a").exits(0);
    world.binex("resume latest").exits(1).says("which is its limit");
    assert!(!agent.skills().contains(&"send".to_owned()));

    world.edit("w.yaml", "on_limit: fail", "on_limit: continue");
    world.binex("run w.yaml").exits(0);
    world.edit("w.yaml", "on_limit: continue", "on_limit: fail");
    world.binex("replay latest --changed").exits(1).says("which is its limit");
}

#[test]
fn a_replay_does_not_repeat_a_held_call() {
    let agent = Mock::agent();
    let world = World::with_agent(
        &agent,
        "nodes: {held: {agent: AGENT, on_interrupt: hold}, z: {agent: AGENT, depends_on: held}}",
    );
    world.detach();
    agent.await_call("held");
    world.kill_daemon();
    world.binex("wait latest").exits(3);
    world.binex("replay latest --only z").exits(1).says("would repeat `held`");
}

#[test]
fn two_nodes_to_replay_from_are_refused() {
    let world = World::with("nodes: {a: {agent: local://echo}, b: {agent: local://echo}}");
    world.json("run w.yaml");
    world.binex("replay latest --from a --only b").exits(2).says("name one node");
    world.json("replay latest --from a --only a");
}
