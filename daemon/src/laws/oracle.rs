//! What a plan without budgets must come to, worked out from the manual's rules and with none of the engine's code.

use std::collections::BTreeSet;

use super::generator::{Gate, Kind, MAX_REPEATS, Plan, Step};

pub(super) struct Expected {
    /// The steps whose agent, model or person is asked, and `send` if the run gets to it.
    pub(super) worked: BTreeSet<String>,
    pub(super) completes: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Done,
    Skipped,
    /// It failed, or follows a step that did.
    Failed,
}

#[derive(Clone, Default)]
struct Rejections {
    made: BTreeSet<usize>,
    dealt_with: BTreeSet<usize>,
}

pub(super) fn expected(plan: &Plan, is_mended: bool) -> Expected {
    let (mut fates, mut rejections, mut worked) = (Vec::new(), Vec::<Rejections>::new(), BTreeSet::new());
    let send = Step { after: plan.last_steps(), gate: None, kind: Kind::Agent, ..plan.steps[0].clone() };
    for (index, step) in plan.steps.iter().chain([&send]).enumerate() {
        let mut own = Rejections::default();
        for &before in &step.after {
            own.made.extend(&rejections[before].made);
            own.dealt_with.extend(&rejections[before].dealt_with);
        }
        let (is_let_through, reads) = match step.gate {
            None => (step.after.is_empty() || step.after.iter().any(|&before| fates[before] == Fate::Done), None),
            Some(Gate::Flag(on, wanted)) => (fates[on] == Fate::Done && plan.steps[on].script.flag == wanted, None),
            Some(Gate::Decision(on, approves)) => {
                (fates[on] == Fate::Done && plan.steps[on].kind == Kind::Approval { approves }, Some(on))
            }
        };
        let is_stopped = own.made.iter().any(|made| !own.dealt_with.contains(made) && Some(*made) != reads);
        let fate = if step.after.iter().any(|&before| fates[before] == Fate::Failed) {
            Fate::Failed
        } else if is_stopped || !is_let_through {
            Fate::Skipped
        } else if index == plan.steps.len() {
            worked.insert("send".to_owned());
            Fate::Done
        } else {
            worked.insert(step.script.tag.clone());
            own.dealt_with.extend(reads);
            if step.kind == (Kind::Approval { approves: false }) {
                own.made.insert(index);
            }
            if fails(step, is_mended) { Fate::Failed } else { Fate::Done }
        };
        fates.push(fate);
        rejections.push(own);
    }
    Expected { worked, completes: !fates.contains(&Fate::Failed) }
}

fn fails(step: &Step, is_mended: bool) -> bool {
    match step.kind {
        Kind::Agent | Kind::Tools { .. } | Kind::FanOut { continues: false } => step.script.is_broken && !is_mended,
        Kind::Loop { continues } => !continues && step.script.passes > MAX_REPEATS + 1,
        Kind::Approval { .. } | Kind::FanOut { continues: true } => false,
    }
}
