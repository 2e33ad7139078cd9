//! Lists the nodes that a file stands for. A pattern becomes its steps, and a `foreach` gains a node that gathers its
//! results.

use std::borrow::Cow;

use super::loader::Loader;
use super::node_ids::Group;
use super::raw_node::{RawNode, RawRole};
use crate::document::{Entry, Item, Map, Read};
use crate::model::{BySpec, SpecIndex};

impl Loader<'_> {
    /// Also fills in `Loader::ids`. If there are too many nodes, or two with one id, the list is empty.
    pub(super) fn outline<'e>(&mut self, entries: &'e Map) -> BySpec<RawNode<'e>> {
        let mut nodes = BySpec::with_capacity(entries.len());
        for (id, entry) in entries {
            self.add_nodes_of_entry(&mut nodes, id, entry);
            if nodes.len() > self.limits.nodes {
                let message = format!("there are more nodes than the limit of {}", self.limits.nodes);
                self.findings.error(&entry.key_span, message).hint("raise `limits.nodes` in config.yaml");
                return BySpec::new();
            }
        }
        for node in &nodes {
            let outputs = self.texts(node.entry.item.get("outputs"));
            if self.ids.has_node(&node.id) {
                self.findings.error(node.id_span(), format!("there are two nodes `{}`", node.id)).hint("rename one");
                return BySpec::new();
            }
            self.ids.add_node(node.id.clone(), outputs);
        }
        nodes
    }

    /// A pattern that cannot be expanded is listed like any other node, so that its other keys are still checked.
    fn add_nodes_of_entry<'e>(&mut self, nodes: &mut BySpec<RawNode<'e>>, id: &str, entry: &'e Entry) {
        let first = nodes.next_key();
        let node_of_entry = |id, role| RawNode { id, entry: Cow::Borrowed(entry), role };
        if let Some(expansion) = self.expand_pattern(id, entry, first) {
            nodes.extend(expansion.nodes);
            self.ids.add_group(id.to_owned(), expansion.group);
        } else if entry.item.get("foreach").is_some() {
            let splitter = first;
            let gatherer = SpecIndex::from(nodes.len() + 1);
            nodes.push(node_of_entry(id.to_owned(), RawRole::Splitter { gatherer }));
            nodes.push(node_of_entry(format!("{id}::aggregate"), RawRole::Gatherer { splitter }));
            self.ids.add_group(id.to_owned(), Group { first_nodes: vec![splitter], result: gatherer });
        } else {
            nodes.push(node_of_entry(id.to_owned(), RawRole::Single));
        }
    }

    /// Reads an id, and gives the node whose output it means.
    pub(super) fn node_named(&mut self, item: &Item) -> Option<SpecIndex> {
        let id = self.text(item)?;
        let found = self.ids.result_of(&id);
        if found.is_none() {
            let finding = self.findings.error(&item.span, format!("there is no node `{id}`"));
            if id.contains(',') {
                finding.hint(format!("write a list: [{id}]"));
            }
            finding.suggest(&id, self.ids.all());
        }
        found
    }

    /// Reads an id, and gives the nodes with which its work begins.
    pub(super) fn first_nodes_named(&mut self, item: &Item) -> Option<Vec<SpecIndex>> {
        let node = self.node_named(item)?;
        let id = self.text(item)?;
        match self.ids.group(&id) {
            Some(group) => Some(group.first_nodes.clone()),
            None => Some(vec![node]),
        }
    }
}
