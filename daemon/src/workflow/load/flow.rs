//! Reads a node's `back_edge` and its `foreach`.

use super::loader::Loader;
use super::raw_node::RawRole;
use crate::document::{Fields, Item, Read};
use crate::model::SpecIndex;
use crate::workflow::format::{self, keys_of};
use crate::workflow::reference::Step;
use crate::workflow::{BackEdge, FanOut, OnItemFailure, OnLimit, Reference};

const DEFAULT_MAX_REPEATS: u32 = 5;
const DEFAULT_MAX_ITEMS: u32 = 100;
const ON_LIMIT: &[(&str, OnLimit)] = &[("fail", OnLimit::Fail), ("continue", OnLimit::Continue)];
const ON_ITEM_FAILURE: &[(&str, OnItemFailure)] =
    &[("fail", OnItemFailure::Fail), ("continue", OnItemFailure::Continue), ("fail_fast", OnItemFailure::FailFast)];

impl Loader<'_> {
    /// The edge's `body` is left empty, for `close_loops` to fill in.
    pub(super) fn back_edge(&mut self, item: &Item) -> Option<BackEdge> {
        let fields = self.fields(item, &keys_of::<format::BackEdge>())?;
        let max_repeats = fields.get("max_iterations").and_then(|item| self.whole_number(item, 1));
        let on_limit = fields.get("on_limit").and_then(|item| self.choice(item, ON_LIMIT));
        let targets = self.required(fields, "target").and_then(|item| self.first_nodes_named(item));
        let when = self.required(fields, "when").and_then(|item| self.condition(item));
        Some(BackEdge {
            targets: targets?,
            when: when?,
            max_repeats: max_repeats.unwrap_or(DEFAULT_MAX_REPEATS),
            on_limit: on_limit.unwrap_or(OnLimit::Fail),
            body: Vec::new(),
        })
    }

    /// The keys that go with `foreach` are checked even on a node that has no `foreach`.
    pub(super) fn fan_out(&mut self, node: Fields, index: SpecIndex, role: &RawRole) -> Option<FanOut> {
        let max_items = node.get("max_items").and_then(|item| self.whole_number(item, 1));
        let max_parallel = node.get("max_parallel").and_then(|item| self.whole_number(item, 1));
        let on_failure = node.get("on_item_failure").and_then(|item| self.choice(item, ON_ITEM_FAILURE));
        let key_path = node.get("item_key").and_then(|item| self.item_key_path(item));

        let RawRole::Splitter { gatherer } = *role else { return None };
        let foreach = node.get("foreach")?;
        let source = self.node_named(foreach)?;
        if source == gatherer {
            self.findings.error(&foreach.span, "a node cannot run for each item of its own output");
            return None;
        }
        Some(FanOut {
            gatherer,
            source,
            is_source_read: false,
            max_items: max_items.unwrap_or(DEFAULT_MAX_ITEMS) as usize,
            max_parallel: max_parallel.map(|limit| limit as usize),
            item_key: key_path.map(|path| Reference { path, ..Reference::to(index) }),
            on_failure: on_failure.unwrap_or(OnItemFailure::Fail),
        })
    }

    fn item_key_path(&mut self, item: &Item) -> Option<Vec<Step>> {
        self.scalar(item, "a path, such as `$.id`", |text| {
            let keys = text.trim_start_matches('$').split('.').filter(|key| !key.is_empty());
            Some(keys.map(|key| Step::Field(key.into())).collect())
        })
    }
}
