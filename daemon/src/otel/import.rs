//! One trace as the events of a run: a node for each span, which depends on its parent span's.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::Span;
use crate::config::Config;
use crate::model::{
    Artifact, Change, Cost, CostSource, Ending, Event, Failure, FailureKind, Json, NodeIndex, Note, Output, Payload,
    PlannedNode, RunId, RunStatus,
};
use crate::providers::cost_of_tokens;
use crate::secrets::Hidden;
use crate::store::Result;

const INPUT: &[&str] = &["llm.input_messages", "gen_ai.prompt", "gen_ai.input.messages", "input.value"];
const OUTPUT: &[&str] = &["llm.output_messages", "gen_ai.completion", "gen_ai.output.messages", "output.value"];
const MODEL: &[&str] = &["llm.model_name", "gen_ai.request.model"];
const PROMPT_TOKENS: &[&str] = &["llm.token_count.prompt", "gen_ai.usage.prompt_tokens", "gen_ai.usage.input_tokens"];
const COMPLETION_TOKENS: &[&str] =
    &["llm.token_count.completion", "gen_ai.usage.completion_tokens", "gen_ai.usage.output_tokens"];
const COST: &[&str] = &["llm.token_count.total_cost", "gen_ai.usage.total_cost"];

pub(crate) struct Imported {
    pub(crate) name: Hidden,
    pub(crate) events: Vec<Event>,
    pub(crate) warnings: Vec<String>,
}

/// `keep` stores content, and `mask` keeps secrets out of other text.
pub(crate) fn to_events(
    run: RunId,
    mut spans: Vec<Span>,
    is_partial: bool,
    config: &Config,
    keep: impl Fn(Json) -> Result<Payload>,
    mask: impl Fn(&str) -> Hidden,
) -> Result<Imported> {
    spans.sort_by_key(|span| (span.start, std::cmp::Reverse(span.end)));
    let mut seen = HashSet::new();
    spans.retain(|span| seen.insert(span.id.clone()));
    let (parents, warnings) = parents_of(&spans);
    let root = spans.iter().zip(&parents).find(|(span, parent)| parent.is_none() && !span.name.is_empty());
    let name = root
        .map(|(span, _)| span.name.as_str())
        .or(spans.iter().find_map(|span| span.service.as_deref()))
        .unwrap_or("trace");

    let mut taken = HashMap::new();
    let plan = |(span, parent): (&Span, &Option<usize>)| {
        let (id, agent) = (node_id(&mask(&span.name), &mut taken), mask(&format!("otel://{}", span.scope)));
        PlannedNode { id, agent, after: Vec::from_iter(parent.map(NodeIndex::from)), ..PlannedNode::default() }
    };
    let started = spans.first().map(|span| span.start).unwrap_or_default();
    let mut events = vec![Event(started, Change::Planned(spans.iter().zip(&parents).map(plan).collect()))];
    let mut serials = 0..;
    for (position, span) in spans.iter().enumerate() {
        let node = NodeIndex::from(position);
        let mut artifact = |kind: &str, names| {
            let content = content_of(span, names).map(&keep).transpose()?;
            Result::Ok(
                content
                    .zip(serials.next())
                    .map(|(content, serial)| Artifact { id: run.artifact(serial), output: Output::new(kind, content) }),
            )
        };
        let (input, output) = (artifact("prompt", INPUT)?, artifact("llm_output", OUTPUT)?);
        events.push(Event(
            span.start,
            Change::AttemptStarted { node, inputs: input.iter().map(|input| input.id).collect(), feedback_count: 0 },
        ));
        let model = first(span, MODEL).and_then(Value::as_str).map(&mask);
        let notes = [
            input.as_ref().map(|input| Note::Prompt(input.output.content.clone())),
            model.clone().map(|model| Note::Model { requested: model.clone(), actual: model }),
            cost_of(span, model.map(String::from), config).map(Note::Cost),
        ];
        events.extend(notes.into_iter().flatten().map(|note| Event(span.end, Change::Noted { node, note })));
        let artifacts = output.into_iter().chain(input).collect();
        let ending = match &span.error {
            Some(message) => Ending::Failed {
                failure: Failure { kind: FailureKind::Exception, message: mask(message) },
                discarded: artifacts,
            },
            None => Ending::Completed(artifacts),
        };
        events.push(Event(span.end.max(span.start), Change::NodeEnded { node, ending }));
    }
    let status = match spans.iter().any(|span| span.error.is_some()) {
        _ if is_partial => RunStatus::Partial,
        true => RunStatus::Failed,
        false => RunStatus::Completed,
    };
    events.push(Event(
        spans.iter().map(|span| span.end).max().unwrap_or(started),
        Change::StatusChanged { status, reason: None },
    ));
    Ok(Imported { name: mask(name), events, warnings })
}

/// A span whose parent is missing, or is its own descendant, becomes a root.
fn parents_of(spans: &[Span]) -> (Vec<Option<usize>>, Vec<String>) {
    let by_id: HashMap<_, _> = spans.iter().enumerate().map(|(index, span)| (&span.id, index)).collect();
    let mut parents: Vec<_> = spans.iter().map(|span| by_id.get(span.parent.as_ref()?).copied()).collect();
    let mut reached_from = vec![None; spans.len()];
    for start in 0..spans.len() {
        let mut next = Some(start);
        while let Some(span) = next.filter(|&span| reached_from[span].is_none()) {
            reached_from[span] = Some(start);
            parents[span].take_if(|&mut parent| reached_from[parent] == Some(start));
            next = parents[span];
        }
    }
    let orphans = spans.iter().zip(&parents).filter(|(span, parent)| span.parent.is_some() && parent.is_none());
    let warnings =
        orphans.map(|(span, _)| format!("span {} has no parent in the trace, and became a root", span.id)).collect();
    (parents, warnings)
}

fn node_id(name: &str, taken: &mut HashMap<String, usize>) -> String {
    let lower = name.to_lowercase();
    let words: Vec<_> = lower
        .split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c))
        .filter(|word| !word.is_empty())
        .collect();
    let base: String = words.join("_").trim_matches('_').chars().take(64).collect();
    let base = if base.is_empty() { "span".to_owned() } else { base };
    let mut id = base.clone();
    while taken.contains_key(&id) {
        let count = taken.entry(base.clone()).or_insert(1);
        *count += 1;
        id = format!("{base}-{count}");
    }
    taken.insert(id.clone(), 1);
    id
}

fn first<'a>(span: &'a Span, names: &[&str]) -> Option<&'a Value> {
    names.iter().find_map(|name| span.attributes.get(*name))
}

/// One attribute's value, or the list that indexed attributes such as `gen_ai.prompt.0.content` spell out.
fn content_of(span: &Span, names: &[&str]) -> Option<Json> {
    names.iter().find_map(|name| match span.attributes.get(*name) {
        Some(Value::String(text)) if text.trim_start().starts_with(['{', '[']) => {
            Some(Json::parse(text.clone()).unwrap_or_else(|_| Json::of(text)))
        }
        Some(value) => Some(Json::of(value)),
        None => {
            let mut items: BTreeMap<usize, BTreeMap<&str, &Value>> = BTreeMap::new();
            for (key, value) in &span.attributes {
                let place = key.strip_prefix(name).and_then(|rest| rest.strip_prefix('.')?.split_once('.'));
                if let Some((Ok(index), field)) = place.map(|(index, field)| (index.parse(), field)) {
                    items.entry(index).or_default().insert(field.trim_start_matches("message."), value);
                }
            }
            (!items.is_empty()).then(|| Json::of(&items.values().collect::<Vec<_>>()))
        }
    })
}

fn cost_of(span: &Span, model: Option<String>, config: &Config) -> Option<Cost> {
    let number = |names| {
        first(span, names)
            .and_then(|value| value.as_f64().or_else(|| value.as_str()?.parse().ok()))
            .filter(|&it| it >= 0.0)
    };
    let (read, written, stated) = (number(PROMPT_TOKENS), number(COMPLETION_TOKENS), number(COST));
    read.or(written).or(stated)?;
    let priced = cost_of_tokens(model, read.unwrap_or(0.0) as u64, written.unwrap_or(0.0) as u64, config);
    Some(if stated.is_some() { Cost { amount: stated, source: CostSource::AgentReport, ..priced } } else { priced })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::otel::spans::read_spans;

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        /// Parents may be missing or form cycles, and names may collide.
        #[test]
        fn any_spans_become_a_forest_with_distinct_ids(links in prop::collection::vec((0..12_usize, "[aA é]{0,2}(-2)?"), 1..10)) {
            let span = |(index, (parent, name)): (usize, &(usize, String))| json!({
                "traceId": "ab".repeat(16), "spanId": format!("{:016x}", index + 1), "parentSpanId": format!("{parent:016x}"), "name": name,
            });
            let document = json!({"resourceSpans": [{"scopeSpans": [{"spans": Vec::from_iter(links.iter().enumerate().map(span))}]}]});
            let spans = read_spans(document.to_string().as_bytes(), true).unwrap();
            let ((parents, _), mut taken) = (parents_of(&spans), HashMap::new());
            for start in 0..spans.len() {
                prop_assert!(std::iter::successors(Some(start), |&span| parents[span]).nth(spans.len()).is_none());
            }
            let ids: HashSet<_> = spans.iter().map(|span| node_id(&span.name, &mut taken)).collect();
            prop_assert_eq!(ids.len(), links.len());
        }
    }
}
