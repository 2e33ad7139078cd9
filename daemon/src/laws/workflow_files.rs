//! Writes a generated plan as workflow files.
//!
//! A step becomes one node, named by the step's tag. A `foreach` has a node `TAG_list` before it that gives its items,
//! and a loop has a node `TAG_draft` to go back to. The keys that join a step to the others are called its wiring.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::generator::{Gate, Kind, MAX_REPEATS, Plan, SEND, Script, Step};

/// Workflows by the names of their files.
type Files = BTreeMap<String, Value>;

/// The run starts at `main.json`.
pub(super) fn files_of(plan: &Plan) -> Files {
    let mut files = Files::new();
    let mut nodes = json!({});
    for step in &plan.steps {
        add_step(step, &plan.steps, &mut nodes, &mut files);
    }
    let mut workspace = json!({"source": "empty"});
    let mut send = agent_node(&Script::tagged(SEND));
    send["on_interrupt"] = json!("hold");
    send["depends_on"] = plan.last_steps().into_iter().map(|index| plan.steps[index].script.tag.clone()).collect();
    if plan.is_wrapped {
        files.insert("all.json".into(), json!({"name": "all", "nodes": nodes, "workspace": workspace.take()}));
        nodes = json!({"all": {"agent": "workflow://all.json"}});
        send["depends_on"] = json!(["all"]);
    }
    // A wait passes on what it receives, and the handlers call no agent, so none of them changes what a run must do.
    nodes["pause"] = json!({"agent": "wait://time", "for": "2ms", "depends_on": send["depends_on"].take()});
    send["depends_on"] = json!(["pause"]);
    nodes["alarm"] = json!({"agent": "local://echo", "run": "on_failure", "depends_on": "pause"});
    nodes["tidy"] = json!({"agent": "local://echo", "run": "always", "depends_on": "alarm"});
    nodes[SEND] = send;
    let main = json!({
        "name": "main",
        "nodes": nodes,
        "budget": plan.budget.map(|max_cost| json!({"max_cost": max_cost})),
        "concurrency": plan.concurrency,
        "workspace": workspace,
    });
    files.insert("main.json".into(), main);
    files
}

/// Adds a step's nodes to `nodes`. A wrapped step also adds a file, and its wiring stays outside that file.
fn add_step(step: &Step, steps: &[Step], nodes: &mut Value, files: &mut Files) {
    let tag = &step.script.tag;
    let mut inputs = BTreeMap::new();
    for &before in &step.after {
        let dependency = &steps[before].script.tag;
        inputs.insert(dependency.clone(), format!("${{{dependency}.result}}"));
    }
    let condition = step.gate.map(|gate| condition_of(gate, steps));
    let mut wiring = json!({"depends_on": Vec::from_iter(inputs.keys()), "when": condition});
    if step.asks_for_each_item || matches!(step.kind, Kind::FanOut { .. }) {
        let continues = step.kind == Kind::FanOut { continues: true };
        let list = format!("{tag}_list");
        nodes[&list] = merged(agent_node(&Script::tagged(&list)), wiring);
        wiring = json!({"foreach": list, "on_item_failure": if continues { "continue" } else { "fail" }});
        inputs.insert("item".into(), "${item}".into());
    }
    if step.is_wrapped {
        let mut inner_nodes = json!({});
        let inner_inputs: BTreeMap<_, _> = inputs.keys().map(|name| (name, format!("${{user.{name}}}"))).collect();
        add_work(step, json!(inner_inputs), json!({}), &mut inner_nodes);
        files.insert(format!("{tag}.json"), json!({"name": tag, "nodes": inner_nodes}));
        let wrapper = json!({"agent": format!("workflow://{tag}.json"), "inputs": inputs, "budget": step.budget});
        nodes[tag] = merged(wiring, wrapper);
    } else {
        add_work(step, json!(inputs), merged(wiring, json!({"budget": step.budget})), nodes);
    }
}

/// The `when` of a node.
fn condition_of(gate: Gate, steps: &[Step]) -> String {
    match gate {
        Gate::Flag { on, wanted } => format!("${{{}.result.flag}} == {wanted}", steps[on].script.tag),
        Gate::Decision { on, approves } => {
            let tag = &steps[on].script.tag;
            let decision = if approves { "approved" } else { "rejected" };
            if steps[on].asks_for_each_item {
                format!("${{{tag}.result.results}} contains {decision}")
            } else {
                format!("${{{tag}.decision}} == {decision}")
            }
        }
    }
}

/// Adds the node that does a step's work, or the two nodes of a loop.
fn add_work(step: &Step, inputs: Value, wiring: Value, nodes: &mut Value) {
    let tag = &step.script.tag;
    let mut node = agent_node(&step.script);
    node["inputs"] = inputs;
    node["cache"] = json!(step.is_cached);
    node["on_interrupt"] = json!(if step.holds { "hold" } else { "retry" });
    match step.kind {
        Kind::Agent | Kind::FanOut { .. } => nodes[tag] = merged(node, wiring),
        Kind::Approval { .. } => {
            node["agent"] = json!("human://approve");
            node["system_prompt"] = json!(tag);
            nodes[tag] = merged(node, wiring);
        }
        Kind::Tools { needs_approval, in_workspace } => {
            node["agent"] = json!("llm://openai/fake");
            node["tools"] = json!([{"tool": "builtin://write_file", "approve": needs_approval}]);
            node["workspace"] = if in_workspace { json!("write") } else { Value::Null };
            nodes[tag] = merged(node, wiring);
        }
        Kind::Program => {
            node["agent"] = json!("shell://");
            node["command"] = json!(super::program::command());
            node["stdin"] = json!({"script": node["system_prompt"].take(), "inputs": node["inputs"].take()});
            node["retry_policy"] = Value::Null;
            nodes[tag] = merged(node, wiring);
        }
        Kind::Loop { continues } => {
            // The draft comes first, so it gets the step's wiring and inputs.
            let draft_tag = format!("{tag}_draft");
            let mut draft = merged(agent_node(&Script { tag: draft_tag.clone(), ..step.script.clone() }), wiring);
            draft["inputs"] = node["inputs"].take();
            nodes[&draft_tag] = draft;
            node["inputs"] = json!({"draft": format!("${{{draft_tag}.result}}")});
            node["back_edge"] = json!({
                "target": draft_tag,
                "when": format!("${{{tag}.result.again}} == true"),
                "max_iterations": MAX_REPEATS,
                "on_limit": if continues { "continue" } else { "fail" },
            });
            nodes[tag] = node;
        }
    }
}

fn agent_node(script: &Script) -> Value {
    json!({
        "agent": "a2a://http://fake.invalid",
        "system_prompt": serde_json::to_string(script).unwrap(),
        "retry_policy": {"max_retries": 2, "backoff": "fixed"},
    })
}

/// `base` with the keys of `more` added or replaced.
fn merged(mut base: Value, more: Value) -> Value {
    for (key, value) in more.as_object().unwrap() {
        base[key] = value.clone();
    }
    base
}
