//! The record of a model's tool call.

use serde::{Deserialize, Serialize};

use crate::json::Json;

/// A tool call that has finished.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ToolCall {
    /// Which of the model's replies asked for it, from 1.
    pub(crate) round: usize,
    /// Its place among that reply's calls, from 0.
    pub(crate) position: usize,
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: Json,
    pub(crate) result: String,
    /// The images and other files in the result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) files: Vec<ToolFile>,
    pub(crate) is_error: bool,
    pub(crate) latency_ms: u64,
    /// For a node that writes to the workspace: a commit of its changes so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) workspace: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ToolFile {
    pub(crate) mime: String,
    /// The name of the blob that holds it.
    pub(crate) sha256: String,
}
