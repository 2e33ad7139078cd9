//! Reads OTLP, as protobuf or as JSON. Protobuf is turned into JSON first, so that one reader serves both.
//!
//! Spans are parsed one at a time, so that a trace with too many is refused before the rest takes time and memory.

use std::collections::{BTreeMap, HashMap};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::SpanFlags;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::conventions::meaning_of_event;
use super::spans::{Attributes, LogId, LogRecord, SPAN_ID_BYTES, Span, SpanEvent, TRACE_ID_BYTES, Trace, parsed};
use crate::model::{Timestamp, hex};

/// JSON says itself whether it holds spans or log records. Protobuf does not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    TracesProtobuf,
    LogsProtobuf,
}

#[derive(Debug)]
pub(crate) enum Unreadable {
    Malformed(String),
    TooManySpans,
}

impl<E: std::error::Error> From<E> for Unreadable {
    fn from(cause: E) -> Self {
        Self::Malformed(cause.to_string())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with `resourceSpans`")]
struct Document<'a> {
    #[serde(borrow)]
    resource_spans: Option<Vec<Resource<'a>>>,
    #[serde(borrow)]
    resource_logs: Option<Vec<Resource<'a>>>,
}

/// The spans, or the log records, of one service.
#[derive(Deserialize)]
struct Resource<'a> {
    #[serde(borrow)]
    resource: Option<&'a RawValue>,
    #[serde(borrow, rename = "scopeSpans", alias = "scopeLogs")]
    scopes: Option<Vec<Scope<'a>>>,
}

/// The spans, or the log records, of one library.
#[derive(Deserialize)]
struct Scope<'a> {
    #[serde(default)]
    scope: Value,
    #[serde(borrow, rename = "spans", alias = "logRecords")]
    items: Option<Vec<&'a RawValue>>,
}

/// The traces are in the order of their ids. One may have log records and no spans.
pub(crate) fn read_traces(bytes: &[u8], format: Format, max_spans: usize) -> Result<Vec<Trace>, Unreadable> {
    let text = match format {
        Format::Json => encoding_rs::UTF_8.decode(bytes).0,
        Format::TracesProtobuf => protobuf_as_json::<ExportTraceServiceRequest>(bytes)?.into(),
        Format::LogsProtobuf => protobuf_as_json::<ExportLogsServiceRequest>(bytes)?.into(),
    };
    let mut reader = Reader { traces: BTreeMap::new(), max_spans };
    // There may be several documents, one after another, as a collector's file exporter writes them.
    for document in serde_json::Deserializer::from_str(&text).into_iter() {
        let Document { resource_spans, resource_logs } = document?;
        for resource in resource_spans.into_iter().flatten() {
            reader.add_spans(resource)?;
        }
        for resource in resource_logs.into_iter().flatten() {
            reader.add_logs(resource)?;
        }
    }
    Ok(reader.traces.into_values().collect())
}

fn protobuf_as_json<M: prost::Message + Default + Serialize>(bytes: &[u8]) -> Result<String, Unreadable> {
    Ok(serde_json::to_string(&M::decode(bytes)?)?)
}

struct Reader {
    traces: BTreeMap<String, Trace>,
    max_spans: usize,
}

impl Reader {
    fn add_spans(&mut self, resource: Resource) -> Result<(), Unreadable> {
        let max_spans = self.max_spans;
        let about_resource = attributes_of(&parsed(resource.resource.map_or("null", RawValue::get))?);
        let service = about_resource.get("service.name").and_then(Value::as_str);
        for Scope { scope, items } in resource.scopes.into_iter().flatten() {
            let scope_name = non_empty_text(&scope["name"]).unwrap_or("unknown");
            for item in items.into_iter().flatten() {
                let span = parsed(item.get())?;
                let (Some(trace), Some(span)) = (self.trace_of(&span), span_of(&span, scope_name, service)) else {
                    return Err(Unreadable::Malformed("a span has no valid traceId or spanId".to_owned()));
                };
                if trace.spans.len() == max_spans {
                    return Err(Unreadable::TooManySpans);
                }
                trace.spans.push(Span { bytes: item.get().len(), ..span });
            }
        }
        Ok(())
    }

    /// Keeps only the records that belong to a span, and that some convention gives a meaning.
    fn add_logs(&mut self, resource: Resource) -> Result<(), Unreadable> {
        let mut occurrences = HashMap::new();
        for item in resource.scopes.into_iter().flatten().filter_map(|scope| scope.items).flatten() {
            let record = parsed(item.get())?;
            if let Some(span) = id_of(&record["spanId"], SPAN_ID_BYTES)
                && let Some(event) = event_of(&record)
                && let Some(trace) = self.trace_of(&record)
            {
                let hash = blake3::hash(item.get().as_bytes());
                let occurrence = *occurrences.entry(hash).and_modify(|count| *count += 1).or_insert(1);
                trace.logs.push(LogRecord { id: LogId { hash, occurrence }, span, event, bytes: item.get().len() });
            }
        }
        Ok(())
    }

    fn trace_of(&mut self, span_or_record: &Value) -> Option<&mut Trace> {
        let id = id_of(&span_or_record["traceId"], TRACE_ID_BYTES)?;
        Some(self.traces.entry(id.clone()).or_insert_with(|| Trace { id, ..Trace::default() }))
    }
}

fn span_of(span: &Value, scope: &str, service: Option<&str>) -> Option<Span> {
    let status = &span["status"];
    let has_failed = status["code"] == StatusCode::Error as i32 || status["code"] == StatusCode::Error.as_str_name();
    let (start, end) = (time_of(&span["startTimeUnixNano"]), time_of(&span["endTimeUnixNano"]));
    // One span without a start would date the whole run to 1970.
    let start = if start == Timestamp(0) { end } else { start };
    Some(Span {
        id: id_of(&span["spanId"], SPAN_ID_BYTES)?,
        parent: id_of(&span["parentSpanId"], SPAN_ID_BYTES),
        has_remote_parent: has_remote_parent(span),
        name: span["name"].as_str().unwrap_or("").to_owned(),
        service: service.map(String::from),
        scope: scope.to_owned(),
        start,
        end: end.max(start),
        error: if has_failed { Some(status["message"].as_str().unwrap_or("").to_owned()) } else { None },
        attributes: attributes_of(span),
        dropped_attribute_count: integer_of(&span["droppedAttributesCount"]),
        events: list(span, "events").iter().filter_map(event_of).collect(),
        has_calls_in_earlier_run: false,
        bytes: 0,
    })
}

/// Older SDKs set no flags. There, a span that serves a request or a message is taken to have come from elsewhere.
fn has_remote_parent(span: &Value) -> bool {
    let has_flag = |flag: SpanFlags| integer_of(&span["flags"]) & flag as u64 != 0;
    if has_flag(SpanFlags::ContextHasIsRemoteMask) {
        return has_flag(SpanFlags::ContextIsRemoteMask);
    }
    let is_kind = |kind: SpanKind| span["kind"] == kind as i32 || span["kind"] == kind.as_str_name();
    is_kind(SpanKind::Server) || is_kind(SpanKind::Consumer)
}

/// Reads a span's event or a log record. `None` if no convention has its name.
fn event_of(event: &Value) -> Option<SpanEvent> {
    let mut fields = attributes_of(event);
    let body = match unwrapped(&event["body"]) {
        Value::String(text) => parsed(&text).unwrap_or_default(),
        body @ (Value::Null | Value::Bool(_) | Value::Number(_) | Value::Array(_) | Value::Object(_)) => body,
    };
    if let Value::Object(body) = body {
        fields.extend(body);
    }
    let names = [event.get("eventName"), event.get("name"), fields.get("event.name")];
    let meaning = meaning_of_event(names.into_iter().flatten().find_map(non_empty_text)?)?;
    let at = match time_of(&event["timeUnixNano"]) {
        Timestamp(0) => time_of(&event["observedTimeUnixNano"]),
        at => at,
    };
    Some(SpanEvent { meaning, at, fields })
}

/// An id in hex. OTLP/JSON writes ids in hex, and protobuf's own JSON mapping in base64. All zeros means none.
fn id_of(id: &Value, length_in_bytes: usize) -> Option<String> {
    let written = non_empty_text(id)?;
    let id = match BASE64.decode(written) {
        Ok(decoded) if decoded.len() == length_in_bytes => hex(&decoded),
        Ok(_) | Err(_) => written.to_lowercase(),
    };
    if id.bytes().all(|digit| digit == b'0') { None } else { Some(id) }
}

fn time_of(nanoseconds: &Value) -> Timestamp {
    Timestamp((integer_of(nanoseconds) / 1000) as i64)
}

/// Protobuf's JSON may write an integer as a number or as text, and with an exponent. One that is left out is 0.
fn integer_of(value: &Value) -> u64 {
    let number = value.as_str().and_then(|text| text.parse().ok()).or_else(|| value.as_number().cloned());
    number.and_then(|number| number.as_u64().or(number.as_f64().map(|float| float as u64))).unwrap_or(0)
}

fn attributes_of(holder: &Value) -> Attributes {
    list(holder, "attributes").iter().filter_map(key_and_value).collect()
}

fn key_and_value(pair: &Value) -> Option<(String, Value)> {
    let key = pair["key"].as_str()?;
    Some((key.to_owned(), unwrapped(&pair["value"])))
}

/// OTLP wraps each value in an object whose one key names its type, as in `{"intValue": "7"}`.
fn unwrapped(wrapper: &Value) -> Value {
    let mut fields = wrapper.as_object().into_iter().flatten();
    let Some((kind, value)) = fields.find(|(key, value)| key.ends_with("Value") && !value.is_null()) else {
        return Value::Null;
    };
    match kind.as_str() {
        "intValue" if let Value::String(digits) = value => digits.parse::<i64>().map_or(Value::Null, Value::from),
        "arrayValue" => list(value, "values").iter().map(unwrapped).collect(),
        "kvlistValue" => list(value, "values").iter().filter_map(key_and_value).collect(),
        _ => value.clone(),
    }
}

/// The items of an array in an object. Anything but an array has none.
fn list<'a>(holder: &'a Value, key: &str) -> &'a [Value] {
    holder[key].as_array().map_or(&[], Vec::as_slice)
}

fn non_empty_text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}
