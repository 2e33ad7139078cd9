//! JSON kept as text, so that passing it along costs no parsing and changes no number.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Json(Arc<RawValue>);

impl Json {
    pub(crate) fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("our types have string keys only").into())
    }

    pub(crate) fn null() -> Self {
        Self::of(&())
    }

    pub(crate) fn parse(text: String) -> serde_json::Result<Self> {
        Ok(Self(RawValue::from_string(text)?.into()))
    }

    pub(crate) fn raw(&self) -> &str {
        self.0.get()
    }

    pub(crate) fn is_null(&self) -> bool {
        self.raw() == "null"
    }

    /// A string as itself, null as nothing, and anything else as JSON.
    pub(crate) fn text(&self) -> Cow<'_, str> {
        if self.is_null() { "".into() } else { unquote(self.raw()).unwrap_or(self.raw().into()) }
    }

    /// The same value without white space or needless escapes.
    pub(crate) fn compact(&self) -> Self {
        self.normalized(|text| text.into())
    }

    /// The same value without white space or needless escapes, with each string, key and number passed through `rewrite`.
    pub(crate) fn normalized(&self, rewrite: impl Fn(&str) -> Cow<'_, str>) -> Self {
        let mut normal = String::with_capacity(self.raw().len());
        let mut rest = self.raw();
        while !rest.is_empty() {
            let (between, from_quote) = rest.split_at(rest.find('"').unwrap_or(rest.len()));
            if let Cow::Borrowed(_) = rewrite(between) {
                normal.extend(between.split_ascii_whitespace());
            } else {
                normal.extend(between.split_inclusive(PUNCTUATION).map(|token| rewrite_number(token, &rewrite)));
            }
            let (literal, after) = from_quote.split_at(string_literal_len(from_quote));
            match unquote(literal) {
                Some(text) => match (&text, rewrite(&text)) {
                    (Cow::Borrowed(_), Cow::Borrowed(_)) => normal.push_str(literal),
                    (_, rewritten) => normal.push_str(Self::of(&*rewritten).raw()),
                },
                // Half a surrogate pair has no text form, so the escaped form is rewritten.
                None => normal.push_str(&rewrite(literal)),
            }
            rest = after;
        }
        if normal == self.raw() { self.clone() } else { Self::parse(normal).unwrap_or_else(|_| Self::null()) }
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.raw() == other.raw()
    }
}

const PUNCTUATION: [char; 6] = [',', ':', '[', ']', '{', '}'];

/// A number that `rewrite` changes becomes a string. The token ends with its punctuation, if it has any.
fn rewrite_number(token: &str, rewrite: impl Fn(&str) -> Cow<'_, str>) -> String {
    let (number, punctuation) = token.split_at(token.trim_end_matches(PUNCTUATION).len());
    match rewrite(number.trim()) {
        Cow::Borrowed(same) => format!("{same}{punctuation}"),
        Cow::Owned(text) => format!("{}{punctuation}", Json::of(&text).raw()),
    }
}

fn unquote(literal: &str) -> Option<Cow<'_, str>> {
    let inside = literal.strip_prefix('"')?.strip_suffix('"')?;
    if inside.contains('\\') {
        serde_json::from_str::<String>(literal).ok().map(Cow::Owned)
    } else {
        Some(inside.into())
    }
}

/// The length of the string literal that `text` starts with.
fn string_literal_len(text: &str) -> usize {
    let is_escaped = |quote: usize| text[..quote].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
    text.match_indices('"').skip(1).find(|&(quote, _)| !is_escaped(quote)).map_or(text.len(), |(quote, _)| quote + 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::testing::{any_json, seeded};

    #[test]
    fn normalizing_keeps_numbers_and_decodes_escapes() {
        let json = Json::parse(r#"{ "n" : 123456789012345678901234567890.10, "s": "\u00e9 \/ \\" }"#.into()).unwrap();
        assert_eq!(
            json.normalized(|text| text.into()).raw(),
            r#"{"n":123456789012345678901234567890.10,"s":"é / \\"}"#
        );
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn normalizing_gives_the_compact_form(value in any_json()) {
            let normal = Json::parse(format!("{value:#}")).unwrap().normalized(|text| text.into());
            prop_assert_eq!(normal.raw(), value.to_string());
            prop_assert_eq!(serde_json::from_str::<Value>(normal.raw()).unwrap(), value);
        }
    }
}
