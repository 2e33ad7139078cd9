//! How alike two texts or two JSON values are, in bounded time.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use binex_proto::{DiffSpan, FieldChange};
use serde_json::Value;
use similar::{Algorithm, DiffTag, TextDiff, capture_diff_slices_deadline};

use crate::model::Json;

/// For each comparison. Past it, the words are counted without regard to their order.
const PATIENCE: Duration = Duration::from_millis(150);
const SHORT_TEXT: usize = 200;
/// The words of unchanged text that are shown on either side of a change.
const CONTEXT_WORDS: usize = 8;
const MAX_SPANS: usize = 600;

/// Twice what matches, over all there is: by character for short texts, else by word. Also the changes, by word.
pub(super) fn compare_texts(a: &str, b: &str) -> (f64, Vec<DiffSpan>) {
    let (words_a, words_b): (Vec<_>, Vec<_>) = (a.split_whitespace().collect(), b.split_whitespace().collect());
    let mut numbers = HashMap::new();
    let [numbered_a, numbered_b] = [&words_a, &words_b].map(|words| {
        let number = |&word| {
            let next = numbers.len();
            *numbers.entry(word).or_insert(next)
        };
        words.iter().map(number).collect::<Vec<_>>()
    });
    let deadline = Instant::now() + PATIENCE;
    let operations = capture_diff_slices_deadline(Algorithm::Myers, &numbered_a, &numbered_b, Some(deadline));
    let total = (words_a.len() + words_b.len()) as f64;
    let ratio = if [a, b].iter().all(|text| text.chars().nth(SHORT_TEXT - 1).is_none()) {
        f64::from(TextDiff::from_chars(a, b).ratio())
    } else if total == 0.0 {
        1.0
    } else if Instant::now() < deadline {
        2.0 * operations.iter().filter(|it| it.tag() == DiffTag::Equal).map(|it| it.old_range().len()).sum::<usize>()
            as f64
            / total
    } else {
        let mut counts = vec![[0_usize; 2]; numbers.len()];
        numbered_a.iter().for_each(|&word| counts[word][0] += 1);
        numbered_b.iter().for_each(|&word| counts[word][1] += 1);
        2.0 * counts.iter().map(|&[in_a, in_b]| in_a.min(in_b)).sum::<usize>() as f64 / total
    };
    // Rounding must never make different words look the same.
    let ratio = if numbered_a == numbered_b { ratio } else { ratio.min(0.9999) };

    let span = |change: &str, words: &[&str], kept: usize| {
        let text = match words.len() {
            0 => return None,
            count if count > 2 * kept => format!("{} … {}", words[..kept].join(" "), words[count - kept..].join(" ")),
            _ => words.join(" "),
        };
        Some(DiffSpan { change: change.to_owned(), text })
    };
    let spans = operations.iter().flat_map(|it| match it.tag() {
        DiffTag::Equal => [span("same", &words_a[it.old_range()], CONTEXT_WORDS), None],
        _ => [span("removed", &words_a[it.old_range()], 200), span("added", &words_b[it.new_range()], 200)],
    });
    (ratio, spans.flatten().take(MAX_SPANS).collect())
}

pub(crate) fn unified_diff(a: &str, b: &str, header_a: &str, header_b: &str) -> String {
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(a, b);
    diff.unified_diff().missing_newline_hint(false).header(header_a, header_b).to_string()
}

/// Like `compare_texts`, for any content. A structure is only as alike as its fields are both on average and by their
/// length, so that neither many small fields nor one long one can hide a change in the others.
pub(super) fn compare_contents(a: &Json, b: &Json) -> f64 {
    if a == b {
        return 1.0;
    }
    let (Some(a), Some(b)) = (structure_of(a), structure_of(b)) else { return compare_values(&a.text(), &b.text()) };
    let leaves = paired_leaves(&a, &b);
    let (mut sum, mut weighted_sum, mut total_length) = (0.0, 0.0, 0.0);
    for pair in leaves.values() {
        let ratio = match pair {
            [before, after] if before == after => 1.0,
            [Some(Value::String(before)), Some(Value::String(after))] => compare_values(before, after),
            _ => 0.0,
        };
        let length = pair.iter().flatten().map(|leaf| leaf.to_string().len()).sum::<usize>() as f64;
        sum += ratio;
        weighted_sum += ratio * length;
        total_length += length;
    }
    f64::min(sum / leaves.len() as f64, weighted_sum / total_length)
}

/// A single word or number is a value, and `ineligible` is nothing like `eligible`.
fn compare_values(a: &str, b: &str) -> f64 {
    const LONGEST_WORD: usize = 40;
    let is_word = |text: &str| text.len() <= LONGEST_WORD && text.trim().bytes().all(|byte| byte.is_ascii_graphic());
    if is_word(a) && is_word(b) { f64::from(a.trim() == b.trim()) } else { compare_texts(a, b).0 }
}

fn structure_of(json: &Json) -> Option<Value> {
    if json.raw().starts_with(['{', '[']) { serde_json::from_str(json.raw()).ok() } else { None }
}

/// What each of two values has at each leaf path.
fn paired_leaves<'a>(a: &'a Value, b: &'a Value) -> BTreeMap<String, [Option<&'a Value>; 2]> {
    let mut leaves = BTreeMap::new();
    for (side, value) in [a, b].into_iter().enumerate() {
        flatten(value, String::new(), &mut |path, leaf| leaves.entry(path).or_insert([None; 2])[side] = Some(leaf));
    }
    leaves
}

/// The share of leaf paths that are unchanged, and the rest. `None` unless both are objects or arrays.
pub(super) fn compare_structures(a: &Json, b: &Json) -> Option<(f64, Vec<FieldChange>)> {
    let (a, b) = (structure_of(a)?, structure_of(b)?);
    let leaves = paired_leaves(&a, &b);
    let all = leaves.len() as f64;
    let change = |(path, [before, after]): (String, [Option<&Value>; 2])| {
        let kind = match (before, after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        let json = |leaf: &Value| binex_proto::Json { text: leaf.to_string() };
        (before != after).then(|| FieldChange {
            path,
            before: before.map(json),
            after: after.map(json),
            kind: kind.into(),
        })
    };
    let changes: Vec<_> = leaves.into_iter().filter_map(change).collect();
    let ratio = 1.0 - changes.len() as f64 / all;
    Some((if changes.is_empty() { ratio } else { ratio.min(0.9999) }, changes))
}

/// An empty container is a leaf. A key that could be taken for a path is quoted, so that no two leaves share one.
fn flatten<'a>(value: &'a Value, path: String, found: &mut impl FnMut(String, &'a Value)) {
    match value {
        Value::Object(map) if !map.is_empty() => map.iter().for_each(|(key, item)| {
            let is_plain = !key.is_empty() && !key.contains(['.', '[']);
            let dot = if path.is_empty() { "" } else { "." };
            flatten(item, if is_plain { format!("{path}{dot}{key}") } else { format!("{path}[{key:?}]") }, found);
        }),
        Value::Array(items) if !items.is_empty() => {
            items.iter().enumerate().for_each(|(index, item)| flatten(item, format!("{path}[{index}]"), found));
        }
        leaf => found(path, leaf),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::{any_json, seeded};

    #[test]
    fn short_texts_go_by_character_and_long_ones_by_word() {
        assert_eq!(compare_texts("answer 2", "answer 4").0, 0.875);
        let words = |stem: &str| (0..100).map(|n| format!("{stem}{n} ")).collect::<String>();
        assert_eq!(compare_texts(&words("a"), &words("b")).0, 0.0);
        assert_eq!(compare_texts(&words("a"), &words("a").replace("a7 ", "x ")).0, 0.99);
    }

    #[test]
    fn no_field_hides_a_change_in_another() {
        let alike = |a: Value, b: Value| compare_contents(&Json::of(&a), &Json::of(&b));
        let (text, flags) = ("we will refund you ".repeat(20), [true; 20]);
        let garbled = alike(json!({"flags": flags, "text": text}), json!({"flags": flags, "text": "x y ".repeat(90)}));
        assert!(garbled < 0.2, "{garbled}");
        assert_eq!(alike(json!({"verdict": "eligible"}), json!({"verdict": "ineligible"})), 0.0);
        assert_eq!(alike(json!("10000"), json!("100000")), 0.0);
        assert_eq!(alike(json!({"refund": true, "why": text}), json!({"refund": false, "why": text})), 0.5);
        assert!(alike(json!({"text": text}), json!({"text": text.replacen("will", "shall", 1)})) > 0.98);
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn structures_are_wholly_alike_only_when_equal(a in any_json(), b in any_json()) {
            let (ratio, changes) = compare_structures(&Json::of(&[&a]), &Json::of(&[&b])).unwrap();
            prop_assert_eq!((ratio == 1.0, changes.is_empty()), (a == b, a == b));
        }
    }
}
