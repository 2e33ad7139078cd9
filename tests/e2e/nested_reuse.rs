//! A nested run repeats no more than its nodes would in the workflow above, and gets what they would.

use serde_json::json;

use crate::harness::{Mock, Reply, Runnable, World};

/// `child.yaml` pays, and then checks. The check fails for the item `b` until its prompt says `mended`.
fn pay_then_check(nodes: &str) -> (World, Mock) {
    let agent = Mock::new(|request| match request.skill() {
        "list" => Reply::artifact(json!(["a", "b"])),
        "check" if request.body["system_prompt"] == "broken b" => Reply::error(400, "no"),
        skill => Reply::artifact(skill),
    });
    let world = World::with_agent(&agent, &format!("concurrency: 1\nnodes: {{{nodes}}}"));
    let child = "name: child
nodes:
  pay: {agent: AGENT}
  check: {agent: AGENT, depends_on: pay, system_prompt: 'broken ${user.item}'}";
    world.write("child.yaml", &child.replace("AGENT", &format!("'a2a://{}'", agent.url)));
    (world, agent)
}

fn count(agent: &Mock, skill: &str) -> usize {
    agent.skills().iter().filter(|called| *called == skill).count()
}

#[test]
fn after_an_edit_to_it_only_the_edited_node_runs_again_for_each_item() {
    let (world, agent) = pay_then_check("list: {agent: AGENT}, each: {agent: workflow://child.yaml, foreach: list}");
    world.binex("run w.yaml").exits(1);
    let child = world.json("runs --children --status failed")[1]["run_id"].as_str().unwrap().to_owned();
    world.binex(&format!("resume {child}")).exits(1).says("is a node of");
    world.edit("child.yaml", "broken", "mended");
    world.json("resume latest");
    assert_eq!((count(&agent, "pay"), count(&agent, "check")), (2, 4));
    world.edit("child.yaml", "mended", "better");
    world.json("replay latest --changed");
    assert_eq!((count(&agent, "pay"), count(&agent, "check")), (2, 6));
}

#[test]
fn refused_output_has_only_its_last_node_run_again() {
    let checks = "output_schema: {type: object}, retry_policy: {max_retries: 2}";
    let (world, agent) =
        pay_then_check(&format!("sub: {{agent: workflow://child.yaml, inputs: {{item: a}}, {checks}}}"));
    world.binex("run w.yaml").exits(1);
    world.binex("resume latest").exits(1);
    assert_eq!((count(&agent, "pay"), count(&agent, "check")), (1, 4));
    world.edit("child.yaml", "  check:", "  last: {agent: local://echo, depends_on: check}\n  check:");
    world.edit("w.yaml", "type: object", "type: array");
    world.binex("run w.yaml").exits(1);
    assert_eq!((count(&agent, "pay"), count(&agent, "check")), (2, 6));
    world.edit("w.yaml", "item: a", "other: a");
    world.binex("resume latest").exits(1).says("`${user.item}` is not set");
}

#[test]
fn the_cache_skips_no_held_work_and_no_pass_of_a_loop() {
    let (world, agent) = pay_then_check("sub: {agent: workflow://child.yaml, inputs: {item: a}, on_interrupt: hold}");
    world.json("run w.yaml --cache");
    world.json("run w.yaml --cache");
    assert_eq!(count(&agent, "pay"), 2);
    world.edit(
        "w.yaml",
        "on_interrupt: hold",
        "back_edge: {target: sub, when: true, max_iterations: 2, on_limit: continue}",
    );
    world.json("run w.yaml --cache");
    assert_eq!(count(&agent, "pay"), 2 + 3);
}

#[test]
fn inputs_keep_their_types_and_feedback_arrives() {
    let agent = Mock::new(|request| Reply::artifact(request.body["inputs"].clone()));
    let nodes = "nodes:
  sub: {agent: workflow://child.yaml, inputs: {rows: [1, 2], dry: false, none: null, text: '7'}}
  ok: {agent: human://approve, depends_on: sub, back_edge: {target: sub, when: '${ok.decision} == rejected'}}";
    let world = World::with(nodes);
    let inputs =
        ["rows", "dry", "none", "text", "feedback"].map(|name| format!("{name}: '${{user.{name}}}'")).join(", ");
    world.write(
        "child.yaml",
        &format!("name: child\nnodes: {{a: {{agent: 'a2a://{}', inputs: {{{inputs}}}}}}}", agent.url),
    );
    world.command("run w.yaml").fed("no: shorter\nyes\n").exits(0);
    let given = json!({"rows": [1, 2], "dry": false, "none": null, "text": "7", "feedback": "shorter"});
    assert_eq!(agent.seen_at("/execute")[1].body["inputs"], given);
}

#[test]
fn an_evaluation_sees_a_change_inside_it() {
    let world = World::with("nodes: {sub: {agent: workflow://child.yaml}}");
    world.write(
        "child.yaml",
        "name: child\nnodes: {a: {agent: local://steps.a}, b: {agent: local://steps.b, depends_on: a}}",
    );
    world.write(
        "steps.py",
        "def a(task, artifacts): return 'We will refund you'\ndef b(task, artifacts): return 'sent'",
    );
    world.write("s.yaml", "name: s\nworkflow: w.yaml\ncases: [{id: one}]");
    for command in ["eval run s.yaml", "eval bless s.yaml", "eval run s.yaml --offline"] {
        world.json(command);
    }
    world.edit("steps.py", "We will refund you", "garbage xyz");
    world.binex("eval run s.yaml").exits(1).says("`sub/a`");
}
