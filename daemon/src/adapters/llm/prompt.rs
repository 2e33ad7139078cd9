//! The messages with which a node opens its conversation, and the files that go with them.
//!
//! A text file becomes part of the prompt. Any other file is attached, and the wire says whether it can be sent.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::adapters::{AttemptRequest, Call, InputArtifact};
use crate::blocking::blocking;
use crate::model::{self, BinaryEnvelope, Failure, FailureKind, Gathered, Json};
use crate::wires::{File, Message, Part};

/// The types that are text, besides those under `text/` and those that end in `+json` or `+xml`.
const TEXT_TYPES: &[&str] = &[
    "application/json",
    "application/jsonl",
    "application/x-ndjson",
    "application/xml",
    "application/yaml",
    "application/x-yaml",
    "application/toml",
    "application/javascript",
    "application/sql",
    "application/x-sh",
    "application/csv",
];

pub(super) struct Opening {
    system: Option<String>,
    /// What the node is given. It is the same in each pass of a loop, so a provider can cache it.
    material: String,
    /// What is said of earlier answers.
    feedback: String,
    files: Vec<File>,
}

/// The files that have been met so far.
#[derive(Default)]
struct Files {
    hashes: HashSet<String>,
    attached: Vec<File>,
}

impl Opening {
    pub(super) async fn of(call: &Call) -> Result<Self, Failure> {
        let request = &call.request;
        let mut files = Files::default();
        let mut material: Vec<_> =
            request.inputs.iter().map(|(key, value)| format!("{key}: {}", value.text())).collect();
        let mut feedback = Vec::new();
        for artifact in &request.artifacts {
            let paragraphs = if artifact.is_feedback { &mut feedback } else { &mut material };
            let is_shown = artifact.is_feedback
                || !(artifact.is_placed || artifact.is_framework_state() || says_all_went_well(artifact, request));
            if is_shown && BinaryEnvelope::of(&artifact.content).is_none() {
                paragraphs.push(describe(artifact, request));
            }
            paragraphs.extend(files.take_in(&artifact.content, &artifact.producer, call).await?);
        }
        // A nested run gets its parent's files as inputs.
        for (key, value) in &request.inputs {
            material.extend(files.take_in(value, &format!("the input `{key}`"), call).await?);
        }
        if material.is_empty() {
            material = std::mem::take(&mut feedback);
        }
        if material.is_empty() {
            material.push("There is no further input.".to_owned());
        }
        Ok(Self {
            system: system_prompt(request),
            material: material.join("\n"),
            feedback: feedback.iter().map(|paragraph| format!("\n{paragraph}")).collect(),
            files: files.attached,
        })
    }

    /// As it is kept for people to read.
    pub(super) fn as_json(&self) -> Json {
        let mut messages = Vec::new();
        if let Some(system) = &self.system {
            messages.push(model::Message { role: "system".into(), content: system.clone() });
        }
        messages
            .push(model::Message { role: "user".into(), content: [self.material.as_str(), &self.feedback].concat() });
        Json::of(&messages)
    }

    pub(super) fn into_messages(self) -> Vec<Message> {
        let mut parts = vec![Part::Text(self.material)];
        parts.extend(self.files.into_iter().map(Part::File));
        if !self.feedback.is_empty() {
            parts.push(Part::Text(self.feedback));
        }
        let mut messages = Vec::from_iter(self.system.map(Message::System));
        messages.push(Message::User(parts));
        messages
    }
}

fn system_prompt(request: &AttemptRequest) -> Option<String> {
    let mut paragraphs = Vec::new();
    if let Some(prompt) = &request.system_prompt
        && !prompt.trim().is_empty()
    {
        paragraphs.push(prompt.clone());
    }
    // Not every provider takes a schema beside the prompt, and a fallback may be one that does not.
    if let Some(schema) = &request.node.schema {
        paragraphs.push(format!("{}\n{}", model::Message::SCHEMA_LEAD, schema.schema));
    }
    if paragraphs.is_empty() { None } else { Some(paragraphs.join("\n\n")) }
}

/// A command's empty `stderr`, or its `code` of 0.
fn says_all_went_well(artifact: &InputArtifact, request: &AttemptRequest) -> bool {
    let is_its_stdout = |other: &InputArtifact| other.producer == artifact.producer && other.kind == "stdout";
    matches!((artifact.kind.as_str(), artifact.content.raw()), ("stderr", "\"\"") | ("code", "0"))
        && request.artifacts.iter().any(is_its_stdout)
}

fn describe(artifact: &InputArtifact, request: &AttemptRequest) -> String {
    let InputArtifact { producer, kind, .. } = artifact;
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

impl Files {
    /// Returns a paragraph for each new file in the content, at any depth, as among the results of a `foreach`.
    async fn take_in(&mut self, content: &Json, source: &str, call: &Call) -> Result<Vec<String>, Failure> {
        let mut paragraphs = Vec::new();
        for BinaryEnvelope { mime, name, size, sha256, .. } in BinaryEnvelope::all_in(content) {
            if !self.hashes.insert(sha256.clone()) {
                continue;
            }
            let named = name.as_ref().map(|name| format!("{name}, ")).unwrap_or_default();
            let title = format!("[{named}{mime}, {size} bytes, sha256 {}, from {source}]", &sha256[..12]);
            let bytes = call.host.content.read_file(sha256).await?;
            match blocking(move || read(&mime, name, &bytes)).await {
                Some(Content::Text(text)) => paragraphs.push(format!("\n{title}\n{text}")),
                Some(Content::File(file)) => {
                    paragraphs.push(format!("\n{title}"));
                    self.attached.push(file);
                }
                None => {
                    let message = format!(
                        "the file {title} is not UTF-8 text; save it as UTF-8, or name its encoding in its type, as in \
                         `text/csv; charset=windows-1252`"
                    );
                    return Err(Failure::new(FailureKind::Input, message));
                }
            }
        }
        Ok(paragraphs)
    }
}

enum Content {
    Text(String),
    File(File),
}

/// `None` for a text that is not in the encoding that its type or its byte-order mark names, or else in UTF-8.
fn read(mime: &str, name: Option<String>, bytes: &[u8]) -> Option<Content> {
    let file_type = File::plain_type(mime);
    let is_text = file_type.starts_with("text/")
        || file_type.ends_with("+json")
        || file_type.ends_with("+xml")
        || TEXT_TYPES.contains(&file_type.as_str());
    if !is_text {
        return Some(Content::File(File { mime: file_type, name, base64: STANDARD.encode(bytes) }));
    }
    let mime = mime.to_ascii_lowercase();
    let charset = mime.split(';').find_map(|parameter| parameter.trim().strip_prefix("charset="));
    let encoding = charset.and_then(|label| encoding_rs::Encoding::for_label(label.trim_matches('"').as_bytes()));
    let (text, _, is_malformed) = encoding.unwrap_or(encoding_rs::UTF_8).decode(bytes);
    // UTF-32, and UTF-16 without a mark, decode without an error and are full of these.
    if is_malformed || text.contains('\0') { None } else { Some(Content::Text(text.replace("\r\n", "\n"))) }
}
