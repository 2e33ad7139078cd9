//! The messages with which a node opens its conversation.

use base64::Engine;
use genai::chat::{Binary, ChatMessage, ChatRequest};

use crate::adapters::{AttemptRequest, Call, InputArtifact};
use crate::model::{BinaryEnvelope, Failure, Gathered, Message};

/// A system message, if there is anything to put in one, and a user message.
pub(super) fn messages(request: &AttemptRequest) -> Vec<Message> {
    let mut system = Vec::new();
    if let Some(prompt) = &request.system_prompt
        && !prompt.is_empty()
    {
        system.push(prompt.clone());
    }
    // Not every provider takes a schema beside the prompt, and a fallback may be one that does not.
    if let Some(schema) = &request.node.schema {
        system.push(format!("{}\n{}", Message::SCHEMA_LEAD, schema.schema));
    }

    let mut user: Vec<_> = request.inputs.iter().map(|(key, value)| format!("{key}: {}", value.text())).collect();
    for artifact in &request.artifacts {
        if artifact.is_feedback || !(artifact.is_placed || artifact.is_framework_state()) {
            user.push(describe(artifact, request));
        }
    }
    if user.is_empty() {
        user.push("There is no further input.".to_owned());
    }

    let mut messages = Vec::new();
    if !system.is_empty() {
        messages.push(Message { role: "system".into(), content: system.join("\n\n") });
    }
    messages.push(Message { role: "user".into(), content: user.join("\n") });
    messages
}

fn describe(artifact: &InputArtifact, request: &AttemptRequest) -> String {
    let InputArtifact { producer, kind, .. } = artifact;
    if let Some(BinaryEnvelope { mime, size, sha256, .. }) = BinaryEnvelope::of(&artifact.content) {
        return format!("\n[{mime}, {size} bytes, sha256 {}, from {producer}]", &sha256[..12]);
    }
    let content = Gathered::without_repetition(&artifact.content);
    let content = content.text();
    let is_own = request.is_own(artifact);
    if kind == "feedback" && is_own {
        format!("\nThat answer was turned down. Rework it:\n{content}")
    } else if kind == "feedback" {
        format!("\nThe last answer was turned down. Rework it, following {producer}'s feedback:\n{content}")
    } else if artifact.is_feedback && is_own {
        format!("\nYour last answer:\n{content}")
    } else if artifact.is_feedback {
        format!("\nFrom {producer}, in the last round:\n{content}")
    } else {
        format!("\nInput ({kind}) from {producer}:\n{content}")
    }
}

/// The messages as a request, with the images among the node's artifacts attached to the last.
pub(super) async fn with_images(messages: Vec<Message>, call: &Call) -> Result<ChatRequest, Failure> {
    let mut chat = Vec::new();
    for Message { role, content } in messages {
        chat.push(if role == "system" { ChatMessage::system(content) } else { ChatMessage::user(content) });
    }
    for artifact in &call.request.artifacts {
        let Some(BinaryEnvelope { mime, sha256, .. }) = BinaryEnvelope::of(&artifact.content) else { continue };
        let is_image = mime.starts_with("image/") && !mime.contains("svg");
        if is_image && let Some(last) = chat.last_mut() {
            let encoded = base64::engine::general_purpose::STANDARD.encode(call.host.content.read_file(sha256).await?);
            last.content.push(Binary::from_base64(mime, encoded, None));
        } else {
            call.host.reporter.warn(&format!("the model is told of a file of type {mime}, and cannot read it"));
        }
    }
    Ok(ChatRequest::new(chat))
}
