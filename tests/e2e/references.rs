//! References and conditions give the real value, or fail.

use serde_json::{Value, json};

use crate::harness::{Mock, Reply, World, assert_has};

/// The node `a` gives `content`. `AGENT` in the other nodes answers with its inputs.
fn after(content: impl Into<Value>, nodes: &str) -> (World, Mock) {
    let content = content.into();
    let agent = Mock::new(move |request| match request.skill() {
        "a" => Reply::artifact(content.clone()),
        _ => Reply::artifact(request.body["inputs"].clone()),
    });
    (World::with_agent(&agent, &format!("nodes:\n  a: {{agent: AGENT}}\n  {nodes}")), agent)
}

#[test]
fn a_part_that_is_not_there_fails_its_reader_unless_it_is_optional() {
    let inputs = "{last: '${node.a.result.rows[-1]}', x: '${a.result.title}', none: '${spare.result.x}'}";
    let nodes = format!("spare: {{agent: AGENT, when: false}}\n  b: {{agent: AGENT, inputs: {inputs}}}");
    let (world, agent) = after(json!({"rows": [1, 2, 3]}), &nodes);
    world.binex("run w.yaml").exits(1).says("${a.result.title} is not there: the keys are rows");
    assert_eq!(agent.skills(), ["a"]);
    world.edit("w.yaml", "title}", "title?}");
    assert_eq!(world.json("run w.yaml")["output"]["b"], json!({"last": 3, "x": null, "none": null}));
    world.edit("w.yaml", "[-1]", "[-4]");
    world.binex("run w.yaml").exits(1).says("rows[-4]} is not there");
}

#[test]
fn an_item_is_named_as_it_was_written() {
    let (world, _agent) = after(json!([{"id": 1}]), "b: {agent: AGENT, foreach: a, inputs: {x: '${item.text}'}}");
    world.binex("run w.yaml").exits(1).says("${item.text} is not there");
}

#[test]
fn an_unset_variable_stops_every_agent_but_echo_and_an_unread_one_is_named() {
    for agent in ["local://steps.step", "human://input", "human://output", "workflow://child.yaml"] {
        let world = World::with(&format!("nodes: {{a: {{agent: '{agent}', inputs: {{x: '${{user.topic}}'}}}}}}"));
        world.write("steps.py", "def step(task, artifacts): return 1");
        world.write("child.yaml", "name: child\nnodes: {a: {agent: local://echo}}");
        world.binex("run w.yaml --var topik=otters").exits(2).says("--var topic");
    }
    let world = World::with("nodes: {a: {agent: local://echo, inputs: {x: '${user.topic}'}}}");
    world.binex("run w.yaml --var topik=otters").exits(0).says("topik");
}

#[test]
fn a_condition_reads_a_variable() {
    let world = World::with("nodes: {a: {agent: local://echo, when: '${user.go} == yes'}}");
    for (value, status) in [("yes", "completed"), ("no", "skipped")] {
        world.json(&format!("run w.yaml --var go={value}"));
        assert_eq!(world.node("a")["status"], status);
    }
}

#[test]
fn a_near_miss_is_told_by_the_run_and_by_diagnose() {
    for reply in ["Yes.", "Yes"] {
        let (world, _agent) = after(reply, "b: {agent: AGENT, depends_on: a, when: '${a.result} == yes'}");
        world.binex("run w.yaml").exits(0).says("near to `yes`");
        assert_eq!(world.json("diagnose latest")["status"], "issues_found");
        world.binex("diagnose latest").says("near to `yes`");
    }
}

#[test]
fn numbers_are_compared_as_numbers_and_ordering_anything_else_fails() {
    let (world, _agent) = after("1.0", "b: {agent: AGENT, depends_on: a, when: '${a.result} == 1'}");
    assert_eq!(world.json("run w.yaml")["completed_nodes"], 2);
    for test in ["> 5", "<= 5"] {
        let (world, _agent) =
            after("8/10", &format!("b: {{agent: AGENT, depends_on: a, when: '${{a.result}} {test}'}}"));
        world.binex("run w.yaml").exits(1).says("`8/10`, which is no number");
    }
}

#[test]
fn of_several_json_values_the_one_that_fits_is_taken_or_the_node_fails() {
    const EACH: &str = "b: {agent: AGENT, foreach: a}";
    let (world, _agent) = after(r#"Given {"n": 2}, the list is ["x", "y"]."#, EACH);
    assert_eq!(world.json("run w.yaml")["output"]["b::aggregate"]["total"], 2);
    let (world, _agent) = after(r#"Not ["w"], but ["x", "y"]."#, EACH);
    world.binex("run w.yaml").exits(1).says("holds 2");

    let checked = |text| {
        let (world, agent) = after(text, "");
        world.edit("w.yaml", "'}", "', output_schema: {type: object, required: [score]}}");
        (world.binex("run w.yaml --json").json(), world.node("a"), agent)
    };
    assert_eq!(checked(r#"For {"id": 7}: {"score": 9}"#).0["output"]["a"], r#"{"score": 9}"#);
    assert_has(&checked(r#"Like {"score": 0}, so {"score": 9}"#).1["error"], "2 different JSON values");
}

#[test]
fn a_name_that_is_no_artifacts_means_the_field_and_never_another_output() {
    let (world, agent) =
        after(json!({"status": "failed"}), "b: {agent: AGENT, depends_on: a, when: '${a.status} != failed'}");
    world.json("run w.yaml");
    assert_eq!(agent.skills(), ["a"]);
    world.edit("w.yaml", "!=", "!==");
    world.binex("run w.yaml").exits(2).says("this is not a condition");

    let (world, _agent) = after("a summary", "b: {agent: AGENT, inputs: {x: '${a.risks}'}}");
    world.edit("w.yaml", "'}\n", "', outputs: [result, risks]}\n");
    world.binex("run w.yaml").exits(1).says("${a.risks} is not there");
    let (world, _agent) = after(json!({"risks": "few"}), "b: {agent: AGENT, inputs: {x: '${a.risks}'}}");
    world.edit("w.yaml", "'}\n", "', outputs: [result, risks]}\n");
    assert_eq!(world.json("run w.yaml")["output"]["b"]["x"], "few");
}
