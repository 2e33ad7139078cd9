//! `workflow://`.

use serde_json::json;

use crate::harness::{Mock, Runnable, World, assert_has, eventually};

#[test]
fn inputs_go_down_and_questions_results_and_costs_come_up() {
    let model = Mock::model("a draft");
    let world = World::with_model(
        &model,
        "nodes: {sub: {agent: workflow://child.yaml, inputs: {topic: '${env.OPENAI_API_KEY} otters'}}}",
    );
    world.write("child.yaml", "name: child\nnodes:\n a: {agent: llm://gpt-4o-mini, system_prompt: '${user.topic}'}\n b: {agent: human://input, depends_on: a}");
    world.binex("run w.yaml").exits(3).says("`sub` asks");
    let child = world.node("sub")["child_run_id"].as_str().unwrap().to_owned();
    world.binex(&format!("answer {child} b x")).exits(1).says("which asks its questions");
    world.kill_daemon();
    let run = world.command("attach latest --json").fed("fine\n").exits(0).json();
    assert_eq!((&run["output"], &run["total_cost"], model.seen().len()), (&json!({"sub": "fine"}), &json!(0.00021), 1));
    assert_eq!(world.json(&format!("status {child}"))["parent_run_id"], run["run_id"]);
    assert!(model.seen()[0].said("system").ends_with("89 otters") && world.files_holding("sk-test").is_empty());
}

#[test]
fn the_parents_cancel_stop_and_budget_reach_down() {
    let (agent, model) = (Mock::agent(), Mock::model("text"));
    let world = World::with_model(
        &model,
        "budget: {max_cost: 0.0003, policy: stop}\nnodes: {sub: {agent: workflow://child.yaml}}",
    );
    world.write("child.yaml", &format!("name: child\nnodes: {{held: {{agent: 'a2a://{}'}}}}", agent.url));
    world.write("../home/config.yaml", "drain_seconds: 0");
    world.detach();
    agent.await_call("held");
    world.binex("daemon restart").exits(0);
    eventually("it is called again", || agent.skills().len() == 2);
    world.binex("cancel latest").exits(0);
    eventually("both runs are cancelled", || {
        world.json("runs --children --status cancelled").as_array().unwrap().len() == 2
    });
    world.write(
        "child.yaml",
        "name: child\nnodes: {a: {agent: llm://gpt-4o-mini, back_edge: {target: a, when: true, max_iterations: 50}}}",
    );
    assert_has(&world.binex("run w.yaml --json").exits(1).json()["status"], "over_budget");
    assert_eq!(model.seen().len(), 2);
}

#[test]
fn a_cycle_is_refused() {
    let world = World::with("nodes: {sub: {agent: workflow://child.yaml}}");
    world.write("child.yaml", "name: child\nnodes: {up: {agent: workflow://w.yaml}}");
    world.binex("run w.yaml").exits(2).says("w.yaml -> child.yaml -> w.yaml");
    world.write("child.yaml", "name: child\nnodes: {up: {agent: 'workflow://${env.NEXT}'}}");
    world.command("run w.yaml").env("NEXT", "w.yaml").outcome().exits(1).says("cycle");
}

#[test]
fn runs_side_by_side_share_one_budget() {
    let model = Mock::model("[1, 2, 3, 4, 5, 6, 7, 8]");
    let world = World::with_model(
        &model,
        "budget: {max_cost: 0.001, policy: stop}\nnodes: {list: {agent: MODEL}, each: {agent: workflow://child.yaml, foreach: list}}",
    );
    world.write("../home/config.yaml", "provider_caps: {openai: 1}");
    world
        .write("child.yaml", "name: child\nnodes: {a: {agent: llm://gpt-4o-mini, back_edge: {target: a, when: true}}}");
    assert_eq!(
        (&world.binex("run w.yaml --json").exits(1).json()["total_cost"], model.seen().len()),
        (&json!(0.00105), 5)
    );
}

#[test]
fn what_it_finished_is_not_paid_for_again_and_an_edit_to_it_counts() {
    let model = Mock::model("text");
    let world =
        World::with_model(&model, "nodes: {sub: {agent: workflow://child.yaml, retry_policy: {max_retries: 2}}}");
    world.write(
        "child.yaml",
        "name: child\nnodes: {a: {agent: llm://gpt-4o-mini}, b: {agent: local://steps.step, depends_on: a}}",
    );
    world.write("steps.py", "def step(task, artifacts): return 1 / 0");
    world.binex("run w.yaml").exits(1).says("ZeroDivisionError");
    world.edit("steps.py", "1 / 0", "1");
    assert_eq!((&world.json("resume latest")["output"]["sub"], model.seen().len()), (&json!(1), 1));
    world.write("suite.yaml", "name: s\nworkflow: w.yaml\ncases: [{id: one}]");
    for command in &["eval run suite.yaml", "eval bless suite.yaml", "eval run suite.yaml --offline"] {
        world.json(command);
    }
    world.edit("child.yaml", "gpt-4o-mini", "gpt-4o");
    world.binex("eval run suite.yaml --offline").exits(1).says("has changed");
}

#[test]
fn after_a_crash_a_hold_below_interrupts_the_run_and_a_cancel_leaves_no_orphan() {
    let agent = Mock::agent();
    let world = World::with("nodes: {sub: {agent: workflow://child.yaml, inputs: {x: '${env.MY_TOKEN}'}}}");
    world.write(
        "child.yaml",
        &format!("name: child\nnodes: {{held: {{agent: 'a2a://{}', on_interrupt: hold}}}}", agent.url),
    );
    let with_token = |command| world.command(command).env("MY_TOKEN", "t0ken-value").outcome();
    with_token("run w.yaml -d").exits(0);
    agent.await_call("held");
    world.kill_daemon();
    with_token("wait latest").exits(3).says("on_interrupt: hold");
    with_token("resume latest --detach").exits(0);
    eventually("it is called again", || agent.skills().len() == 2);
    world.kill_daemon();
    world.binex("cancel latest").exits(0);
    eventually("no run is left", || world.json("daemon status")["live_runs"] == 0);
}

#[test]
fn cancelling_a_waiting_child_ends_its_parents_node() {
    let world = World::with("nodes: {sub: {agent: workflow://child.yaml}}");
    world.write("child.yaml", "name: child\nnodes: {ask: {agent: human://input}}");
    for restarts in [false, true] {
        world.binex("run w.yaml").exits(3);
        if restarts {
            world.kill_daemon();
        }
        world.binex(&format!("cancel {}", world.node("sub")["child_run_id"].as_str().unwrap())).exits(0);
        eventually("the parent has ended", || world.json("runs")[0]["status"] == "failed");
        assert_has(&world.node("sub")["error"], "cancelled");
    }
}

#[test]
fn a_hold_on_the_node_holds_the_calls_of_its_workflow() {
    let agent = Mock::agent();
    let world = World::with("nodes: {sub: {agent: workflow://child.yaml, on_interrupt: hold}}");
    world.write("child.yaml", &format!("name: child\nnodes: {{held: {{agent: 'a2a://{}'}}}}", agent.url));
    world.detach();
    agent.await_call("held");
    world.kill_daemon();
    agent.release();
    world.binex("wait latest").exits(3).says("on_interrupt: hold");
    assert_eq!((world.json("runs --children --status completed"), agent.skills().len()), (json!([]), 1));
    world.binex("resume latest").exits(0);
    assert_eq!(agent.skills().len(), 2);
}

#[test]
fn an_edit_to_a_prompt_of_a_nested_workflow_counts_for_the_lockfile_and_for_changed() {
    let world = World::with("nodes: {sub: {agent: workflow://child.yaml}}");
    world.write("child.yaml", "name: child\nnodes: {x: {agent: local://echo, system_prompt: 'file://p.md'}}");
    world.write("p.md", "one");
    world.binex("freeze w.yaml").exits(0);
    world.binex("run w.yaml --frozen").exits(0);
    world.binex("replay latest --changed").says("nothing has changed");
    world.write("p.md", "two");
    assert_ne!(world.binex("run w.yaml --frozen").says("sub").code, 0);
    world.binex("freeze w.yaml --check").exits(1);
    world.binex("replay latest --changed").exits(0);
    assert_eq!(world.json("runs").as_array().unwrap().len(), 2);
}
