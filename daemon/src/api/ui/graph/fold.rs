//! Puts a graph's nodes in boxes.
//!
//! A fold is a box for several nodes: those of one group (a pattern or a fan-out), or many siblings, which are nodes with
//! the same neighbours. Every other node gets a box of its own, and so do the nodes of the fold that has been opened.

use std::collections::{BTreeSet, HashMap};

use binex_proto as api;
use indexmap::IndexMap;

/// More siblings than this are folded.
const MAX_SIBLINGS: usize = 8;

pub(super) struct Folded<'a> {
    /// The nodes in each box.
    pub(super) boxes: IndexMap<BoxKey<'a>, Vec<&'a api::GraphNode>>,
    /// The edges between boxes, which are named by their positions in `boxes`.
    pub(super) edges: BTreeSet<Edge>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct BoxKey<'a> {
    /// A group's name, the id of the first of many siblings, or a single node's id.
    pub(super) name: &'a str,
    pub(super) is_fold: bool,
}

/// Edges are ordered by `from` first, so those that leave one place are next to each other in a set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Edge {
    pub(super) from: usize,
    pub(super) to: usize,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Neighbours {
    before: Vec<usize>,
    after: Vec<usize>,
}

struct Siblings<'a> {
    first_id: &'a str,
    count: usize,
}

pub(super) fn fold<'a>(graph: &'a api::Graph, opened_fold: &str) -> Folded<'a> {
    let node_edges = edges_by_position(graph);
    let mut neighbours_by_node = vec![Neighbours::default(); graph.nodes.len()];
    for &Edge { from, to } in &node_edges {
        neighbours_by_node[to].before.push(from);
        neighbours_by_node[from].after.push(to);
    }
    let mut siblings = HashMap::new();
    for (node, neighbours) in graph.nodes.iter().zip(&neighbours_by_node) {
        siblings.entry(neighbours).or_insert(Siblings { first_id: &node.id, count: 0 }).count += 1;
    }

    let mut boxes: IndexMap<BoxKey, Vec<&api::GraphNode>> = IndexMap::new();
    let mut box_by_node = Vec::with_capacity(graph.nodes.len());
    for (node, neighbours) in graph.nodes.iter().zip(&neighbours_by_node) {
        let entry = boxes.entry(box_key(node, &siblings[neighbours], opened_fold));
        box_by_node.push(entry.index());
        entry.or_default().push(node);
    }
    let edges = node_edges
        .iter()
        .map(|edge| Edge { from: box_by_node[edge.from], to: box_by_node[edge.to] })
        .filter(|edge| edge.from != edge.to)
        .collect();
    Folded { boxes, edges }
}

/// The graph's edges, with each node named by its position in the graph.
fn edges_by_position(graph: &api::Graph) -> Vec<Edge> {
    let positions: HashMap<&str, usize> =
        graph.nodes.iter().enumerate().map(|(position, node)| (node.id.as_str(), position)).collect();
    graph
        .edges
        .iter()
        .map(|edge| Edge { from: positions[edge.from.as_str()], to: positions[edge.to.as_str()] })
        .collect()
}

fn box_key<'a>(node: &'a api::GraphNode, siblings: &Siblings<'a>, opened_fold: &str) -> BoxKey<'a> {
    let own_box = BoxKey { name: &node.id, is_fold: false };
    let fold_name = match &node.group {
        Some(group) => group.as_str(),
        None if siblings.count > MAX_SIBLINGS => siblings.first_id,
        None => return own_box,
    };
    if fold_name == opened_fold { own_box } else { BoxKey { name: fold_name, is_fold: true } }
}
