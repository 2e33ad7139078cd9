//! Binary artifacts on their way to and from other parties, who get the bytes in base64 where a run has only their hash.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::host::{Content, StoredFile};
use crate::gateway::wire::execute::{Attachment, decode_base64};
use crate::model::{BinaryEnvelope, Failure, FailureKind, Json, Output};

pub(crate) fn attach(envelope: &BinaryEnvelope, bytes: &[u8]) -> Json {
    let mut attachment = Attachment::new(envelope.mime.clone(), envelope.name.clone(), STANDARD.encode(bytes));
    attachment.rest.insert("size".to_owned(), envelope.size.into());
    attachment.rest.insert("sha256".to_owned(), envelope.sha256.as_str().into());
    Json::of(&attachment)
}

/// A binary artifact's content with its bytes in it. Other content stays as it is.
pub(super) async fn with_bytes(json: &Json, content: &dyn Content) -> Result<Json, Failure> {
    let Some(envelope) = BinaryEnvelope::of(json) else { return Ok(json.clone()) };
    Ok(attach(&envelope, &content.read_file(envelope.sha256.clone()).await?))
}

/// Moves the bytes of binary outputs into the store.
pub(crate) async fn store_attachments(
    mut outputs: Vec<Output<Json>>,
    content: &dyn Content,
) -> Result<Vec<Output<Json>>, Failure> {
    for output in &mut outputs {
        let Some(Attachment { mime, name, base64, .. }) = Attachment::of(&output.content) else { continue };
        let bytes = decode_base64(&base64)
            .map_err(|cause| Failure::new(FailureKind::BadReply, format!("the agent's file is not base64: {cause}")))?;
        output.content = store_bytes(bytes, &mime, name.as_deref(), content).await;
    }
    Ok(outputs)
}

/// Gives the content of a binary artifact with these bytes.
pub(super) async fn store_bytes(bytes: Vec<u8>, mime: &str, name: Option<&str>, content: &dyn Content) -> Json {
    let size = bytes.len();
    let StoredFile { sha256, path } = content.write_file(bytes).await;
    let path = path.to_string_lossy();
    Json::of(&json!({"kind": "binary", "mime": mime, "size": size, "sha256": sha256, "path": path, "name": name}))
}
