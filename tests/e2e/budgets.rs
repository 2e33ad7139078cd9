//! Budgets stop spending, wherever it happens.

use serde_json::json;

use crate::harness::{Mock, Reply, World, assert_has};

/// It rolls dice without end, after one call of the calculator. A call costs $0.00021.
fn tireless_model() -> Mock {
    Mock::new(|request| match request.said("tool").is_empty() {
        true => Reply::calls(request, &[("calculator", r#"{"expression": "1"}"#)]),
        false => Reply::calls(request, &[("dice_roll", r#"{"notation": "1d6"}"#)]),
    })
}

const TOOLS: &str = "tools: [builtin://calculator, builtin://dice_roll]";

#[test]
fn a_budget_stops_unless_it_says_warn() {
    let model = Mock::model("hi");
    let nodes = "nodes: {a: {agent: MODEL}, b: {agent: MODEL, depends_on: a}}";
    let world = World::with_model(&model, &format!("budget: {{max_cost: 0.0001}}\n{nodes}"));
    assert_eq!(world.binex("run w.yaml --json").exits(1).json()["status"], "over_budget");
    assert_eq!(model.seen().len(), 1);
    world.edit("w.yaml", "0.0001", "0.0001, policy: warn");
    world.binex("run w.yaml").exits(0).says("budget");
    assert_eq!(model.seen().len(), 3);
}

#[test]
fn a_runs_budget_does_not_weaken_a_nodes() {
    let model = tireless_model();
    let node = format!("nodes: {{a: {{agent: MODEL, budget: 0.0003, {TOOLS}}}}}");
    World::with_model(&model, &format!("budget: {{max_cost: 5, policy: warn}}\n{node}")).binex("run w.yaml").exits(1);
    assert_eq!(model.seen().len(), 2);
}

#[test]
fn a_nodes_budget_outlasts_a_restart_also_around_a_nested_workflow() {
    let tools = TOOLS.replace("builtin://calculator", "{tool: builtin://calculator, approve: true}");
    for node in [format!("agent: MODEL, {tools}"), "agent: workflow://child.yaml".to_owned()] {
        let model = tireless_model();
        let world = World::with_model(&model, &format!("nodes: {{a: {{budget: 0.0005, {node}}}}}"));
        world.write("child.yaml", &format!("name: child\nnodes: {{a: {{agent: llm://gpt-4o-mini, {tools}}}}}"));
        world.binex("run w.yaml").exits(3);
        world.kill_daemon();
        world.binex("answer latest a yes").exits(0);
        world.binex("wait latest").exits(1);
        assert_has(&world.node("a")["error"], "budget");
        assert_eq!(model.seen().len(), 3, "{node}");
    }
}

#[test]
fn nested_runs_overspend_by_no_more_than_the_calls_in_flight() {
    let agent = Mock::new(|request| match request.skill() {
        "list" => Reply::artifact(json!([1, 2, 3, 4, 5, 6, 7, 8])),
        _ => Reply::json(json!({"artifacts": [{"content": "x"}], "cost": 1.0})),
    });
    let nodes = "nodes: {list: {agent: AGENT}, each: {agent: workflow://middle.yaml, foreach: list}}";
    let world = World::with_agent(&agent, &format!("budget: {{max_cost: 10}}\nconcurrency: 3\n{nodes}"));
    world.write("middle.yaml", "name: middle\nnodes: {sub: {agent: workflow://child.yaml}}");
    let wide = Vec::from_iter((0..20).map(|number| format!("n{number}: {{agent: 'a2a://{}'}}", agent.url))).join(", ");
    world.write("child.yaml", &format!("name: child\nnodes: {{{wide}}}"));
    let run = world.binex("run w.yaml --json").exits(1).json();
    let paid = agent.skills().len() - 1;
    assert_eq!((&run["status"], &run["total_cost"]), (&json!("over_budget"), &json!(paid as f64)));
    assert!((10..=13).contains(&paid) && agent.most_open() <= 3, "{paid} calls, {} at once", agent.most_open());
}

#[test]
fn an_unpriced_model_is_refused_before_anything_is_spent() {
    const UNPRICED: &str = "agent: llm://openai/acme-large";
    let model = Mock::model("hi");
    let judged = "agent: MODEL, assertions: [{judge: Is it kind, judge_model: openai/acme-large}]";
    for node in [UNPRICED, "agent: MODEL, fallbacks: [openai/acme-large]", judged, "agent: workflow://child.yaml"] {
        for (run_budget, node_budget) in [("budget: {max_cost: 1}", ""), ("", "budget: 1,")] {
            let nodes = format!("first: {{agent: MODEL}}, a: {{depends_on: first, {node_budget} {node}}}");
            let world = World::with_model(&model, &format!("{run_budget}\nnodes: {{{nodes}}}"));
            world.write("child.yaml", &format!("name: child\nnodes: {{a: {{{UNPRICED}}}}}"));
            world.binex("run w.yaml").exits(2).says("acme-large").says("prices");
        }
    }
    assert!(model.seen().is_empty());
    let world = World::with_model(&model, &format!("budget: {{max_cost: 1}}\nnodes: {{a: {{{UNPRICED}}}}}"));
    world.write("../home/config.yaml", "prices: {openai/acme-large: {input: 1, output: 1}}");
    assert_eq!(world.json("run w.yaml")["total_cost"], 0.0011);
}

#[test]
fn a_cost_that_cannot_be_read_is_not_zero_and_stops_a_budget() {
    for cost in [json!("a lot"), json!(-1), json!({"eur": 3})] {
        let agent = Mock::new(move |_| Reply::json(json!({"artifacts": [{"content": "x"}], "cost": cost})));
        let world = World::with_agent(&agent, "nodes: {a: {agent: AGENT}, b: {agent: AGENT, depends_on: a}}");
        assert_eq!(world.json("run w.yaml")["unpriced_calls"], 2);
        world.edit("w.yaml", "nodes:", "budget: {max_cost: 100}\nnodes:");
        assert_has(&world.binex("run w.yaml --json").exits(1).json()["reason"], "unknown");
        assert_eq!(agent.skills(), ["a", "b", "a"]);
    }
}

#[test]
fn a_handler_that_goes_on_spending_is_stopped() {
    let world = World::with("budget: {max_cost: 3}\nnodes: {a: {agent: local://steps.spend}}");
    let steps = "import time
def spend(task, artifacts, report_cost):
    report_cost(cost=4)
    time.sleep(600)
";
    world.write("steps.py", steps);
    assert_eq!(world.binex("run w.yaml --json").exits(1).json()["status"], "over_budget");
}

#[test]
fn retries_of_a_nested_run_and_passes_of_a_fan_out_do_not_renew_a_nodes_budget() {
    let world = World::with("nodes: {sub: {agent: workflow://child.yaml, retry_policy: {max_retries: 6}}}");
    world.write("child.yaml", "name: child\nnodes: {a: {agent: local://steps.fail, budget: 2.5}}");
    world.write("steps.py", "def fail(task, artifacts, report_cost):\n    report_cost(cost=1)\n    raise ValueError()");
    assert_eq!(world.binex("run w.yaml --json").exits(1).json()["total_cost"], 3.0);

    let agent = Mock::new(|request| match request.skill() {
        "list" => Reply::artifact(json!(["x"])),
        _ => Reply::json(json!({"artifacts": [{"content": "x"}], "cost": 1.0})),
    });
    let each =
        "each: {agent: AGENT, foreach: list, budget: 1.5, back_edge: {target: each, when: true, on_limit: continue}}";
    let world = World::with_agent(&agent, &format!("nodes: {{list: {{agent: AGENT}}, {each}}}"));
    assert_eq!(world.binex("run w.yaml --json").exits(1).json()["total_cost"], 2.0);
}

#[test]
fn a_call_that_times_out_counts_at_its_estimate() {
    let model = Mock::new(|request| Reply::text(request, "late").held_if(true));
    let node = "a: {agent: MODEL, system_prompt: 'file://p.md', deadline_ms: 2000, retry_policy: {max_retries: 5}}";
    let world = World::with_model(&model, &format!("budget: {{max_cost: 0.001}}\nnodes: {{{node}}}"));
    world.write("p.md", &"word ".repeat(20_000));
    let run = world.binex("run w.yaml --json").exits(1).json();
    assert_eq!((&run["status"], &run["unpriced_calls"]), (&json!("over_budget"), &json!(1)));
}
