//! The record of a model's tool call.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A tool call that has finished.
#[derive(Serialize, Deserialize)]
pub(crate) struct ToolCall {
    /// Which of the model's replies asked for it, from 1.
    pub(crate) round: usize,
    /// Its place among that reply's calls, from 0.
    pub(crate) position: usize,
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: Value,
    pub(crate) result: String,
    pub(crate) is_error: bool,
    pub(crate) latency_ms: u64,
    /// For a node that writes to the workspace: a commit of its changes so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) workspace: Option<String>,
}
