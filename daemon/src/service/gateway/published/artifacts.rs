//! A run's outputs as its caller gets them, which is with the bytes of their files.

use binex_proto::Result;
use serde_json::Value;

use crate::adapters::attach;
use crate::json::parse_keeping_digits;
use crate::model::{ArtifactId, BinaryEnvelope, Json, RunState};
use crate::secrets::SealedFile;
use crate::store::{Blobs, Store, StoredFile};

/// An output of one of the run's last nodes.
pub(crate) struct TaskArtifact {
    pub(crate) id: ArtifactId,
    pub(crate) node: String,
    /// The output, and then each file that is named inside it.
    pub(crate) parts: Vec<Json>,
}

/// This blocks.
pub(super) fn artifacts_of(run: &RunState, store: &Store) -> Result<Vec<TaskArtifact>> {
    let mut artifacts = Vec::new();
    for node in run.terminal_nodes() {
        for artifact in node.outputs() {
            let parts = parts_of(store.contents().shown(&artifact.output.content)?, store.blobs())?;
            artifacts.push(TaskArtifact { id: artifact.id, node: node.plan.id.clone(), parts });
        }
    }
    Ok(artifacts)
}

fn parts_of(content: Json, blobs: &Blobs) -> Result<Vec<Json>> {
    if let Some(envelope) = BinaryEnvelope::of(&content) {
        return Ok(vec![file_of(&envelope, blobs)?]);
    }
    // A fan-out and a nested workflow gather their files in one object.
    let envelopes = BinaryEnvelope::all_in(&content);
    if envelopes.is_empty() {
        return Ok(vec![content]);
    }
    let mut whole = parse_keeping_digits(content.raw().as_bytes()).unwrap_or_default();
    remove_paths(&mut whole);
    let mut parts = vec![Json::of(&whole)];
    for envelope in &envelopes {
        parts.push(file_of(envelope, blobs)?);
    }
    Ok(parts)
}

/// A file that a marker would break is replaced by a remark, so that the marker does not pass for the file.
fn file_of(envelope: &BinaryEnvelope, blobs: &Blobs) -> Result<Json> {
    Ok(match blobs.file(&envelope.sha256)? {
        StoredFile::Plain(bytes) => attach(envelope, &bytes),
        StoredFile::Sealed(text @ SealedFile::Text(_)) => attach(envelope, &text.shown()),
        StoredFile::Sealed(SealedFile::Whole { .. }) => {
            Json::of(&format!("[The file of type {} holds a secret, and is not sent.]", envelope.mime))
        }
    })
}

/// Where a file is kept on this machine is none of the caller's business.
fn remove_paths(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                remove_paths(item);
            }
        }
        Value::Object(fields) => {
            if fields.get("kind").is_some_and(|kind| kind == "binary") && fields.contains_key("sha256") {
                fields.shift_remove("path");
            }
            for field in fields.values_mut() {
                remove_paths(field);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
}
