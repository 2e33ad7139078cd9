//! Hides secrets in text that arrives in pieces.
//!
//! A secret may be split between two pieces. So the end of the text is held back for as long as it could still become a
//! secret, and all before it is released with its secrets hidden.

use super::known::Secrets;
use super::shapes::End;
use super::span::{Span, replace_spans};
use super::text::marker;

/// How much released text is kept, since a shape's cue may lie this far before its secret.
const CONTEXT_BYTES: usize = 64;

#[derive(Default)]
pub(crate) struct StreamMask {
    /// The last of the text that has been released, and then the text that is held back.
    text: String,
    /// How many bytes of `text` have been released.
    released: usize,
}

impl StreamMask {
    /// Takes the next piece, and returns the text that is safe to show by now.
    pub(crate) fn push(&mut self, piece: &str, secrets: &Secrets) -> String {
        self.text.push_str(piece);
        let finder = secrets.finder();
        let spans = finder.spans_in(&self.text, End::Open);
        let mut held_from = finder.start_of_unfinished(&self.text, self.released).unwrap_or(self.text.len());
        for Span { range, .. } in spans.iter().rev() {
            let may_grow = range.end == self.text.len();
            if may_grow || range.contains(&held_from) {
                held_from = held_from.min(range.start);
            }
        }
        let shown = self.release_until(held_from.max(self.released), spans);
        self.drop_old_context();
        shown
    }

    /// Returns the text that is still held back, with its secrets hidden.
    pub(crate) fn finish(mut self, secrets: &Secrets) -> String {
        if self.released == self.text.len() {
            return String::new();
        }
        let spans = secrets.finder().spans_in(&self.text, End::Final);
        self.release_until(self.text.len(), spans)
    }

    fn release_until(&mut self, end: usize, mut spans: Vec<Span>) -> String {
        let start = self.released;
        self.released = end;
        spans.retain(|span| span.range.end > start && span.range.end <= end && span.range.start < end);
        for span in &mut spans {
            span.range = span.range.start.saturating_sub(start)..span.range.end - start;
        }
        replace_spans(&self.text[start..end], &spans, |label, _| marker(label)).into_owned()
    }

    fn drop_old_context(&mut self) {
        let dropped = self.text.floor_char_boundary(self.released.saturating_sub(CONTEXT_BYTES));
        self.text.drain(..dropped);
        self.released -= dropped;
    }
}
