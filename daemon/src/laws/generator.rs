//! Generates random workflows, as plans that list their steps. `workflow_files.rs` writes a plan as files.
//!
//! A plan depends on the order of the random draws. A draw that is added, removed or moved changes the case of every
//! seed.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

/// The id of every workflow's last node, which stands for a side effect that only a sound run may reach.
pub(super) const SEND: &str = "send";
pub(super) const MAX_REPEATS: u32 = 2;

#[derive(Debug, Clone)]
pub(super) struct Plan {
    pub(super) steps: Vec<Step>,
    pub(super) budget: Option<f64>,
    pub(super) concurrency: usize,
    /// Whether all the steps stand in one `workflow://` file, with the budget and the cap above it.
    pub(super) is_wrapped: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Step {
    pub(super) kind: Kind,
    pub(super) script: Script,
    /// The indices of the earlier steps that this step depends on.
    pub(super) after: Vec<usize>,
    pub(super) gate: Option<Gate>,
    /// Whether an approval is asked for each item of a list.
    pub(super) asks_for_each_item: bool,
    /// Whether the step has `on_interrupt: hold`.
    pub(super) holds: bool,
    pub(super) is_cached: bool,
    pub(super) budget: Option<f64>,
    /// Whether the step stands in a `workflow://` file of its own.
    pub(super) is_wrapped: bool,
}

/// What a step's agent is to do. The script travels to the fake agent or model as the system prompt.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Script {
    /// The id of the step's node.
    pub(super) tag: String,
    /// Changing the salt edits the step, and changes its output.
    pub(super) salt: u32,
    pub(super) is_paid: bool,
    /// What later steps' conditions read.
    pub(super) flag: bool,
    /// Whether the step fails until the faults are repaired. A `foreach` fails for one item only.
    pub(super) is_broken: bool,
    pub(super) fails_first_try: bool,
    /// Whether the step meets a usage limit before each reply.
    pub(super) meets_a_limit: bool,
    /// How many passes a loop needs before it stops asking for another.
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
    /// A command that asks the model twice, through the recorder.
    Program,
    /// A `foreach` over three items. With `continues`, it goes on without an item that fails.
    FanOut {
        continues: bool,
    },
    /// Two nodes, of which the second sends the first back at most twice. With `continues`, that limit is no failure.
    Loop {
        continues: bool,
    },
}

/// A step's condition. `on` is the index of the dependency that the condition reads.
#[derive(Debug, Clone, Copy)]
pub(super) enum Gate {
    Flag { on: usize, wanted: bool },
    Decision { on: usize, approves: bool },
}

/// Whether the steps that are marked as broken fail in a run.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Faults {
    #[default]
    Present,
    Repaired,
}

/// Whether a plan and its steps may be given budgets.
#[derive(Clone, Copy, PartialEq)]
enum Budgets {
    Allowed,
    None,
}

impl Plan {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let budgets = if one_in(4, rng) { Budgets::Allowed } else { Budgets::None };
        let mut steps = Vec::new();
        for _ in 0..rng.usize(1..8) {
            steps.push(Step::random(&steps, budgets, rng));
        }
        let has_budget = budgets == Budgets::Allowed && rng.bool();
        let budget = if has_budget { Some(random_budget(5, rng)) } else { None };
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
            // A workspace belongs to one run, so a step that uses it cannot move into a nested run.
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
}

impl Step {
    /// The `send` node, as a step.
    pub(super) fn send_after(after: Vec<usize>) -> Self {
        Self {
            kind: Kind::Agent,
            script: Script::tagged(SEND),
            after,
            gate: None,
            asks_for_each_item: false,
            holds: true,
            is_cached: false,
            budget: None,
            is_wrapped: false,
        }
    }

    pub(super) fn is_rejected_approval(&self) -> bool {
        self.kind == Kind::Approval { approves: false }
    }

    fn random(earlier: &[Self], budgets: Budgets, rng: &mut Rng) -> Self {
        let kind = Kind::random(rng);
        let after = random_dependencies(earlier.len(), rng);
        let gate = Gate::random(&after, earlier, rng);
        let script = Script::random(format!("n{}", earlier.len()), kind, rng);
        let can_have_budget =
            budgets == Budgets::Allowed && matches!(kind, Kind::Agent | Kind::Tools { .. } | Kind::Program);
        let has_budget = can_have_budget && one_in(3, rng);
        let asks_for_each_item = matches!(kind, Kind::Approval { .. }) && one_in(4, rng);
        let holds = kind.is_plain_agent() && one_in(4, rng);
        let is_cached = one_in(3, rng);
        let budget = if has_budget { Some(random_budget(3, rng)) } else { None };
        Self { kind, script, after, gate, asks_for_each_item, holds, is_cached, budget, is_wrapped: false }
    }
}

impl Script {
    /// A script that succeeds, and costs nothing.
    pub(super) fn tagged(tag: &str) -> Self {
        Self { tag: tag.to_owned(), ..Self::default() }
    }

    pub(super) fn fails_with(&self, faults: Faults) -> bool {
        self.is_broken && faults == Faults::Present
    }

    fn random(tag: String, kind: Kind, rng: &mut Rng) -> Self {
        let can_be_broken = kind.is_plain_agent() || matches!(kind, Kind::Tools { .. } | Kind::Program);
        Self {
            tag,
            salt: 0,
            is_paid: rng.bool(),
            flag: !one_in(4, rng),
            is_broken: can_be_broken && one_in(8, rng),
            fails_first_try: kind.is_plain_agent() && one_in(12, rng),
            meets_a_limit: one_in(6, rng),
            passes: rng.u32(1..MAX_REPEATS + 3),
        }
    }
}

impl Kind {
    fn random(rng: &mut Rng) -> Self {
        match rng.u8(..14) {
            0..=3 => Self::Agent,
            4..=6 => Self::Approval { approves: rng.bool() },
            7..=8 => Self::Tools { needs_approval: rng.bool(), in_workspace: one_in(4, rng) },
            9..=10 => Self::FanOut { continues: rng.bool() },
            11..=12 => Self::Program,
            _ => Self::Loop { continues: rng.bool() },
        }
    }

    /// Whether the step only calls the fake agent, once or for each item.
    fn is_plain_agent(self) -> bool {
        matches!(self, Self::Agent | Self::FanOut { .. })
    }
}

impl Gate {
    /// Half of the time, a condition on one of the dependencies, if that one has a flag or a decision to read.
    fn random(dependencies: &[usize], earlier: &[Step], rng: &mut Rng) -> Option<Self> {
        let on = *rng.choice(dependencies)?;
        if !rng.bool() {
            return None;
        }
        match earlier[on].kind {
            Kind::Approval { .. } => Some(Self::Decision { on, approves: rng.bool() }),
            Kind::Agent | Kind::Loop { .. } => Some(Self::Flag { on, wanted: !one_in(4, rng) }),
            Kind::Tools { .. } | Kind::Program | Kind::FanOut { .. } => None,
        }
    }
}

/// The indices of up to two earlier steps, in order.
fn random_dependencies(earlier_steps: usize, rng: &mut Rng) -> Vec<usize> {
    let mut dependencies = Vec::new();
    for _ in 0..rng.usize(..3) {
        if let Some(index) = rng.choice(0..earlier_steps) {
            dependencies.push(index);
        }
    }
    dependencies.sort_unstable();
    dependencies.dedup();
    dependencies
}

/// A budget that is half a dollar short of a whole number of paid calls, which cost a dollar each.
fn random_budget(most_calls: u8, rng: &mut Rng) -> f64 {
    f64::from(rng.u8(1..most_calls + 1)) - 0.5
}

fn one_in(chances: u8, rng: &mut Rng) -> bool {
    rng.u8(..chances) == 0
}
