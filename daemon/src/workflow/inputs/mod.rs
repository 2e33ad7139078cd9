//! A workflow's `inputs`: how they are declared, and how the text of a `--var` becomes a value of its type.
//!
//! A run stores each value in a form that reads back as itself: a table as a JSON list of rows, and a file as a JSON object
//! with its content. So a replay, a recovery and a case of a suite need none of the files.

mod declared;
mod files;
mod table;
#[cfg(test)]
mod tests;
mod values;

pub(crate) use declared::Input;
pub(super) use declared::{InputType, declared_inputs};
pub(super) use files::FileReader;
pub(crate) use files::InputFiles;
pub(super) use values::value_of;
