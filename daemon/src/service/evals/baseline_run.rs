//! Reads an earlier run so that it can serve as a baseline.
//!
//! A replay or a resume reuses nodes of other runs, and those nodes cost it nothing. As a baseline it gets the cost and
//! the time that they once took. If it even reuses an approval, the run that asked for the approval is the baseline.

use std::collections::{BTreeSet, HashSet};

use binex_proto::{Error, Result};

use super::outcome::{AnsweredNodes, Outcome};
use crate::model::{Mode, NodeState, RunId, RunState};
use crate::runtime::RunReader;

pub(super) fn outcome_of(reader: &RunReader, id: RunId, answered: &AnsweredNodes) -> Result<Outcome> {
    let mut outcome = Outcome::of(reader, id, answered)?;
    refuse_offline_run(reader, id)?;
    let origins: BTreeSet<_> = outcome.state.nodes.iter().filter_map(|node| node.reused_from).collect();
    for origin in origins {
        refuse_offline_run(reader, origin)?;
        let earlier = Outcome::of(reader, origin, answered)?;
        let mut reuses_an_approval = false;
        for node in outcome.state.nodes.iter().filter(|node| node.reused_from == Some(origin)) {
            let Some(original) = earlier.digest.nodes.get(&node.plan.id) else { continue };
            if original.question.is_some() {
                reuses_an_approval = true;
            }
            outcome.digest.nodes[&node.plan.id].take_measures_of(original);
        }
        if !reuses_an_approval {
            continue;
        }
        // The earlier run holds what came before the approval, unless this run has done part of that again.
        if repeats_work_of(&outcome.state, &earlier.state) {
            return Err(Error::invalid(format!("{id} has its approval from {origin}, and differs from that run"))
                .with_hint("`binex eval run` the suite, and bless that run"));
        }
        return outcome_of(reader, origin, answered);
    }
    Ok(outcome)
}

/// Whether `run` has itself attempted a node that had ended in `earlier`.
fn repeats_work_of(run: &RunState, earlier: &RunState) -> bool {
    let ended_earlier: HashSet<_> =
        earlier.nodes.iter().filter(|node| node.ending().is_some()).map(|node| &node.plan.id).collect();
    let was_attempted = |node: &NodeState| node.reused_from.is_none() && !node.attempts.is_empty();
    run.nodes.iter().any(|node| was_attempted(node) && ended_earlier.contains(&node.plan.id))
}

fn refuse_offline_run(reader: &RunReader, id: RunId) -> Result<()> {
    let info = reader.store().info(id)?;
    let options = reader.store().setup(id)?.options;
    if matches!(options.mode, Mode::CacheOnly | Mode::PlayBack(_)) {
        let message = format!("{} ran offline, so its replies, costs and times are not real", info.name());
        return Err(Error::invalid(message).with_hint("use a run that was made online"));
    }
    Ok(())
}
