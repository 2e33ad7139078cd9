//! What a rejection stops.
//!
//! Nothing that descends from a rejected approval runs, except a node whose `when` reads that decision and holds, and
//! what follows such a node. So each node hands two sets on to its dependents: the rejections above it, and those of
//! them that have been dealt with. Both follow from the log, and are made again when a run is taken up.
//!
//! A `foreach` of approvals counts as rejected if one of them is, and so does a `workflow://` node whose run ended with
//! a rejection that nothing dealt with. Reading one decision of such a node does not deal with another.

use std::collections::BTreeSet;

use super::Machine;
use crate::model::{Ending, NodeIndex, QuestionKind, dependency_order};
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

    fn open(&self) -> Vec<NodeIndex> {
        self.made.difference(&self.dealt_with).copied().collect()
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
        !rejections.open().is_empty()
    }

    /// The rejections that no node of the run has dealt with.
    pub(super) fn open_rejections(&self) -> Vec<NodeIndex> {
        let mut all = Rejections::default();
        for rejections in self.rejections.values() {
            all.add(rejections);
        }
        all.open()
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
        let read = self.spec(node).when.as_ref().map(|when| when.decisions_read()).unwrap_or_default();
        let rejections = read.into_iter().filter(|reference| self.shows_rejection(reference.node, &reference.fields()));
        rejections.map(|reference| reference.node).collect()
    }

    /// Whether this part of a node's output has every rejection that the node stands for.
    fn shows_rejection(&self, node: NodeIndex, path: &[&str]) -> bool {
        match self.spec(node).agent {
            Agent::Gather => {
                let mut rejected = self.node(node - 1).workers.clone().filter(|&worker| self.is_rejected(worker));
                path == ["results"] && rejected.all(|worker| self.shows_rejection(worker, &[]))
            }
            Agent::Child(_) => self.node(node).rejection_inside().flatten().is_some_and(|way| way == path),
            _ => true,
        }
    }

    fn is_rejected(&self, node: NodeIndex) -> bool {
        let (agent, state) = (&self.spec(node).agent, self.node(node));
        if self.splits(node) {
            return false;
        }
        match agent {
            Agent::Gather => self.node(node - 1).workers.clone().any(|worker| self.is_rejected(worker)),
            Agent::Child(_) => state.rejection_inside().is_some(),
            _ if agent.asks() == Some(QuestionKind::Approval) => {
                state.outputs().first().is_some_and(|decision| !decision.output.content.is_text("approved"))
            }
            _ => false,
        }
    }
}
