//! A finished run as spans: one for the run, one under it for each node that ran, and one under that for each of the node's
//! calls to models. They hold no content. A backend adds up the usage of all spans, so each call's is on one span only.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};

use super::spans::{SPAN_ID_BYTES, TRACE_ID_BYTES};
use crate::model::{
    Caller, Cost, NodeState, RecordedCall, ReplySource, RunId, RunInfo, RunState, RunStatus, Spend, Timestamp,
};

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
            if has_call_spans(node) {
                spans.extend(
                    (1..).zip(node.calls()).filter_map(|(number, (_, call))| span_of_call(info.id, node, number, call)),
                );
            }
        }
    }
    spans
}

/// The span of a model's node that makes one call is that call's.
fn has_call_spans(node: &NodeState) -> bool {
    node.call_count > 1 || node.calls().any(|(_, call)| call.caller != Caller::Node)
}

/// `None` for a call that no provider got in this run.
fn span_of_call(run: RunId, node: &NodeState, number: u32, call: &RecordedCall) -> Option<Span> {
    if call.source != ReplySource::Provider {
        return None;
    }
    let node_path = format!("{ROOT_PATH}{}", node.plan.id);
    let mut attributes = vec![
        text_attribute("gen_ai.operation.name", "chat"),
        attribute("binex.call.number", Value::IntValue(number.into())),
        attribute("binex.call.recorded", Value::BoolValue(call.caller != Caller::Unseen)),
    ];
    attributes.extend(usage_of(&[&call.cost.clone().unwrap_or_default()], Some(&call.model)));
    Some(Span {
        name: format!("chat {}", &*call.model),
        parent_span_id: derived_id(run, &node_path, SPAN_ID_BYTES),
        kind: SpanKind::Client.into(),
        status: call.error.as_deref().map(error_status),
        attributes,
        ..bare_span(run, &format!("{node_path}\n{number}"), call.started_at, Some(call.ended_at()))
    })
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
        let has_call_spans = has_call_spans(node);
        let billed = node.costs.iter().map(|&position| &state.costs[position]);
        let costs = Vec::from_iter(billed.filter(|it| !has_call_spans || it.call.is_none()).map(|it| &it.cost));
        attributes.extend(usage_of(&costs, None));
    }
    attributes
}

/// `model` stands in if no cost names one.
fn usage_of(costs: &[&Cost], model: Option<&str>) -> Vec<KeyValue> {
    let calls = || costs.iter();
    let mut spend = Spend::default();
    for cost in costs {
        spend.add(cost);
    }
    let counts: [(&str, u64); 3] = [
        ("gen_ai.usage.input_tokens", calls().filter_map(|call| call.prompt_tokens).sum()),
        ("gen_ai.usage.cache_read.input_tokens", calls().filter_map(|call| call.cached_tokens).sum()),
        ("gen_ai.usage.output_tokens", calls().filter_map(|call| call.completion_tokens).sum()),
    ];
    let mut attributes = Vec::new();
    if let Some(model) = calls().find_map(|call| call.model.as_deref()).or(model) {
        attributes.push(text_attribute("gen_ai.request.model", model));
    }
    for (name, count) in counts {
        if count > 0 {
            attributes.push(attribute(name, Value::IntValue(count as i64)));
        }
    }
    if spend.known > 0.0 {
        attributes.push(attribute("gen_ai.usage.total_cost", Value::DoubleValue(spend.known)));
    }
    attributes
}

pub(super) fn text_attribute(key: &str, value: &str) -> KeyValue {
    attribute(key, Value::StringValue(value.to_owned()))
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.to_owned(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}
