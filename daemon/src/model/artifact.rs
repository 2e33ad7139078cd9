use serde::{Deserialize, Serialize};

use super::{ArtifactId, Json, is_default};

/// JSON that is either held in place or, when large, in a blob file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Payload {
    Inline(Json),
    Blob { sha256: String, size: u64 },
}

impl Payload {
    pub(crate) fn is_text(&self, text: &str) -> bool {
        matches!(self, Self::Inline(json) if json.text() == text)
    }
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

/// The content of an artifact that stands for bytes, which are in a blob.
#[derive(Deserialize)]
pub(crate) struct BinaryEnvelope {
    kind: String,
    pub(crate) mime: String,
    pub(crate) name: Option<String>,
    pub(crate) size: u64,
    pub(crate) sha256: String,
}

impl BinaryEnvelope {
    pub(crate) fn of(content: &Json) -> Option<Self> {
        const LONGEST: usize = 8 << 10;
        let is_hash = |text: &str| text.len() == 64 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
        let raw = Some(content.raw()).filter(|raw| raw.len() < LONGEST && raw.starts_with('{'))?;
        serde_json::from_str::<Self>(raw).ok().filter(|found| found.kind == "binary" && is_hash(&found.sha256))
    }
}

/// What a node gave for one request.
#[derive(Serialize, Deserialize)]
pub(crate) struct CacheEntry {
    pub(crate) run: super::RunId,

    pub(crate) made_at: super::Timestamp,
    /// A list of `Output`s.
    pub(crate) outputs: Payload,
}
