//! The spans of one trace as a forest, in the order in which they started. Each has its log records among its events.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::conventions::EventMeaning;
use super::spans::{LogRecord, Span, Trace};

pub(super) struct Tree {
    pub(super) spans: Vec<Span>,
    /// The position of each span's parent.
    pub(super) parents: Vec<Option<usize>>,
}

impl Tree {
    pub(super) fn of(Trace { mut spans, logs, .. }: Trace) -> Self {
        // Of two spans that start together, the longer comes first.
        spans.sort_by_key(|span| (span.start, Reverse(span.end)));
        // A span that was sent twice is kept once.
        let mut seen = HashSet::new();
        spans.retain(|span| seen.insert(span.id.clone()));
        attach_logs(&mut spans, logs);
        Self { parents: parents_of(&spans), spans }
    }

    /// The spans that have no parent in the trace.
    pub(super) fn roots(&self) -> impl Iterator<Item = &Span> {
        self.spans.iter().zip(&self.parents).filter(|(_, parent)| parent.is_none()).map(|(span, _)| span)
    }

    /// The position of every span, each after that of its parent. Times cannot tell, since clocks differ.
    pub(super) fn top_down(&self) -> Vec<usize> {
        let mut children = vec![Vec::new(); self.spans.len()];
        let mut order = Vec::new();
        for (position, parent) in self.parents.iter().enumerate() {
            match parent {
                Some(parent) => children[*parent].push(position),
                None => order.push(position),
            }
        }
        for next in 0..self.spans.len() {
            let parent = order[next];
            order.append(&mut children[parent]);
        }
        order
    }
}

fn attach_logs(spans: &mut [Span], logs: Vec<LogRecord>) {
    let mut logs_by_span: HashMap<_, Vec<_>> = HashMap::new();
    let mut seen = HashSet::new();
    for LogRecord { id, span, event, .. } in logs {
        if seen.insert(id) {
            logs_by_span.entry(span).or_default().push(event);
        }
    }
    for span in spans {
        span.events.extend(logs_by_span.remove(&span.id).unwrap_or_default());
        span.events.sort_by_key(|event| event.at);
        for details in span.events.extract_if(.., |event| event.meaning == EventMeaning::MoreAttributes) {
            span.attributes.extend(details.fields);
        }
    }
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
