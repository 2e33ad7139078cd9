//! Random workflows, as a list of steps and as the files that say the same.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What a step's agent is to do. It travels to the fake agent or model as the system prompt.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Script {
    pub(super) tag: String,
    /// Changing it edits the step, and changes its output.
    pub(super) salt: u32,
    pub(super) is_paid: bool,
    /// What later steps' conditions read.
    pub(super) flag: bool,
    /// It fails until the world is mended: a `foreach` for one item only.
    pub(super) is_broken: bool,
    pub(super) fails_first_try: bool,
    /// How many passes it takes before its loop settles.
    pub(super) passes: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Agent,
    Approval {
        approves: bool,
    },
    /// A model that writes a file of the project, or with `in_workspace` of the workspace.
    Tools {
        needs_approval: bool,
        in_workspace: bool,
    },
    FanOut {
        continues: bool,
    },
    /// Two nodes, of which the second sends the first back at most twice.
    Loop {
        continues: bool,
    },
}

pub(super) const MAX_REPEATS: u32 = 2;

#[derive(Debug, Clone, Copy)]
pub(super) enum Gate {
    Flag(usize, bool),
    Decision(usize, bool),
}

#[derive(Debug, Clone)]
pub(super) struct Step {
    pub(super) kind: Kind,
    pub(super) script: Script,
    pub(super) after: Vec<usize>,
    pub(super) gate: Option<Gate>,
    /// Whether an approval is asked for each item of a list.
    pub(super) asks_for_each_item: bool,
    pub(super) holds: bool,
    pub(super) is_cached: bool,
    pub(super) budget: Option<f64>,
    /// Whether it stands in a `workflow://` file of its own.
    pub(super) is_wrapped: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Plan {
    pub(super) steps: Vec<Step>,
    pub(super) budget: Option<f64>,
    pub(super) concurrency: usize,
    /// Whether all the steps stand in one `workflow://` file, with the budget and the cap above it.
    pub(super) is_wrapped: bool,
}

impl Plan {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let has_budgets = rng.u8(..4) == 0;
        let mut steps = Vec::new();
        for _ in 0..rng.usize(1..8) {
            steps.push(Step::random(&steps, has_budgets, rng));
        }
        let budget = (has_budgets && rng.bool()).then(|| f64::from(rng.u8(1..6)) - 0.5);
        let mut plan = Self { steps, budget, concurrency: rng.usize(1..4), is_wrapped: false };
        if rng.bool() {
            plan.wrap_some(rng);
        }
        plan
    }

    /// With a budget, what runs depends on the order in which calls end.
    pub(super) fn has_budgets(&self) -> bool {
        self.budget.is_some() || self.steps.iter().any(|step| step.budget.is_some())
    }

    pub(super) fn wrap_some(&mut self, rng: &mut Rng) {
        self.is_wrapped = rng.bool();
        for step in &mut self.steps {
            // A workspace belongs to one run.
            step.is_wrapped = rng.bool() && !matches!(step.kind, Kind::Tools { in_workspace: true, .. });
        }
    }

    pub(super) fn unwrapped(&self) -> Self {
        let steps = self.steps.iter().map(|step| Step { is_wrapped: false, ..step.clone() }).collect();
        Self { steps, is_wrapped: false, ..self.clone() }
    }

    /// The steps that no other depends on. The last node, `send`, depends on them all.
    pub(super) fn last_steps(&self) -> Vec<usize> {
        (0..self.steps.len()).filter(|index| !self.steps.iter().any(|step| step.after.contains(index))).collect()
    }

    /// By name. The run starts at `main.json`.
    pub(super) fn files(&self) -> BTreeMap<String, Value> {
        let (mut files, mut nodes) = (BTreeMap::new(), json!({}));
        for step in &self.steps {
            step.write(&self.steps, &mut nodes, &mut files);
        }
        let mut workspace = json!({"source": "empty"});
        let mut send = agent_node(&Script { tag: "send".into(), ..Script::default() });
        send["on_interrupt"] = json!("hold");
        send["depends_on"] = self.last_steps().into_iter().map(|index| self.steps[index].script.tag.clone()).collect();
        if self.is_wrapped {
            files.insert("all.json".into(), json!({"name": "all", "nodes": nodes, "workspace": workspace.take()}));
            nodes = json!({"all": {"agent": "workflow://all.json"}});
            send["depends_on"] = json!(["all"]);
        }
        nodes["send"] = send;
        let budget = self.budget.map(|max_cost| json!({"max_cost": max_cost}));
        let main = json!({"name": "main", "nodes": nodes, "budget": budget, "concurrency": self.concurrency, "workspace": workspace});
        files.insert("main.json".into(), main);
        files
    }
}

impl Step {
    fn random(earlier: &[Self], has_budgets: bool, rng: &mut Rng) -> Self {
        let kind = match rng.u8(..12) {
            0..=3 => Kind::Agent,
            4..=6 => Kind::Approval { approves: rng.bool() },
            7..=8 => Kind::Tools { needs_approval: rng.bool(), in_workspace: rng.u8(..4) == 0 },
            9..=10 => Kind::FanOut { continues: rng.bool() },
            _ => Kind::Loop { continues: rng.bool() },
        };
        let mut after: Vec<_> = (0..rng.usize(..3)).filter_map(|_| rng.choice(0..earlier.len())).collect();
        after.sort_unstable();
        after.dedup();
        let gate = match rng.choice(&after).filter(|_| rng.bool()).map(|&on| (on, earlier[on].kind)) {
            Some((on, Kind::Approval { .. })) => Some(Gate::Decision(on, rng.bool())),
            Some((on, Kind::Agent | Kind::Loop { .. })) => Some(Gate::Flag(on, rng.u8(..4) > 0)),
            Some((_, Kind::Tools { .. } | Kind::FanOut { .. })) | None => None,
        };
        let is_agent = matches!(kind, Kind::Agent | Kind::FanOut { .. });
        let script = Script {
            tag: format!("n{}", earlier.len()),
            salt: 0,
            is_paid: rng.bool(),
            flag: rng.u8(..4) > 0,
            is_broken: (is_agent || matches!(kind, Kind::Tools { .. })) && rng.u8(..8) == 0,
            fails_first_try: is_agent && rng.u8(..12) == 0,
            passes: rng.u32(1..MAX_REPEATS + 3),
        };
        let has_budget = has_budgets && matches!(kind, Kind::Agent | Kind::Tools { .. }) && rng.u8(..3) == 0;
        Self {
            kind,
            script,
            after,
            gate,
            asks_for_each_item: matches!(kind, Kind::Approval { .. }) && rng.u8(..4) == 0,
            holds: is_agent && rng.u8(..4) == 0,
            is_cached: rng.u8(..3) == 0,
            budget: has_budget.then(|| f64::from(rng.u8(1..4)) - 0.5),
            is_wrapped: false,
        }
    }

    fn write(&self, steps: &[Self], nodes: &mut Value, files: &mut BTreeMap<String, Value>) {
        let (tag, tag_of) = (&self.script.tag, |index: usize| steps[index].script.tag.as_str());
        let mut inputs: BTreeMap<_, _> = self
            .after
            .iter()
            .map(|&index| (tag_of(index).to_owned(), format!("${{{}.result}}", tag_of(index))))
            .collect();
        // What joins the step to the others stays outside its own file.
        let mut wiring = json!({"depends_on": Vec::from_iter(inputs.keys())});
        wiring["when"] = match self.gate {
            Some(Gate::Flag(on, wanted)) => json!(format!("${{{}.result.flag}} == {wanted}", tag_of(on))),
            Some(Gate::Decision(on, approves)) => {
                let decision = if approves { "approved" } else { "rejected" };
                match steps[on].asks_for_each_item {
                    true => json!(format!("${{{}.result.results}} contains {decision}", tag_of(on))),
                    false => json!(format!("${{{}.decision}} == {decision}", tag_of(on))),
                }
            }
            None => Value::Null,
        };
        if self.asks_for_each_item || matches!(self.kind, Kind::FanOut { .. }) {
            let continues = self.kind == Kind::FanOut { continues: true };
            let list = format!("{tag}_list");
            nodes[&list] = merged(agent_node(&Script { tag: list.clone(), ..Script::default() }), wiring);
            wiring = json!({"foreach": list, "on_item_failure": if continues { "continue" } else { "fail" }});
            inputs.insert("item".into(), "${item}".into());
        }
        if !self.is_wrapped {
            return self.write_work(json!(inputs), merged(wiring, json!({"budget": self.budget})), nodes);
        }
        let mut inner = json!({});
        let passed_on: BTreeMap<_, _> = inputs.keys().map(|name| (name, format!("${{user.{name}}}"))).collect();
        self.write_work(json!(passed_on), json!({}), &mut inner);
        files.insert(format!("{tag}.json"), json!({"name": tag, "nodes": inner}));
        nodes[tag] =
            merged(wiring, json!({"agent": format!("workflow://{tag}.json"), "inputs": inputs, "budget": self.budget}));
    }

    fn write_work(&self, inputs: Value, wiring: Value, nodes: &mut Value) {
        let (tag, mut node) = (&self.script.tag, agent_node(&self.script));
        node["inputs"] = inputs;
        node["cache"] = json!(self.is_cached);
        node["on_interrupt"] = json!(if self.holds { "hold" } else { "retry" });
        match self.kind {
            Kind::Agent | Kind::FanOut { .. } => {}
            Kind::Approval { .. } => node = merged(node, json!({"agent": "human://approve", "system_prompt": tag})),
            Kind::Tools { needs_approval, in_workspace } => {
                node["agent"] = json!("llm://openai/fake");
                node["tools"] = json!([{"tool": "builtin://write_file", "approve": needs_approval}]);
                node["workspace"] = json!(in_workspace.then_some("write"));
            }
            Kind::Loop { continues } => {
                let draft = format!("{tag}_draft");
                let first = agent_node(&Script { tag: draft.clone(), ..self.script.clone() });
                nodes[&draft] = merged(merged(first, wiring), json!({"inputs": node["inputs"].take()}));
                node["inputs"] = json!({"draft": format!("${{{draft}.result}}")});
                node["back_edge"] = json!({
                    "target": draft,
                    "when": format!("${{{tag}.result.again}} == true"),
                    "max_iterations": MAX_REPEATS,
                    "on_limit": if continues { "continue" } else { "fail" },
                });
                nodes[tag] = node;
                return;
            }
        }
        nodes[tag] = merged(node, wiring);
    }
}

fn agent_node(script: &Script) -> Value {
    let prompt = serde_json::to_string(script).unwrap();
    json!({"agent": "a2a://http://fake.invalid", "system_prompt": prompt, "retry_policy": {"max_retries": 2, "backoff": "fixed"}})
}

fn merged(mut base: Value, more: Value) -> Value {
    for (key, value) in more.as_object().unwrap() {
        base[key] = value.clone();
    }
    base
}
