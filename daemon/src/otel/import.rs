//! Turns one trace into the events of a run.
//!
//! Each span becomes a node with one attempt, which depends on the node of its parent span. The nodes are in the order
//! in which their spans started, so a span's position in the sorted list is also its node's index.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::spans::Span;
use crate::config::Config;
use crate::model::{
    Artifact, Change, Cost, CostSource, Ending, Event, Failure, FailureKind, Json, NodeIndex, Note, Output, Payload,
    PlannedNode, RunId, RunStatus,
};
use crate::providers::cost_of_tokens;
use crate::secrets::Hidden;
use crate::store::Result;

/// The length to which a span's name is cut to make a node's id.
const MAX_ID_CHARS: usize = 64;

pub(crate) struct Imported {
    pub(crate) name: Hidden,
    pub(crate) events: Vec<Event>,
    pub(crate) warnings: Vec<String>,
}

/// `is_partial` says that the trace's root span never came. `keep` stores content, and `hide` keeps secrets out of
/// other text.
pub(crate) fn to_events(
    run: RunId,
    mut spans: Vec<Span>,
    is_partial: bool,
    config: &Config,
    keep: impl Fn(Json) -> Result<Payload>,
    hide: impl Fn(&str) -> Hidden,
) -> Result<Imported> {
    sort_and_deduplicate(&mut spans);
    let parents = parents_of(&spans);
    let started_at = spans.first().map(|span| span.start).unwrap_or_default();
    let ended_at = spans.iter().map(|span| span.end).max().unwrap_or(started_at);
    let status = if is_partial {
        RunStatus::Partial
    } else if spans.iter().any(|span| span.error.is_some()) {
        RunStatus::Failed
    } else {
        RunStatus::Completed
    };

    let mut log = LogBuilder { run, config, keep: &keep, hide: &hide, artifact_count: 0, events: Vec::new() };
    log.events.push(Event(started_at, Change::Planned(plans_of(&spans, &parents, &hide))));
    for (position, span) in spans.iter().enumerate() {
        log.add_attempt(NodeIndex::from(position), span)?;
    }
    log.events.push(Event(ended_at, Change::StatusChanged { status, reason: None }));
    Ok(Imported {
        name: hide(name_of_trace(&spans, &parents)),
        events: log.events,
        warnings: orphan_warnings(&spans, &parents),
    })
}

/// Of two spans that start together, the longer comes first. A span that was sent twice is kept once.
fn sort_and_deduplicate(spans: &mut Vec<Span>) {
    spans.sort_by_key(|span| (span.start, Reverse(span.end)));
    let mut seen = HashSet::new();
    spans.retain(|span| seen.insert(span.id.clone()));
}

/// The position of each span's parent. A span whose parent is missing, or is its own descendant, becomes a root.
fn parents_of(spans: &[Span]) -> Vec<Option<usize>> {
    let positions: HashMap<_, _> = spans.iter().enumerate().map(|(position, span)| (&span.id, position)).collect();
    let mut parents: Vec<_> = spans.iter().map(|span| positions.get(span.parent.as_ref()?).copied()).collect();
    break_cycles(&mut parents);
    parents
}

/// Walks up from each span, until it reaches a root or a span that has been visited. A link to a span that the same
/// walk has visited closes a cycle, and is removed.
fn break_cycles(parents: &mut [Option<usize>]) {
    let mut visited_by_walk = vec![None; parents.len()];
    for walk in 0..parents.len() {
        let mut span = walk;
        while visited_by_walk[span].is_none() {
            visited_by_walk[span] = Some(walk);
            let Some(parent) = parents[span] else { break };
            if visited_by_walk[parent] == Some(walk) {
                parents[span] = None;
                break;
            }
            span = parent;
        }
    }
}

fn orphan_warnings(spans: &[Span], parents: &[Option<usize>]) -> Vec<String> {
    let mut warnings = Vec::new();
    for (span, parent) in spans.iter().zip(parents) {
        if span.parent.is_some() && parent.is_none() {
            warnings.push(format!("span {} has no parent in the trace, and became a root", span.id));
        }
    }
    warnings
}

/// The name of the first root span that has one, or else that of a service.
fn name_of_trace<'a>(spans: &'a [Span], parents: &[Option<usize>]) -> &'a str {
    for (span, parent) in spans.iter().zip(parents) {
        if parent.is_none() && !span.name.is_empty() {
            return &span.name;
        }
    }
    spans.iter().find_map(|span| span.service.as_deref()).unwrap_or("trace")
}

fn plans_of(spans: &[Span], parents: &[Option<usize>], hide: &dyn Fn(&str) -> Hidden) -> Vec<PlannedNode> {
    let mut ids = NodeIds::default();
    let mut plans = Vec::new();
    for (span, parent) in spans.iter().zip(parents) {
        plans.push(PlannedNode {
            id: ids.new_id(&hide(&span.name)),
            agent: hide(&format!("otel://{}", span.scope)),
            after: Vec::from_iter(parent.map(NodeIndex::from)),
            ..PlannedNode::default()
        });
    }
    plans
}

/// Makes distinct node ids from the names of spans: `llm_call`, `llm_call-2` and so on.
#[derive(Default)]
struct NodeIds {
    /// Each id that is taken, with the last number that was tried after it.
    last_numbers: HashMap<String, usize>,
}

impl NodeIds {
    fn new_id(&mut self, span_name: &str) -> String {
        let base = id_from_name(span_name);
        let mut id = base.clone();
        while self.last_numbers.contains_key(&id) {
            let number = self.last_numbers.entry(base.clone()).or_insert(1);
            *number += 1;
            id = format!("{base}-{number}");
        }
        self.last_numbers.insert(id.clone(), 1);
        id
    }
}

fn id_from_name(name: &str) -> String {
    let is_separator = |character: char| !character.is_ascii_alphanumeric() && !"_-".contains(character);
    let lowercase = name.to_lowercase();
    let words: Vec<_> = lowercase.split(is_separator).filter(|word| !word.is_empty()).collect();
    let id: String = words.join("_").trim_matches('_').chars().take(MAX_ID_CHARS).collect();
    if id.is_empty() { "span".to_owned() } else { id }
}

struct LogBuilder<'a> {
    run: RunId,
    config: &'a Config,
    keep: &'a dyn Fn(Json) -> Result<Payload>,
    hide: &'a dyn Fn(&str) -> Hidden,
    artifact_count: u32,
    events: Vec<Event>,
}

impl LogBuilder<'_> {
    fn add_attempt(&mut self, node: NodeIndex, span: &Span) -> Result<()> {
        let input = self.store_artifact("prompt", span.input())?;
        let output = self.store_artifact("llm_output", span.output())?;
        let inputs = Vec::from_iter(input.as_ref().map(|input| input.id));
        self.events.push(Event(span.start, Change::AttemptStarted { node, inputs, feedback_count: 0 }));
        for note in self.notes_of(span, input.as_ref()) {
            self.events.push(Event(span.end, Change::Noted { node, note }));
        }
        let artifacts = [output, input].into_iter().flatten().collect();
        let ending = match &span.error {
            Some(message) => {
                let failure = Failure { kind: FailureKind::Exception, message: (self.hide)(message) };
                Ending::Failed { failure, discarded: artifacts }
            }
            None => Ending::Completed(artifacts),
        };
        self.events.push(Event(span.end.max(span.start), Change::NodeEnded { node, ending }));
        Ok(())
    }

    fn store_artifact(&mut self, kind: &str, content: Option<Json>) -> Result<Option<Artifact>> {
        let Some(content) = content else { return Ok(None) };
        let payload = (self.keep)(content)?;
        let id = self.run.artifact(self.artifact_count);
        self.artifact_count += 1;
        Ok(Some(Artifact { id, output: Output::new(kind, payload) }))
    }

    fn notes_of(&self, span: &Span, input: Option<&Artifact>) -> Vec<Note> {
        let mut notes = Vec::new();
        if let Some(input) = input {
            notes.push(Note::Prompt(input.output.content.clone()));
        }
        let model = span.model().map(self.hide);
        if let Some(model) = &model {
            notes.push(Note::Model { requested: model.clone(), actual: model.clone() });
        }
        if let Some(cost) = cost_of(span, model.map(String::from), self.config) {
            notes.push(Note::Cost(cost));
        }
        notes
    }
}

/// A cost that the span states takes the place of the one that its tokens have at our prices.
fn cost_of(span: &Span, model: Option<String>, config: &Config) -> Option<Cost> {
    let usage = span.usage()?;
    let mut cost = cost_of_tokens(model, usage.prompt_tokens, usage.completion_tokens, config);
    if usage.stated_cost.is_some() {
        cost.amount = usage.stated_cost;
        cost.source = CostSource::AgentReport;
    }
    Some(cost)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::otel::spans::read_spans;
    use crate::testing::seeded;

    /// Each span is given as the number of its parent, counted from 1, and its name.
    fn spans_from(parents_and_names: &[(usize, String)]) -> Vec<Span> {
        let mut spans = Vec::new();
        for (position, (parent, name)) in parents_and_names.iter().enumerate() {
            spans.push(json!({
                "traceId": "ab".repeat(16),
                "spanId": format!("{:016x}", position + 1),
                "parentSpanId": format!("{parent:016x}"),
                "name": name,
            }));
        }
        let document = json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]});
        read_spans(document.to_string().as_bytes(), true).unwrap()
    }

    proptest! {
        #![proptest_config(seeded(200))]

        /// Parents may be missing or form cycles, and names may collide.
        #[test]
        fn any_spans_become_a_forest_with_distinct_ids(links in vec((0..12_usize, "[aA é]{0,2}(-2)?"), 1..10)) {
            let spans = spans_from(&links);
            let parents = parents_of(&spans);
            for start in 0..spans.len() {
                let mut ancestors = std::iter::successors(Some(start), |&span| parents[span]);
                prop_assert!(ancestors.nth(spans.len()).is_none());
            }
            let mut node_ids = NodeIds::default();
            let ids: HashSet<_> = spans.iter().map(|span| node_ids.new_id(&span.name)).collect();
            prop_assert_eq!(ids.len(), links.len());
        }
    }
}
