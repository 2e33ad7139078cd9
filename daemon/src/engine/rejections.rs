//! What a rejection stops.
//!
//! Nothing that descends from a rejected approval runs, except a node whose `when` reads that decision and holds, and
//! what follows such a node. So each node hands two sets on to its dependents: the rejections above it, and those of
//! them that have been dealt with. Both follow from the run's state, and are made anew whenever a machine takes it up.
//!
//! A `foreach` of approvals counts as rejected if one of them is, and so does a `workflow://` node whose run ended with
//! a rejection that nothing dealt with. Reading one decision of such a node does not deal with another.

use std::collections::{BTreeSet, HashMap};

use crate::model::{IndexRange, NodeIndex, NodeRole, QuestionKind, RunState, SpecIndex};
use crate::workflow::{Agent, Node, Workflow};

/// What each ended node hands on. A node that no rejection is above has no entry.
#[derive(Default)]
pub(super) struct Rejections(HashMap<NodeIndex, HandedOn>);

#[derive(Default)]
struct HandedOn {
    rejected: BTreeSet<NodeIndex>,
    dealt_with: BTreeSet<NodeIndex>,
}

impl HandedOn {
    fn add(&mut self, other: &Self) {
        self.rejected.extend(&other.rejected);
        self.dealt_with.extend(&other.dealt_with);
    }

    fn open(&self) -> Vec<NodeIndex> {
        self.rejected.difference(&self.dealt_with).copied().collect()
    }
}

/// A run with its workflow.
#[derive(Clone, Copy)]
pub(super) struct RunView<'a> {
    pub(super) workflow: &'a Workflow,
    pub(super) state: &'a RunState,
}

impl Rejections {
    pub(super) fn of(run: RunView) -> Self {
        let mut rejections = Self::default();
        let has_ended = |node: NodeIndex| run.state.nodes[node].has_ended();
        let mut own_nodes = run.workflow.nodes.keys().map(SpecIndex::in_run);
        if own_nodes.any(|node| has_ended(node) && run.is_rejected(node)) {
            for node in run.state.dependency_order() {
                if has_ended(node) {
                    rejections.note_end(run, node);
                }
            }
        }
        rejections
    }

    /// Whether a rejection keeps the node from running, whatever its `when` comes to.
    pub(super) fn stop(&self, run: RunView, node: NodeIndex) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let mut above = self.above(run, node);
        above.dealt_with.extend(run.rejections_read_by(node));
        !above.open().is_empty()
    }

    /// The rejections that no node of the run has dealt with.
    pub(super) fn open(&self) -> Vec<NodeIndex> {
        let mut all = HandedOn::default();
        for handed_on in self.0.values() {
            all.add(handed_on);
        }
        all.open()
    }

    /// Works out what a node that has just ended hands on.
    pub(super) fn note_end(&mut self, run: RunView, node: NodeIndex) {
        // The gatherer speaks for the workers.
        if run.state.nodes[node].plan.is_worker() {
            return;
        }
        let mut handed_on = self.above(run, node);
        if !handed_on.rejected.is_empty() && run.state.nodes[node].has_completed() {
            for read in run.rejections_read_by(node) {
                if handed_on.rejected.contains(&read) {
                    handed_on.dealt_with.insert(read);
                }
            }
        }
        if run.is_rejected(node) {
            handed_on.rejected.insert(node);
        }
        if !handed_on.rejected.is_empty() {
            self.0.insert(node, handed_on);
        }
    }

    /// For a node that a loop brings round again.
    pub(super) fn forget(&mut self, node: NodeIndex) {
        self.0.remove(&node);
    }

    fn above(&self, run: RunView, node: NodeIndex) -> HandedOn {
        let mut above = HandedOn::default();
        if !self.0.is_empty() {
            for source in run.spec(node).sources() {
                if let Some(handed_on) = self.0.get(&source.in_run()) {
                    above.add(handed_on);
                }
            }
        }
        above
    }
}

impl RunView<'_> {
    fn spec(&self, node: NodeIndex) -> &Node {
        &self.workflow.nodes[self.state.spec_of(node)]
    }

    fn is_rejected(&self, index: NodeIndex) -> bool {
        let node = &self.state.nodes[index];
        let agent = &self.spec(index).agent;
        match node.plan.role {
            NodeRole::Splitter { .. } => false,
            NodeRole::Gatherer { splitter } => self.rejected_workers(splitter).next().is_some(),
            NodeRole::Single | NodeRole::Worker { .. } if matches!(agent, Agent::Child(_)) => {
                node.rejection_inside().is_some()
            }
            NodeRole::Single | NodeRole::Worker { .. } => {
                agent.asks() == Some(QuestionKind::Approval)
                    && node.outputs().first().is_some_and(|decision| !decision.output.content.is_text("approved"))
            }
        }
    }

    fn rejected_workers(&self, splitter: NodeIndex) -> impl Iterator<Item = NodeIndex> {
        self.state.nodes[splitter].workers.indexes().filter(|&worker| self.is_rejected(worker))
    }

    /// The nodes whose rejection, if there is one, the node's `when` would see.
    fn rejections_read_by(&self, node: NodeIndex) -> Vec<NodeIndex> {
        let Some(when) = &self.spec(node).when else { return Vec::new() };
        let mut read = Vec::new();
        for reference in when.decisions_read() {
            if self.shows_rejection(reference.node.in_run(), &reference.fields()) {
                read.push(reference.node.in_run());
            }
        }
        read
    }

    /// Whether this part of a node's output has every rejection that the node stands for.
    fn shows_rejection(&self, index: NodeIndex, path: &[&str]) -> bool {
        let node = &self.state.nodes[index];
        if let NodeRole::Gatherer { splitter } = node.plan.role {
            return path == ["results"]
                && self.rejected_workers(splitter).all(|worker| self.shows_rejection(worker, &[]));
        }
        if let Agent::Child(_) = self.spec(index).agent {
            let readable_at = node.rejection_inside().and_then(|rejection| rejection.readable_at);
            return readable_at.is_some_and(|way| way == path);
        }
        true
    }
}
