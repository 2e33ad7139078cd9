//! The JSON form of the API types.

use std::borrow::Cow;
use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::ser::{Formatter, PrettyFormatter};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// Any JSON value. It travels as text and prints as the JSON that it is.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Json {
    #[prost(string, tag = "1")]
    pub text: String,
}

impl Json {
    /// A string as itself, anything else as indented JSON.
    pub fn readable(&self) -> Cow<'_, str> {
        self.laid_out(PrettyFormatter::new())
    }

    /// A string as itself, anything else as JSON in a formatter's layout. Numbers keep every digit, and text that is
    /// not JSON is returned as it is.
    pub fn laid_out(&self, formatter: impl Formatter) -> Cow<'_, str> {
        if let Ok(string) = serde_json::from_str::<String>(&self.text) {
            return Cow::Owned(string);
        }
        match reformat(&self.text, formatter) {
            Ok(reformatted) => Cow::Owned(reformatted),
            Err(_) => Cow::Borrowed(&self.text),
        }
    }
}

fn reformat(json: &str, formatter: impl Formatter) -> serde_json::Result<String> {
    let root = Reformatted { raw: serde_json::from_str(json)?, depth: 0 };
    let mut writer = serde_json::Serializer::with_formatter(Vec::new(), formatter);
    root.serialize(&mut writer)?;
    Ok(String::from_utf8_lossy(&writer.into_inner()).into_owned())
}

/// JSON whose objects and arrays take the serializer's layout, while its other values are copied as they were written.
struct Reformatted<'a> {
    raw: &'a RawValue,
    depth: usize,
}

impl Serialize for Reformatted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const MAX_DEPTH: usize = 32;
        if self.depth >= MAX_DEPTH {
            return self.raw.serialize(serializer);
        }
        let text = self.raw.get();
        let child = |raw| Reformatted { raw, depth: self.depth + 1 };
        if text.starts_with('{') {
            let entries: IndexMap<String, &RawValue> = serde_json::from_str(text).map_err(ser::Error::custom)?;
            serializer.collect_map(entries.into_iter().map(|(key, raw)| (key, child(raw))))
        } else if text.starts_with('[') {
            let items: Vec<&RawValue> = serde_json::from_str(text).map_err(ser::Error::custom)?;
            serializer.collect_seq(items.into_iter().map(child))
        } else {
            self.raw.serialize(serializer)
        }
    }
}

impl JsonSchema for Json {
    fn schema_name() -> Cow<'static, str> {
        "Json".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"description": "Any JSON value."})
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

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let instant: jiff::Timestamp = String::deserialize(input)?.parse().map_err(de::Error::custom)?;
        Ok(Self { unix_micros: instant.as_microsecond() })
    }
}

impl JsonSchema for Timestamp {
    fn schema_name() -> Cow<'static, str> {
        "Timestamp".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

/// The name under which an enum value appears in JSON, such as `over_budget`.
pub fn name_of(value: impl Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(serde_json::Value::String(name)) => name,
        _ => String::new(),
    }
}

/// Writes an enum field, which prost stores as a number, as its name. An unknown number is written as null.
pub(crate) fn by_name<E: TryFrom<i32> + Serialize, S: Serializer>(
    number: &i32,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    E::try_from(*number).ok().serialize(serializer)
}

/// Reads a map of text in which people also write bare numbers and booleans.
pub fn scalars_as_text<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    let entries = Option::<BTreeMap<String, Box<RawValue>>>::deserialize(input)?.unwrap_or_default();
    let mut texts = BTreeMap::new();
    for (name, raw) in entries {
        let json = raw.get();
        if json == "null" {
            return Err(de::Error::custom(format!("`{name}` is null; give it a value or leave it out")));
        }
        let is_string = json.starts_with('"');
        let text = if is_string { serde_json::from_str(json).map_err(de::Error::custom)? } else { json.to_owned() };
        texts.insert(name, text);
    }
    Ok(texts)
}

/// Reads a `RunRef` from the name of its run.
pub(crate) fn run_by_name<'de, D: Deserializer<'de>>(input: D) -> Result<Option<crate::RunRef>, D::Error> {
    Ok(Option::deserialize(input)?.map(|run| crate::RunRef { run, caller: None }))
}

/// Gives arguments the types that their schema names. URLs hold only text, and MCP hosts mix up text and JSON.
pub fn coerce_arguments(arguments: &mut Map<String, Value>, schema: &Map<String, Value>) {
    arguments.retain(|_, value| !value.is_null());
    let Some(properties) = schema.get("properties") else { return };
    for (name, value) in arguments {
        let Some(types) = properties[name].get("type") else { continue };
        let takes_text = types == "string" || types[0] == "string";
        if takes_text {
            if value.is_number() || value.is_boolean() {
                *value = Value::String(value.to_string());
            }
        } else if let Value::String(text) = value
            && let Ok(parsed) = serde_json::from_str(text)
        {
            *value = parsed;
        }
    }
}
