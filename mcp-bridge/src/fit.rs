//! Makes a report fit a model's context.
//!
//! First every long text and every very long list is truncated. Then, while the report is still too large, the list
//! whose second half takes the most bytes loses items from its end, at most half of them in each round. Each cut leaves
//! a notice with the id under which `get_artifact` gives the whole: at the end of a text, or for a list in the
//! report's `left_out`.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

/// The most characters of one text.
const MAX_CHARS: usize = 4000;
/// Hosts cap a result near 25,000 tokens, and dense JSON or CJK text takes about two bytes a token.
const MAX_BYTES: usize = 48_000;
/// The most items of one list. More could never fit in `MAX_BYTES`.
const MAX_ITEMS: usize = 4000;
/// The bytes of a notice in `left_out`, without its pointer and its id.
const NOTICE_BYTES: usize = 120;

/// How many items each list has lost, by its JSON pointer.
type LeftOut = BTreeMap<String, usize>;

/// The report is an object. `id_of` takes the JSON pointer of one of its parts, and returns that part's id for
/// `get_artifact`.
pub(crate) fn fit(mut report: Value, id_of: impl Fn(&str) -> String) -> Value {
    let mut left_out = LeftOut::new();
    truncate(&mut report, "", &id_of, &mut left_out);
    shorten_lists(&mut report, &id_of, &mut left_out);
    let mut notices = Vec::new();
    for (pointer, count) in &left_out {
        let whole_list = format!("get_artifact('{}')", id_of(pointer));
        let field = pointer.strip_prefix('/').unwrap_or(pointer);
        notices.push(json!({"field": field, "items": count, "whole_list": whole_list}));
    }
    if !notices.is_empty() {
        report["left_out"] = notices.into();
    }
    report
}

/// Cuts every text in a value to `MAX_CHARS`, and every list to `MAX_ITEMS`.
fn truncate(value: &mut Value, pointer: &str, id_of: &dyn Fn(&str) -> String, left_out: &mut LeftOut) {
    match value {
        Value::String(text) => {
            if let Some((end, _)) = text.char_indices().nth(MAX_CHARS) {
                let (kept, removed) = text.split_at(end);
                let count = removed.chars().count();
                let id = id_of(pointer);
                *text = format!("{kept}... [truncated {count} chars — use get_artifact('{id}') for full content]");
            }
        }
        Value::Array(items) => {
            if items.len() > MAX_ITEMS {
                left_out.insert(pointer.to_owned(), items.len() - MAX_ITEMS);
                items.truncate(MAX_ITEMS);
            }
            for (index, item) in items.iter_mut().enumerate() {
                truncate(item, &format!("{pointer}/{index}"), id_of, left_out);
            }
        }
        Value::Object(fields) => {
            let artifact_id = artifact_id(fields);
            for (key, field) in fields {
                let pointer = field_pointer(pointer, key);
                if key == "content"
                    && let Some(id) = &artifact_id
                {
                    // An artifact's content is fetched by the artifact's own id.
                    truncate(field, &pointer, &|_| id.clone(), left_out);
                } else {
                    truncate(field, &pointer, id_of, left_out);
                }
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// The id of the artifact that an object describes, if it describes one.
fn artifact_id(fields: &Map<String, Value>) -> Option<String> {
    if !fields.contains_key("produced_by") {
        return None;
    }
    Some(fields.get("id")?.as_str()?.to_owned())
}

/// Drops items from the ends of lists until the report and its notices fit, or no list can get shorter.
fn shorten_lists(report: &mut Value, id_of: &dyn Fn(&str) -> String, left_out: &mut LeftOut) {
    loop {
        let mut heaviest = HeaviestList::default();
        let report_bytes = measure(report, "", 0, &mut heaviest);
        let notice_bytes: usize =
            left_out.keys().map(|pointer| NOTICE_BYTES + pointer.len() + id_of(pointer).len()).sum();
        let excess_bytes = (report_bytes + notice_bytes).saturating_sub(MAX_BYTES);
        if excess_bytes == 0 || heaviest.second_half_bytes == 0 {
            return;
        }
        let Some(Value::Array(items)) = report.pointer_mut(&heaviest.pointer) else { return };
        let half = items.len() / 2;
        let dropped = (half * excess_bytes).div_ceil(heaviest.second_half_bytes).min(half);
        items.truncate(items.len() - dropped);
        *left_out.entry(heaviest.pointer).or_default() += dropped;
        // The lists inside the dropped items are gone, and need no notices.
        left_out.retain(|pointer, _| report.pointer(pointer).is_some());
    }
}

/// The list whose second half takes the most bytes.
#[derive(Default)]
struct HeaviestList {
    pointer: String,
    second_half_bytes: usize,
}

/// Returns the bytes that a value takes when indented, and updates `heaviest` with the lists in it.
fn measure(value: &Value, pointer: &str, depth: usize, heaviest: &mut HeaviestList) -> usize {
    // Each line has an indent, a comma and a line break.
    let line_bytes = 2 * depth + 2;
    match value {
        Value::Array(items) => {
            let second_half_start = items.len() - items.len() / 2;
            let mut bytes = 2 * line_bytes;
            let mut second_half_bytes = 0;
            for (index, item) in items.iter().enumerate() {
                let item_bytes = measure(item, &format!("{pointer}/{index}"), depth + 1, heaviest);
                bytes += item_bytes;
                if index >= second_half_start {
                    second_half_bytes += item_bytes;
                }
            }
            if second_half_bytes > heaviest.second_half_bytes {
                *heaviest = HeaviestList { pointer: pointer.to_owned(), second_half_bytes };
            }
            bytes
        }
        Value::Object(fields) => {
            let mut bytes = 2 * line_bytes;
            for (key, field) in fields {
                // A key has two quotes, a colon and a space.
                bytes += key.len() + 4;
                bytes += measure(field, &field_pointer(pointer, key), depth + 1, heaviest);
            }
            bytes
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => line_bytes + value.to_string().len(),
    }
}

fn field_pointer(object_pointer: &str, key: &str) -> String {
    format!("{object_pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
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

    #[test]
    fn a_list_in_an_artifact_is_named_by_its_place_in_the_report() {
        let artifact = json!({"id": "art_1", "produced_by": "a", "content": vec![0; MAX_ITEMS + 1]});
        let report = fit(json!({"output": artifact}), |at| format!("x#{at}"));
        let notice = json!({"field": "output/content", "items": 1, "whole_list": "get_artifact('x#/output/content')"});
        assert_eq!(report["left_out"], json!([notice]));
    }
}
