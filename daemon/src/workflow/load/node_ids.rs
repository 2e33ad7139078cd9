//! The ids by which a workflow's text may name its nodes, and the outputs that each node declares.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::model::SpecIndex;

#[derive(Default)]
pub(super) struct NodeIds {
    /// Each node's declared outputs, by its id. A node's position here is its `SpecIndex`.
    outputs: IndexMap<String, Vec<String>>,
    groups: BTreeMap<String, Group>,
}

/// The several nodes that one id in the file stands for, if it has a `pattern` or a `foreach`.
pub(super) struct Group {
    /// The nodes with which the group's work begins, and to which a loop comes back.
    pub(super) first_nodes: Vec<SpecIndex>,
    /// The node that dependents wait for, and that references read.
    pub(super) result: SpecIndex,
}

impl NodeIds {
    /// Nodes must be added in the order of their indexes.
    pub(super) fn add_node(&mut self, id: String, outputs: Vec<String>) {
        self.outputs.insert(id, outputs);
    }

    pub(super) fn add_group(&mut self, id: String, group: Group) {
        self.groups.insert(id, group);
    }

    pub(super) fn has_node(&self, id: &str) -> bool {
        self.outputs.contains_key(id)
    }

    /// The node whose output an id means.
    pub(super) fn result_of(&self, id: &str) -> Option<SpecIndex> {
        match self.groups.get(id) {
            Some(group) => Some(group.result),
            None => self.outputs.get_index_of(id).map(SpecIndex::from),
        }
    }

    pub(super) fn group(&self, id: &str) -> Option<&Group> {
        self.groups.get(id)
    }

    pub(super) fn id_of(&self, node: SpecIndex) -> Option<&str> {
        let (id, _) = self.outputs.get_index(node.into())?;
        Some(id)
    }

    pub(super) fn outputs_of(&self, node: SpecIndex) -> &[String] {
        &self.outputs[usize::from(node)]
    }

    /// The ids of all nodes, and then of all groups.
    pub(super) fn all(&self) -> impl Iterator<Item = &str> {
        self.outputs.keys().chain(self.groups.keys()).map(String::as_str)
    }
}
