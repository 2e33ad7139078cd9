//! Writes a request to converse.

use std::cell::Cell;

use serde_json::{Value, json};

use crate::wires::abilities::{Abilities, Api, Thinking, plain_level};
use crate::wires::anthropic;
use crate::wires::body::{Body, Repeated, SettingPaths, Unsendable, Written, write_parts};
use crate::wires::conversation::{File, Message, Part, Request, Tool, ToolResult, Turn, Wire};

pub(super) const SETTINGS: SettingPaths = &[
    ("temperature", "inferenceConfig.temperature"),
    ("top_p", "inferenceConfig.topP"),
    ("max_tokens", "inferenceConfig.maxTokens"),
    ("stop", "inferenceConfig.stopSequences"),
];
/// Each type of file that Bedrock takes: its MIME type, its kind of block, and its format there.
pub(super) const FILE_TYPES: &[(&str, &str, &str)] = &[
    ("image/png", "image", "png"),
    ("image/jpeg", "image", "jpeg"),
    ("image/gif", "image", "gif"),
    ("image/webp", "image", "webp"),
    (File::PDF, "document", "pdf"),
    ("application/msword", "document", "doc"),
    ("application/vnd.openxmlformats-officedocument.wordprocessingml.document", "document", "docx"),
    ("application/vnd.ms-excel", "document", "xls"),
    ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "document", "xlsx"),
];
/// Where the members go that only some models have.
const MODELS_OWN: &str = "additionalModelRequestFields.";

pub(in crate::wires) fn write(request: &Request, mut body: Body) -> Result<Written, Unsendable> {
    write_settings(&mut body);
    let caching = body.caching();
    let mut tools: Vec<_> = request.tools.iter().map(write_tool).collect();
    if let Some(system) = request.system_prompt() {
        let mut blocks = vec![text_block(&system)];
        if caching.opening >= Repeated::System {
            blocks.push(cache_point());
        }
        body.set("system", blocks);
    } else if caching.opening >= Repeated::System && !tools.is_empty() {
        tools.push(cache_point());
    }
    if !tools.is_empty() {
        body.set("toolConfig.tools", tools);
    }

    let documents = Cell::new(0);
    let abilities = body.abilities;
    let file_block = |file: &File| file_block(file, abilities, &documents);
    let mut marks_first_part = caching.opening == Repeated::FirstPart;
    for (position, message) in request.messages.iter().enumerate() {
        let mut blocks = match message {
            Message::System(_) => continue,
            Message::Assistant(turn) => {
                write_turn(turn, &mut body);
                continue;
            }
            Message::User(parts) => write_parts(parts, text_block, file_block)?,
            Message::ToolResults(results) => {
                results.iter().map(|result| result_block(result, file_block, &mut body)).collect()
            }
        };
        if marks_first_part && let Message::User(parts) = message {
            blocks.insert(Part::count_of_first_with_files(parts), cache_point());
            marks_first_part = false;
        }
        let is_last = position + 1 == request.messages.len();
        if caching.is_continued && is_last && blocks.last() != Some(&cache_point()) {
            blocks.push(cache_point());
        }
        let mut message = json!({"role": "user"});
        message["content"] = blocks.into();
        body.push(message);
    }
    Ok(body.finish("messages"))
}

fn write_settings(body: &mut Body) {
    // Without a limit, Claude gets a low one from Bedrock.
    if let Some(usual) = body.abilities.max_output {
        let limit = body.token_limit_or(usual);
        body.set("inferenceConfig.maxTokens", limit);
        anthropic::write_thinking(body, MODELS_OWN, limit);
        body.move_settings(&[("top_k", "additionalModelRequestFields.top_k")]);
    } else if let Some(limit) = body.take_token_limit() {
        body.set("inferenceConfig.maxTokens", limit);
    }
    if let Some(effort) = body.take_effort() {
        let (key, value) = if body.abilities.thinking == Thinking::Nova && effort == "none" {
            ("reasoningConfig", json!({"type": "disabled"}))
        } else if body.abilities.thinking == Thinking::Nova {
            ("reasoningConfig", json!({"type": "enabled", "maxReasoningEffort": plain_level(&effort)}))
        } else if body.abilities.api == Api::Either {
            ("reasoning_effort", json!(effort))
        } else {
            ("reasoning", json!({"effort": effort}))
        };
        body.set(&format!("{MODELS_OWN}{key}"), value);
    }
    body.move_settings(SETTINGS);
}

/// Bedrock refuses an empty description.
fn write_tool(Tool { name, description, parameters }: &Tool) -> Value {
    let description = if description.is_empty() { name } else { description };
    json!({"toolSpec": {"name": name, "description": description, "inputSchema": {"json": parameters}}})
}

/// The prompt is cached up to here.
fn cache_point() -> Value {
    json!({"cachePoint": {"type": "default"}})
}

fn text_block(text: &str) -> Value {
    json!({"text": text})
}

/// Each document of a request needs a name of its own, in few characters, so `documents` counts them.
fn file_block(file: &File, abilities: Abilities, documents: &Cell<usize>) -> Option<Value> {
    let &(_, kind, format) = FILE_TYPES.iter().find(|(mime, ..)| *mime == file.mime)?;
    let mut block = json!({"format": format, "source": {"bytes": file.base64}});
    if kind == "document" {
        documents.set(documents.get() + 1);
        block["name"] = format!("document {}", documents.get()).into();
    }
    if file.mime == File::PDF && abilities.sees_pdfs_only_with_citations {
        block["citations"] = json!({"enabled": true});
    }
    Some(json!({kind: block}))
}

fn write_turn(turn: &Turn, body: &mut Body) {
    if turn.is_well_formed()
        && let Some([entry]) = body.native_entries(turn, Wire::Converse)
    {
        return body.push_native(entry.clone());
    }
    let mut blocks = Vec::new();
    if !turn.text.trim().is_empty() {
        blocks.push(text_block(&turn.text));
    }
    for call in &turn.calls {
        blocks.push(json!({"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments_value()}}));
    }
    body.push(json!({"role": "assistant", "content": blocks}));
}

/// Only some models take a `status`, so an error is told by its text alone. No model takes a blank text.
fn result_block(result: &ToolResult, file_block: impl Fn(&File) -> Option<Value>, body: &mut Body) -> Value {
    let (text, mut blocks) = body.result_with_files(result, file_block);
    blocks.insert(0, text_block(if text.trim().is_empty() { "(no output)" } else { &text }));
    json!({"toolResult": {"toolUseId": result.call_id, "content": blocks}})
}
