//! Spans as they were received, and how a column of the table in `conventions.rs` is looked up in one.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::conventions::{CONVENTIONS, Convention, EventMeaning, Kind, Names, kind_named};
use crate::model::{Json, Timestamp};

pub(super) const TRACE_ID_BYTES: usize = 16;
pub(super) const SPAN_ID_BYTES: usize = 8;
/// How deep an indexed attribute's name may lead.
const MAX_DEPTH: usize = 16;
/// A larger number is no count or price, and sums of it could overflow.
const MAX_AMOUNT: f64 = 1e12;

pub(super) type Attributes = BTreeMap<String, Value>;
/// Picks one column of the table of conventions.
pub(super) type Column = fn(&Convention) -> Names;

#[derive(Default)]
pub(crate) struct Trace {
    pub(crate) id: String,
    pub(crate) spans: Vec<Span>,
    pub(crate) logs: Vec<LogRecord>,
}

pub(crate) struct Span {
    pub(crate) id: String,
    pub(crate) parent: Option<String>,
    pub(super) has_remote_parent: bool,
    pub(super) name: String,
    pub(super) service: Option<String>,
    /// The name of the library that made the span.
    pub(super) scope: String,
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
    /// If the span's status is an error: its message, which may be empty.
    pub(super) error: Option<String>,
    pub(super) attributes: Attributes,
    /// How many more attributes it had, which the sender's limit cut off.
    pub(super) dropped_attribute_count: u64,
    pub(super) events: Vec<SpanEvent>,
    /// Whether calls under it are billed already, in the run that holds an earlier part of the trace.
    pub(crate) has_calls_in_earlier_run: bool,
    /// Its size as JSON.
    pub(crate) bytes: usize,
}

pub(super) struct SpanEvent {
    pub(super) meaning: EventMeaning,
    pub(super) at: Timestamp,
    /// Its attributes and, for a log record, the fields of its body.
    pub(super) fields: Attributes,
}

/// An event of a span that was sent apart from it.
pub(crate) struct LogRecord {
    pub(crate) id: LogId,
    pub(crate) span: String,
    pub(super) event: SpanEvent,
    /// Its size as JSON.
    pub(crate) bytes: usize,
}

/// What tells a record that is sent again from one that is only alike. Two messages of a prompt may have the same text
/// and the same time, but they then come in one request.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct LogId {
    pub(super) hash: blake3::Hash,
    /// It is the first, the second and so on with this hash in its request.
    pub(super) occurrence: usize,
}

impl Span {
    /// Whether the span is the first that its own process has in the trace.
    pub(crate) fn is_local_root(&self) -> bool {
        self.parent.is_none() || self.has_remote_parent || self.values(|it| it.is_root).any(|flag| *flag == true)
    }

    pub(super) fn kind(&self) -> Kind {
        if let Some(name) = self.text(|it| it.kind) {
            kind_named(&name)
        } else if self.model().is_some() {
            Kind::Model
        } else if self.text(|it| it.tool_name).is_some() {
            Kind::Tool
        } else {
            Kind::Other
        }
    }

    pub(super) fn model(&self) -> Option<String> {
        self.text(|it| it.requested_model).or_else(|| self.text(|it| it.served_model))
    }

    /// Why the span failed, if it did.
    pub(super) fn failure(&self) -> Option<String> {
        let is_at_error_level = self.text(|it| it.level).is_some_and(|level| level == "ERROR");
        if self.error.is_none() && !is_at_error_level {
            return None;
        }
        let status_message = self.error.clone().filter(|message| !message.is_empty());
        let exception = self.exceptions().last().map(SpanEvent::exception_summary);
        let message = status_message.or(exception).or_else(|| self.text(|it| it.error));
        Some(message.unwrap_or_else(|| "the span's status is an error".to_owned()))
    }

    pub(super) fn exceptions(&self) -> impl Iterator<Item = &SpanEvent> {
        self.events.iter().filter(|event| event.meaning == EventMeaning::Exception)
    }

    /// Each value that the span has under a name in the column, in the order of the table.
    pub(super) fn values(&self, column: Column) -> impl Iterator<Item = Cow<'_, Value>> {
        let names = CONVENTIONS.iter().flat_map(column);
        names.filter_map(|name| self.value_named(name)).filter(|value| !value.is_null() && **value != "")
    }

    /// The first value that is text, or a list that starts with text.
    pub(super) fn text(&self, column: Column) -> Option<String> {
        self.values(column).find_map(|value| value.get(0).unwrap_or(&value).as_str().map(String::from))
    }

    pub(super) fn amounts(&self, column: Column) -> impl Iterator<Item = f64> {
        self.values(column).filter_map(|value| amount_in(&value))
    }

    fn value_named(&self, name: &str) -> Option<Cow<'_, Value>> {
        let Some(slash) = name.find('/') else {
            return match name.strip_suffix('*') {
                Some(prefix) => self.indexed_list(prefix).map(Cow::Owned),
                None => self.attributes.get(name).map(Cow::Borrowed),
            };
        };
        let (attribute, pointer) = name.split_at(slash);
        let json = decoded(self.attributes.get(attribute)?);
        let Some(prefix) = pointer[1..].strip_suffix('*') else {
            return json.pointer(pointer).cloned().map(Cow::Owned);
        };
        let fields = json.as_object()?.iter().filter(|(key, _)| key.starts_with(prefix));
        Some(Cow::Owned(fields.map(|(key, value)| (key.clone(), value.clone())).collect()))
    }

    /// The list that indexed attributes, such as `gen_ai.prompt.0.tool_calls.1.name`, spell out.
    fn indexed_list(&self, prefix: &str) -> Option<Value> {
        let mut list = Value::Null;
        for (name, value) in self.attributes.range(prefix.to_owned()..) {
            let Some(path) = name.strip_prefix(prefix) else { break };
            if !path.starts_with(|first: char| first.is_ascii_digit()) {
                continue;
            }
            let mut place = &mut list;
            for step in path.splitn(MAX_DEPTH, '.') {
                if !place.is_object() {
                    *place = Value::Object(Map::new());
                }
                place = &mut place[step];
            }
            *place = value.clone();
        }
        if list.is_null() { None } else { Some(with_lists(list)) }
    }
}

impl SpanEvent {
    pub(super) fn text(&self, field: &str) -> Option<&str> {
        self.fields.get(field)?.as_str().filter(|text| !text.is_empty())
    }

    /// Such as `ValueError: no such bird`.
    pub(super) fn exception_summary(&self) -> String {
        let parts = [self.text("exception.type"), self.text("exception.message")];
        parts.into_iter().flatten().collect::<Vec<_>>().join(": ")
    }
}

/// A number that is not negative, written as a number or as text.
pub(super) fn amount_in(value: &Value) -> Option<f64> {
    let number = match value.as_str() {
        Some(digits) => digits.parse().ok()?,
        None => value.as_f64()?,
    };
    if (0.0..=MAX_AMOUNT).contains(&number) { Some(number) } else { None }
}

/// Text that holds a JSON object or list, as that JSON. Anything else stays as it is.
pub(super) fn decoded(value: &Value) -> Cow<'_, Value> {
    if let Value::String(text) = value
        && text.trim_start().starts_with(['{', '['])
        && let Ok(json) = parsed(text)
    {
        return Cow::Owned(json);
    }
    Cow::Borrowed(value)
}

/// JavaScript that cuts a text short can leave half a surrogate pair, which is read as U+FFFD.
pub(super) fn parsed(json: &str) -> serde_json::Result<Value> {
    serde_json::from_str(json).or_else(|_| serde_json::from_str(&Json::parse(json.to_owned())?.without_half_pairs()))
}

/// Turns each object whose keys are all indexes into a list.
fn with_lists(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    let is_list = !fields.is_empty() && fields.keys().all(|key| key.parse::<u64>().is_ok());
    let fields = fields.into_iter().map(|(key, value)| (key, with_lists(value)));
    if !is_list {
        return fields.collect();
    }
    let by_index: BTreeMap<_, _> = fields.map(|(key, value)| (key.parse::<u64>().ok(), value)).collect();
    by_index.into_values().collect()
}
