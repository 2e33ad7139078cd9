//! Writes a request for a chat completion.

use serde_json::{Value, json};

use crate::json::Json;
use crate::wires::body::{Body, Dialect, Extra, Repeated, SettingPaths, Unsendable, Written, write_parts};
use crate::wires::conversation::{File, Message, Part, Request, Tool, ToolResult, Turn, Wire};
use crate::wires::draft::{Draft, Member};
use crate::wires::fields::Fields;

pub(super) const SETTINGS: SettingPaths = &[
    ("temperature", "temperature"),
    ("top_p", "top_p"),
    ("top_k", "top_k"),
    ("max_tokens", "max_tokens"),
    ("max_completion_tokens", "max_completion_tokens"),
    ("stop", "stop"),
    ("seed", "seed"),
    ("frequency_penalty", "frequency_penalty"),
    ("presence_penalty", "presence_penalty"),
    ("reasoning_effort", "reasoning_effort"),
];

pub(in crate::wires) fn write(request: &Request, mut body: Body) -> Result<Written, Unsendable> {
    body.set("model", body.sending.model);
    body.set("stream", body.sending.stream);
    write_settings(&mut body);
    if !request.tools.is_empty() {
        body.set("tools", write_tools(&request.tools));
    }
    if let Some(schema) = body.schema_of(request) {
        body.set(
            "response_format",
            json!({"type": "json_schema", "json_schema": {"name": "output", "schema": schema}}),
        );
    }
    // OpenRouter marks the end of the prompt for Anthropic's models when the request has this member.
    let caching = body.caching();
    if caching.is_continued {
        body.set("cache_control.type", "ephemeral");
    }
    for message in &request.messages {
        match message {
            Message::System(text) if caching.opening >= Repeated::System => {
                let part = json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}});
                body.push(json!({"role": "system", "content": [part]}));
            }
            Message::System(text) => body.push(json!({"role": "system", "content": text})),
            Message::User(parts) => write_user(parts, &mut body)?,
            Message::Assistant(turn) => write_turn(turn, &mut body),
            Message::ToolResults(results) => write_results(results, &mut body),
        }
    }
    Ok(body.finish("messages"))
}

pub(in crate::wires) fn write_tools(tools: &[Tool]) -> Vec<Value> {
    let mut written = Vec::new();
    for Tool { name, description, parameters } in tools {
        let function = json!({"name": name, "description": description, "parameters": parameters});
        written.push(json!({"type": "function", "function": function}));
    }
    written
}

fn write_settings(body: &mut Body) {
    if body.sending.dialect == Dialect::Mistral {
        // Mistral refuses any member that it does not know, and streams its usage unasked.
        body.move_settings(&[("seed", "random_seed"), ("max_completion_tokens", "max_tokens")]);
    } else if body.sending.stream && body.uses(Extra::StreamedUsage) {
        body.set("stream_options.include_usage", true);
    }
    if body.abilities.has_completion_limit
        && let Some(limit) = body.take_token_limit()
    {
        body.set("max_completion_tokens", limit);
    }
    body.move_settings(SETTINGS);
}

fn write_user(parts: &[Part], body: &mut Body) -> Result<(), Unsendable> {
    let dialect = body.sending.dialect;
    let mut message = json!({"role": "user"});
    message["content"] = match Part::only_text(parts) {
        Some(text) => text.into(),
        None => write_parts(parts, text_part, |file| file_part(file, dialect))?.into(),
    };
    body.push(message);
    Ok(())
}

fn text_part(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn file_part(file: &File, dialect: Dialect) -> Option<Value> {
    let audio = |format| json!({"type": "input_audio", "input_audio": {"data": file.base64, "format": format}});
    Some(match file.mime.as_str() {
        _ if file.is_image() => json!({"type": "image_url", "image_url": {"url": file.data_url()}}),
        File::PDF if dialect == Dialect::Mistral => json!({"type": "document_url", "document_url": file.data_url()}),
        File::PDF => json!({"type": "file", "file": {"filename": file.pdf_name(), "file_data": file.data_url()}}),
        "audio/wav" | "audio/x-wav" | "audio/wave" => audio("wav"),
        "audio/mpeg" | "audio/mp3" => audio("mp3"),
        _ => return None,
    })
}

fn write_turn(turn: &Turn, body: &mut Body) {
    let native = match body.native_entries(turn, Wire::Chat) {
        Some([entry]) => Fields::of(entry.raw()),
        Some(_) | None => return body.push_native(message_of(turn, plain_message(turn, body.sending.dialect), &[])),
    };
    let mut message = Draft::default().with("role", "assistant").with("content", Member::of(&()));
    for (key, raw) in native.iter() {
        // Strict servers refuse members that they do not know, even empty ones.
        if !matches!(raw.get(), "[]" | "\"\"") || key == "reasoning_content" {
            message.set(key, raw);
        }
    }
    body.push_native(message_of(turn, message, &native.objects("tool_calls")));
}

fn plain_message(turn: &Turn, dialect: Dialect) -> Draft {
    let content = if turn.text.is_empty() { Member::of(&()) } else { turn.text.as_str().into() };
    let mut message = Draft::default().with("role", "assistant").with("content", content);
    // DeepSeek's thinking models refuse a turn with calls that lacks this, as another provider's turn does.
    if dialect == Dialect::DeepSeek && !turn.calls.is_empty() {
        message.set("reasoning_content", turn.thinking.as_str());
    }
    message
}

/// Each call keeps the provider's own members, and gets the id and the arguments that a history needs.
fn message_of(turn: &Turn, mut message: Draft, native_calls: &[Fields]) -> Json {
    message.remove("tool_calls");
    for (position, call) in turn.calls.iter().enumerate() {
        let (written, function) = match native_calls.get(position) {
            Some(native) => (Draft::of(native), Draft::of(&native.object("function"))),
            None => (Draft::default(), Draft::default()),
        };
        let function = function.with("name", call.name.as_str()).with("arguments", call.arguments_text());
        let mut written = written.with("id", call.id.as_str()).with("type", "function").with("function", function);
        written.remove("index");
        message.push("tool_calls", written);
    }
    message.into_json()
}

/// A tool's message holds only text, so files follow in a user's message.
fn write_results(results: &[ToolResult], body: &mut Body) {
    let dialect = body.sending.dialect;
    let mut attached = Vec::new();
    for result in results {
        let (text, files) = body.result_with_files(result, |file| file_part(file, dialect));
        body.push(json!({"role": "tool", "tool_call_id": result.call_id, "content": text}));
        if !files.is_empty() {
            attached.push(text_part(&format!("From the call {} to `{}`:", result.call_id, result.name)));
            attached.extend(files);
        }
    }
    if !attached.is_empty() {
        body.push(json!({"role": "user", "content": attached}));
    }
}
