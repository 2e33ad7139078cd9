//! What a rejection stops.
//!
//! Nothing that descends from a rejected approval runs, except a node whose `when` reads that decision and holds, and
//! what follows such a node. So each node hands two sets on to its dependents: the rejections above it, and those of
//! them that have been dealt with. Both follow from the log, and are made again when a run is taken up.
//!
//! A `foreach` of approvals counts as rejected if one of them is, and so does a `workflow://` node whose run ended with
//! a rejection that nothing dealt with.

use std::collections::BTreeSet;

use super::Machine;
use crate::model::{Ending, NodeIndex, Note, QuestionKind, dependency_order};
use crate::workflow::Agent;

#[derive(Clone, Default)]
pub(super) struct Rejections {
    made: BTreeSet<NodeIndex>,
    dealt_with: BTreeSet<NodeIndex>,
}

impl Rejections {
    fn add(&mut self, other: &Self) {
        self.made.extend(&other.made);
        self.dealt_with.extend(&other.dealt_with);
    }

    fn first_open(&self) -> Option<NodeIndex> {
        self.made.difference(&self.dealt_with).next().copied()
    }
}

impl Machine {
    /// Whether a rejection keeps the node from running, whatever its `when` comes to.
    pub(super) fn is_stopped_by_rejection(&self, node: NodeIndex) -> bool {
        if self.rejections.is_empty() {
            return false;
        }
        let mut rejections = self.rejections_above(node);
        rejections.dealt_with.extend(self.decisions_read_by(node));
        rejections.first_open().is_some()
    }

    /// A rejection that no node of the run has dealt with.
    pub(super) fn open_rejection(&self) -> Option<NodeIndex> {
        let mut all = Rejections::default();
        for rejections in self.rejections.values() {
            all.add(rejections);
        }
        all.first_open()
    }

    /// Works out what a node that has just ended hands on.
    pub(super) fn track_rejections(&mut self, node: NodeIndex) {
        if self.node(node).plan.item.is_some() {
            return;
        }
        let mut rejections = self.rejections_above(node);
        if !rejections.made.is_empty() && matches!(self.node(node).ending(), Some(Ending::Completed(_))) {
            let read = self.decisions_read_by(node);
            let dealt_with: Vec<_> = read.into_iter().filter(|source| rejections.made.contains(source)).collect();
            rejections.dealt_with.extend(dealt_with);
        }
        if self.is_rejected(node) {
            rejections.made.insert(node);
        }
        if !rejections.made.is_empty() {
            self.rejections.insert(node, rejections);
        }
    }

    pub(super) fn track_past_rejections(&mut self) {
        let has_ended = |machine: &Self, node| machine.node(node).ending().is_some();
        if !(0..self.workflow.nodes.len()).any(|node| has_ended(self, node) && self.is_rejected(node)) {
            return;
        }
        for node in dependency_order(&self.ledger.state) {
            if has_ended(self, node) {
                self.track_rejections(node);
            }
        }
    }

    fn rejections_above(&self, node: NodeIndex) -> Rejections {
        let mut above = Rejections::default();
        if !self.rejections.is_empty() {
            for source in self.spec(node).sources() {
                if let Some(rejections) = self.rejections.get(&source) {
                    above.add(rejections);
                }
            }
        }
        above
    }

    fn decisions_read_by(&self, node: NodeIndex) -> Vec<NodeIndex> {
        self.spec(node).when.as_ref().map(|when| when.decisions_read()).unwrap_or_default()
    }

    fn is_rejected(&self, node: NodeIndex) -> bool {
        let (agent, state) = (&self.spec(node).agent, self.node(node));
        if self.splits(node) {
            return false;
        }
        match agent {
            Agent::Gather => self.node(node - 1).workers.clone().any(|worker| self.is_rejected(worker)),
            Agent::Child(_) => {
                state.current_attempts().last().is_some_and(|attempt| attempt.notes.contains(&Note::RejectedInside))
            }
            _ if agent.asks() == Some(QuestionKind::Approval) => {
                state.outputs().first().is_some_and(|decision| !decision.output.content.is_text("approved"))
            }
            _ => false,
        }
    }
}
