//! The nodes that a file stands for: a pattern becomes its steps, and a `foreach` gains a node that gathers its results.

use std::borrow::Cow;

use super::load::Loader;
use super::patterns::Wiring;
use crate::document::{Entry, Item, Map, Read};
use crate::model::{BySpec, IndexRange, SpecIndex};

pub(super) struct Part<'a> {
    pub(super) id: String,
    pub(super) entry: Cow<'a, Entry>,
    pub(super) role: Role,
}

pub(super) enum Role {
    Whole,
    Step(Box<Wiring>),
    /// The first of the two parts of a `foreach`, which share its entry.
    Split {
        gatherer: SpecIndex,
    },
    Gather {
        splitter: SpecIndex,
    },
}

/// What an id in the file stands for, where that is several nodes.
pub(super) struct Group {
    /// Where a loop comes back to.
    entries: Vec<SpecIndex>,
    /// What dependents wait for, and references read.
    result: SpecIndex,
}

impl Loader<'_> {
    pub(super) fn outline<'e>(&mut self, entries: &'e Map) -> BySpec<Part<'e>> {
        let mut parts = BySpec::with_capacity(entries.len());
        for (id, entry) in entries {
            let first = parts.next_key();
            let whole = |id, role| Part { id, entry: Cow::Borrowed(entry), role };
            match entry.item.get("pattern").and_then(|_| self.expand_pattern(id, entry, first)) {
                Some(steps) => {
                    parts.extend(steps);
                    let all = (first..parts.next_key()).indexes();
                    let is_entry =
                        |&step: &SpecIndex| matches!(&parts[step].role, Role::Step(wiring) if wiring.is_first());
                    let entries = all.clone().take_while(is_entry).collect();
                    self.groups.insert(id.clone(), Group { entries, result: all.last().unwrap_or(first) });
                }
                None if entry.item.get("foreach").is_some() => {
                    let gatherer = SpecIndex::from(parts.len() + 1);
                    parts.push(whole(id.clone(), Role::Split { gatherer }));
                    parts.push(whole(format!("{id}::aggregate"), Role::Gather { splitter: first }));
                    self.groups.insert(id.clone(), Group { entries: vec![first], result: gatherer });
                }
                None => parts.push(whole(id.clone(), Role::Whole)),
            }
            if parts.len() > self.limits.nodes {
                let message = format!("there are more nodes than the limit of {}", self.limits.nodes);
                self.findings.error(&entry.key_span, message).hint("raise `limits.nodes` in config.yaml");
                return BySpec::new();
            }
        }
        for part in &parts {
            let declared =
                self.list(part.entry.item.get("outputs")).iter().filter_map(|item| self.text(item)).collect();
            if self.outputs.insert(part.id.clone(), declared).is_some() {
                self.findings
                    .error(&part.entry.key_span, format!("there are two nodes `{}`", part.id))
                    .hint("rename one");
                return BySpec::new();
            }
        }
        parts
    }

    /// The node whose output an id means.
    pub(super) fn index_of(&self, id: &str) -> Option<SpecIndex> {
        self.groups.get(id).map(|group| group.result).or_else(|| self.outputs.get_index_of(id).map(SpecIndex::from))
    }

    pub(super) fn node_named(&mut self, item: &Item) -> Option<SpecIndex> {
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
    pub(super) fn entries_of(&mut self, item: &Item) -> Option<Vec<SpecIndex>> {
        let (node, id) = (self.node_named(item)?, self.text(item)?);
        Some(self.groups.get(&id).map_or_else(|| vec![node], |group| group.entries.clone()))
    }
}
