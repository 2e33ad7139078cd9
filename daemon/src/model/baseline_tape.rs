//! A program's calls and steps as a baseline holds them: readable, and free of their machine and its secrets.

use std::collections::BTreeSet;

use jiff::civil::{Date, Time};
use serde::{Deserialize, Serialize};

use super::Json;
use super::defaults::is_default;
use crate::wire::Wire;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct BaselineTape {
    /// The variables that held keys. A client cannot be made without one, so offline each gets a stand-in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) keys: Vec<String>,
    pub(crate) calls: Vec<BaselineCall>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) steps: Vec<BaselineStep>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct BaselineCall {
    pub(crate) wire: Wire,
    pub(crate) url: String,
    pub(crate) model: String,
    pub(crate) days: Vec<Date>,
    pub(crate) times: BTreeSet<Time>,
    pub(crate) lane: String,
    pub(crate) request: Json,
    pub(crate) status: u16,
    pub(crate) reply: Json,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct BaselineStep {
    pub(crate) name: String,
    pub(crate) days: Vec<Date>,
    pub(crate) times: BTreeSet<Time>,
    pub(crate) lane: String,
    pub(crate) arguments: Json,
    pub(crate) result: Json,
}
