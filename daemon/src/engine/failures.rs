//! What a failure or a cancel does to the rest of a run.
//!
//! A failure blocks the node's descendants. It stops at a node with `run: on_failure`, which then runs, and so do the nodes
//! after that. It passes through a node with `run: always`, which runs too, and blocks the nodes after it.

use std::collections::{HashSet, VecDeque};

use super::machine::Machine;
use super::messages::{Cancel, Effect};
use crate::model::{Artifact, Change, Ending, NodeIndex, Phase, RunRule, Skip};
use crate::secrets::Hidden;
use crate::workflow::Agent;

impl Machine {
    pub(super) fn block_descendants(&mut self, failed: NodeIndex) {
        let direct = self.dependencies.dependents_of(failed);
        let mut to_block = VecDeque::from_iter(direct.iter().map(|&node| (node, failed)));
        let mut passed = HashSet::new();
        while let Some((node, before)) = to_block.pop_front() {
            let plan = &self.node(node).plan;
            if self.node(node).phase != Phase::Pending || plan.run == RunRule::OnFailure {
                continue;
            }
            let has_nothing_to_gather = plan.is_gatherer() && self.node(before).has_ended();
            if plan.run != RunRule::Always || has_nothing_to_gather {
                self.record(Change::NodeEnded { node, ending: Ending::Blocked(failed) });
                self.count_as_ended(node);
            } else if !passed.insert(node) {
                continue;
            }
            to_block.extend(self.dependencies.dependents_of(node).iter().map(|&next| (next, node)));
        }
    }

    /// What a failed command printed, and its code, are there for the handlers, which alone run after it.
    pub(super) fn readable_outputs(&self, node: NodeIndex) -> Option<&[Artifact]> {
        match self.node(node).ending()? {
            Ending::Completed(outputs) => Some(outputs),
            Ending::Failed { discarded, .. } if matches!(self.spec(node).agent, Agent::Shell(_)) => {
                Some(discarded.as_slice()).filter(|outputs| !outputs.is_empty())
            }
            Ending::Failed { .. } | Ending::Blocked(_) | Ending::Skipped(_) | Ending::Cancelled => None,
        }
    }

    /// Why a node has failed, or has not run though it was meant to.
    pub(super) fn error_of(&self, node: NodeIndex) -> Option<Hidden> {
        match self.node(node).ending()? {
            Ending::Failed { failure, .. } => Some(failure.message.clone()),
            Ending::Blocked(failed) => self.error_of(*failed),
            Ending::Skipped(Skip::OverBudget) => Some("the run's budget is spent".into()),
            Ending::Cancelled => Some("it was cancelled".into()),
            Ending::Completed(_) | Ending::Skipped(_) => None,
        }
    }

    pub(super) fn has_failure_above(&self, node: NodeIndex) -> bool {
        let mut to_visit = Vec::from_iter(self.spec(node).after().map(|before| before.in_run()));
        let mut seen = HashSet::new();
        while let Some(before) = to_visit.pop() {
            if self.error_of(before).is_some() {
                return true;
            }
            if self.node(before).plan.run == RunRule::Always && seen.insert(before) {
                to_visit.extend(self.spec(before).after().map(|earlier| earlier.in_run()));
            }
        }
        false
    }

    pub(super) fn cancel(&mut self, by: Cancel) {
        let state = self.state();
        if state.is_cancelling && by == Cancel::Once {
            return;
        }
        let spares_some = !state.is_cancelling && self.ledger.has_work_after_cancel();
        let is_stopped = |&node: &NodeIndex| {
            let is_spared = spares_some && state.nodes[node].plan.run == RunRule::Always;
            !state.nodes[node].has_ended() && !is_spared
        };
        let stopped = Vec::from_iter(state.nodes.keys().filter(is_stopped));
        let is_among_them = |node: NodeIndex| stopped.binary_search(&node).is_ok();
        self.effects.retain(|effect| match effect {
            Effect::Dismiss(_) | Effect::Recall(_) => true,
            Effect::Execute(job) | Effect::WatchQuestion(job, _) => !is_among_them(job.attempt.node),
            Effect::Fetch(..) | Effect::Later(..) => spares_some,
        });
        self.queue.remove(is_among_them);
        for &node in &stopped {
            self.stop_work(node);
            self.busy.remove(&node);
            self.waits.remove(&node);
        }
        if !spares_some {
            return self.ledger.cancel(self.now);
        }
        self.ledger.cancel_but_for_cleanup(self.now);
        for node in stopped {
            self.count_as_ended(node);
        }
    }
}
