//! Reads a provider's JSON without changing it, and without insisting on its shape.
//!
//! Providers differ in what they leave out or set to null, so a member that is missing or of another type reads as empty.
//! Members stay as text until they are asked for, which keeps numbers of any length.

use std::fmt;

use indexmap::IndexMap;
use serde::de::{Deserializer, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::reply::Unreadable;
use crate::json::Json;

/// The members of one JSON object.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Fields<'a>(#[serde(borrow)] IndexMap<String, &'a RawValue>);

impl<'a> Fields<'a> {
    /// Reads a reply, or an event of a stream. Either may be an error.
    pub(super) fn of_reply(text: &'a str) -> Result<Self, Unreadable> {
        let fields: Self = serde_json::from_str(text)?;
        if is_error(fields.get("error")) || fields.is("type", "error") || fields.is("object", "error") {
            return Err(Unreadable::Error(text.to_owned()));
        }
        Ok(fields)
    }

    pub(super) fn of(json: &'a str) -> Self {
        serde_json::from_str(json).unwrap_or_default()
    }

    pub(super) fn get(&self, key: &str) -> Option<&'a RawValue> {
        self.0.get(key).copied().filter(|raw| !is_null(raw))
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// The members that are not null.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &'a RawValue)> {
        self.0.iter().map(|(key, raw)| (key.as_str(), *raw)).filter(|(_, raw)| !is_null(raw))
    }

    pub(super) fn text(&self, key: &str) -> String {
        self.get(key).map(|raw| text_of(raw.get())).unwrap_or_default()
    }

    pub(super) fn is(&self, key: &str, text: &str) -> bool {
        self.text(key) == text
    }

    pub(super) fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|raw| raw.get() == "true")
    }

    pub(super) fn number(&self, key: &str) -> Option<f64> {
        self.get(key)?.get().parse().ok()
    }

    pub(super) fn index(&self, key: &str) -> Option<u64> {
        self.number(key).map(|number| number as u64)
    }

    pub(super) fn count(&self, key: &str) -> u64 {
        self.index(key).unwrap_or(0)
    }

    pub(super) fn object(&self, key: &str) -> Self {
        self.get(key).map(|raw| Self::of(raw.get())).unwrap_or_default()
    }

    pub(super) fn list(&self, key: &str) -> Vec<&'a RawValue> {
        self.get(key).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    pub(super) fn objects(&self, key: &str) -> Vec<Self> {
        self.get(key).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    pub(super) fn value(&self, key: &str) -> Value {
        self.get(key).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    pub(super) fn to_value(&self) -> Value {
        self.iter().map(|(key, _)| (key, self.value(key))).collect()
    }

    /// A tool call's arguments, which come as an object or as its text. None at all count as an empty object.
    pub(super) fn arguments(&self, key: &str) -> Json {
        let text = match self.get(key) {
            Some(raw) if is_string(raw) => text_of(raw.get()),
            Some(raw) => raw.get().to_owned(),
            None => String::new(),
        };
        let text = text.trim();
        let text = if text.is_empty() || text == "null" { "{}" } else { text };
        Json::parse(text.to_owned()).unwrap_or_else(|_| Json::of(text))
    }
}

/// Some servers send an empty `error` beside a good reply.
pub(super) fn is_error(member: Option<&RawValue>) -> bool {
    member.is_some_and(|raw| !matches!(raw.get(), "null" | "{}" | "[]" | "\"\"" | "false"))
}

pub(super) fn is_string(raw: &RawValue) -> bool {
    raw.get().starts_with('"')
}

fn is_null(raw: &RawValue) -> bool {
    raw.get() == "null"
}

/// The text of a JSON string, and nothing for any other value. Half a surrogate pair becomes replacement characters.
pub(super) fn text_of(json: &str) -> String {
    if !json.starts_with('"') {
        return String::new();
    }
    serde_json::Deserializer::from_str(json).deserialize_bytes(LossyText).unwrap_or_default()
}

/// serde_json refuses half a pair in a string, and allows it in bytes.
struct LossyText;

impl Visitor<'_> for LossyText {
    type Value = String;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(match str::from_utf8(bytes) {
            Ok(text) => text.to_owned(),
            Err(_) => String::from_utf8_lossy(bytes).into_owned(),
        })
    }
}
