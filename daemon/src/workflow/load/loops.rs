//! Finds the nodes of each loop, and adds the waits that loops need.
//!
//! The node that has the `back_edge` is the loop's closer. The loop's body is every node on a path from one of the
//! edge's targets to the closer. A node outside the body that depends on one inside it must see the last pass, so it
//! waits for the closer. The closer in turn waits for any node outside the body that the edge's condition reads.

use std::collections::BTreeSet;

use super::graph::{self, Dependents};
use crate::model::{BySpec, SpecIndex};
use crate::workflow::{BackEdge, DependencyKind, Node};

/// A target of this node's `back_edge` does not come before the node.
pub(super) struct MisplacedTarget {
    pub(super) closer: SpecIndex,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Wait {
    node: SpecIndex,
    awaited: SpecIndex,
}

/// Fills in each back edge's `body`, and adds the `LoopEnd` dependencies.
pub(super) fn close_loops(nodes: &mut BySpec<Node>) -> Result<(), MisplacedTarget> {
    let closers: Vec<_> = nodes.keys().filter(|&node| !nodes[node].back_edges.is_empty()).collect();
    if closers.is_empty() {
        return Ok(());
    }
    let dependents = graph::dependents(nodes, Node::sources);
    let mut waits = BTreeSet::new();
    for closer in closers {
        for edge_index in 0..nodes[closer].back_edges.len() {
            let edge = &nodes[closer].back_edges[edge_index];
            let body = body_of(edge, closer, nodes, &dependents);
            if !edge.targets.iter().all(|target| body.contains(target)) {
                return Err(MisplacedTarget { closer });
            }
            for &dependent in body.iter().flat_map(|&member| &dependents[member]) {
                if !body.contains(&dependent) {
                    waits.insert(Wait { node: dependent, awaited: closer });
                }
            }
            for subject in edge.when.subjects() {
                if subject.awaits_its_node() && !body.contains(&subject.node) {
                    waits.insert(Wait { node: closer, awaited: subject.node });
                }
            }
            for &member in &body {
                nodes[member].is_in_loop = true;
            }
            nodes[closer].back_edges[edge_index].body = body.into_iter().collect();
        }
    }
    for Wait { node, awaited } in waits {
        let waits_already = nodes[node].after().any(|dependency| dependency == awaited);
        if !waits_already {
            nodes[node].add_dependencies(DependencyKind::LoopEnd, [awaited]);
        }
    }
    Ok(())
}

/// Walks forwards from the targets, and then back from the closer through the nodes that the first walk reached.
fn body_of(edge: &BackEdge, closer: SpecIndex, nodes: &BySpec<Node>, dependents: &Dependents) -> BTreeSet<SpecIndex> {
    let mut after_targets = BTreeSet::new();
    let mut to_visit = edge.targets.clone();
    while let Some(node) = to_visit.pop() {
        let is_new = after_targets.insert(node);
        if is_new && node != closer {
            to_visit.extend(&dependents[node]);
        }
    }

    let mut body = BTreeSet::new();
    let mut to_visit = vec![closer];
    while let Some(node) = to_visit.pop() {
        if after_targets.contains(&node) && body.insert(node) {
            to_visit.extend(nodes[node].sources());
        }
    }
    body
}
