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
        self.rewritten(|_| None)
    }

    /// Whether a text has a part, which in JSON may stand escaped.
    pub(crate) fn holds_text(text: &str, part: &str) -> bool {
        let quoted = Self::of(part);
        text.contains(part) || text.starts_with(['{', '[']) && text.contains(&quoted.raw()[1..quoted.raw().len() - 1])
    }

    /// The compact form, in which `rewrite` may replace each key, string and number.
    pub(crate) fn rewritten(&self, mut rewrite: impl FnMut(Scalar) -> Option<Replacement>) -> Self {
        let (mut compact, mut rest) = (String::with_capacity(self.raw().len()), self.raw());
        let mut last_string = None;
        while let Some(first) = rest.chars().next() {
            let length = match first {
                '"' => string_literal_len(rest),
                '-' | '0'..='9' => {
                    rest.find(|it: char| !it.is_ascii_digit() && !"+-.eE".contains(it)).unwrap_or(rest.len())
                }
                other => other.len_utf8(),
            };
            let (token, after) = rest.split_at(length);
            rest = after;
            match first {
                '"' => {
                    let key = last_string.as_deref().filter(|_| compact.ends_with(':'));
                    last_string = Some(push_string(&mut compact, token, key, &mut rewrite));
                }
                '-' | '0'..='9' => match rewrite(Scalar { text: token, key: None, is_bare: true }) {
                    Some(replacement) => compact.push_str(&replacement.into_json()),
                    None => compact.push_str(token),
                },
                ' ' | '\t' | '\n' | '\r' => {}
                _ => compact.push_str(token),
            }
        }
        if compact == self.raw() { self.clone() } else { Self::parse(compact).unwrap_or_else(|_| Self::null()) }
    }
}

/// A key, a string or a number.
pub(crate) struct Scalar<'a> {
    pub(crate) text: &'a str,
    /// For a string that is an object's value.
    pub(crate) key: Option<&'a str>,
    /// Whether it is a number, and so has no quotes.
    pub(crate) is_bare: bool,
}

pub(crate) enum Replacement {
    Text(String),
    Bare(String),
}

impl Replacement {
    pub(crate) fn if_changed(text: Cow<str>) -> Option<Self> {
        match text {
            Cow::Borrowed(_) => None,
            Cow::Owned(text) => Some(Self::Text(text)),
        }
    }

    fn into_json(self) -> String {
        match self {
            Self::Text(text) => Json::of(&text).raw().to_owned(),
            Self::Bare(number) => number,
        }
    }
}

/// Returns the string's text.
fn push_string<'a>(
    compact: &mut String,
    literal: &'a str,
    key: Option<&str>,
    rewrite: &mut impl FnMut(Scalar) -> Option<Replacement>,
) -> Cow<'a, str> {
    let Some(text) = unquote(literal) else {
        // Half a surrogate pair has no text form, so the escaped form is rewritten.
        match rewrite(Scalar { text: literal, key, is_bare: false }) {
            Some(Replacement::Text(rewritten) | Replacement::Bare(rewritten)) => compact.push_str(&rewritten),
            None => compact.push_str(literal),
        }
        return literal.into();
    };
    match (rewrite(Scalar { text: &text, key, is_bare: false }), &text) {
        (Some(replacement), _) => compact.push_str(&replacement.into_json()),
        (None, Cow::Borrowed(_)) => compact.push_str(literal),
        (None, Cow::Owned(unescaped)) => compact.push_str(Json::of(unescaped).raw()),
    }
    text
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.raw() == other.raw()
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
        assert_eq!(json.compact().raw(), r#"{"n":123456789012345678901234567890.10,"s":"é / \\"}"#);
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn normalizing_gives_the_compact_form(value in any_json()) {
            let normal = Json::parse(format!("{value:#}")).unwrap().compact();
            prop_assert_eq!(normal.raw(), value.to_string());
            prop_assert_eq!(serde_json::from_str::<Value>(normal.raw()).unwrap(), value);
        }
    }
}
