//! The one loader for the YAML and JSON files that people write: a tree that knows where each value stands,
//! typed readers that report every problem, and diagnostics with source snippets.

mod findings;
mod parse;
mod placeholders;
mod read;

use std::io::Read as _;
use std::ops::Range;
use std::path::Path;

use binex_proto::{Error, ErrorKind, Result};
use indexmap::IndexMap;

pub(crate) use findings::{Findings, nearest, refusal};
pub(crate) use parse::parse;
pub(crate) use placeholders::{Piece, scan};
pub(crate) use read::{Fields, Read};

/// Byte offsets into the source.
pub(crate) type Span = Range<usize>;

#[derive(Debug, Clone)]
pub(crate) struct Item {
    /// The value's own text where the parser reveals it, else its key.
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

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) key_span: Span,
    pub(crate) item: Item,
}

impl Item {
    /// The value under a key, unless it is missing or null.
    pub(crate) fn get(&self, key: &str) -> Option<&Item> {
        self.as_map()?.get(key).map(|entry| &entry.item).filter(|item| !matches!(item.value, Value::Null))
    }

    /// An empty file has no settings, and is no error.
    pub(crate) fn or_empty_map(self) -> Self {
        if let Value::Null = self.value { Self { value: Value::Map(Box::default()), ..self } } else { self }
    }

    pub(crate) fn as_map(&self) -> Option<&Map> {
        match &self.value {
            Value::Map(map) => Some(map),
            _ => None,
        }
    }

    /// A scalar as it was written, with no variable filled in.
    pub(crate) fn as_written(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) | Value::Number(text) => Some(text),
            Value::Bool(true) => Some("true"),
            Value::Bool(false) => Some("false"),
            _ => None,
        }
    }

    /// Every value, at any depth, that stands under the given key.
    pub(crate) fn find_all<'a>(&'a self, key: &str, found: &mut Vec<&'a Item>) {
        match &self.value {
            Value::List(items) => items.iter().for_each(|item| item.find_all(key, found)),
            Value::Map(map) => {
                found.extend(self.get(key));
                map.values().for_each(|entry| entry.item.find_all(key, found));
            }
            _ => {}
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Yaml,
    Json,
}

impl Format {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "yaml" | "yml" => Some(Self::Yaml),
            "json" => Some(Self::Json),
            _ => None,
        }
    }
}

/// Reads a text file however it was saved: with or without a byte-order mark, with any line ending.
pub(crate) fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let name = path.display();
    let unreadable = |cause: std::io::Error| match cause.kind() {
        std::io::ErrorKind::NotFound => Error::new(ErrorKind::FileNotFound, format!("{name} does not exist")),
        _ => Error::invalid(format!("cannot read {name}: {cause}")),
    };
    // Opening a pipe or a device could block for ever.
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err(Error::invalid(format!("{name} is not a file")));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes)).map_err(unreadable)?;
    if bytes.len() as u64 > max_bytes {
        return Err(Error::invalid(format!("{name} is over the limit of {} MB", max_bytes >> 20))
            .with_hint("raise `limits.file_mb` in config.yaml"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        _ => Err(Error::invalid(format!("{name} is not UTF-8 text")).with_hint("save it as UTF-8")),
    }
}
