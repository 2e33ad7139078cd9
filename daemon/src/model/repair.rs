//! The JSON in a model's reply, which may stand in prose or in a code fence, and have trailing commas.

use std::collections::HashSet;

use super::Json;

/// Each bracket that is never closed costs a read to the end of the text.
const MAX_UNCLOSED: usize = 16;

/// Which of the JSON values in some content is meant.
pub(crate) enum Picked {
    One {
        json: Json,
        /// Whether it had to be taken out of other text, or mended.
        was_repaired: bool,
    },
    /// The content holds these values, and none of them is what was wanted.
    NoneFits(Vec<Json>),
    /// This many different values would do.
    Several(usize),
}

impl Json {
    /// Structured content as it is, or the one value in a text that `fits`.
    pub(crate) fn pick(&self, fits: impl Fn(&Self) -> bool) -> Picked {
        let text = self.text();
        let whole = if self.raw().starts_with('"') { parsed(&text) } else { Some(self.clone()) };
        let was_repaired = whole.is_none();
        let values = whole.map_or_else(|| values_in(&text), |json| vec![json]);
        let (mut fitting, others): (Vec<_>, Vec<_>) = values.into_iter().partition(fits);
        if fitting.len() > 1 {
            let mut seen = HashSet::new();
            fitting.retain(|json| seen.insert(json.compact().raw().to_owned()));
        }
        match fitting.len() {
            0 => Picked::NoneFits(others),
            1 => Picked::One { json: fitting.remove(0), was_repaired },
            count => Picked::Several(count),
        }
    }

    /// The only JSON value in the content. The flag tells whether finding it took a repair.
    pub(crate) fn structured(&self) -> Option<(Self, bool)> {
        match self.pick(|_| true) {
            Picked::One { json, was_repaired } => Some((json, was_repaired)),
            Picked::NoneFits(_) | Picked::Several(_) => None,
        }
    }

    pub(crate) fn is_list(&self) -> bool {
        self.raw().starts_with('[')
    }
}

fn parsed(text: &str) -> Option<Json> {
    Json::parse(text.trim().to_owned()).ok()
}

/// The lists and objects in a text, or else the plain values in its code fences.
///
/// What is inside brackets that hold no JSON is passed over, and a text that breaks off within a value has none. So part
/// of a broken reply never stands for the whole.
fn values_in(text: &str) -> Vec<Json> {
    let (mut values, mut rest, mut unclosed) = (Vec::new(), text, 0);
    while let Some(start) = rest.find(['{', '[']) {
        if let Some((candidate, after)) = balanced(&rest[start..]) {
            let before = &text[..text.len() - rest.len() + start];
            if !is_punctuation(before, &candidate, after) {
                values.extend(Json::parse(candidate));
            }
            rest = after;
            continue;
        }
        rest = &rest[start + 1..];
        unclosed += 1;
        let opens_a_value = rest.trim_start().starts_with(|next: char| "\"{[-".contains(next) || next.is_ascii_digit());
        if opens_a_value || unclosed == MAX_UNCLOSED {
            return Vec::new();
        }
    }
    if values.is_empty() {
        for fenced in text.split("```").skip(1).step_by(2) {
            values.extend(parsed(fenced.split_once('\n').map_or(fenced, |(_language, body)| body)));
        }
    }
    values
}

/// Prose has brackets that happen to be JSON: the `[ ]` of a checklist, `int[]`, or the `[1]` of a citation.
fn is_punctuation(before: &str, brackets: &str, after: &str) -> bool {
    if brackets == "[]" && before.ends_with(' ') && after.trim_end().trim_end_matches('.').is_empty() {
        return false;
    }
    let (before, after) = (before.trim_end_matches([' ', '`']), after.trim_start_matches([' ', '`', '.']));
    let stands_apart =
        (before.is_empty() || before.ends_with([':', '\n'])) && (after.is_empty() || after.starts_with(['\r', '\n']));
    brackets.starts_with('[') && !brackets[1..].contains(['"', '{', '[', ',', '\n']) && !stands_apart
}

/// The text up to the bracket that closes its first, without trailing commas; and what follows.
fn balanced(text: &str) -> Option<(String, &str)> {
    let (mut kept, mut depth, mut in_string, mut is_escaped) = (String::new(), 0_usize, false, false);
    for (at, character) in text.char_indices() {
        match character {
            _ if is_escaped => is_escaped = false,
            '\\' if in_string => is_escaped = true,
            '"' => in_string = !in_string,
            '{' | '[' if !in_string => depth += 1,
            '}' | ']' if !in_string => {
                depth -= 1;
                kept.truncate(kept.trim_end().strip_suffix(',').map_or(kept.len(), str::len));
            }
            _ => {}
        }
        kept.push(character);
        if depth == 0 {
            return Some((kept, &text[at + 1..]));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_json, seeded};

    fn repaired(text: &str) -> Option<String> {
        Json::of(text).structured().map(|(json, _)| json.raw().to_owned())
    }

    #[test]
    fn commas_in_strings_stay_and_a_cut_reply_is_not_repaired() {
        assert_eq!(repaired(r#"See [this]: {"a": ",]", "b": [1,],} ok"#).unwrap(), r#"{"a": ",]", "b": [1]}"#);
        assert_eq!(repaired(r#"{"items": [{"a": 1}, {"a""#), None);
    }

    #[test]
    fn of_several_values_the_one_that_fits_is_meant() {
        let list_in = |text: &str| match Json::of(text).pick(Json::is_list) {
            Picked::One { json, .. } => json.raw().to_owned(),
            Picked::NoneFits(others) => format!("none of {}", others.len()),
            Picked::Several(count) => format!("{count} fit"),
        };
        assert_eq!(list_in(r#"Given {"n": 2} :-[ I chose ["a", "b"]."#), r#"["a", "b"]"#);
        assert_eq!(list_in("First [1, 2], and again:\n```json\n[1,2]\n```"), "[1, 2]");
        assert_eq!(list_in(r#"As [1] says: ["a"]"#), r#"["a"]"#);
        assert_eq!(list_in(r#"Not ["b"] but ["a"]"#), "2 fit");
        assert_eq!(list_in("- [ ] buy milk\n[1] Read `int[] xs` [2]\n"), "none of 0");
        assert_eq!(list_in("Nothing was found: []."), "[]");
        assert_eq!(list_in("No issues were found. []"), "[]");
        assert_eq!(list_in(r#"As [1] says: ["a", "b"#), "none of 0");
        assert_eq!(list_in(r#"{"a": 1} {"b": 2}"#), "none of 2");
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn fuzz_repair(text in crate::testing::soup(&["{", "}", "[", "]", ",", ":", "\"", "\"k\"", "\\", "1", "null", " ", "\n", "```", "json", "é"])) {
            let found = Json::of(&text).structured();
            prop_assert!(found.iter().all(|(json, _)| serde_json::from_str::<serde::de::IgnoredAny>(json.raw()).is_ok()));
            // JSON that is sound is never changed.
            if Json::parse(text.clone()).is_ok() {
                prop_assert_eq!(found.map(|(json, repaired)| (json.raw().to_owned(), repaired)), Some((text.trim().to_owned(), false)));
            }
        }

        #[test]
        fn json_is_found_in_prose(value in any_json(), before in "[a-z .\n]{1,20}", is_fenced in any::<bool>()) {
            let (value, fence) = (serde_json::json!([value, 1]), if is_fenced { "\n```json\n" } else { "" });
            let found = repaired(&format!("{before}{fence}{value:#}{fence} Anything else?")).unwrap();
            prop_assert_eq!(serde_json::from_str::<serde_json::Value>(&found).unwrap(), value);
        }
    }
}
