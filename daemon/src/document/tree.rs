//! A parsed file: a tree of values, each with its position in the source.

use std::ops::Range;

use indexmap::IndexMap;

/// Byte offsets into the source.
pub(crate) type Span = Range<usize>;

/// A value and its position.
#[derive(Debug, Clone)]
pub(crate) struct Item {
    /// The position of the value's own text if the parser reveals it, and otherwise that of its key.
    pub(crate) span: Span,
    pub(crate) value: Value,
}

#[derive(Debug, Clone)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    /// A JSON number, as written where possible: `1.10` stays `1.10`.
    Number(String),
    Text(String),
    List(Vec<Item>),
    Map(Box<Map>),
}

pub(crate) type Map = IndexMap<String, Entry>;

/// The value under one key of a mapping, and the position of that key.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) key_span: Span,
    pub(crate) item: Item,
}

impl Item {
    /// The value under a key, unless it is missing or null.
    pub(crate) fn get(&self, key: &str) -> Option<&Item> {
        let item = &self.as_map()?.get(key)?.item;
        if item.is_null() { None } else { Some(item) }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// Turns null into an empty mapping, so that an empty file has no settings and is no error.
    pub(crate) fn or_empty_map(self) -> Self {
        if self.is_null() { Self { value: Value::Map(Box::default()), ..self } } else { self }
    }

    pub(crate) fn as_map(&self) -> Option<&Map> {
        if let Value::Map(map) = &self.value { Some(map) } else { None }
    }

    /// A scalar as it was written, with no variable filled in.
    pub(crate) fn as_written(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) | Value::Number(text) => Some(text),
            Value::Bool(true) => Some("true"),
            Value::Bool(false) => Some("false"),
            Value::Null | Value::List(_) | Value::Map(_) => None,
        }
    }

    /// Adds to `found` every value, at any depth, that stands under the given key.
    pub(crate) fn find_all<'a>(&'a self, key: &str, found: &mut Vec<&'a Item>) {
        match &self.value {
            Value::List(items) => {
                for item in items {
                    item.find_all(key, found);
                }
            }
            Value::Map(map) => {
                if let Some(item) = self.get(key) {
                    found.push(item);
                }
                for entry in map.values() {
                    entry.item.find_all(key, found);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::Text(_) => {}
        }
    }
}
