//! How alike two JSON values are.
//!
//! A *structure* is an object or an array. Two structures are compared leaf by leaf, where a leaf is a scalar or an
//! empty container, and is known by its path, such as `items[0].name`.

use std::collections::BTreeMap;

use binex_proto::{self as api, FieldChange};
use serde_json::Value;

use super::ratio::below_one;
use super::text_similarity::compare_texts;
use crate::model::Json;

const MAX_WORD_BYTES: usize = 40;

pub(super) struct StructureComparison {
    /// The share of the leaves that are unchanged.
    pub(super) ratio: f64,
    pub(super) changes: Vec<FieldChange>,
}

/// Returns `None` unless both values are structures.
pub(super) fn compare_structures(a: &Json, b: &Json) -> Option<StructureComparison> {
    let a = structure_of(a)?;
    let b = structure_of(b)?;
    let leaves = paired_leaves(&a, &b);
    let leaf_count = leaves.len();
    let mut changes = Vec::new();
    for (path, pair) in leaves {
        if pair.before != pair.after {
            changes.push(pair.change_at(path));
        }
    }
    let ratio = 1.0 - changes.len() as f64 / leaf_count as f64;
    Some(StructureComparison { ratio: if changes.is_empty() { ratio } else { below_one(ratio) }, changes })
}

/// The similarity of any two contents. For structures it is the lower of two averages over the leaves, the plain one
/// and the one weighted by length, so that neither many small fields nor one long one can hide a change in the others.
pub(super) fn compare_contents(a: &Json, b: &Json) -> f64 {
    if a == b {
        return 1.0;
    }
    let (Some(structure_a), Some(structure_b)) = (structure_of(a), structure_of(b)) else {
        return compare_words_or_texts(&a.text(), &b.text());
    };
    let leaves = paired_leaves(&structure_a, &structure_b);
    let mut sum = 0.0;
    let mut weighted_sum = 0.0;
    let mut total_length = 0.0;
    for pair in leaves.values() {
        let ratio = pair.similarity();
        let length = pair.length() as f64;
        sum += ratio;
        weighted_sum += ratio * length;
        total_length += length;
    }
    f64::min(sum / leaves.len() as f64, weighted_sum / total_length)
}

/// Two single words or numbers are either the same or not: `ineligible` is nothing like `eligible`.
fn compare_words_or_texts(a: &str, b: &str) -> f64 {
    if !is_word(a) || !is_word(b) {
        return compare_texts(a, b).ratio;
    }
    if a.trim() == b.trim() { 1.0 } else { 0.0 }
}

fn is_word(text: &str) -> bool {
    text.len() <= MAX_WORD_BYTES && text.trim().bytes().all(|byte| byte.is_ascii_graphic())
}

fn structure_of(json: &Json) -> Option<Value> {
    if json.raw().starts_with(['{', '[']) { serde_json::from_str(json.raw()).ok() } else { None }
}

/// What two structures have at one path.
#[derive(Default)]
struct LeafPair<'a> {
    before: Option<&'a Value>,
    after: Option<&'a Value>,
}

impl LeafPair<'_> {
    fn similarity(&self) -> f64 {
        if self.before == self.after {
            1.0
        } else if let Some(Value::String(before)) = self.before
            && let Some(Value::String(after)) = self.after
        {
            compare_words_or_texts(before, after)
        } else {
            0.0
        }
    }

    /// The length of both leaves as JSON.
    fn length(&self) -> usize {
        let length_of = |leaf: Option<&Value>| leaf.map_or(0, |leaf| leaf.to_string().len());
        length_of(self.before) + length_of(self.after)
    }

    fn change_at(&self, path: String) -> FieldChange {
        let kind = match (self.before, self.after) {
            (None, _) => "added",
            (Some(_), None) => "removed",
            (Some(_), Some(_)) => "changed",
        };
        let to_api = |leaf: &Value| api::Json { text: leaf.to_string() };
        FieldChange { path, before: self.before.map(to_api), after: self.after.map(to_api), kind: kind.into() }
    }
}

fn paired_leaves<'a>(before: &'a Value, after: &'a Value) -> BTreeMap<String, LeafPair<'a>> {
    let mut pairs: BTreeMap<String, LeafPair> = BTreeMap::new();
    visit_leaves(before, String::new(), &mut |path, leaf| pairs.entry(path).or_default().before = Some(leaf));
    visit_leaves(after, String::new(), &mut |path, leaf| pairs.entry(path).or_default().after = Some(leaf));
    pairs
}

fn visit_leaves<'a>(value: &'a Value, path: String, visit: &mut impl FnMut(String, &'a Value)) {
    if let Value::Object(fields) = value
        && !fields.is_empty()
    {
        for (key, field) in fields {
            visit_leaves(field, path_of_field(&path, key), visit);
        }
    } else if let Value::Array(items) = value
        && !items.is_empty()
    {
        for (index, item) in items.iter().enumerate() {
            visit_leaves(item, format!("{path}[{index}]"), visit);
        }
    } else {
        visit(path, value);
    }
}

/// A key that could be taken for a path is quoted, so that no two leaves share a path.
fn path_of_field(parent: &str, key: &str) -> String {
    if key.is_empty() || key.contains(['.', '[']) {
        format!("{parent}[{key:?}]")
    } else if parent.is_empty() {
        key.to_owned()
    } else {
        format!("{parent}.{key}")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::{any_json, seeded};

    #[test]
    fn no_field_hides_a_change_in_another() {
        let alike = |a: Value, b: Value| compare_contents(&Json::of(&a), &Json::of(&b));
        let text = "we will refund you ".repeat(20);
        let flags = [true; 20];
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
            let comparison = compare_structures(&Json::of(&[&a]), &Json::of(&[&b])).unwrap();
            prop_assert_eq!(comparison.ratio == 1.0, a == b);
            prop_assert_eq!(comparison.changes.is_empty(), a == b);
        }
    }
}
