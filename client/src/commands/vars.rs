//! `--var`, and the parser of every flag that takes `NAME=VALUE`.

use std::collections::BTreeMap;

#[derive(Clone, clap::Args)]
pub(crate) struct Vars {
    /// Fill in ${user.NAME}
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = parse_pair)]
    pairs: Vec<(String, String)>,
}

impl Vars {
    pub(super) fn into_map(self) -> BTreeMap<String, String> {
        self.pairs.into_iter().collect()
    }
}

/// Splits a text into a name and a value, at the first `=`.
pub(super) fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("expected NAME=VALUE"),
    }
}
