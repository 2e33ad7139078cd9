//! Hides secrets in text that arrives in pieces.

use super::finder::{self, Span};
use super::shapes::End;
use super::{Secrets, marker};

/// A shape's cue may lie this far before the secret.
const CONTEXT_BYTES: usize = 64;

/// It holds back an end that could still become a secret.
#[derive(Default)]
pub(crate) struct StreamMask {
    /// Some of what has been passed on, and then what is held back.
    text: String,
    passed: usize,
}

impl StreamMask {
    pub(crate) fn push(&mut self, piece: &str, secrets: &Secrets) -> String {
        self.text.push_str(piece);
        let finder = secrets.finder();
        let spans = finder.spans_in(&self.text, End::Open);
        let mut until = finder.start_of_unfinished(&self.text, self.passed).unwrap_or(self.text.len());
        for Span { range, .. } in spans.iter().rev() {
            if range.end == self.text.len() || range.contains(&until) {
                until = until.min(range.start);
            }
        }
        let shown = self.pass_on(until.max(self.passed), spans);
        let forgotten = self.text.floor_char_boundary(self.passed.saturating_sub(CONTEXT_BYTES));
        self.text.drain(..forgotten);
        self.passed -= forgotten;
        shown
    }

    pub(crate) fn finish(mut self, secrets: &Secrets) -> String {
        if self.passed == self.text.len() {
            return String::new();
        }
        let spans = secrets.finder().spans_in(&self.text, End::Final);
        self.pass_on(self.text.len(), spans)
    }

    fn pass_on(&mut self, until: usize, mut spans: Vec<Span>) -> String {
        let from = std::mem::replace(&mut self.passed, until);
        spans.retain(|span| span.range.end > from && span.range.end <= until && span.range.start < until);
        for span in &mut spans {
            span.range = span.range.start.saturating_sub(from)..span.range.end - from;
        }
        finder::replace(&self.text[from..until], &spans, |label, _| marker(label)).into_owned()
    }
}
