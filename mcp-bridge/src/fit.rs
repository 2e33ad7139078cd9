//! Makes a report fit a model's context: long texts are truncated, and long lists lose their ends.

use std::collections::BTreeMap;

use serde_json::{Value, json};

const MAX_CHARS: usize = 4000;
/// Hosts cap a result near 25,000 tokens, and dense JSON or CJK text takes about two bytes a token.
const MAX_BYTES: usize = 48_000;
/// No more would fit.
const MAX_ITEMS: usize = 4000;

/// `id_of` names a part of the whole report, given as a JSON pointer, for `get_artifact`.
pub(crate) fn fit(mut report: Value, id_of: impl Fn(&str) -> String) -> Value {
    let mut left_out = BTreeMap::new();
    truncate(&mut report, "", &id_of, &mut left_out);
    loop {
        let mut best = (0, String::new());
        let size = measure(&report, "", 0, &mut best)
            + left_out.keys().map(|at| 120 + at.len() + id_of(at).len()).sum::<usize>();
        let (saving, at) = best;
        let Some(Value::Array(items)) = report.pointer_mut(&at).filter(|_| size > MAX_BYTES && saving > 0) else {
            break;
        };
        let half = items.len() / 2;
        let dropped = (half * (size - MAX_BYTES)).div_ceil(saving).min(half);
        items.truncate(items.len() - dropped);
        *left_out.entry(at).or_default() += dropped;
        left_out.retain(|at, _| report.pointer(at).is_some());
    }
    let notices: Vec<_> = left_out
        .iter()
        .map(|(at, count)| json!({"field": &at[1..], "items": count, "whole_list": format!("get_artifact('{}')", id_of(at))}))
        .collect();
    if !notices.is_empty() {
        report["left_out"] = notices.into();
    }
    report
}

fn child(at: &str, key: &str) -> String {
    format!("{at}/{}", key.replace('~', "~0").replace('/', "~1"))
}

fn truncate(value: &mut Value, at: &str, id_of: &dyn Fn(&str) -> String, left_out: &mut BTreeMap<String, usize>) {
    match value {
        Value::String(text) => {
            if let Some((end, _)) = text.char_indices().nth(MAX_CHARS) {
                let (removed, id) = (text[end..].chars().count(), id_of(at));
                *text = format!(
                    "{}... [truncated {removed} chars — use get_artifact('{id}') for full content]",
                    &text[..end]
                );
            }
        }
        Value::Array(items) => {
            left_out.extend((items.len() > MAX_ITEMS).then(|| (at.to_owned(), items.len() - MAX_ITEMS)));
            items.truncate(MAX_ITEMS);
            for (index, item) in items.iter_mut().enumerate() {
                truncate(item, &format!("{at}/{index}"), id_of, left_out);
            }
        }
        Value::Object(fields) => {
            let artifact = fields
                .get("id")
                .filter(|_| fields.contains_key("produced_by"))
                .and_then(Value::as_str)
                .map(String::from);
            for (key, field) in fields {
                match artifact.as_ref().filter(|_| key == "content") {
                    Some(id) => truncate(field, "", &|_| id.clone(), left_out),
                    None => truncate(field, &child(at, key), id_of, left_out),
                }
            }
        }
        _ => {}
    }
}

/// The bytes of a value when indented. `best` becomes the list whose second half weighs most, with that weight.
fn measure(value: &Value, at: &str, depth: usize, best: &mut (usize, String)) -> usize {
    let line = 2 * depth + 2;
    match value {
        Value::Array(items) => {
            let each =
                items.iter().enumerate().map(|(index, item)| measure(item, &format!("{at}/{index}"), depth + 1, best));
            let sizes: Vec<_> = each.collect();
            let saving = sizes[sizes.len() - sizes.len() / 2..].iter().sum();
            if saving > best.0 {
                *best = (saving, at.to_owned());
            }
            2 * line + sizes.iter().sum::<usize>()
        }
        Value::Object(fields) => {
            let each =
                fields.iter().map(|(key, field)| key.len() + 4 + measure(field, &child(at, key), depth + 1, best));
            2 * line + each.sum::<usize>()
        }
        leaf => line + leaf.to_string().len(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_limit_is_left_alone() {
        let report = fit(json!({"a": "é".repeat(4000), "b/c": "😀".repeat(4001)}), |at| format!("x#{at}"));
        assert_eq!(report["a"], "é".repeat(4000));
        assert_eq!(
            report["b/c"],
            "😀".repeat(4000) + "... [truncated 1 chars — use get_artifact('x#/b~1c') for full content]"
        );
    }

    #[test]
    fn lists_of_any_shape_come_to_fit_and_keep_their_start() {
        for (outer, inner, text) in [(10_000, 1, 5), (3, 5000, 5), (60, 60, 100), (40, 1, 9000)] {
            let steps: Vec<_> = (0..outer).map(|n| json!({"n": n, "parts": vec!["語".repeat(text); inner]})).collect();
            let report = fit(json!({"steps": steps}), |at| format!("x#{at}"));
            let size = format!("{report:#}").len();
            assert!((MAX_BYTES / 2..=MAX_BYTES).contains(&size), "{size} bytes for {outer} of {inner}");
            let dropped = report["left_out"].as_array().unwrap().iter().find(|notice| notice["field"] == "steps");
            let kept = report["steps"].as_array().unwrap().len() as u64;
            assert_eq!(kept + dropped.map_or(0, |notice| notice["items"].as_u64().unwrap()), outer);
            assert_eq!(report["steps"][0]["n"], 0);
        }
    }
}
