//! Reads a node's `back_edge` and its `foreach`.

use super::loader::Loader;
use super::placeholder::Place;
use super::raw_node::RawRole;
use crate::document::{Fields, Item, Read};
use crate::model::{Json, SpecIndex};
use crate::workflow::format::{self, keys_of};
use crate::workflow::reference::{Source, Step};
use crate::workflow::template::Segment;
use crate::workflow::{BackEdge, FanOut, InputValue, List, OnItemFailure, OnLimit, Reference};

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
        let list = self.list_of_items(foreach)?;
        if list.source() == Some(gatherer) {
            self.findings.error(&foreach.span, "a node cannot run for each item of its own output");
            return None;
        }
        // The default guards against a list that a model has made up, and not against one that a person has given.
        let default_max = if let List::Given(_) = list { u32::MAX } else { DEFAULT_MAX_ITEMS };
        Some(FanOut {
            gatherer,
            list,
            is_source_read: false,
            item_when: None,
            max_items: max_items.unwrap_or(default_max) as usize,
            max_parallel: max_parallel.map(|limit| limit as usize),
            item_key: key_path.map(|path| Reference { path, ..Reference::to(index) }),
            on_failure: on_failure.unwrap_or(OnItemFailure::Fail),
        })
    }

    fn list_of_items(&mut self, item: &Item) -> Option<List> {
        if item.as_written().is_some_and(|written| !written.contains("${")) {
            return self.node_named(item).map(List::OutputOf);
        }
        let unset_before = self.unset_count;
        let value = self.input_value(item, Place::Input);
        if let InputValue::Text(template) = &value
            && let [Segment::Reference(reference)] = &template.segments[..]
            && reference.source == Source::Output
        {
            return Some(List::Referenced(reference.clone()));
        }
        let mut references = Vec::new();
        value.collect_references(&mut references);
        let given = value.render_without_references();
        if references.is_empty() {
            // A variable may hold a node's id, or a list as its text. An input that is left out has no items.
            if let Some(node) = self.ids.result_of(&given.text()) {
                return Some(List::OutputOf(node));
            }
            let list = Json::or_text(given.text().into_owned());
            if list.is_list() {
                return Some(List::Given(list));
            }
            if given.is_null() || self.unset_count > unset_before {
                return Some(List::Given(Json::of(&[(); 0])));
            }
        }
        self.findings.error(&item.span, "`foreach` needs a list").hint(
            "name a node, one reference such as `${rows.result.items}`, or an input of type table, files or json",
        );
        None
    }

    fn item_key_path(&mut self, item: &Item) -> Option<Vec<Step>> {
        self.scalar(item, "a path, such as `$.id`", |text| {
            let keys = text.trim_start_matches('$').split('.').filter(|key| !key.is_empty());
            Some(keys.map(|key| Step::Field(key.into())).collect())
        })
    }
}
