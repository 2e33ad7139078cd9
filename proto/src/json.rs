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

    /// A string as itself, anything else as JSON in a formatter's layout. Numbers keep every digit.
    pub fn laid_out(&self, formatter: impl Formatter) -> Cow<'_, str> {
        let text = serde_json::from_str(&self.text).or_else(|_| {
            let mut writer = serde_json::Serializer::with_formatter(Vec::new(), formatter);
            Tree(serde_json::from_str(&self.text)?, 0).serialize(&mut writer)?;
            Ok::<_, serde_json::Error>(String::from_utf8_lossy(&writer.into_inner()).into_owned())
        });
        text.map_or(self.text.as_str().into(), Cow::Owned)
    }
}

/// JSON whose containers are written anew, and whose leaves are copied. The number is its depth.
struct Tree<'a>(&'a RawValue, usize);

impl Serialize for Tree<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const MAX_DEPTH: usize = 32;
        let (text, child) = (self.0.get(), |raw| Tree(raw, self.1 + 1));
        match text.as_bytes().first().filter(|_| self.1 < MAX_DEPTH) {
            Some(b'{') => {
                let entries: IndexMap<String, &RawValue> = serde_json::from_str(text).map_err(ser::Error::custom)?;
                serializer.collect_map(entries.into_iter().map(|(key, raw)| (key, child(raw))))
            }
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(text).map_err(ser::Error::custom)?;
                serializer.collect_seq(items.into_iter().map(child))
            }
            _ => self.0.serialize(serializer),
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

pub(crate) fn by_name<E: TryFrom<i32> + Serialize, S: Serializer>(
    number: &i32,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    E::try_from(*number).ok().serialize(serializer)
}

/// Reads a map of text in which people also write bare numbers and booleans.
pub fn scalars_as_text<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    let entries = Option::<BTreeMap<String, Box<RawValue>>>::deserialize(input)?.unwrap_or_default();
    let as_text = |(name, raw): (String, Box<RawValue>)| match raw.get().as_bytes().first() {
        Some(b'"') => Ok((name, serde_json::from_str(raw.get()).map_err(de::Error::custom)?)),
        Some(b'n') => Err(de::Error::custom(format!("`{name}` is null; give it a value or leave it out"))),
        _ => Ok((name, raw.get().to_owned())),
    };
    entries.into_iter().map(as_text).collect()
}

pub(crate) fn run_by_name<'de, D: Deserializer<'de>>(input: D) -> Result<Option<crate::RunRef>, D::Error> {
    Ok(Option::deserialize(input)?.map(|run| crate::RunRef { run, caller: None }))
}

/// Gives arguments the types that their schema names. URLs hold only text, and MCP hosts mix up text and JSON.
pub fn coerce_arguments(arguments: &mut Map<String, Value>, schema: &Map<String, Value>) {
    arguments.retain(|_, value| !value.is_null());
    for (name, value) in arguments {
        let Some(types) = schema.get("properties").and_then(|all| all.get(name)?.get("type")) else { continue };
        let takes_text = types == "string" || types[0] == "string";
        match value {
            Value::String(text) if !takes_text => {
                *value = serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into())
            }
            Value::Number(_) | Value::Bool(_) if takes_text => *value = value.to_string().into(),
            _ => {}
        }
    }
}
