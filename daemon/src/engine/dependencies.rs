//! Which nodes wait for which. It counts, so that a node's end costs the same in a run of any size.
//!
//! All of it follows from the run's state, and is made anew whenever a machine takes up a run.

use std::collections::{HashSet, VecDeque};

use crate::model::{ByNode, Ending, NodeIndex, NodeState, RunState, Skip};

pub(super) struct Dependencies {
    dependents: ByNode<Vec<NodeIndex>>,
    /// How many of each node's dependencies have not ended.
    unended: ByNode<usize>,
    /// Nodes whose dependencies have all ended, and that are yet to be started or skipped.
    unblocked: VecDeque<NodeIndex>,
    /// Nodes that were blocked, cancelled or refused while one of their dependencies was still at work. They count as ended
    /// only once it has, so that a node with `run: always` comes after all that is above it.
    ended_early: HashSet<NodeIndex>,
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
                if !state.nodes[dependency].has_ended() || may_have_ended_early(&state.nodes[dependency]) {
                    unended[index] += 1;
                }
            }
        }
        let mut dependencies = Self { dependents, unended, unblocked: VecDeque::new(), ended_early: HashSet::new() };
        for (index, _) in state.nodes.iter_enumerated().filter(|(_, node)| may_have_ended_early(node)) {
            dependencies.count_as_ended(index);
        }
        // Whoever takes up the run looks at every pending node.
        dependencies.unblocked.clear();
        dependencies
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

    /// Returns the nodes that had ended early and now count too, each after those above it.
    pub(super) fn count_as_ended(&mut self, node: NodeIndex) -> Vec<NodeIndex> {
        let mut counted = Vec::new();
        if !self.are_met(node) {
            self.ended_early.insert(node);
            return counted;
        }
        let mut to_count = Vec::new();
        let mut next = Some(node);
        while let Some(node) = next {
            for &dependent in &self.dependents[node] {
                self.unended[dependent] -= 1;
                if self.unended[dependent] > 0 {
                    continue;
                }
                if self.ended_early.remove(&dependent) {
                    to_count.push(dependent);
                } else {
                    self.unblocked.push_back(dependent);
                }
            }
            next = to_count.pop();
            counted.extend(next);
        }
        counted
    }

    /// Undoes `count_as_ended`, for a node that a loop brings round again.
    pub(super) fn count_as_pending(&mut self, node: NodeIndex) {
        for &dependent in &self.dependents[node] {
            self.unended[dependent] += 1;
        }
    }
}

fn may_have_ended_early(node: &NodeState) -> bool {
    matches!(node.ending(), Some(Ending::Blocked(_) | Ending::Cancelled | Ending::Skipped(Skip::OverBudget)))
}
