//! The JSON in a model's reply, which may stand in prose or in a code fence, and have trailing commas.

use super::Json;

/// Each try reads to the end of the text at worst.
const MAX_TRIES: usize = 16;

impl Json {
    /// Structured content as it is, and for text the JSON that it holds. The flag tells whether that took a repair.
    pub(crate) fn structured(&self) -> Option<(Self, bool)> {
        if !self.raw().starts_with('"') {
            return Some((self.clone(), false));
        }
        let text = self.text();
        let parse = |text: &str| Self::parse(text.trim().to_owned()).ok();
        parse(&text).map(|json| (json, false)).or_else(|| {
            let fenced =
                text.split("```").nth(1).map(|body| body.split_once('\n').map_or(body, |(_language, rest)| rest));
            let found = fenced.and_then(|body| parse(body).or_else(|| first_bracketed(body)));
            Some((found.or_else(|| first_bracketed(&text))?, true))
        })
    }
}

/// What is inside brackets that hold no JSON is passed over, so that part of a broken reply never stands for the whole.
fn first_bracketed(mut text: &str) -> Option<Json> {
    for _ in 0..MAX_TRIES {
        let (candidate, rest) = balanced(&text[text.find(['{', '['])?..])?;
        if let Ok(json) = Json::parse(candidate) {
            return Some(json);
        }
        text = rest;
    }
    None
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
            let (value, fence) = (serde_json::json!([value]), if is_fenced { "\n```json\n" } else { "" });
            let found = repaired(&format!("{before}{fence}{value:#}{fence} Anything else?")).unwrap();
            prop_assert_eq!(serde_json::from_str::<serde_json::Value>(&found).unwrap(), value);
        }
    }
}
