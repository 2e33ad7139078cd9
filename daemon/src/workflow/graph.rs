//! The edges that references add, and cycles.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::{DependencyKind, Node};
use crate::model::{BySpec, SpecIndex};

/// Sorts each node's references into new edges and reads of earlier ancestors. An error is a cycle, in order.
pub(super) fn link(nodes: &mut BySpec<Node>) -> Result<(), Vec<SpecIndex>> {
    // By source, the nodes that refer to it without depending on it.
    let mut readers: BTreeMap<SpecIndex, HashSet<SpecIndex>> = BTreeMap::new();
    for (index, node) in nodes.iter_mut_enumerated() {
        // `${item}` reads the `foreach` node itself.
        let is_own_item = |source| source == index && node.fan_out().is_some();
        let referenced =
            node.references().into_iter().map(|reference| reference.node).filter(|&source| !is_own_item(source));
        let referenced: Vec<_> = node.also_reads.iter().copied().chain(referenced).collect();
        if !referenced.is_empty() {
            let mut known: HashSet<_> = node.after().collect();
            node.also_reads = referenced.into_iter().filter(|&source| known.insert(source)).collect();
            node.also_reads.iter().for_each(|&source| _ = readers.entry(source).or_default().insert(index));
        }
    }
    let (depth, dependents) = depths(nodes, Node::sources)?;
    let descendants = main_line_descendants(nodes, &depth);
    for (&source, unreached) in &mut readers {
        let is_further_down = |reader: SpecIndex| {
            depth[reader] > depth[source] + 1 && descendants[source].contains(&descendants[reader].start)
        };
        unreached.retain(|&reader| !is_further_down(reader));
        drop_descendants(source, unreached, &dependents, &depth);
    }
    for (index, node) in nodes.iter_mut_enumerated() {
        let new_edges: Vec<_> = node.also_reads.extract_if(.., |source| readers[source].contains(&index)).collect();
        node.add_dependencies(DependencyKind::Referenced, new_edges);
    }
    Ok(())
}

pub(super) fn mark_nodes_with_readers(nodes: &mut BySpec<Node>) {
    let sources: Vec<_> = nodes.iter().flat_map(Node::sources).collect();
    for source in sources {
        nodes[source].has_readers = true;
    }
}

/// A cycle that loops have made, by having nodes wait for them.
pub(super) fn cycle_of_waits(nodes: &BySpec<Node>) -> Option<Vec<SpecIndex>> {
    let has_waits = nodes.iter().any(|node| node.dependencies_of_kind(DependencyKind::LoopEnd).next().is_some());
    if has_waits { depths(nodes, Node::after).err() } else { None }
}

type Dependents = BySpec<Vec<SpecIndex>>;

/// Each node's longest distance from an entry node, and its dependents.
fn depths<'a, I: Iterator<Item = SpecIndex>>(
    nodes: &'a BySpec<Node>,
    sources: impl Fn(&'a Node) -> I,
) -> Result<(BySpec<usize>, Dependents), Vec<SpecIndex>> {
    let mut dependents = BySpec::from(vec![Vec::new(); nodes.len()]);
    for (index, node) in nodes.iter_enumerated() {
        sources(node).for_each(|source| dependents[source].push(index));
    }
    let mut unmet: BySpec<_> = nodes.iter().map(|node| sources(node).count()).collect();
    let mut ready: Vec<_> = nodes.keys().filter(|&index| unmet[index] == 0).collect();
    let mut depth = BySpec::from(vec![0; nodes.len()]);
    while let Some(index) = ready.pop() {
        for &dependent in &dependents[index] {
            depth[dependent] = depth[dependent].max(depth[index] + 1);
            unmet[dependent] -= 1;
            if unmet[dependent] == 0 {
                ready.push(dependent);
            }
        }
    }
    // Every node left over has a source that is left over, so following them must come round.
    let mut path = indexmap::IndexSet::new();
    let mut next = unmet.position(|&count| count > 0);
    while let Some(index) = next {
        if let (start, false) = path.insert_full(index) {
            return Err(path.into_iter().skip(start).collect());
        }
        next = sources(&nodes[index]).find(|&source| unmet[source] > 0);
    }
    Ok((depth, dependents))
}

/// Numbers the tree in which each node hangs from its deepest source, so that a node's range holds its subtree.
/// This settles most references at once, where a search from each would take quadratic time on a long chain.
fn main_line_descendants(nodes: &BySpec<Node>, depth: &BySpec<usize>) -> BySpec<Range<usize>> {
    let parent_of = |node: SpecIndex| nodes[node].sources().max_by_key(|&source| depth[source]);
    let mut by_depth: Vec<_> = nodes.keys().map(|node| (node, parent_of(node))).collect();
    by_depth.sort_by_key(|&(node, _)| depth[node]);
    let mut size = BySpec::from(vec![1; nodes.len()]);
    for &(node, parent) in by_depth.iter().rev() {
        parent.into_iter().for_each(|parent| size[parent] += size[node]);
    }
    let mut ranges = BySpec::from(vec![0..0; nodes.len()]);
    let mut next_free = BySpec::from(vec![0; nodes.len()]);
    let mut next_root = 0;
    for (node, parent) in by_depth {
        let free = parent.map_or(&mut next_root, |parent| &mut next_free[parent]);
        ranges[node] = *free..*free + size[node];
        *free += size[node];
        next_free[node] = ranges[node].start + 1;
    }
    ranges
}

/// Removes from `readers` those that come after `source` by way of some other node.
fn drop_descendants(
    source: SpecIndex,
    readers: &mut HashSet<SpecIndex>,
    dependents: &Dependents,
    depth: &BySpec<usize>,
) {
    let deepest = readers.iter().map(|&reader| depth[reader]).max().unwrap_or(0);
    let mut to_visit = dependents[source].clone();
    let mut seen = HashSet::new();
    while let Some(index) = to_visit.pop().filter(|_| !readers.is_empty()) {
        if depth[index] < deepest && seen.insert(index) {
            dependents[index].iter().for_each(|dependent| _ = readers.remove(dependent));
            to_visit.extend(&dependents[index]);
        }
    }
}
