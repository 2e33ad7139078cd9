//! The workflow's `workspace`, a folder of files that its nodes share.

use serde::{Deserialize, Serialize};

/// What a node may do in the workspace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Access {
    Read,
    Write,
}

/// What the workspace holds when a run starts.
#[derive(Serialize)]
pub(crate) enum WorkspaceSource {
    Empty,
    /// A copy of the folder at this path.
    Copy(String),
    Git {
        path: String,
        reference: Option<String>,
    },
}
