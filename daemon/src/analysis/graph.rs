//! Paths through a run's graph.

use crate::model::{ByNode, NodeIndex, RunState};

/// The nodes that depend on one, at any distance, in dependency order.
pub(crate) fn descendants(state: &RunState, order: &[NodeIndex], root: NodeIndex) -> Vec<NodeIndex> {
    let mut is_reached = ByNode::from(vec![false; order.len()]);
    is_reached[root] = true;
    let follows = |&node: &NodeIndex| {
        let follows = state.nodes[node].plan.after.iter().any(|&dependency| is_reached[dependency]);
        is_reached[node] |= follows;
        follows
    };
    order.iter().copied().filter(follows).collect()
}

/// The chain that decided how long the run took: from the last node to end, back through what each waited for last.
pub(crate) fn critical_path(state: &RunState) -> Vec<NodeIndex> {
    let has_run = |node: &NodeIndex| !state.nodes[*node].attempts.is_empty();
    let last_of =
        |nodes: &mut dyn Iterator<Item = NodeIndex>| nodes.max_by_key(|&node| (state.nodes[node].ended_at(), node));
    let end = last_of(&mut state.nodes.keys().filter(has_run));
    let waited_for = |&node: &NodeIndex| last_of(&mut state.nodes[node].plan.after.iter().copied());
    let mut path: Vec<_> = std::iter::successors(end, waited_for).filter(has_run).collect();
    path.reverse();
    path
}
