//! Spans in, and what is made of them out. `tests/e2e/otel` has the real libraries.

mod content;
mod costs;

use std::collections::HashSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::conventions::CONVENTIONS;
use super::node_ids::NodeIds;
use super::spans::Column;
use super::tree::Tree;
use super::{Format, Importer, Trace, read_traces};
use crate::config::Config;
use crate::model::{Payload, RunId, RunState, RunStatus};
use crate::secrets::{SealKey, Secrets};
use crate::testing::{any_json, seeded};

/// A span in OTLP/JSON. Spans are numbered from 1, and the parent 0 is none. Each ends before the next one starts.
fn span(number: usize, parent: usize, attributes: Value) -> Value {
    json!({
        "traceId": "ab".repeat(16),
        "spanId": format!("{number:016x}"),
        "parentSpanId": format!("{parent:016x}"),
        "name": format!("s{number}"),
        "startTimeUnixNano": number * 10_000_000,
        "endTimeUnixNano": number * 10_000_000 + 5_000_000,
        "attributes": key_values(attributes),
    })
}

/// A list or an object is sent as JSON text, as most libraries send it.
fn key_values(attributes: Value) -> Value {
    let wrapped = |value: &Value| match value {
        Value::String(_) => json!({"stringValue": value}),
        Value::Number(_) => json!({"doubleValue": value}),
        Value::Bool(_) => json!({"boolValue": value}),
        Value::Null | Value::Array(_) | Value::Object(_) => json!({"stringValue": value.to_string()}),
    };
    attributes.as_object().unwrap().iter().map(|(key, value)| json!({"key": key, "value": wrapped(value)})).collect()
}

/// An object with more fields.
fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// A span's own `scope` field names the library that made it.
fn trace_of(spans: &[Value]) -> Trace {
    let scopes: Vec<_> = spans.iter().map(|span| json!({"scope": {"name": span["scope"]}, "spans": [span]})).collect();
    let document = json!({"resourceSpans": [{"scopeSpans": scopes}]});
    trace_in(&document.to_string())
}

fn trace_in(json: &str) -> Trace {
    read_traces(json.as_bytes(), Format::Json, 10_000).unwrap().remove(0)
}

fn run_with(config: &Config, trace: Trace) -> RunState {
    let (run, secrets, key) = (RunId::random(), &Secrets::default(), &SealKey::derived_from("test"));
    let importer = Importer { run, config, secrets, key, keep: &|content| Ok(Payload::Inline(content)) };
    let mut state = RunState::new(run);
    for event in importer.import(trace, false).unwrap().events {
        state.apply(event);
    }
    state
}

fn run_of(spans: &[Value]) -> RunState {
    run_with(&Config::default(), trace_of(spans))
}

fn failed(span: Value) -> Value {
    with(span, json!({"status": {"code": 2}}))
}

#[test]
fn the_root_decides_whether_the_run_failed() {
    let (root, child, orphan) = (span(1, 0, json!({})), span(2, 1, json!({})), span(3, 9, json!({})));
    let status = |spans: &[Value]| run_of(spans).progress.status;
    assert_eq!(status(&[root.clone(), failed(child.clone()), failed(orphan.clone())]), RunStatus::Completed);
    assert_eq!(status(&[failed(root), child]), RunStatus::Failed);
    assert_eq!(status(&[failed(orphan.clone())]), RunStatus::Failed);
    assert_eq!(status(&[orphan]), RunStatus::Partial);
    assert_eq!(status(&[span(1, 0, json!({"langfuse.observation.level": "ERROR"}))]), RunStatus::Failed);
}

#[test]
fn a_span_is_a_root_if_its_parent_is_in_another_process() {
    let is_root = |fields| trace_of(&[with(span(2, 1, json!({})), fields)]).spans[0].is_local_root();
    assert!(is_root(json!({"flags": 0x301})));
    assert!(is_root(json!({"kind": 2})));
    assert!(is_root(json!({"kind": "SPAN_KIND_CONSUMER"})));
    assert!(is_root(json!({"attributes": key_values(json!({"langfuse.internal.as_root": true}))})));
    assert!(!is_root(json!({"flags": 0x101, "kind": 2})));
    assert!(!is_root(json!({"kind": 3})));
}

#[test]
fn times_may_be_left_out_or_have_an_exponent() {
    let times = |start: Value, end: Value| {
        let trace =
            trace_of(&[with(span(1, 0, json!({})), json!({"startTimeUnixNano": start, "endTimeUnixNano": end}))]);
        (trace.spans[0].start.0, trace.spans[0].end.0)
    };
    assert_eq!(times(json!(2e9), json!("3e9")), (2_000_000, 3_000_000));
    assert_eq!(times(Value::Null, json!("1798000000000001999")), (1_798_000_000_000_001, 1_798_000_000_000_001));
    assert_eq!(times(json!(5000), Value::Null), (5, 5));
}

#[test]
fn node_ids_keep_the_letters_of_any_script() {
    let mut ids = NodeIds::default();
    let names = ["Résumé prüfen", "查询天气", "हिन्दी खोज", "a\u{202e}b\u{1b}", "🦉", "查询天气"];
    assert_eq!(
        names.map(|name| ids.new_id(name)),
        ["résumé_prüfen", "查询天气", "हिन्दी_खोज", "a_b", "span", "查询天气-2"]
    );
}

/// Attributes with names from the table, and values that are like messages, counts, or nothing in particular.
fn any_attributes() -> impl Strategy<Value = Value> {
    let columns: [Column; 10] = [
        |it| it.kind,
        |it| it.system,
        |it| it.input,
        |it| it.output,
        |it| it.transcript,
        |it| it.tool_calls,
        |it| it.tool_arguments,
        |it| it.served_model,
        |it| it.input_tokens,
        |it| it.cache_read,
    ];
    let names = columns.iter().flat_map(|&column| CONVENTIONS.iter().flat_map(column));
    let names: Vec<_> = names.flat_map(|name| ["0", "0.role", "0.1.x"].map(|path| name.replace('*', path))).collect();
    let words = select(&["tool", "chat", "assistant", "user", "text", "tool_call", "tool_result", "<think>"][..]);
    let keys = select(&["role", "type", "content", "parts", "message", "tool_calls", "id", "args", "output"][..]);
    let leaf = prop_oneof![words.prop_map(Value::from), any::<u64>().prop_map(Value::from), any_json()];
    let value = leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            vec((keys.clone(), inner), 0..4).prop_map(Value::from_iter),
        ]
    });
    vec((select(names), value), 0..6).prop_map(Value::from_iter)
}

proptest! {
    #![proptest_config(seeded(200))]

    /// Parents may be missing or form cycles, and names may collide.
    #[test]
    fn any_spans_become_a_forest_with_distinct_ids(links in vec((0..12_usize, "[aA é]{0,2}(-2)?"), 1..10)) {
        let named = |(index, (parent, name)): (usize, &(usize, String))| {
            with(span(index + 1, *parent, json!({})), json!({"name": name}))
        };
        let spans: Vec<_> = links.iter().enumerate().map(named).collect();
        let tree = Tree::of(trace_of(&spans));
        for start in 0..spans.len() {
            let mut ancestors = std::iter::successors(Some(start), |&span| tree.parents[span]);
            prop_assert!(ancestors.nth(spans.len()).is_none());
        }
        let ids: HashSet<_> = run_of(&spans).nodes.iter().map(|node| node.plan.id.clone()).collect();
        prop_assert_eq!(ids.len(), links.len());
    }

    #[test]
    fn any_attributes_are_imported(all in vec((0..5_usize, any_attributes()), 1..5)) {
        let spans = (1..).zip(all).map(|(number, (parent, attributes))| span(number, parent, attributes));
        let spans: Vec<_> = spans.collect();
        let run = run_of(&spans);
        prop_assert_eq!(run.nodes.iter().filter(|node| node.ending().is_some()).count(), spans.len());
        prop_assert!(run.costs.len() <= spans.len());
    }
}
