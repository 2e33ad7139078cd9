//! What nodes give to each other, and how it is stored.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::defaults::is_default;
use super::{ArtifactId, ContentId, Json, RunId, Timestamp};
use crate::secrets::Sealed;

/// JSON that is either held in place or, when large, stored apart.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Payload {
    Inline(Sealed),
    Stored { id: ContentId, size: u64 },
}

impl Payload {
    pub(crate) fn is_text(&self, text: &str) -> bool {
        matches!(self, Self::Inline(json) if json.if_plain().is_some_and(|json| json.text() == text))
    }
}

/// One thing that an agent returned. Adapters see its content and metadata as `Json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Output<C, M = Json> {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) content: C,
    /// Whether the content was cut short.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) partial: bool,
    #[serde(default = "Option::default", skip_serializing_if = "Option::is_none")]
    pub(crate) metadata: Option<M>,
}

pub(crate) type StoredOutput = Output<Payload, Sealed>;

impl<C, M> Output<C, M> {
    pub(crate) fn new(kind: impl Into<String>, content: C) -> Self {
        Self { kind: kind.into(), content, partial: false, metadata: None }
    }
}

/// An output that has been given its place in a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Artifact {
    pub(crate) id: ArtifactId,
    pub(crate) output: StoredOutput,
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
    /// Anything longer is not parsed to see whether it is an envelope.
    const MAX_BYTES: usize = 8 << 10;

    pub(crate) fn of(content: &Json) -> Option<Self> {
        let raw = content.raw();
        if raw.len() >= Self::MAX_BYTES || !raw.starts_with('{') {
            return None;
        }
        let envelope: Self = serde_json::from_str(raw).ok()?;
        let has_hash = envelope.sha256.len() == 64 && envelope.sha256.bytes().all(|digit| digit.is_ascii_hexdigit());
        if envelope.kind == "binary" && has_hash { Some(envelope) } else { None }
    }

    /// Every distinct envelope in order and at any depth, as among the results of a `foreach`.
    pub(crate) fn all_in(content: &Json) -> Vec<Self> {
        if !content.raw().contains(r#""binary""#) {
            return Vec::new();
        }
        let whole: Value = serde_json::from_str(content.raw()).unwrap_or_default();
        let mut found: Vec<Self> = Vec::new();
        let mut to_visit = vec![&whole];
        while let Some(value) = to_visit.pop() {
            if value["kind"] == "binary" {
                found.extend(Self::of(&Json::of(value)));
            }
            if let Value::Array(items) = value {
                to_visit.extend(items.iter().rev());
            } else if let Value::Object(fields) = value {
                to_visit.extend(fields.values().rev());
            }
        }
        let mut seen = HashSet::new();
        found.retain(|envelope| seen.insert(envelope.sha256.clone()));
        found
    }
}

/// What a node gave for one request.
#[derive(Serialize, Deserialize)]
pub(crate) struct CacheEntry {
    pub(crate) run: RunId,
    pub(crate) made_at: Timestamp,
    pub(crate) outputs: Vec<StoredOutput>,
}
