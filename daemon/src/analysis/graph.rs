//! Paths through a run's graph.

use crate::model::{ByNode, NodeIndex, RunState};

/// The nodes that depend on `root`, at any distance. `order` is the run's dependency order, which the result keeps.
pub(crate) fn descendants(state: &RunState, order: &[NodeIndex], root: NodeIndex) -> Vec<NodeIndex> {
    let mut is_reached = ByNode::from(vec![false; order.len()]);
    is_reached[root] = true;
    let mut descendants = Vec::new();
    for &node in order {
        if state.nodes[node].plan.after.iter().any(|&dependency| is_reached[dependency]) {
            is_reached[node] = true;
            descendants.push(node);
        }
    }
    descendants
}

/// The chain of nodes that decided how long the run took, from first to last. It is found backwards: from the last node
/// to end, through the dependency that each node waited for last.
pub(crate) fn critical_path(state: &RunState) -> Vec<NodeIndex> {
    let has_run = |node: NodeIndex| !state.nodes[node].attempts.is_empty();
    let mut path = Vec::new();
    let mut next = last_to_end(state, state.nodes.keys().filter(|&node| has_run(node)));
    while let Some(node) = next {
        if has_run(node) {
            path.push(node);
        }
        next = last_to_end(state, state.nodes[node].plan.after.iter().copied());
    }
    path.reverse();
    path
}

fn last_to_end(state: &RunState, nodes: impl Iterator<Item = NodeIndex>) -> Option<NodeIndex> {
    nodes.max_by_key(|&node| (state.nodes[node].ended_at(), node))
}
