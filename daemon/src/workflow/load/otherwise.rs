//! Gives each `when: otherwise` the conditions of its siblings: the nodes that have the same `depends_on`, and a `when`.
//!
//! Among `foreach` nodes over one list whose conditions read the item, `otherwise` is for each item too.

use std::collections::{BTreeSet, HashMap};

use super::loader::Loader;
use super::raw_node::RawNode;
use crate::model::{BySpec, SpecIndex};
use crate::workflow::{Condition, Node, SpecRole};

impl Loader<'_> {
    pub(super) fn resolve_otherwise(&mut self, nodes: &mut BySpec<Node>, raw_nodes: &BySpec<RawNode>) {
        let is_otherwise = |node: &Node| matches!(node.when, Some(Condition::NoneOf(_)));
        let fallbacks = Vec::from_iter(nodes.keys().filter(|&node| is_otherwise(&nodes[node])));
        if fallbacks.is_empty() {
            return;
        }
        let mut by_dependencies = HashMap::<BTreeSet<_>, Vec<_>>::new();
        for (index, node) in nodes.iter_enumerated().filter(|(_, it)| it.condition().is_some() && !is_otherwise(it)) {
            by_dependencies.entry(node.declared().collect()).or_default().push(index);
        }
        for index in fallbacks {
            let siblings = by_dependencies.get(&nodes[index].declared().collect()).map_or(&[][..], Vec::as_slice);
            let mut conditions = Vec::from_iter(siblings.iter().filter_map(|&sibling| nodes[sibling].when.clone()));
            let for_items = conditions_on_items(nodes, index, siblings);
            let node = &mut nodes[index];
            if let (SpecRole::Splitter(fan_out), false) = (&mut node.role, for_items.is_empty()) {
                conditions.extend(for_items);
                fan_out.item_when = Some(Condition::NoneOf(conditions));
                node.when = None;
            } else if !conditions.is_empty() {
                node.when = Some(Condition::NoneOf(conditions));
            } else if !self.purpose.only_checks() || self.unset_count == 0 {
                self.findings
                    .error(raw_nodes[index].id_span(), "`otherwise` has no sibling")
                    .hint("give it the same `depends_on` as the nodes whose `when` it follows");
            }
        }
    }
}

fn conditions_on_items(nodes: &BySpec<Node>, own: SpecIndex, siblings: &[SpecIndex]) -> Vec<Condition> {
    let mut conditions = Vec::new();
    for &sibling in siblings {
        if let (Some(own_items), Some(other_items)) = (nodes[own].fan_out(), nodes[sibling].fan_out())
            && own_items.list == other_items.list
            && let Some(mut condition) = other_items.item_when.clone()
        {
            condition.move_to_items_of(sibling, own);
            conditions.push(condition);
        }
    }
    conditions
}
