//! Which nodes wait for which. It counts, so that a node's end costs the same in a run of any size.
//!
//! All of it follows from the run's state, and is made anew whenever a machine takes up a run.

use std::collections::VecDeque;

use crate::model::{ByNode, NodeIndex, RunState};

pub(super) struct Dependencies {
    dependents: ByNode<Vec<NodeIndex>>,
    /// How many of each node's dependencies have not ended.
    unended: ByNode<usize>,
    /// Nodes whose dependencies have all ended, and that are yet to be started or skipped.
    unblocked: VecDeque<NodeIndex>,
}

impl Dependencies {
    pub(super) fn of(state: &RunState) -> Self {
        let mut dependents = ByNode::from(vec![Vec::new(); state.nodes.len()]);
        let mut unended = ByNode::from(vec![0; state.nodes.len()]);
        for (index, node) in state.nodes.iter_enumerated() {
            // A worker is added after its splitter has ended, and does not wait for that splitter's later passes.
            if node.plan.is_worker() {
                continue;
            }
            for &dependency in &node.plan.after {
                dependents[dependency].push(index);
                if !state.nodes[dependency].has_ended() {
                    unended[index] += 1;
                }
            }
        }
        Self { dependents, unended, unblocked: VecDeque::new() }
    }

    pub(super) fn are_met(&self, node: NodeIndex) -> bool {
        self.unended[node] == 0
    }

    pub(super) fn dependents_of(&self, node: NodeIndex) -> &[NodeIndex] {
        &self.dependents[node]
    }

    pub(super) fn unblock_if_met(&mut self, node: NodeIndex) {
        if self.are_met(node) {
            self.unblocked.push_back(node);
        }
    }

    pub(super) fn next_unblocked(&mut self) -> Option<NodeIndex> {
        self.unblocked.pop_front()
    }

    /// Takes in the run's next node, which is a worker that can start at once.
    pub(super) fn add_worker(&mut self, gatherer: NodeIndex) {
        let worker = self.dependents.push_and_get_key(vec![gatherer]);
        self.unended.push(0);
        self.unended[gatherer] += 1;
        self.unblocked.push_back(worker);
    }

    pub(super) fn count_as_ended(&mut self, node: NodeIndex) {
        for &dependent in &self.dependents[node] {
            self.unended[dependent] -= 1;
            if self.unended[dependent] == 0 {
                self.unblocked.push_back(dependent);
            }
        }
    }

    /// Undoes `count_as_ended`, for a node that a loop brings round again.
    pub(super) fn count_as_pending(&mut self, node: NodeIndex) {
        for &dependent in &self.dependents[node] {
            self.unended[dependent] += 1;
        }
    }
}
