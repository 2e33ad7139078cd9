//! Reads OTLP, as protobuf or as JSON. Protobuf is turned into JSON first, so that one reader serves both.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use serde_json::Value;

use crate::model::{Timestamp, hex};

pub(super) const TRACE_ID_BYTES: usize = 16;
pub(super) const SPAN_ID_BYTES: usize = 8;

pub(crate) struct Span {
    pub(crate) trace: String,
    pub(crate) id: String,
    pub(crate) parent: Option<String>,
    pub(super) name: String,
    pub(super) service: Option<String>,
    /// The name of the library that made the span.
    pub(super) scope: String,
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
    pub(super) error: Option<String>,
    pub(super) attributes: BTreeMap<String, Value>,
}

pub(crate) fn read_spans(bytes: &[u8], is_json: bool) -> Result<Vec<Span>, String> {
    let documents = if is_json { json_documents(bytes)? } else { vec![protobuf_document(bytes)?] };
    let mut spans = Vec::new();
    for resource in documents.iter().flat_map(|document| list(document, "resourceSpans")) {
        let about_resource = attributes_of(&resource["resource"]);
        let service = about_resource.get("service.name").and_then(Value::as_str);
        for scope in list(resource, "scopeSpans") {
            let scope_name = non_empty_text(&scope["scope"]["name"]).unwrap_or("unknown");
            for span in list(scope, "spans") {
                spans.push(span_of(span, scope_name, service).ok_or("a span has no valid traceId or spanId")?);
            }
        }
    }
    Ok(spans)
}

/// JSON may hold several documents, one after another, as a collector's file exporter writes them.
fn json_documents(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let documents: serde_json::Result<_> = serde_json::Deserializer::from_str(&text).into_iter().collect();
    documents.map_err(|cause| cause.to_string())
}

fn protobuf_document(bytes: &[u8]) -> Result<Value, String> {
    let request = ExportTraceServiceRequest::decode(bytes).map_err(|cause| cause.to_string())?;
    serde_json::to_value(request).map_err(|cause| cause.to_string())
}

fn span_of(span: &Value, scope: &str, service: Option<&str>) -> Option<Span> {
    Some(Span {
        trace: id_of(&span["traceId"], TRACE_ID_BYTES)?,
        id: id_of(&span["spanId"], SPAN_ID_BYTES)?,
        parent: id_of(&span["parentSpanId"], SPAN_ID_BYTES),
        name: span["name"].as_str().unwrap_or("").to_owned(),
        service: service.map(String::from),
        scope: scope.to_owned(),
        start: time_of(&span["startTimeUnixNano"]),
        end: time_of(&span["endTimeUnixNano"]),
        error: error_of(&span["status"]),
        attributes: attributes_of(span),
    })
}

/// An id in hex. OTLP/JSON writes ids in hex, and protobuf's own JSON mapping in base64.
fn id_of(id: &Value, length_in_bytes: usize) -> Option<String> {
    let id = non_empty_text(id)?;
    if let Ok(decoded) = BASE64.decode(id)
        && decoded.len() == length_in_bytes
    {
        return Some(hex(&decoded));
    }
    Some(id.to_lowercase())
}

/// Reads nanoseconds, written as a number or as text.
fn time_of(time: &Value) -> Timestamp {
    let nanoseconds = match time.as_str() {
        Some(digits) => digits.parse().ok(),
        None => time.as_u64(),
    };
    Timestamp((nanoseconds.unwrap_or(0) / 1000) as i64)
}

fn error_of(status: &Value) -> Option<String> {
    let has_failed = status["code"] == 2 || status["code"] == "STATUS_CODE_ERROR";
    if !has_failed {
        return None;
    }
    Some(non_empty_text(&status["message"]).unwrap_or("the span's status is an error").to_owned())
}

fn attributes_of(holder: &Value) -> BTreeMap<String, Value> {
    list(holder, "attributes").iter().filter_map(key_and_value).collect()
}

fn key_and_value(pair: &Value) -> Option<(String, Value)> {
    let key = pair["key"].as_str()?;
    Some((key.to_owned(), unwrapped(&pair["value"])))
}

/// OTLP wraps each value in an object whose one key names its type, as in `{"intValue": "7"}`.
fn unwrapped(wrapper: &Value) -> Value {
    let Some((kind, value)) = wrapper.as_object().and_then(|fields| fields.iter().next()) else { return Value::Null };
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
