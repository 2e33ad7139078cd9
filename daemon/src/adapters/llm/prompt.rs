//! The messages with which a node opens its conversation.

use base64::Engine;
use genai::chat::{Binary, ChatMessage, ChatRequest};

use crate::adapters::{Call, InputArtifact};
use crate::model::{BinaryEnvelope, Failure, Gathered, Message};

pub(super) fn messages(call: &Call) -> Vec<Message> {
    let describe = |artifact: &InputArtifact, is_fed: bool| {
        let content = Gathered::without_repetition(&artifact.content);
        let (producer, content) = (call.producer_of(artifact), content.text());
        if let Some(BinaryEnvelope { mime, size, sha256, .. }) = BinaryEnvelope::of(&artifact.content) {
            return format!("\n[{mime}, {size} bytes, sha256 {}, from {producer}]", &sha256[..12]);
        }
        match artifact.kind.as_str() {
            "feedback" if artifact.producer == call.node => {
                format!("\nThat answer was turned down. Rework it:\n{content}")
            }
            "feedback" => {
                format!("\nThe last answer was turned down. Rework it, following {producer}'s feedback:\n{content}")
            }
            _ if is_fed && artifact.producer == call.node => format!("\nYour last answer:\n{content}"),
            _ if is_fed => format!("\nFrom {producer}, in the last round:\n{content}"),
            kind => format!("\nInput ({kind}) from {producer}:\n{content}"),
        }
    };
    let (regular, fed) = call.regular_and_fed();
    let mut parts: Vec<_> = call.inputs.iter().map(|(key, value)| format!("{key}: {}", value.text())).collect();
    parts.extend(
        regular
            .iter()
            .filter(|artifact| !artifact.is_placed && !artifact.is_framework_state())
            .map(|artifact| describe(artifact, false)),
    );
    parts.extend(fed.iter().map(|artifact| describe(artifact, true)));
    let user = if parts.is_empty() { "There is no further input.".to_owned() } else { parts.join("\n") };
    // Not every provider takes a schema beside the prompt, and a fallback may be one that does not.
    let format = call.node().schema.as_ref().map(|it| format!("{}\n{}", Message::SCHEMA_LEAD, it.schema));
    let system = call.system_prompt.clone().filter(|prompt| !prompt.is_empty()).into_iter().chain(format);
    let system = system
        .reduce(|prompt, format| format!("{prompt}\n\n{format}"))
        .map(|content| Message { role: "system".into(), content });
    system.into_iter().chain([Message { role: "user".into(), content: user }]).collect()
}

/// The messages, with the images among the node's input attached to the last.
pub(super) async fn request(call: &Call, messages: Vec<Message>) -> Result<ChatRequest, Failure> {
    let convert = |Message { role, content }| match role.as_str() {
        "system" => ChatMessage::system(content),
        _ => ChatMessage::user(content),
    };
    let mut messages: Vec<_> = messages.into_iter().map(convert).collect();
    for BinaryEnvelope { mime, sha256, .. } in
        call.artifacts.iter().filter_map(|artifact| BinaryEnvelope::of(&artifact.content))
    {
        if let Some(last) = messages.last_mut().filter(|_| mime.starts_with("image/") && !mime.contains("svg")) {
            let encoded = base64::engine::general_purpose::STANDARD.encode(call.host.read_blob(sha256).await?);
            last.content.push(Binary::from_base64(mime, encoded, None));
        } else {
            call.host.warn(&format!("the model is told of a file of type {mime}, and cannot read it"));
        }
    }
    Ok(ChatRequest::new(messages))
}
