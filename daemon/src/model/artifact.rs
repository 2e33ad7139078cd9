use serde::{Deserialize, Serialize};

use super::{ArtifactId, Json, is_default};

/// JSON that is either held in place or, when large, in a blob file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Payload {
    Inline(Json),
    Blob { sha256: String, size: u64 },
}

/// One thing that an agent returned. `C` is `Json` as adapters see it, and `Payload` once stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Output<C> {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) content: C,
    /// Whether the content was cut short.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) partial: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) metadata: Option<Json>,
}

impl<C> Output<C> {
    pub(crate) fn new(kind: impl Into<String>, content: C) -> Self {
        Self { kind: kind.into(), content, partial: false, metadata: None }
    }
}

/// An output that has been given its place in a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Artifact {
    pub(crate) id: ArtifactId,
    pub(crate) output: Output<Payload>,
}
