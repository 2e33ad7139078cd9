//! The edges that references add, and cycles.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::Node;
use crate::model::NodeIndex;

/// Sorts each node's references into new edges and reads of earlier ancestors. An error is a cycle, in order.
pub(super) fn link(nodes: &mut [Node]) -> Result<(), Vec<NodeIndex>> {
    // By source, the nodes that refer to it without depending on it.
    let mut readers: BTreeMap<NodeIndex, HashSet<NodeIndex>> = BTreeMap::new();
    for (index, node) in nodes.iter_mut().enumerate() {
        // `${item}` reads the `foreach` node itself.
        let is_own_item = |source| source == index && node.fan_out.is_some();
        let referenced =
            node.references().into_iter().map(|reference| reference.node).filter(|&source| !is_own_item(source));
        let referenced: Vec<_> = node.also_reads.iter().copied().chain(referenced).collect();
        if !referenced.is_empty() {
            let mut known: HashSet<_> = node.after.iter().copied().collect();
            node.also_reads = referenced.into_iter().filter(|&source| known.insert(source)).collect();
            node.also_reads.iter().for_each(|&source| _ = readers.entry(source).or_default().insert(index));
        }
    }
    let (depth, dependents) = depths(nodes, Node::sources)?;
    let descendants = main_line_descendants(nodes, &depth);
    for (&source, unreached) in &mut readers {
        let is_further_down = |reader: NodeIndex| {
            depth[reader] > depth[source] + 1 && descendants[source].contains(&descendants[reader].start)
        };
        unreached.retain(|&reader| !is_further_down(reader));
        drop_descendants(source, unreached, &dependents, &depth);
    }
    for (index, node) in nodes.iter_mut().enumerate() {
        node.after.extend(node.also_reads.extract_if(.., |source| readers[source].contains(&index)));
    }
    Ok(())
}

/// A cycle that loops have made, by having nodes wait for them.
pub(super) fn cycle_of_waits(nodes: &[Node]) -> Option<Vec<NodeIndex>> {
    nodes.iter().any(|node| node.awaited > 0).then(|| depths(nodes, |node| node.after.iter().copied()).err())?
}

type Dependents = Vec<Vec<NodeIndex>>;

/// Each node's longest distance from an entry node, and its dependents.
fn depths<'a, I: Iterator<Item = NodeIndex>>(
    nodes: &'a [Node],
    sources: impl Fn(&'a Node) -> I,
) -> Result<(Vec<usize>, Dependents), Vec<NodeIndex>> {
    let mut dependents = vec![Vec::new(); nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        sources(node).for_each(|source| dependents[source].push(index));
    }
    let mut unmet: Vec<_> = nodes.iter().map(|node| sources(node).count()).collect();
    let mut ready: Vec<_> = (0..nodes.len()).filter(|&index| unmet[index] == 0).collect();
    let mut depth = vec![0; nodes.len()];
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
    let mut next = unmet.iter().position(|&count| count > 0);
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
fn main_line_descendants(nodes: &[Node], depth: &[usize]) -> Vec<Range<usize>> {
    let parent_of = |node: NodeIndex| nodes[node].sources().max_by_key(|&source| depth[source]);
    let mut by_depth: Vec<_> = (0..nodes.len()).map(|node| (node, parent_of(node))).collect();
    by_depth.sort_by_key(|&(node, _)| depth[node]);
    let mut size = vec![1; nodes.len()];
    for &(node, parent) in by_depth.iter().rev() {
        parent.into_iter().for_each(|parent| size[parent] += size[node]);
    }
    let (mut ranges, mut next_free, mut next_root) = (vec![0..0; nodes.len()], vec![0; nodes.len()], 0);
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
    source: NodeIndex,
    readers: &mut HashSet<NodeIndex>,
    dependents: &[Vec<NodeIndex>],
    depth: &[usize],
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
