//! Writes a request for content.

use serde_json::{Value, json};

use crate::wires::abilities::{Thinking, budget_of, plain_level};
use crate::wires::body::{Body, SettingPaths, Unsendable, Written, write_parts};
use crate::wires::conversation::{File, Message, Request, Tool, ToolResult, ToolUse, Turn, Wire};

pub(super) const SETTINGS: SettingPaths = &[
    ("temperature", "generationConfig.temperature"),
    ("top_p", "generationConfig.topP"),
    ("top_k", "generationConfig.topK"),
    ("max_tokens", "generationConfig.maxOutputTokens"),
    ("stop", "generationConfig.stopSequences"),
    ("seed", "generationConfig.seed"),
    ("frequency_penalty", "generationConfig.frequencyPenalty"),
    ("presence_penalty", "generationConfig.presencePenalty"),
];
/// From Gemini 3 on, a turn's first call needs a signature. Google gives this one for turns that another model made.
pub(super) const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub(in crate::wires) fn write(request: &Request, mut body: Body) -> Result<Written, Unsendable> {
    if let Some(limit) = body.take_token_limit() {
        body.set("generationConfig.maxOutputTokens", limit);
    }
    write_thinking(&mut body);
    body.move_settings(SETTINGS);
    if let Some(system) = request.system_prompt() {
        body.set("systemInstruction.parts", vec![text_part(&system)]);
    }
    if !request.tools.is_empty() {
        let declarations: Vec<_> = request.tools.iter().map(write_tool).collect();
        body.set("tools", json!([{"functionDeclarations": declarations}]));
    }
    if let Some(schema) = body.schema_of(request) {
        body.set("generationConfig.responseMimeType", "application/json");
        body.set("generationConfig.responseJsonSchema", schema.clone());
    }
    let mut has_calls_with_ids = false;
    for message in &request.messages {
        match message {
            Message::System(_) => {}
            Message::User(parts) => body.push(content("user", write_parts(parts, text_part, file_part)?)),
            Message::Assistant(turn) => has_calls_with_ids = write_turn(turn, &mut body) == Form::Native,
            Message::ToolResults(results) => write_results(results, has_calls_with_ids, &mut body),
        }
    }
    Ok(body.finish("contents"))
}

fn write_thinking(body: &mut Body) {
    let Some(effort) = body.take_effort() else { return };
    let is_off = effort == "none";
    let mut config = json!({"includeThoughts": !is_off});
    let can_stop = match body.abilities.thinking {
        Thinking::Level { lowest } => {
            config["thinkingLevel"] = if is_off || effort == "minimal" { lowest } else { plain_level(&effort) }.into();
            false
        }
        Thinking::Budget { least } => {
            config["thinkingBudget"] = budget_of(&effort).max(least).into();
            least == 0
        }
        Thinking::Adaptive { .. } | Thinking::Effort | Thinking::Nova => {
            config["thinkingBudget"] = budget_of(&effort).into();
            true
        }
    };
    if is_off && !can_stop {
        body.notice("this model always thinks, so `reasoning_effort: none` is sent as the least that it takes".into());
    }
    body.set("generationConfig.thinkingConfig", config);
}

/// `parameters` would take only a part of JSON Schema.
fn write_tool(Tool { name, description, parameters }: &Tool) -> Value {
    json!({"name": name, "description": description, "parametersJsonSchema": parameters})
}

fn content(role: &str, parts: Vec<Value>) -> Value {
    let mut content = json!({"role": role});
    content["parts"] = parts.into();
    content
}

fn text_part(text: &str) -> Value {
    json!({"text": text})
}

fn file_part(file: &File) -> Option<Value> {
    let is_media = ["image/", "audio/", "video/"].iter().any(|kind| file.mime.starts_with(kind));
    if is_media || file.mime == File::PDF {
        Some(json!({"inlineData": {"mimeType": file.mime, "data": file.base64}}))
    } else {
        None
    }
}

#[derive(PartialEq)]
enum Form {
    Native,
    Plain,
}

fn write_turn(turn: &Turn, body: &mut Body) -> Form {
    if turn.has_only_object_arguments()
        && let Some([entry]) = body.native_entries(turn, Wire::Gemini)
    {
        body.push_native(entry.clone());
        return Form::Native;
    }
    let mut parts = Vec::new();
    if !turn.text.is_empty() {
        parts.push(text_part(&turn.text));
    }
    for (position, call) in turn.calls.iter().enumerate() {
        let mut part = json!({"functionCall": {"name": call.name, "args": call.arguments_value()}});
        if position == 0 && matches!(body.abilities.thinking, Thinking::Level { .. }) {
            part["thoughtSignature"] = NO_SIGNATURE.into();
        }
        parts.push(part);
    }
    body.push(content("model", parts));
    Form::Plain
}

/// A result has an id only if Gemini gave its call one. Vertex AI wants nothing but results beside results, so files
/// follow in a message of their own.
fn write_results(results: &[ToolResult], has_calls_with_ids: bool, body: &mut Body) {
    let mut parts = Vec::new();
    let mut attached = Vec::new();
    for result in results {
        let (text, files) = body.result_with_files(result, file_part);
        let key = if result.is_error { "error" } else { "output" };
        let mut response = json!({"name": result.name, "response": {key: text}});
        if has_calls_with_ids && !ToolUse::is_own_id(&result.call_id) {
            response["id"] = result.call_id.as_str().into();
        }
        parts.push(json!({"functionResponse": response}));
        if !files.is_empty() {
            attached.push(text_part(&format!("From the call to `{}`:", result.name)));
            attached.extend(files);
        }
    }
    body.push(content("user", parts));
    if !attached.is_empty() {
        body.push(content("user", attached));
    }
}
