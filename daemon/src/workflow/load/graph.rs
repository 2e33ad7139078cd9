//! Walks over the graph of nodes: who depends on whom, how deep each node lies, and whether there is a cycle.
//!
//! Some of the functions take `edges`, which gives the nodes that come directly before a node. It is `Node::sources` to
//! follow the flow of data, or `Node::after` to follow the waiting.

use indexmap::IndexSet;

use crate::model::{BySpec, SpecIndex};
use crate::workflow::{DependencyKind, Node};

/// For each node, the nodes that come directly after it.
pub(super) type Dependents = BySpec<Vec<SpecIndex>>;

/// Nodes of which each waits for the next, and the last for the first. There is at least one.
pub(super) struct Cycle(Vec<SpecIndex>);

impl Cycle {
    pub(super) fn first(&self) -> SpecIndex {
        self.0[0]
    }

    /// Such as `a -> b -> a`.
    pub(super) fn describe(&self, nodes: &BySpec<Node>) -> String {
        let mut ids: Vec<_> = self.0.iter().map(|&node| nodes[node].id.as_str()).collect();
        ids.push(&nodes[self.first()].id);
        ids.join(" -> ")
    }
}

pub(super) fn dependents<'a, I>(nodes: &'a BySpec<Node>, edges: impl Fn(&'a Node) -> I) -> Dependents
where
    I: Iterator<Item = SpecIndex>,
{
    let mut dependents = BySpec::from(vec![Vec::new(); nodes.len()]);
    for (index, node) in nodes.iter_enumerated() {
        for source in edges(node) {
            dependents[source].push(index);
        }
    }
    dependents
}

/// The length of the longest path to each node from a node that has nothing before it. `dependents` must come from the
/// same `edges`.
pub(super) fn depths<'a, I>(
    nodes: &'a BySpec<Node>,
    edges: impl Fn(&'a Node) -> I,
    dependents: &Dependents,
) -> Result<BySpec<usize>, Cycle>
where
    I: Iterator<Item = SpecIndex>,
{
    let mut unvisited_sources: BySpec<_> = nodes.iter().map(|node| edges(node).count()).collect();
    let mut ready: Vec<_> = nodes.keys().filter(|&node| unvisited_sources[node] == 0).collect();
    let mut depths = BySpec::from(vec![0; nodes.len()]);
    while let Some(node) = ready.pop() {
        for &dependent in &dependents[node] {
            depths[dependent] = depths[dependent].max(depths[node] + 1);
            unvisited_sources[dependent] -= 1;
            if unvisited_sources[dependent] == 0 {
                ready.push(dependent);
            }
        }
    }

    // A node that was never visited has a source that was never visited, so following those must lead into a cycle.
    let is_unvisited = |node: &SpecIndex| unvisited_sources[*node] > 0;
    let mut path = IndexSet::new();
    let mut next = nodes.keys().find(is_unvisited);
    while let Some(node) = next {
        if let Some(start) = path.get_index_of(&node) {
            return Err(Cycle(path.into_iter().skip(start).collect()));
        }
        path.insert(node);
        next = edges(&nodes[node]).find(is_unvisited);
    }
    Ok(depths)
}

/// A cycle that has come about because nodes wait for loops to end.
pub(super) fn cycle_among_loops(nodes: &BySpec<Node>) -> Option<Cycle> {
    let waits_for_loop = |node: &Node| node.dependencies_of_kind(DependencyKind::LoopEnd).next().is_some();
    if !nodes.iter().any(waits_for_loop) {
        return None;
    }
    depths(nodes, Node::after, &dependents(nodes, Node::after)).err()
}

pub(super) fn mark_nodes_with_readers(nodes: &mut BySpec<Node>) {
    let sources: Vec<_> = nodes.iter().flat_map(Node::sources).collect();
    for source in sources {
        nodes[source].has_readers = true;
    }
}
