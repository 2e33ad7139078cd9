//! The JSON form of the API types.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;

/// Any JSON value. It travels as text and prints as the JSON that it is.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Json {
    #[prost(string, tag = "1")]
    pub text: String,
}

impl Json {
    /// A string as itself, anything else as indented JSON.
    pub fn readable(&self) -> Cow<'_, str> {
        match serde_json::from_str(&self.text) {
            Ok(serde_json::Value::String(text)) => text.into(),
            Ok(value) if value.is_object() || value.is_array() => format!("{value:#}").into(),
            _ => self.text.as_str().into(),
        }
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.text).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

/// An instant. It prints as RFC 3339, in UTC.
#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message)]
pub struct Timestamp {
    #[prost(int64, tag = "1")]
    pub unix_micros: i64,
}

impl Timestamp {
    pub fn instant(self) -> jiff::Timestamp {
        jiff::Timestamp::from_microsecond(self.unix_micros).unwrap_or_default()
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:.6}", self.instant()))
    }
}

/// The name under which an enum value appears in JSON, such as `over_budget`.
pub fn name_of(value: impl Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(serde_json::Value::String(name)) => name,
        _ => String::new(),
    }
}

pub(crate) fn by_name<E: TryFrom<i32> + Serialize, S: Serializer>(
    number: &i32,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    E::try_from(*number).ok().serialize(serializer)
}

/// Reads a map of text in which people also write bare numbers and booleans.
pub(crate) fn scalars_as_text<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    let entries = Option::<BTreeMap<String, Box<RawValue>>>::deserialize(input)?.unwrap_or_default();
    let as_text = |(name, raw): (String, Box<RawValue>)| match raw.get().as_bytes().first() {
        Some(b'"') => Ok((name, serde_json::from_str(raw.get()).map_err(de::Error::custom)?)),
        Some(b'n') => Err(de::Error::custom(format!("`{name}` is null; give it a value or leave it out"))),
        _ => Ok((name, raw.get().to_owned())),
    };
    entries.into_iter().map(as_text).collect()
}
