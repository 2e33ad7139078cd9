//! Puts together what the spans of a trace know of each tool call.
//!
//! The span in which a model asks for a call ends before there is a result. The result is in the prompt of the model's
//! next span, and in the tool's own span if there is one, which alone knows how long it took and whether it failed.
//! Calls are matched by their ids, or by their arguments where a span has no id. Some providers use an id again, so a
//! call with the same arguments too comes first, and of several the nearest in time.

use std::collections::HashMap;

use super::conversation::{Conversation, Stage, ToolUse};
use crate::model::ToolCall;

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Exact { name: String, id: String, json: String },
    Id { name: String, id: String },
    Arguments { name: String, json: String },
}

/// Where a call is listed: the position of the span, and the call's own among those of the span.
#[derive(Clone, Copy)]
struct Place {
    span: usize,
    index: usize,
}

/// The calls at some stages, with the places of each in the order of their spans.
struct Index(HashMap<Key, Vec<Place>>);

/// The conversations are in the order in which their spans started.
pub(super) fn fill_in_results(conversations: &mut [Conversation]) {
    let executed = Index::of(conversations, &[Stage::Executed]);
    let reported = Index::of(conversations, &[Stage::Reported, Stage::ResultOnly]);
    for place in places_in(conversations) {
        let ToolUse { call, stage } = &conversations[place.span].tool_uses[place.index];
        let (execution, report) = match stage {
            Stage::Requested => (executed.first_after(place, call), reported.first_after(place, call)),
            Stage::Reported => (executed.nearest_before(place, call), Some(place)),
            Stage::Executed | Stage::ResultOnly => continue,
        };
        let call_at = |place: Place| &conversations[place.span].tool_uses[place.index].call;
        let Some(result) = report.or(execution).map(|place| call_at(place).result.clone()) else { continue };
        let is_error = report.into_iter().chain(execution).any(|place| call_at(place).is_error);
        let latency_ms = execution.map_or(0, |place| call_at(place).latency_ms);
        let call = &mut conversations[place.span].tool_uses[place.index].call;
        (call.result, call.is_error, call.latency_ms) = (result, is_error, latency_ms);
    }
}

fn places_in(conversations: &[Conversation]) -> Vec<Place> {
    let mut places = Vec::new();
    for (span, conversation) in conversations.iter().enumerate() {
        places.extend((0..conversation.tool_uses.len()).map(|index| Place { span, index }));
    }
    places
}

impl Index {
    fn of(conversations: &[Conversation], wanted: &[Stage]) -> Self {
        let mut places: HashMap<_, Vec<_>> = HashMap::new();
        for place in places_in(conversations) {
            let ToolUse { call, stage } = &conversations[place.span].tool_uses[place.index];
            if wanted.contains(stage) {
                let key = if call.id.is_empty() { Key::by_arguments(call) } else { Key::by_id(call) };
                places.entry(key).or_default().push(place);
                places.entry(Key::exact(call)).or_default().push(place);
            }
        }
        Self(places)
    }

    fn first_after(&self, place: Place, call: &ToolCall) -> Option<Place> {
        self.split_at(place, call).find_map(|(_, after)| after.first().copied())
    }

    /// An agent's span starts before those of the tools that it reports, so a later span serves if no earlier one does.
    fn nearest_before(&self, place: Place, call: &ToolCall) -> Option<Place> {
        let (before, after) = self.split_at(place, call).next()?;
        before.last().or(after.first()).copied()
    }

    /// The places of a call up to a span, and those after it, under each of its keys. The surest key comes first.
    fn split_at(&self, place: Place, call: &ToolCall) -> impl Iterator<Item = (&[Place], &[Place])> {
        let nameless = Key::Id { name: String::new(), id: call.id.clone() };
        let keys = [Key::exact(call), Key::by_id(call), nameless, Key::by_arguments(call)];
        let lists = keys.into_iter().filter_map(|key| self.0.get(&key));
        lists.map(move |places| places.split_at(places.partition_point(|other| other.span <= place.span)))
    }
}

impl Key {
    fn by_id(call: &ToolCall) -> Self {
        Self::Id { name: call.name.clone(), id: call.id.clone() }
    }

    fn by_arguments(call: &ToolCall) -> Self {
        Self::Arguments { name: call.name.clone(), json: sorted_arguments(call) }
    }

    fn exact(call: &ToolCall) -> Self {
        Self::Exact { name: call.name.clone(), id: call.id.clone(), json: sorted_arguments(call) }
    }
}

fn sorted_arguments(call: &ToolCall) -> String {
    let mut arguments: serde_json::Value = serde_json::from_str(call.arguments.raw()).unwrap_or_default();
    arguments.sort_all_objects();
    arguments.to_string()
}
