//! Adds the dependencies that references imply.
//!
//! A node that refers to another, its source, must run after it. If some other path of dependencies already sees to
//! that, the source is only noted in the reader's `also_reads`. Otherwise it becomes a `Referenced` dependency.
//!
//! Searching the graph from every source for such a path would take quadratic time on a long chain. So most references
//! are settled by one look at a spanning tree, and the search is left for the rest.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::graph::{self, Cycle, Dependents};
use crate::model::{BySpec, SpecIndex};
use crate::workflow::reference::Source;
use crate::workflow::{Condition, DependencyKind, Node};

pub(super) fn add_reference_edges(nodes: &mut BySpec<Node>) -> Result<(), Cycle> {
    // By source, the readers that need an edge from it. At first these are all that do not depend on it directly.
    let mut needing_edge: BTreeMap<SpecIndex, HashSet<SpecIndex>> = BTreeMap::new();
    for (index, node) in nodes.iter_mut_enumerated() {
        node.also_reads = reads_beyond_dependencies(index, node);
        for &source in &node.also_reads {
            needing_edge.entry(source).or_default().insert(index);
        }
    }

    let dependents = graph::dependents(nodes, Node::sources);
    let depths = graph::depths(nodes, Node::sources, &dependents)?;
    let tree = SpanningTree::of(nodes, &depths);
    for (&source, readers) in &mut needing_edge {
        readers.retain(|&reader| {
            let has_node_between = depths[reader] > depths[source] + 1 && tree.is_under(reader, source);
            !has_node_between
        });
        remove_indirect_dependents(readers, source, &dependents, &depths);
    }

    for (index, node) in nodes.iter_mut_enumerated() {
        let sources: Vec<_> = node.also_reads.extract_if(.., |source| needing_edge[source].contains(&index)).collect();
        node.add_dependencies(DependencyKind::Referenced, sources);
    }
    Ok(())
}

/// The nodes that a node reads and does not directly depend on, each once and in order.
fn reads_beyond_dependencies(index: SpecIndex, node: &Node) -> Vec<SpecIndex> {
    let mut sources = node.also_reads.clone();
    let in_condition = node.condition().map(Condition::subjects).unwrap_or_default();
    let errors_in_condition = in_condition.into_iter().filter(|subject| subject.source == Source::Error);
    for reference in node.references().into_iter().chain(errors_in_condition).filter(|it| it.awaits_its_node()) {
        // `${item}` refers to the `foreach` node itself.
        let is_own_item = reference.node == index && node.fan_out().is_some();
        if !is_own_item {
            sources.push(reference.node);
        }
    }
    if !sources.is_empty() {
        let mut seen: HashSet<_> = node.after().collect();
        sources.retain(|&source| seen.insert(source));
    }
    sources
}

/// Removes from `readers` the nodes that come after `source` by way of some other node.
fn remove_indirect_dependents(
    readers: &mut HashSet<SpecIndex>,
    source: SpecIndex,
    dependents: &Dependents,
    depths: &BySpec<usize>,
) {
    let deepest_reader = readers.iter().map(|&reader| depths[reader]).max().unwrap_or(0);
    let mut to_visit = dependents[source].clone();
    let mut seen = HashSet::new();
    while !readers.is_empty()
        && let Some(node) = to_visit.pop()
    {
        let may_lead_to_reader = depths[node] < deepest_reader;
        if may_lead_to_reader && seen.insert(node) {
            for dependent in &dependents[node] {
                readers.remove(dependent);
            }
            to_visit.extend(&dependents[node]);
        }
    }
}

/// The tree in which each node's parent is its deepest source.
struct SpanningTree {
    /// The nodes are numbered in pre-order. A node's range starts with its own number, and covers its whole subtree.
    subtrees: BySpec<Range<usize>>,
}

impl SpanningTree {
    fn of(nodes: &BySpec<Node>, depths: &BySpec<usize>) -> Self {
        let parents: BySpec<_> = nodes.iter().map(|node| node.sources().max_by_key(|&source| depths[source])).collect();
        let mut parents_first: Vec<_> = nodes.keys().collect();
        parents_first.sort_by_key(|&node| depths[node]);

        let mut sizes = BySpec::from(vec![1; nodes.len()]);
        for &node in parents_first.iter().rev() {
            if let Some(parent) = parents[node] {
                sizes[parent] += sizes[node];
            }
        }

        let mut subtrees = BySpec::from(vec![0..0; nodes.len()]);
        let mut next_child_number = BySpec::from(vec![0; nodes.len()]);
        let mut next_root_number = 0;
        for node in parents_first {
            let next_number = match parents[node] {
                Some(parent) => &mut next_child_number[parent],
                None => &mut next_root_number,
            };
            let number = *next_number;
            *next_number += sizes[node];
            subtrees[node] = number..number + sizes[node];
            next_child_number[node] = number + 1;
        }
        Self { subtrees }
    }

    fn is_under(&self, node: SpecIndex, ancestor: SpecIndex) -> bool {
        self.subtrees[ancestor].contains(&self.subtrees[node].start)
    }
}
