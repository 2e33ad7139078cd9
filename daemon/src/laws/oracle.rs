//! Predicts the result of a plan without budgets, from the manual's rules and with none of the engine's code.
//!
//! The steps are taken in order, since each depends only on earlier ones. A step fails if a dependency failed. It is
//! skipped if its condition is false, or if a rejected approval lies before it that no condition has handled. Otherwise
//! it runs.

use std::collections::BTreeSet;

use super::generator::{Faults, Gate, Kind, MAX_REPEATS, Plan, Step};

pub(super) struct Expected {
    /// The steps whose agent, model or person is asked, and `send` if the run gets to it.
    pub(super) executed_steps: BTreeSet<String>,
    pub(super) completes: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Done,
    Skipped,
    /// The step failed, or follows a step that did.
    Failed,
}

/// The approvals that lie before a step, by index.
#[derive(Default)]
struct Rejections {
    rejected: BTreeSet<usize>,
    /// The approvals whose decision was read by the condition of a step that ran.
    handled: BTreeSet<usize>,
}

pub(super) fn expected(plan: &Plan, faults: Faults) -> Expected {
    let mut endings = Vec::new();
    let mut rejections_by_step = Vec::new();
    let mut executed_steps = BTreeSet::new();
    let send = Step::send_after(plan.last_steps());
    for (index, step) in plan.steps.iter().chain([&send]).enumerate() {
        let mut rejections = Rejections::before(step, &rejections_by_step);
        let ending = if step.after.iter().any(|&before| endings[before] == Ending::Failed) {
            Ending::Failed
        } else if rejections.stop(step) || !is_condition_met(step, plan, &endings) {
            Ending::Skipped
        } else {
            executed_steps.insert(step.script.tag.clone());
            rejections.add_executed(index, step);
            if fails(step, faults) { Ending::Failed } else { Ending::Done }
        };
        endings.push(ending);
        rejections_by_step.push(rejections);
    }
    Expected { executed_steps, completes: !endings.contains(&Ending::Failed) }
}

impl Rejections {
    /// Merges the rejections of a step's dependencies.
    fn before(step: &Step, by_step: &[Self]) -> Self {
        let mut merged = Self::default();
        for &before in &step.after {
            merged.rejected.extend(&by_step[before].rejected);
            merged.handled.extend(&by_step[before].handled);
        }
        merged
    }

    /// Whether there is a rejection that neither an earlier step nor this step's own condition handles.
    fn stop(&self, step: &Step) -> bool {
        self.rejected.difference(&self.handled).any(|&approval| Some(approval) != approval_read_by(step))
    }

    fn add_executed(&mut self, index: usize, step: &Step) {
        if let Some(approval) = approval_read_by(step) {
            self.handled.insert(approval);
        }
        if step.is_rejected_approval() {
            self.rejected.insert(index);
        }
    }
}

/// The approval whose decision a step's condition reads.
fn approval_read_by(step: &Step) -> Option<usize> {
    if let Some(Gate::Decision { on, .. }) = step.gate { Some(on) } else { None }
}

/// A step without a condition runs unless all its dependencies were skipped.
fn is_condition_met(step: &Step, plan: &Plan, endings: &[Ending]) -> bool {
    let is_done = |index: usize| endings[index] == Ending::Done;
    match step.gate {
        None => step.after.is_empty() || step.after.iter().any(|&before| is_done(before)),
        Some(Gate::Flag { on, wanted }) => is_done(on) && plan.steps[on].script.flag == wanted,
        Some(Gate::Decision { on, approves }) => is_done(on) && plan.steps[on].kind == Kind::Approval { approves },
    }
}

fn fails(step: &Step, faults: Faults) -> bool {
    match step.kind {
        Kind::Agent | Kind::Tools { .. } | Kind::Program | Kind::FanOut { continues: false } => {
            step.script.fails_with(faults)
        }
        Kind::Loop { continues } => !continues && step.script.passes > MAX_REPEATS + 1,
        Kind::Approval { .. } | Kind::FanOut { continues: true } => false,
    }
}
