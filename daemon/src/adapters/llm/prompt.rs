//! The messages that a node sends.

use genai::chat::{ChatMessage, ChatRequest};

use crate::adapters::Call;
use crate::model::{BinaryEnvelope, Message};

pub(super) fn messages(call: &Call) -> Vec<Message> {
    let inputs = call.inputs.iter().map(|(key, value)| format!("{key}: {}", value.text()));
    let artifacts = call.unplaced_artifacts().map(|artifact| {
        let (producer, content) = (call.producer_of(artifact), artifact.content.text());
        if let Some(BinaryEnvelope { mime, size, sha256, .. }) = BinaryEnvelope::of(&artifact.content) {
            return format!("\n[{mime}, {size} bytes, sha256 {}, from {producer}]", &sha256[..12]);
        }
        match artifact.kind.as_str() {
            "feedback" => {
                format!("\nThe last answer was turned down. Rework it, following {producer}'s feedback:\n{content}")
            }
            kind => format!("\nInput ({kind}) from {producer}:\n{content}"),
        }
    });
    let parts: Vec<_> = inputs.chain(artifacts).collect();
    let user = if parts.is_empty() { "There is no further input.".to_owned() } else { parts.join("\n") };
    let system = call.system_prompt.clone().filter(|prompt| !prompt.is_empty());
    let system = system.map(|content| Message { role: "system".into(), content });
    system.into_iter().chain([Message { role: "user".into(), content: user }]).collect()
}

pub(super) fn request(messages: Vec<Message>) -> ChatRequest {
    let convert = |Message { role, content }| match role.as_str() {
        "system" => ChatMessage::system(content),
        _ => ChatMessage::user(content),
    };
    ChatRequest::new(messages.into_iter().map(convert).collect())
}
