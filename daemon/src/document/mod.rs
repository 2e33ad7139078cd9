//! The one loader for the YAML and JSON files that people write.
//!
//! `read_text` reads a file, and `parse` turns its text into a tree of `Item`s, each of which knows where it stands in
//! the text. The methods of `Read` take typed values out of that tree. Neither step stops at a wrong value: each
//! problem is added to `Findings`, which at the end become diagnostics with snippets of the source.

mod builder;
mod file;
mod findings;
mod parse;
mod placeholders;
mod read;
mod spelling;
mod tree;

pub(crate) use file::{Format, read_text};
pub(crate) use findings::{Findings, refusal, warning_without_position};
pub(crate) use parse::parse;
pub(crate) use placeholders::{Piece, scan};
pub(crate) use read::{Fields, Read};
pub(crate) use spelling::nearest;
pub(crate) use tree::{Entry, Item, Map, Span, Value};
