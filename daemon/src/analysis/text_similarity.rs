//! How alike two texts are, in bounded time.
//!
//! The ratio is twice what matches, over all there is in both texts. Short texts are matched by character and long ones
//! by word. If matching the words in order takes too long, they are counted without regard to their order.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use binex_proto::DiffSpan;
use similar::{Algorithm, DiffOp, DiffTag, TextDiff, capture_diff_slices_deadline};

use super::ratio::below_one;

/// The limit for each comparison.
const TIME_LIMIT: Duration = Duration::from_millis(150);
/// A text with fewer characters is short.
const LONG_TEXT_CHARS: usize = 200;
const MAX_SPANS: usize = 600;

pub(super) struct TextComparison {
    pub(super) ratio: f64,
    /// The stretches of words that are the same, removed and added, in order.
    pub(super) spans: Vec<DiffSpan>,
}

pub(super) fn compare_texts(a: &str, b: &str) -> TextComparison {
    let words_a: Vec<_> = a.split_whitespace().collect();
    let words_b: Vec<_> = b.split_whitespace().collect();
    let mut vocabulary = HashMap::new();
    let numbers_a = number_words(&words_a, &mut vocabulary);
    let numbers_b = number_words(&words_b, &mut vocabulary);
    let deadline = Instant::now() + TIME_LIMIT;
    let operations = capture_diff_slices_deadline(Algorithm::Myers, &numbers_a, &numbers_b, Some(deadline));

    let word_count = words_a.len() + words_b.len();
    let ratio = if is_short(a) && is_short(b) {
        f64::from(TextDiff::from_chars(a, b).ratio())
    } else if word_count == 0 {
        1.0
    } else {
        let matches = if Instant::now() < deadline {
            matches_in_order(&operations)
        } else {
            matches_in_any_order(&numbers_a, &numbers_b, vocabulary.len())
        };
        2.0 * matches as f64 / word_count as f64
    };
    TextComparison {
        ratio: if numbers_a == numbers_b { ratio } else { below_one(ratio) },
        spans: spans_of(&operations, &words_a, &words_b),
    }
}

pub(crate) fn unified_diff(a: &str, b: &str, header_a: &str, header_b: &str) -> String {
    let diff = TextDiff::configure().timeout(TIME_LIMIT).diff_lines(a, b);
    diff.unified_diff().missing_newline_hint(false).header(header_a, header_b).to_string()
}

fn is_short(text: &str) -> bool {
    text.chars().take(LONG_TEXT_CHARS).count() < LONG_TEXT_CHARS
}

/// Replaces each word by its number in the vocabulary, since numbers are quicker to compare.
fn number_words<'a>(words: &[&'a str], vocabulary: &mut HashMap<&'a str, usize>) -> Vec<usize> {
    let mut numbers = Vec::with_capacity(words.len());
    for &word in words {
        let next_number = vocabulary.len();
        numbers.push(*vocabulary.entry(word).or_insert(next_number));
    }
    numbers
}

fn matches_in_order(operations: &[DiffOp]) -> usize {
    let equal = operations.iter().filter(|operation| operation.tag() == DiffTag::Equal);
    equal.map(|operation| operation.old_range().len()).sum()
}

fn matches_in_any_order(numbers_a: &[usize], numbers_b: &[usize], vocabulary_size: usize) -> usize {
    let mut unmatched_in_a = vec![0_usize; vocabulary_size];
    for &word in numbers_a {
        unmatched_in_a[word] += 1;
    }
    let mut matches = 0;
    for &word in numbers_b {
        if unmatched_in_a[word] > 0 {
            unmatched_in_a[word] -= 1;
            matches += 1;
        }
    }
    matches
}

#[derive(Clone, Copy)]
enum SpanKind {
    Same,
    Removed,
    Added,
}

impl SpanKind {
    fn name(self) -> &'static str {
        match self {
            Self::Same => "same",
            Self::Removed => "removed",
            Self::Added => "added",
        }
    }

    /// How many words are shown at either end of a span whose middle is left out.
    fn words_shown(self) -> usize {
        match self {
            Self::Same => 8,
            Self::Removed | Self::Added => 200,
        }
    }
}

fn spans_of(operations: &[DiffOp], words_a: &[&str], words_b: &[&str]) -> Vec<DiffSpan> {
    let mut spans = Vec::new();
    for operation in operations {
        if operation.tag() == DiffTag::Equal {
            push_span(&mut spans, SpanKind::Same, &words_a[operation.old_range()]);
        } else {
            push_span(&mut spans, SpanKind::Removed, &words_a[operation.old_range()]);
            push_span(&mut spans, SpanKind::Added, &words_b[operation.new_range()]);
        }
    }
    spans
}

fn push_span(spans: &mut Vec<DiffSpan>, kind: SpanKind, words: &[&str]) {
    if words.is_empty() || spans.len() == MAX_SPANS {
        return;
    }
    let shown = kind.words_shown();
    let text = if words.len() > 2 * shown {
        format!("{} … {}", words[..shown].join(" "), words[words.len() - shown..].join(" "))
    } else {
        words.join(" ")
    };
    spans.push(DiffSpan { change: kind.name().to_owned(), text });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_texts_go_by_character_and_long_ones_by_word() {
        assert_eq!(compare_texts("answer 2", "answer 4").ratio, 0.875);
        let words = |stem: &str| (0..100).map(|n| format!("{stem}{n} ")).collect::<String>();
        assert_eq!(compare_texts(&words("a"), &words("b")).ratio, 0.0);
        assert_eq!(compare_texts(&words("a"), &words("a").replace("a7 ", "x ")).ratio, 0.99);
    }
}
