//! Back edges. Whether one is taken comes with the attempt's output, so a node's end and the next pass are one commit.

use super::Machine;
use crate::model::{Change, NodeIndex, Payload};
use crate::workflow::Condition;

impl Machine {
    /// The content of each subject of a condition, as far as its node has any.
    pub(super) fn subjects_of(&self, condition: &Condition) -> Vec<Option<Payload>> {
        let subjects = condition.subjects().into_iter();
        let picked =
            subjects.map(|subject| subject.pick(self.node(subject.node).outputs(), |artifact| &artifact.output.kind));
        picked.map(|artifact| Some(artifact?.output.content.clone())).collect()
    }

    /// `closer` has just completed, and its dependents have not been told.
    pub(super) fn repeat(&mut self, closer: NodeIndex, edge: usize) {
        let workflow = self.workflow.clone();
        let edge = &workflow.nodes[closer].back_edges[edge];
        self.record(Change::Repeated { by: closer, nodes: edge.body.clone(), targets: edge.targets.clone() });
        for &node in edge.body.iter().filter(|&&node| node != closer) {
            self.dependents[node].iter().for_each(|&dependent| self.unended_dependencies[dependent] += 1);
        }
        self.unblocked.extend(edge.body.iter().filter(|&&node| self.unended_dependencies[node] == 0));
    }
}
