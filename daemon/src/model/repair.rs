//! Finds the JSON in a model's reply, which may stand in prose or in a code fence, and have trailing commas.
//!
//! A reply that is JSON as a whole is taken as it is. Any other is searched for balanced brackets, each pair of which
//! is a candidate once its trailing commas are gone. The caller says which candidates fit. Exactly one must: if several
//! do, none is guessed at.

use std::collections::HashSet;

use super::Json;

/// The search gives up after this many brackets that are never closed, since each costs a read to the end of the text.
const MAX_UNCLOSED: usize = 16;

/// Which of the JSON values in some content is meant.
pub(crate) enum Picked {
    One {
        json: Json,
        /// Whether the value had to be taken out of other text, or mended.
        was_repaired: bool,
    },
    /// The content holds these values, and none of them is what was wanted.
    NoneFits(Vec<Json>),
    /// This many different values fit.
    Several(usize),
}

impl Json {
    /// Finds the one value that `fits`. Structured content is its own only candidate, and a text may hold several.
    pub(crate) fn pick(&self, fits: impl Fn(&Self) -> bool) -> Picked {
        let text = self.text();
        let whole = if self.is_string() { parse_trimmed(&text) } else { Some(self.clone()) };
        let was_repaired = whole.is_none();
        let candidates = match whole {
            Some(json) => vec![json],
            None => values_in(&text),
        };
        let (mut fitting, others): (Vec<_>, Vec<_>) = candidates.into_iter().partition(fits);
        if fitting.len() > 1 {
            // A value that the text repeats counts once.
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

    pub(crate) fn is_string(&self) -> bool {
        self.raw().starts_with('"')
    }
}

fn parse_trimmed(text: &str) -> Option<Json> {
    Json::parse(text.trim().to_owned()).ok()
}

/// The lists and objects in a text or, if there are none, the plain values in its code fences.
///
/// What is inside brackets that hold no JSON is passed over, and a text that breaks off within a value has no values.
/// So a part of a broken reply never stands for the whole.
fn values_in(text: &str) -> Vec<Json> {
    let mut values = Vec::new();
    let mut rest = text;
    let mut unclosed = 0;
    while let Some(start) = rest.find(['{', '[']) {
        let from_bracket = &rest[start..];
        if let Some(Bracketed { candidate, after }) = up_to_closing_bracket(from_bracket) {
            let before = &text[..text.len() - from_bracket.len()];
            if !is_punctuation(before, &candidate, after)
                && let Ok(json) = Json::parse(candidate)
            {
                values.push(json);
            }
            rest = after;
        } else {
            rest = &from_bracket[1..];
            unclosed += 1;
            if starts_like_json(rest) || unclosed == MAX_UNCLOSED {
                return Vec::new();
            }
        }
    }
    if values.is_empty() { values_in_code_fences(text) } else { values }
}

fn starts_like_json(text: &str) -> bool {
    text.trim_start().starts_with(|first: char| "\"{[-".contains(first) || first.is_ascii_digit())
}

fn values_in_code_fences(text: &str) -> Vec<Json> {
    let mut values = Vec::new();
    // Every second piece is inside a fence.
    for fenced in text.split("```").skip(1).step_by(2) {
        let body = match fenced.split_once('\n') {
            Some((_language, body)) => body,
            None => fenced,
        };
        if let Some(json) = parse_trimmed(body) {
            values.push(json);
        }
    }
    values
}

/// Prose has brackets that happen to be JSON: the `[ ]` of a checklist, `int[]`, or the `[1]` of a citation.
fn is_punctuation(before: &str, brackets: &str, after: &str) -> bool {
    let ends_the_text = after.trim_end().trim_end_matches('.').is_empty();
    // "Nothing was found: []." does give an empty list.
    if brackets == "[]" && before.ends_with(' ') && ends_the_text {
        return false;
    }
    let Some(inside) = brackets.strip_prefix('[') else { return false };
    let looks_like_data = inside.contains(['"', '{', '[', ',', '\n']);
    !looks_like_data && !stands_apart(before, after)
}

/// Whether what is between these two texts starts a line or follows a colon, and also ends its line.
fn stands_apart(before: &str, after: &str) -> bool {
    let before = before.trim_end_matches([' ', '`']);
    let after = after.trim_start_matches([' ', '`', '.']);
    let is_introduced = before.is_empty() || before.ends_with([':', '\n']);
    let ends_its_line = after.is_empty() || after.starts_with(['\r', '\n']);
    is_introduced && ends_its_line
}

struct Bracketed<'a> {
    /// The text from an opening bracket to the one that closes it, without trailing commas.
    candidate: String,
    after: &'a str,
}

/// Reads a text that starts with a bracket. `None` means that the bracket is never closed.
fn up_to_closing_bracket(text: &str) -> Option<Bracketed<'_>> {
    let mut candidate = String::new();
    let mut depth = 0_usize;
    let mut is_in_string = false;
    let mut is_escaped = false;
    for (offset, character) in text.char_indices() {
        match character {
            _ if is_escaped => is_escaped = false,
            '\\' if is_in_string => is_escaped = true,
            '"' => is_in_string = !is_in_string,
            '{' | '[' if !is_in_string => depth += 1,
            '}' | ']' if !is_in_string => {
                depth -= 1;
                remove_trailing_comma(&mut candidate);
            }
            _ => {}
        }
        candidate.push(character);
        if depth == 0 {
            return Some(Bracketed { candidate, after: &text[offset + 1..] });
        }
    }
    None
}

fn remove_trailing_comma(text: &mut String) {
    if let Some(before_comma) = text.trim_end().strip_suffix(',') {
        text.truncate(before_comma.len());
    }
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
            let value = serde_json::json!([value, 1]);
            let fence = if is_fenced { "\n```json\n" } else { "" };
            let found = repaired(&format!("{before}{fence}{value:#}{fence} Anything else?")).unwrap();
            prop_assert_eq!(serde_json::from_str::<serde_json::Value>(&found).unwrap(), value);
        }
    }
}
