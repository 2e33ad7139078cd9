//! The serde visitor that builds the tree, for both YAML and JSON.
//!
//! serde reports no positions. But it lends plain strings straight out of the source, and where such a slice points is
//! its position. Any other value takes the latest position found in this way, which as a rule is that of its key.

use std::cell::RefCell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::file::Format;
use super::findings::Findings;
use super::tree::{Entry, Item, Map, Span, Value};

/// How many times the file limit a tree may take once its aliases are expanded.
const MAX_EXPANSION: u64 = 16;
const BYTES_PER_ITEM: usize = size_of::<Item>();
/// How far past the latest position a float's spelling is looked for.
const FLOAT_SEARCH_BYTES: usize = 200;
/// The YAML key that merges other mappings into its own.
const MERGE_KEY: &str = "<<";

/// serde consumes a visitor for each value, so this is a handle that is copied for each.
#[derive(Clone, Copy)]
pub(super) struct Builder<'a, 'b>(pub(super) &'a RefCell<BuildState<'b>>);

pub(super) struct BuildState<'a> {
    source: &'a str,
    format: Format,
    /// The latest position that the parser revealed.
    latest_span: Span,
    /// How much more memory the tree may take.
    bytes_left: u64,
    findings: &'a mut Findings,
}

impl<'a> BuildState<'a> {
    pub(super) fn new(source: &'a str, format: Format, max_file_bytes: u64, findings: &'a mut Findings) -> Self {
        Self { source, format, latest_span: 0..0, bytes_left: max_file_bytes.saturating_mul(MAX_EXPANSION), findings }
    }
}

impl Builder<'_, '_> {
    fn latest_span(self) -> Span {
        self.0.borrow().latest_span.clone()
    }

    /// Makes an item, and counts it against the size limit.
    fn item<E: de::Error>(self, span: Span, value: Value) -> Result<Item, E> {
        let text_bytes = match &value {
            Value::Number(text) | Value::Text(text) => text.len(),
            Value::Null | Value::Bool(_) | Value::List(_) | Value::Map(_) => 0,
        };
        let mut state = self.0.borrow_mut();
        let Some(bytes_left) = state.bytes_left.checked_sub((BYTES_PER_ITEM + text_bytes) as u64) else {
            return Err(E::custom("it expands past the size limit; repeat less through aliases"));
        };
        state.bytes_left = bytes_left;
        Ok(Item { span, value })
    }

    fn scalar<E: de::Error>(self, value: Value) -> Result<Item, E> {
        self.item(self.latest_span(), value)
    }

    /// Finds how a float is spelt just after its key, so that `1.10` does not turn into `1.1`. The spelling's position
    /// becomes the latest one.
    fn find_spelling(self, number: f64) -> Option<String> {
        let mut state = self.0.borrow_mut();
        let source = state.source;
        let start = state.latest_span.end;
        let nearby = &source[start..source.floor_char_boundary(start + FLOAT_SEARCH_BYTES)];
        let mut words = nearby.split(|c: char| c.is_whitespace() || ":,[]{}".contains(c));
        let spelling = words.find(|word| serde_json::from_str::<f64>(word).is_ok_and(|spelt| spelt == number))?;
        state.latest_span = span_within(source, spelling)?;
        Some(spelling.to_owned())
    }
}

/// The position of `part`, if it is a slice of `source`.
fn span_within(source: &str, part: &str) -> Option<Span> {
    let start = part.as_ptr().addr().checked_sub(source.as_ptr().addr())?;
    let end = start + part.len();
    if end <= source.len() { Some(start..end) } else { None }
}

impl<'de> DeserializeSeed<'de> for Builder<'_, '_> {
    type Value = Item;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Item, D::Error> {
        input.deserialize_any(self)
    }
}

/// Reads a key as text, whatever it looks like.
struct KeyBuilder<'a, 'b>(Builder<'a, 'b>);

impl<'de> DeserializeSeed<'de> for KeyBuilder<'_, '_> {
    type Value = Item;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Item, D::Error> {
        input.deserialize_str(self.0)
    }
}

impl<'de> Visitor<'de> for Builder<'_, '_> {
    type Value = Item;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("plain data (quote text that starts with `!`, or that is in `{ }` or `[ ]`)")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Item, E> {
        self.scalar(Value::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Item, E> {
        self.visit_unit()
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Item, E> {
        self.scalar(Value::Bool(flag))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Item, E> {
        self.scalar(Value::Number(number.to_string()))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Item, E> {
        self.scalar(Value::Number(number.to_string()))
    }

    fn visit_i128<E: de::Error>(self, number: i128) -> Result<Item, E> {
        self.scalar(Value::Number(number.to_string()))
    }

    fn visit_u128<E: de::Error>(self, number: u128) -> Result<Item, E> {
        self.scalar(Value::Number(number.to_string()))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Item, E> {
        if !number.is_finite() {
            return self.visit_str(&number.to_string());
        }
        let spelling = self.find_spelling(number).unwrap_or_else(|| format!("{number:?}"));
        self.scalar(Value::Number(spelling))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Item, E> {
        self.scalar(Value::Text(text.to_owned()))
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Item, E> {
        let source = self.0.borrow().source;
        if let Some(span) = span_within(source, text) {
            self.0.borrow_mut().latest_span = span;
        }
        self.visit_str(text)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Item, A::Error> {
        let span = self.latest_span();
        let mut items = Vec::new();
        while let Some(item) = elements.next_element_seed(self)? {
            items.push(item);
        }
        items.shrink_to_fit();
        self.item(span, Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Item, A::Error> {
        let span = self.latest_span();
        let mut own = Map::new();
        let mut merged = Map::new();
        while let Some(Item { span: key_span, value: Value::Text(key) }) = entries.next_key_seed(KeyBuilder(self))? {
            let item = entries.next_value_seed(self)?;
            let mut state = self.0.borrow_mut();
            if key == MERGE_KEY && state.format == Format::Yaml {
                merge(&mut merged, item, state.findings);
            } else if own.contains_key(&key) {
                state.findings.error(&key_span, format!("`{key}` is given twice")).hint("remove or rename one of them");
            } else {
                own.insert(key, Entry { key_span, item });
            }
        }
        // The mapping's own keys come last, and so win over merged ones.
        let map = if merged.is_empty() { own } else { merged.into_iter().chain(own).collect() };
        self.item(span, Value::Map(Box::new(map)))
    }
}

/// Adds to `merged` the entries of the mappings behind a `<<`. The first mapping that names a key wins.
fn merge(merged: &mut Map, item: Item, findings: &mut Findings) {
    match item.value {
        Value::Map(map) => {
            for (key, entry) in *map {
                merged.entry(key).or_insert(entry);
            }
        }
        Value::List(items) => {
            for item in items {
                merge(merged, item, findings);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::Text(_) => {
            findings.error(&item.span, "`<<` merges mappings only");
        }
    }
}
