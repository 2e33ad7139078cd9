//! The nodes that a file stands for: a pattern becomes its steps, and a `foreach` gains a node that gathers its results.

use std::borrow::Cow;
use std::ops::Range;

use super::load::Loader;
use super::patterns::Wiring;
use crate::document::{Entry, Item, Map, Read};
use crate::model::NodeIndex;

pub(super) struct Part<'a> {
    pub(super) id: String,
    pub(super) entry: Cow<'a, Entry>,
    pub(super) role: Role,
}

pub(super) enum Role {
    Whole,
    Step(Box<Wiring>),
    /// It has the entry of the `foreach` node before it.
    Gather,
}

/// What an id in the file stands for, where that is several nodes.
pub(super) struct Group {
    /// Where a loop comes back to.
    entries: Range<NodeIndex>,
    /// What dependents wait for, and references read.
    result: NodeIndex,
}

impl Loader<'_> {
    pub(super) fn outline<'e>(&mut self, entries: &'e Map) -> Vec<Part<'e>> {
        let mut parts = Vec::with_capacity(entries.len());
        for (id, entry) in entries {
            let (first, whole) = (parts.len(), |id, role| Part { id, entry: Cow::Borrowed(entry), role });
            match entry.item.get("pattern").and_then(|_| self.expand_pattern(id, entry, first)) {
                Some(steps) => {
                    let entries = steps
                        .iter()
                        .take_while(|step| matches!(&step.role, Role::Step(wiring) if wiring.is_first()))
                        .count();
                    self.groups
                        .insert(id.clone(), Group { entries: first..first + entries, result: first + steps.len() - 1 });
                    parts.extend(steps);
                }
                None if entry.item.get("foreach").is_some() => {
                    self.groups.insert(id.clone(), Group { entries: first..first + 1, result: first + 1 });
                    parts.extend([whole(id.clone(), Role::Whole), whole(format!("{id}::aggregate"), Role::Gather)]);
                }
                None => parts.push(whole(id.clone(), Role::Whole)),
            }
            if parts.len() > self.limits.nodes {
                let message = format!("there are more nodes than the limit of {}", self.limits.nodes);
                self.findings.error(&entry.key_span, message).hint("raise `limits.nodes` in config.yaml");
                return Vec::new();
            }
        }
        for part in &parts {
            let declared =
                self.list(part.entry.item.get("outputs")).iter().filter_map(|item| self.text(item)).collect();
            if self.outputs.insert(part.id.clone(), declared).is_some() {
                self.findings
                    .error(&part.entry.key_span, format!("there are two nodes `{}`", part.id))
                    .hint("rename one");
                return Vec::new();
            }
        }
        parts
    }

    /// The node whose output an id means.
    pub(super) fn index_of(&self, id: &str) -> Option<NodeIndex> {
        self.groups.get(id).map(|group| group.result).or_else(|| self.outputs.get_index_of(id))
    }

    pub(super) fn node_named(&mut self, item: &Item) -> Option<NodeIndex> {
        let id = self.text(item)?;
        let found = self.index_of(&id);
        if found.is_none() {
            let finding = self.findings.error(&item.span, format!("there is no node `{id}`"));
            if id.contains(',') {
                finding.hint(format!("write a list: [{id}]"));
            }
            finding.suggest(&id, self.outputs.keys().chain(self.groups.keys()).map(String::as_str));
        }
        found
    }

    /// The nodes with which an id's work begins.
    pub(super) fn entries_of(&mut self, item: &Item) -> Option<Range<NodeIndex>> {
        let (node, id) = (self.node_named(item)?, self.text(item)?);
        Some(self.groups.get(&id).map_or(node..node + 1, |group| group.entries.clone()))
    }
}
