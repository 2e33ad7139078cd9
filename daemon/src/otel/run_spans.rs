//! A finished run as spans: one for the run, and one under it for each node that ran. They hold no content.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};

use super::spans::{SPAN_ID_BYTES, TRACE_ID_BYTES};
use crate::model::{NodeState, RunId, RunInfo, RunState, RunStatus, Timestamp};

/// A span's id is derived from its path: this for the run's span, and this followed by its id for a node's.
const ROOT_PATH: &str = "/";

pub(crate) fn spans_of(info: &RunInfo, state: &RunState) -> Vec<Span> {
    let mut spans = vec![span_of_run(info, state)];
    for node in &state.nodes {
        if node.reused_from.is_none()
            && let Some(first_attempt) = node.attempts.first()
        {
            spans.push(Span {
                name: node.plan.id.clone(),
                status: node.failure().map(|failure| error_status(&failure.message)),
                attributes: attributes_of_node(state, node),
                ..bare_span(info.id, &format!("{ROOT_PATH}{}", node.plan.id), first_attempt.started_at, node.ended_at())
            });
        }
    }
    spans
}

fn span_of_run(info: &RunInfo, state: &RunState) -> Span {
    let status = binex_proto::name_of(state.progress.status);
    let has_completed = state.progress.status == RunStatus::Completed;
    Span {
        name: info.workflow_name.to_string(),
        status: if has_completed { None } else { Some(error_status(&status)) },
        attributes: vec![
            text_attribute("binex.run.id", &info.id.to_string()),
            text_attribute("binex.run.status", &status),
        ],
        ..bare_span(info.id, ROOT_PATH, info.started_at, state.progress.ended_at)
    }
}

/// A span with only its ids and times.
fn bare_span(run: RunId, path: &str, start: Timestamp, end: Option<Timestamp>) -> Span {
    Span {
        trace_id: derived_id(run, "", TRACE_ID_BYTES),
        span_id: derived_id(run, path, SPAN_ID_BYTES),
        parent_span_id: if path == ROOT_PATH { Vec::new() } else { derived_id(run, ROOT_PATH, SPAN_ID_BYTES) },
        kind: SpanKind::Internal.into(),
        start_time_unix_nano: unix_nanoseconds(start),
        end_time_unix_nano: unix_nanoseconds(end.unwrap_or(start)),
        ..Span::default()
    }
}

fn derived_id(run: RunId, path: &str, length_in_bytes: usize) -> Vec<u8> {
    let hash = blake3::hash(format!("{run}{path}").as_bytes());
    hash.as_bytes()[..length_in_bytes].to_vec()
}

fn unix_nanoseconds(Timestamp(unix_micros): Timestamp) -> u64 {
    unix_micros as u64 * 1000
}

fn error_status(message: &str) -> Status {
    let first_line = message.lines().next().unwrap_or("");
    Status { code: StatusCode::Error.into(), message: first_line.to_owned() }
}

fn attributes_of_node(state: &RunState, node: &NodeState) -> Vec<KeyValue> {
    let mut attributes = vec![
        text_attribute("binex.node.agent", &node.plan.agent),
        attribute("binex.node.attempts", Value::IntValue(node.attempts.len() as i64)),
    ];
    // A nested run is a trace of its own with the same calls, and a backend adds up the usage of all traces.
    if let Some(child) = node.child() {
        attributes.push(text_attribute("binex.nested_run.id", &child.to_string()));
        attributes.push(attribute("binex.nested_run.cost", Value::DoubleValue(node.spend.known)));
    } else {
        attributes.extend(usage_of_node(state, node));
    }
    attributes
}

fn usage_of_node(state: &RunState, node: &NodeState) -> Vec<KeyValue> {
    let calls = || node.costs.iter().map(|&position| &state.costs[position].cost);
    let counts: [(&str, u64); 3] = [
        ("gen_ai.usage.input_tokens", calls().filter_map(|call| call.prompt_tokens).sum()),
        ("gen_ai.usage.cache_read.input_tokens", calls().filter_map(|call| call.cached_tokens).sum()),
        ("gen_ai.usage.output_tokens", calls().filter_map(|call| call.completion_tokens).sum()),
    ];
    let mut attributes = Vec::new();
    if let Some(model) = calls().find_map(|call| call.model.as_deref()) {
        attributes.push(text_attribute("gen_ai.request.model", model));
    }
    for (name, count) in counts {
        if count > 0 {
            attributes.push(attribute(name, Value::IntValue(count as i64)));
        }
    }
    if node.spend.known > 0.0 {
        attributes.push(attribute("gen_ai.usage.total_cost", Value::DoubleValue(node.spend.known)));
    }
    attributes
}

pub(super) fn text_attribute(key: &str, value: &str) -> KeyValue {
    attribute(key, Value::StringValue(value.to_owned()))
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.to_owned(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}
