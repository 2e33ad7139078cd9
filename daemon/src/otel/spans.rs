//! Reads OTLP, as protobuf or as JSON.

use std::collections::BTreeMap;

use base64::Engine;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use serde_json::Value;

use crate::model::Timestamp;

pub(crate) struct Span {
    pub(crate) trace: String,
    pub(crate) id: String,
    pub(crate) parent: Option<String>,
    pub(super) name: String,
    pub(super) service: Option<String>,
    pub(super) scope: String,
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
    pub(super) error: Option<String>,
    pub(super) attributes: BTreeMap<String, Value>,
}

/// JSON may hold several documents, one after another, as a collector's file exporter writes them.
pub(crate) fn read_spans(bytes: &[u8], is_json: bool) -> Result<Vec<Span>, String> {
    let documents: Vec<Value> = if is_json {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        serde_json::Deserializer::from_str(&text)
            .into_iter()
            .collect::<Result<_, _>>()
            .map_err(|cause| cause.to_string())?
    } else {
        let request = ExportTraceServiceRequest::decode(bytes).map_err(|cause| cause.to_string())?;
        vec![serde_json::to_value(request).map_err(|cause| cause.to_string())?]
    };
    let mut spans = Vec::new();
    for resource in documents.iter().flat_map(|document| list(document, "resourceSpans")) {
        let service =
            attributes_of(&resource["resource"]).get("service.name").and_then(Value::as_str).map(String::from);
        for scope in list(resource, "scopeSpans") {
            let scope_name = scope["scope"]["name"].as_str().filter(|name| !name.is_empty()).unwrap_or("unknown");
            for span in list(scope, "spans") {
                spans.push(span_of(span, scope_name, service.clone()).ok_or("a span has no valid traceId or spanId")?);
            }
        }
    }
    Ok(spans)
}

fn list<'a>(holder: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    holder[key].as_array().into_iter().flatten()
}

fn span_of(span: &Value, scope: &str, service: Option<String>) -> Option<Span> {
    let time = |key| {
        let nanoseconds = span[key].as_u64().or_else(|| span[key].as_str()?.parse().ok());
        Timestamp((nanoseconds.unwrap_or(0) / 1000) as i64)
    };
    let status = &span["status"];
    let has_failed = status["code"] == 2 || status["code"] == "STATUS_CODE_ERROR";
    let said = status["message"].as_str().filter(|message| !message.is_empty());
    Some(Span {
        trace: id_of(&span["traceId"], 16)?,
        id: id_of(&span["spanId"], 8)?,
        parent: id_of(&span["parentSpanId"], 8),
        name: span["name"].as_str().unwrap_or("").to_owned(),
        service,
        scope: scope.to_owned(),
        start: time("startTimeUnixNano"),
        end: time("endTimeUnixNano"),
        error: has_failed.then(|| said.unwrap_or("the span's status is an error").to_owned()),
        attributes: attributes_of(span),
    })
}

/// OTLP/JSON writes ids in hex, and protobuf's own JSON mapping in base64.
fn id_of(id: &Value, bytes: usize) -> Option<String> {
    let id = id.as_str().filter(|id| !id.is_empty())?;
    let decoded = base64::engine::general_purpose::STANDARD.decode(id).ok().filter(|decoded| decoded.len() == bytes);
    Some(decoded.map_or_else(|| id.to_lowercase(), |decoded| crate::model::hex(&decoded)))
}

fn attributes_of(holder: &Value) -> BTreeMap<String, Value> {
    list(holder, "attributes")
        .filter_map(|pair| Some((pair["key"].as_str()?.to_owned(), plain(&pair["value"]))))
        .collect()
}

fn plain(any: &Value) -> Value {
    match any.as_object().and_then(|wrapper| wrapper.iter().next()) {
        Some((kind, Value::String(number))) if kind == "intValue" => {
            number.parse::<i64>().map_or(Value::Null, Value::from)
        }
        Some((kind, array)) if kind == "arrayValue" => list(array, "values").map(plain).collect(),
        Some((kind, map)) if kind == "kvlistValue" => list(map, "values")
            .filter_map(|pair| Some((pair["key"].as_str()?.to_owned(), plain(&pair["value"]))))
            .collect(),
        Some((_, scalar)) => scalar.clone(),
        None => Value::Null,
    }
}
