//! Finds secrets in text.
//!
//! A finder is built for one list of secrets. A single automaton looks for each value in all of its forms (`forms.rs`).
//! A secret whose value is lost is found by its trace, at every position. The shapes of `shapes.rs` need no list.

use std::sync::{Arc, Mutex};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use super::forms::other_forms_of;
use super::shapes::{self, End};
use super::span::{Span, merge_spans};
use super::trace::Trace;

/// How many finders are kept for reuse. Runs from one shell have the same secrets, and building a finder takes longer
/// than starting a run.
const MAX_SHARED: usize = 8;

pub(super) struct Finder {
    secrets: Vec<Secret>,
    lost: Vec<Trace>,
    /// Sorted by their text. The automaton numbers its patterns in the same order.
    patterns: Vec<Pattern>,
    /// `None` if there are no patterns.
    automaton: Option<AhoCorasick>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Secret {
    pub(super) name: String,
    pub(super) value: String,
    pub(super) kind: SecretKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SecretKind {
    /// Fingerprints know the secret by its name alone, so that a new key is no edit and a baseline needs no key.
    Replaceable,
    /// The secret is part of a workflow or of data, so fingerprints depend on its value.
    Fixed,
}

/// A secret's value, or another form of it.
struct Pattern {
    text: String,
    label: String,
}

impl Finder {
    /// A finder for these secrets. A recent one is used again if it fits.
    pub(super) fn shared(secrets: &[Secret], lost: &[Trace]) -> Arc<Self> {
        static RECENT: Mutex<Vec<Arc<Finder>>> = Mutex::new(Vec::new());
        if let Some(finder) = crate::lock(&RECENT).iter().find(|it| it.secrets == secrets && it.lost == lost) {
            return finder.clone();
        }
        let finder = Arc::new(Self::new(secrets, lost));
        let mut recent = crate::lock(&RECENT);
        recent.truncate(MAX_SHARED - 1);
        recent.insert(0, finder.clone());
        finder
    }

    fn new(secrets: &[Secret], lost: &[Trace]) -> Self {
        let patterns = patterns_for(secrets);
        let automaton = automaton_for(&patterns);
        Self { secrets: secrets.to_vec(), lost: lost.to_vec(), patterns, automaton }
    }

    /// Every secret in a text, in order and without overlaps. Where a known secret and a shape cover the same range,
    /// the known secret gives the label.
    pub(super) fn spans_in(&self, text: &str, end: End) -> Vec<Span> {
        let mut spans = self.known_in(text.as_bytes());
        spans.extend(shapes::find(text, end));
        merge_spans(spans)
    }

    /// The secrets that are found by their values or their traces, and not by their shapes.
    pub(super) fn known_in(&self, bytes: &[u8]) -> Vec<Span> {
        let mut spans = Vec::new();
        if let Some(automaton) = &self.automaton {
            for found in automaton.find_iter(bytes) {
                spans.push(Span { range: found.range(), label: self.patterns[found.pattern()].label.clone() });
            }
        }
        for trace in &self.lost {
            for (start, window) in bytes.windows(trace.length).enumerate() {
                if trace.matches(window) {
                    spans.push(Span { range: start..start + trace.length, label: trace.name.clone() });
                }
            }
        }
        spans
    }

    /// The first position, at or after `from`, where the rest of the text could be the start of a known secret.
    pub(super) fn start_of_unfinished(&self, text: &str, from: usize) -> Option<usize> {
        let longest_lost = self.lost.iter().map(|trace| trace.length).max().unwrap_or(0);
        for start in from..text.len() {
            if !text.is_char_boundary(start) {
                continue;
            }
            let rest = &text[start..];
            // A trace recognises only a whole secret, so any shorter text could be the start of one.
            if rest.len() < longest_lost || self.is_start_of_longer_pattern(rest) {
                return Some(start);
            }
        }
        None
    }

    fn is_start_of_longer_pattern(&self, text: &str) -> bool {
        let next = self.patterns.partition_point(|pattern| pattern.text.as_str() <= text);
        self.patterns.get(next).is_some_and(|pattern| pattern.text.starts_with(text))
    }

    pub(super) fn has_label(&self, label: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.label == label) || self.lost.iter().any(|trace| trace.name == label)
    }

    /// The text that a label stands for, if there is just one.
    pub(super) fn text_of(&self, label: &str) -> Option<&str> {
        let mut labelled = self.patterns.iter().filter(|pattern| pattern.label == label);
        let first = labelled.next()?;
        if labelled.next().is_some() {
            return None;
        }
        Some(&first.text)
    }
}

/// Each form of each secret once, sorted by text.
fn patterns_for(secrets: &[Secret]) -> Vec<Pattern> {
    let mut patterns = Vec::new();
    for secret in secrets {
        patterns.push(Pattern { text: secret.value.clone(), label: secret.name.clone() });
    }
    for secret in secrets {
        for form in other_forms_of(&secret.value) {
            patterns.push(Pattern { text: form.text, label: format!("{}, {}", secret.name, form.description) });
        }
    }
    // The sort is stable, so a value keeps its own name where it is also a form of another.
    patterns.sort_by(|a, b| a.text.cmp(&b.text));
    patterns.dedup_by(|later, first| later.text == first.text);
    patterns
}

fn automaton_for(patterns: &[Pattern]) -> Option<AhoCorasick> {
    if patterns.is_empty() {
        return None;
    }
    let automaton = AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostLongest)
        .kind(Some(AhoCorasickKind::ContiguousNFA))
        .build(patterns.iter().map(|pattern| &pattern.text));
    Some(automaton.expect("variables are far below the automaton's limits"))
}
