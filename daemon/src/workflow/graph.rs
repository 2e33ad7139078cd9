//! The edges that references add, and cycles.

use std::collections::{BTreeMap, HashSet};

use super::Node;
use crate::model::NodeIndex;

/// Sorts each node's references into new edges and reads of earlier ancestors. An error is a cycle, in order.
pub(super) fn link(nodes: &mut [Node]) -> Result<(), Vec<NodeIndex>> {
    // By source, the nodes that refer to it without depending on it.
    let mut readers: BTreeMap<NodeIndex, HashSet<NodeIndex>> = BTreeMap::new();
    for (index, node) in nodes.iter_mut().enumerate() {
        let referenced: Vec<_> = node.references().iter().map(|reference| reference.node).collect();
        if !referenced.is_empty() {
            let mut known: HashSet<_> = node.after.iter().copied().collect();
            node.also_reads = referenced.into_iter().filter(|&source| known.insert(source)).collect();
            node.also_reads.iter().for_each(|&source| _ = readers.entry(source).or_default().insert(index));
        }
    }
    let mut dependents = vec![Vec::new(); nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        node.sources().for_each(|source| dependents[source].push(index));
    }
    let depth = depths(nodes, &dependents)?;

    for (&source, unreached) in &mut readers {
        drop_descendants(source, unreached, &dependents, &depth);
    }
    for (index, node) in nodes.iter_mut().enumerate() {
        node.after.extend(node.also_reads.extract_if(.., |source| readers[source].contains(&index)));
    }
    Ok(())
}

/// Each node's longest distance from an entry node.
fn depths(nodes: &[Node], dependents: &[Vec<NodeIndex>]) -> Result<Vec<usize>, Vec<NodeIndex>> {
    let mut unmet: Vec<_> = nodes.iter().map(|node| node.sources().count()).collect();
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
        next = nodes[index].sources().find(|&source| unmet[source] > 0);
    }
    Ok(depth)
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
