//! The place of a secret in a text, and how such places are joined and replaced.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

pub(super) struct Span {
    pub(super) range: Range<usize>,
    /// The name that is shown in the secret's place.
    pub(super) label: String,
}

/// Sorts spans, and joins those that overlap under the label of the first. Of two spans with the same range, the one
/// that was listed first gives the label.
pub(super) fn merge_spans(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by_key(|span| (span.range.start, Reverse(span.range.end)));
    spans.dedup_by(|later, first| {
        let overlaps = later.range.start < first.range.end;
        if overlaps && later.range.end > first.range.end {
            first.range.end = later.range.end;
            first.label.push_str(" and more");
        }
        overlaps
    });
    spans
}

/// Puts what `substitute` makes of each span's label and text in that span's place. The spans must be in order, and
/// must not overlap.
pub(super) fn replace_spans<'a>(
    text: &'a str,
    spans: &[Span],
    mut substitute: impl FnMut(&str, &str) -> String,
) -> Cow<'a, str> {
    if spans.is_empty() {
        return text.into();
    }
    let mut replaced = String::with_capacity(text.len());
    let mut copied_until = 0;
    for Span { range, label } in spans {
        replaced.push_str(&text[copied_until..range.start]);
        replaced.push_str(&substitute(label, &text[range.clone()]));
        copied_until = range.end;
    }
    replaced.push_str(&text[copied_until..]);
    replaced.into()
}
