//! JSON kept as text, so that passing it along costs no parsing and changes no number.
//!
//! `Json::rewritten` walks the text token by token, without building a tree. It writes the compact form, and lets its
//! caller replace any key, string or number on the way.
//!
//! JSON may hold half a surrogate pair, such as `\ud800`, which Python writes for a file name that is not UTF-8. No
//! Rust string can hold one, so it stays as its escape, and the caller is given the texts around it one by one.

use std::borrow::Cow;
use std::sync::{Arc, Weak};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// The length of an escape such as `\u00e9`.
const UNICODE_ESCAPE_LEN: usize = 6;
/// Every integer with fewer digits fits 64 bits.
const LONG_INTEGER_DIGITS: usize = 19;

/// The box saves a copy of the text, and lets it be freed while a `WeakJson` remains.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Json(Arc<Box<RawValue>>);

/// Leads to a `Json` for as long as anyone holds that.
pub(crate) struct WeakJson(Weak<Box<RawValue>>);

impl WeakJson {
    pub(crate) fn upgrade(&self) -> Option<Json> {
        self.0.upgrade().map(Json)
    }
}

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

    /// The JSON that a text holds, or else the text as a string.
    pub(crate) fn or_text(text: String) -> Self {
        match serde_json::from_str::<Box<RawValue>>(&text) {
            Ok(json) => Self(json.into()),
            Err(_) => Self::of(&text),
        }
    }

    pub(crate) fn raw(&self) -> &str {
        self.0.get()
    }

    pub(crate) fn downgrade(&self) -> WeakJson {
        WeakJson(Arc::downgrade(&self.0))
    }

    pub(crate) fn is_null(&self) -> bool {
        self.raw() == "null"
    }

    /// A string as itself, null as nothing, and anything else as JSON.
    pub(crate) fn text(&self) -> Cow<'_, str> {
        if self.is_null() {
            return "".into();
        }
        unquote(self.raw()).unwrap_or(self.raw().into())
    }

    /// The same value without white space or needless escapes.
    pub(crate) fn compact(&self) -> Self {
        self.rewritten(|_| None)
    }

    /// The JSON text with U+FFFD for each half of a surrogate pair, so that a parser can make Rust's strings of it.
    pub(crate) fn without_half_pairs(&self) -> String {
        let mut rest = self.raw();
        let mut whole = take(&mut rest, len_before_half_pair).to_owned();
        while !rest.is_empty() {
            rest = &rest[UNICODE_ESCAPE_LEN..];
            whole.push(char::REPLACEMENT_CHARACTER);
            whole.push_str(take(&mut rest, len_before_half_pair));
        }
        whole
    }

    /// Whether `text` contains `part`. If the text is a JSON object or list, the part may also stand in it escaped.
    pub(crate) fn holds_text(text: &str, part: &str) -> bool {
        if text.contains(part) {
            return true;
        }
        let quoted = Self::of(part);
        let escaped = &quoted.raw()[1..quoted.raw().len() - 1];
        text.starts_with(['{', '[']) && text.contains(escaped)
    }

    /// The compact form, in which `rewrite` may replace each key, string and number.
    pub(crate) fn rewritten(&self, mut rewrite: impl FnMut(Scalar) -> Option<Replacement>) -> Self {
        let mut compact = String::with_capacity(self.raw().len());
        let mut rest = self.raw();
        let mut last_string = None;
        while let Some(first) = rest.chars().next() {
            match first {
                '"' => {
                    let literal = take(&mut rest, string_literal_len);
                    let key = if compact.ends_with(':') { last_string.as_deref() } else { None };
                    last_string = Some(push_string(&mut compact, literal, rest, key, &mut rewrite));
                }
                '-' | '0'..='9' => {
                    let number = take(&mut rest, number_len);
                    match rewrite(Scalar { text: number, key: None, is_number: true }) {
                        Some(replacement) => compact.push_str(&replacement.into_json()),
                        None => compact.push_str(number),
                    }
                }
                ' ' | '\t' | '\n' | '\r' => rest = &rest[1..],
                _ => {
                    compact.push(first);
                    rest = &rest[first.len_utf8()..];
                }
            }
        }
        if compact == self.raw() {
            return self.clone();
        }
        Self::parse(compact).expect("each scalar is replaced only by another that may stand in its place")
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.raw() == other.raw()
    }
}

/// A key, a string or a number.
pub(crate) struct Scalar<'a> {
    pub(crate) text: &'a str,
    /// The key that this scalar stands under, if it is a string and the value of an object's member.
    pub(crate) key: Option<&'a str>,
    pub(crate) is_number: bool,
}

impl Scalar<'_> {
    /// Whether it is an integer that does not fit 64 bits, and so becomes a double in a `Value`.
    pub(crate) fn is_long_integer(&self) -> bool {
        let is_integer = self.is_number && !self.text.contains(['.', 'e', 'E']);
        is_integer && self.text.parse::<i64>().is_err() && self.text.parse::<u64>().is_err()
    }
}

/// Parses JSON that is to be passed on. An integer that a `Value` would round becomes a string, as in protobuf's JSON.
pub(crate) fn parse_keeping_digits(bytes: &[u8]) -> serde_json::Result<Value> {
    let mut digit_runs = bytes.split(|byte| !byte.is_ascii_digit());
    if digit_runs.all(|digits| digits.len() < LONG_INTEGER_DIGITS) {
        return serde_json::from_slice(bytes);
    }
    let quoted = serde_json::from_slice::<Json>(bytes)?.rewritten(|scalar| {
        // JavaScript writes a double such as 1e20 in full.
        let is_a_double = || scalar.text.parse::<f64>().is_ok_and(|double| double.to_string() == scalar.text);
        if scalar.is_long_integer() && !is_a_double() { Some(Replacement::Text(scalar.text.to_owned())) } else { None }
    });
    serde_json::from_str(quoted.raw())
}

/// What takes a scalar's place.
pub(crate) enum Replacement {
    /// Written as a string.
    Text(String),
    /// Written without quotes, if it is a number and takes the place of a whole value. Otherwise it is written as text.
    Number(String),
}

impl Replacement {
    /// A replacement for text that is owned. Borrowed text counts as unchanged.
    pub(crate) fn if_changed(text: Cow<str>) -> Option<Self> {
        match text {
            Cow::Borrowed(_) => None,
            Cow::Owned(text) => Some(Self::Text(text)),
        }
    }

    pub(crate) fn into_text(self) -> String {
        match self {
            Self::Text(text) | Self::Number(text) => text,
        }
    }

    fn into_json(self) -> String {
        match self {
            Self::Number(number) if is_number(&number) => number,
            Self::Text(text) | Self::Number(text) => Json::of(&text).raw().to_owned(),
        }
    }
}

/// Appends a string literal in its compact form, or else its replacement. Returns the literal's own text. `after` is
/// the JSON that follows the literal.
fn push_string<'a>(
    compact: &mut String,
    literal: &'a str,
    after: &str,
    key: Option<&str>,
    rewrite: &mut impl FnMut(Scalar) -> Option<Replacement>,
) -> Cow<'a, str> {
    let Some(text) = unquote(literal) else {
        push_string_in_parts(compact, literal, key, rewrite);
        return literal.into();
    };
    let is_key = after.trim_ascii_start().starts_with(':');
    let has_escapes = matches!(text, Cow::Owned(_));
    match rewrite(Scalar { text: &text, key, is_number: false }) {
        Some(replacement) if is_key => compact.push_str(Json::of(&replacement.into_text()).raw()),
        Some(replacement) => compact.push_str(&replacement.into_json()),
        None if has_escapes => compact.push_str(Json::of(&text).raw()),
        None => compact.push_str(literal),
    }
    text
}

/// Appends a string literal that holds half a surrogate pair. Each text between such halves is rewritten on its own.
fn push_string_in_parts(
    compact: &mut String,
    literal: &str,
    key: Option<&str>,
    rewrite: &mut impl FnMut(Scalar) -> Option<Replacement>,
) {
    let mut rest = &literal[1..literal.len() - 1];
    compact.push('"');
    while !rest.is_empty() {
        let part = take(&mut rest, len_before_half_pair);
        let mut text: String = serde_json::from_str(&format!("\"{part}\"")).expect("a part has no half of a pair");
        if let Some(replacement) = rewrite(Scalar { text: &text, key, is_number: false }) {
            text = replacement.into_text();
        }
        let quoted = Json::of(&text);
        compact.push_str(&quoted.raw()[1..quoted.raw().len() - 1]);
        if !rest.is_empty() {
            let half_pair = take(&mut rest, |_| UNICODE_ESCAPE_LEN);
            compact.push_str(half_pair);
        }
    }
    compact.push('"');
}

/// How much of the inside of a string literal comes before its first half of a surrogate pair, or else all of it.
fn len_before_half_pair(inside: &str) -> usize {
    let mut position = 0;
    while let Some(offset) = inside[position..].find('\\') {
        let escape = position + offset;
        position = match (code_unit_at(inside, escape), code_unit_at(inside, escape + UNICODE_ESCAPE_LEN)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => escape + 2 * UNICODE_ESCAPE_LEN,
            (Some(0xd800..=0xdfff), _) => return escape,
            // The character after a backslash starts no escape, even if it is a backslash too.
            _ => escape + 2,
        };
    }
    inside.len()
}

/// The number in the `\u` escape at a position, if there is one.
fn code_unit_at(text: &str, position: usize) -> Option<u16> {
    let digits = text.get(position..position + UNICODE_ESCAPE_LEN)?.strip_prefix("\\u")?;
    u16::from_str_radix(digits, 16).ok()
}

/// The text of a string literal, which is borrowed if the literal has no escapes.
fn unquote(literal: &str) -> Option<Cow<'_, str>> {
    let inside = literal.strip_prefix('"')?.strip_suffix('"')?;
    if inside.contains('\\') {
        serde_json::from_str::<String>(literal).ok().map(Cow::Owned)
    } else {
        Some(inside.into())
    }
}

/// Takes a token off the start of `rest`. `length_of` says how long the token is.
fn take<'a>(rest: &mut &'a str, length_of: impl Fn(&str) -> usize) -> &'a str {
    let (token, after) = rest.split_at(length_of(rest));
    *rest = after;
    token
}

/// The length of the string literal that `text` starts with.
fn string_literal_len(text: &str) -> usize {
    for (quote, _) in text.match_indices('"').skip(1) {
        let backslashes_before = text[..quote].bytes().rev().take_while(|&byte| byte == b'\\').count();
        if backslashes_before % 2 == 0 {
            return quote + 1;
        }
    }
    text.len()
}

fn is_number(text: &str) -> bool {
    number_len(text) == text.len() && serde_json::from_str::<&RawValue>(text).is_ok()
}

/// The length of the number that `text` starts with.
fn number_len(text: &str) -> usize {
    text.find(|it: char| !it.is_ascii_digit() && !"+-.eE".contains(it)).unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_json, seeded};

    /// What may stand inside a string literal, with each half of a surrogate pair among it.
    const LITERAL_PIECES: &[&str] = &["a", "é", "ud800", r"\\", r#"\""#, r"\n", r"\u00e9", r"\ud83d", r"\uDE00"];

    #[test]
    fn text_beside_half_a_surrogate_pair_is_rewritten_as_any_other() {
        let json = Json::parse(r#"["x\ud800\u0078\ud83d\ude00\\ud800\udc00", 1]"#.into()).unwrap();
        let rewritten = json.rewritten(|scalar| Some(Replacement::Text(scalar.text.replace('x', "\"\n"))));
        assert_eq!(rewritten.raw(), r#"["\"\n\ud800\"\n😀\\ud800\udc00","1"]"#);
    }

    #[test]
    fn only_an_integer_that_would_be_rounded_is_parsed_as_a_string() {
        let written = "[18446744073709551615, 18446744073709551617, -9223372036854775809, 100000000000000000000, 0.5]";
        let expected = serde_json::json!([u64::MAX, "18446744073709551617", "-9223372036854775809", 1e20, 0.5]);
        assert_eq!(parse_keeping_digits(written.as_bytes()).unwrap(), expected);
    }

    #[test]
    fn a_number_that_cannot_stand_bare_is_written_as_text() {
        let json = Json::parse(r#"{"1" : "2", "a": "3-", "b": "4\ud800"}"#.into()).unwrap();
        let rewritten = json.rewritten(|scalar| Some(Replacement::Number(scalar.text.to_owned())));
        assert_eq!(rewritten.raw(), r#"{"1":2,"a":"3-","b":"4\ud800"}"#);
    }

    #[test]
    fn normalizing_keeps_numbers_and_decodes_escapes() {
        let json = Json::parse(r#"{ "n" : 123456789012345678901234567890.10, "s": "\u00e9 \/ \\" }"#.into()).unwrap();
        assert_eq!(json.compact().raw(), r#"{"n":123456789012345678901234567890.10,"s":"é / \\"}"#);
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn replacing_each_text_by_itself_changes_nothing(
            pieces in prop::collection::vec(prop::sample::select(LITERAL_PIECES), 0..8),
        ) {
            let json = Json::parse(format!("\"{}\"", pieces.concat())).unwrap();
            let rewritten = json.rewritten(|scalar| Some(Replacement::Text(scalar.text.to_owned())));
            prop_assert_eq!(rewritten, json.compact());
        }

        #[test]
        fn normalizing_gives_the_compact_form(value in any_json()) {
            let normal = Json::parse(format!("{value:#}")).unwrap().compact();
            prop_assert_eq!(normal.raw(), value.to_string());
            prop_assert_eq!(serde_json::from_str::<Value>(normal.raw()).unwrap(), value);
        }
    }
}
