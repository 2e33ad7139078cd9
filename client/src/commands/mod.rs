//! One file for each command.

pub(crate) mod absent;
pub(crate) mod answer;
pub(crate) mod artifacts;
pub(crate) mod attach;
pub(crate) mod backup;
pub(crate) mod cancel;
pub(crate) mod clean;
pub(crate) mod collect;
pub(crate) mod cost;
pub(crate) mod daemon;
pub(crate) mod debug;
pub(crate) mod diagnose;
pub(crate) mod diff;
pub(crate) mod doctor;
pub(crate) mod eval;
pub(crate) mod export;
pub(crate) mod freeze;
pub(crate) mod gateway;
pub(crate) mod hello;
pub(crate) mod import;
pub(crate) mod list;
pub(crate) mod mcp;
pub(crate) mod plugins;
pub(crate) mod replay;
pub(crate) mod resume;
pub(crate) mod run;
pub(crate) mod runs;
pub(crate) mod scaffold;
pub(crate) mod scheduler;
pub(crate) mod status;
pub(crate) mod trace;
pub(crate) mod ui;
pub(crate) mod validate;
pub(crate) mod wait;
pub(crate) mod workflow;

mod eval_report;
mod service;
mod sketch;
mod timeline;
mod watch;

use std::collections::BTreeMap;

#[derive(Clone, clap::Args)]
pub(crate) struct Vars {
    /// Fill in ${user.NAME}
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = pair)]
    pairs: Vec<(String, String)>,
}

impl Vars {
    pub(crate) fn into_map(self) -> BTreeMap<String, String> {
        self.pairs.into_iter().collect()
    }
}

/// Splits at the first `=`.
fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
