//! Writes a request for a chat.

use serde_json::{Value, json};

use crate::wires::abilities::{Thinking, plain_level};
use crate::wires::body::{Body, SettingPaths, Unsendable, Written};
use crate::wires::chat;
use crate::wires::conversation::{File, Message, Part, Request, ToolResult, ToolUse, Turn, Wire};

pub(super) const SETTINGS: SettingPaths = &[
    ("temperature", "options.temperature"),
    ("top_p", "options.top_p"),
    ("top_k", "options.top_k"),
    ("max_tokens", "options.num_predict"),
    ("stop", "options.stop"),
    ("seed", "options.seed"),
    ("frequency_penalty", "options.frequency_penalty"),
    ("presence_penalty", "options.presence_penalty"),
    ("keep_alive", "keep_alive"),
    ("think", "think"),
];

/// The options that only Ollama has.
pub(crate) const OPTIONS: &[&str] = &[
    "num_ctx",
    "num_predict",
    "num_keep",
    "num_batch",
    "num_gpu",
    "main_gpu",
    "num_thread",
    "numa",
    "low_vram",
    "use_mmap",
    "use_mlock",
    "min_p",
    "typical_p",
    "tfs_z",
    "repeat_last_n",
    "repeat_penalty",
    "penalize_newline",
    "mirostat",
    "mirostat_tau",
    "mirostat_eta",
];

pub(in crate::wires) fn write(request: &Request, mut body: Body) -> Result<Written, Unsendable> {
    body.set("model", body.sending.model);
    body.set("stream", body.sending.stream);
    // By default, Ollama drops the start of a prompt that does not fit, and says nothing.
    body.set("truncate", false);
    write_settings(&mut body);
    if !request.tools.is_empty() {
        body.set("tools", chat::write_tools(&request.tools));
    }
    if let Some(schema) = body.schema_of(request) {
        body.set("format", schema.clone());
    }
    for message in &request.messages {
        match message {
            Message::System(text) => body.push(json!({"role": "system", "content": text})),
            Message::User(parts) => write_user(parts, &mut body)?,
            Message::Assistant(turn) => write_turn(turn, &mut body),
            Message::ToolResults(results) => write_results(results, &mut body),
        }
    }
    Ok(body.finish("messages"))
}

fn write_settings(body: &mut Body) {
    if let Some(limit) = body.take_token_limit() {
        body.set("options.num_predict", limit);
    }
    match body.take_effort() {
        Some(effort) if body.abilities.thinking == Thinking::Effort => body.set("think", plain_level(&effort)),
        Some(effort) => body.set("think", effort != "none"),
        None => {}
    }
    body.move_settings(SETTINGS);
    for name in OPTIONS {
        if let Some(value) = body.take_setting(name) {
            body.set(&format!("options.{name}"), value);
        }
    }
    if let Some(Value::Object(options)) = body.take_setting("options") {
        for (name, value) in options {
            body.set(&format!("options.{}", name.replace('.', "_")), value);
        }
    }
}

fn write_user(parts: &[Part], body: &mut Body) -> Result<(), Unsendable> {
    let mut text = String::new();
    let mut images = Vec::new();
    for part in parts {
        match part {
            Part::Text(piece) => text += piece,
            Part::File(file) => images.push(image_of(file).ok_or_else(|| Unsendable(file.mime.clone()))?),
            Part::Other(other) => text += &other.to_string(),
        }
    }
    body.push(user_message(text, images));
    Ok(())
}

fn user_message(text: String, images: Vec<Value>) -> Value {
    let mut message = json!({"role": "user"});
    message["content"] = text.into();
    if !images.is_empty() {
        message["images"] = images.into();
    }
    message
}

fn image_of(file: &File) -> Option<Value> {
    if file.is_image() { Some(file.base64.as_str().into()) } else { None }
}

fn write_turn(turn: &Turn, body: &mut Body) {
    if turn.has_only_object_arguments()
        && let Some([entry]) = body.native_entries(turn, Wire::Ollama)
    {
        return body.push_native(entry.clone());
    }
    let mut calls = Vec::new();
    for call in &turn.calls {
        calls.push(json!({"function": {"name": call.name, "arguments": call.arguments_value()}}));
    }
    body.push(json!({"role": "assistant", "content": turn.text, "tool_calls": calls}));
}

/// Most models' templates show images only in a user's message.
fn write_results(results: &[ToolResult], body: &mut Body) {
    let mut images = Vec::new();
    for result in results {
        let (text, files) = body.result_with_files(result, image_of);
        let mut message = json!({"role": "tool", "tool_name": result.name, "content": text});
        if !ToolUse::is_own_id(&result.call_id) {
            message["tool_call_id"] = result.call_id.as_str().into();
        }
        body.push(message);
        images.extend(files);
    }
    if !images.is_empty() {
        body.push(user_message("From those calls:".to_owned(), images));
    }
}
