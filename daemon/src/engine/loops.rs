//! Back edges. Whether one is taken comes with the attempt's output, so a node's end and the next pass are one commit.

use super::Machine;
use crate::model::{Change, NodeIndex};

impl Machine {
    /// `closer` has just completed, and its dependents have not been told.
    pub(super) fn repeat(&mut self, closer: NodeIndex, edge: usize) {
        let workflow = self.workflow.clone();
        let edge = &workflow.nodes[closer].back_edges[edge];
        self.record(Change::Repeated { by: closer, nodes: edge.body.clone(), targets: edge.targets.clone() });
        for node in &edge.body {
            self.rejections.remove(node);
        }
        for &node in edge.body.iter().filter(|&&node| node != closer) {
            self.dependents[node].iter().for_each(|&dependent| self.unended_dependencies[dependent] += 1);
        }
        self.unblocked.extend(edge.body.iter().filter(|&&node| self.unended_dependencies[node] == 0));
    }
}
