//! Reads format 1 records as JSON objects, whose values keep their text.

use indexmap::IndexMap;

use crate::model::Json;

pub(super) type Object = IndexMap<String, Json>;

/// The first value in the bytes. A record that was rewritten shorter is followed by pieces of the old one.
pub(super) fn read<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    T::deserialize(&mut serde_json::Deserializer::from_slice(bytes)).ok()
}

pub(super) fn parse<T: serde::de::DeserializeOwned>(json: &Json) -> Option<T> {
    read(json.raw().as_bytes())
}
