//! Writes a request for a message.

use serde_json::{Value, json};

use super::effort::write_thinking;
use crate::wires::body::{Body, Dialect, Repeated, SettingPaths, Unsendable, Written, write_parts};
use crate::wires::conversation::{File, Message, Part, Request, Tool, ToolResult, Turn, Wire};

pub(super) const SETTINGS: SettingPaths = &[
    ("temperature", "temperature"),
    ("top_p", "top_p"),
    ("top_k", "top_k"),
    ("max_tokens", "max_tokens"),
    ("stop", "stop_sequences"),
];
/// The token limit of a model that is not in the table.
const USUAL_MAX_OUTPUT: u64 = 64_000;

pub(in crate::wires) fn write(request: &Request, mut body: Body) -> Result<Written, Unsendable> {
    if body.sending.dialect == Dialect::Vertex {
        body.set("anthropic_version", "vertex-2023-10-16");
    } else {
        body.set("model", body.sending.model);
    }
    body.set("stream", body.sending.stream);
    let limit = body.token_limit_or(body.abilities.max_output.unwrap_or(USUAL_MAX_OUTPUT));
    body.set("max_tokens", limit);
    write_thinking(&mut body, "", limit);
    body.move_settings(SETTINGS);

    let caching = body.caching();
    let mut tools: Vec<_> = request.tools.iter().map(write_tool).collect();
    match request.system_prompt() {
        Some(system) if caching.opening >= Repeated::System => {
            let mut blocks = vec![text_block(&system)];
            mark_for_cache(blocks.last_mut());
            body.set("system", blocks);
        }
        Some(system) => body.set("system", system),
        None if caching.opening >= Repeated::System => mark_for_cache(tools.last_mut()),
        None => {}
    }
    if !tools.is_empty() {
        body.set("tools", tools);
    }

    let mut marks_first_part = caching.opening == Repeated::FirstPart;
    for (position, message) in request.messages.iter().enumerate() {
        let mut blocks = match message {
            Message::System(_) => continue,
            Message::Assistant(turn) => {
                write_turn(turn, &mut body);
                continue;
            }
            Message::User(parts) => write_parts(parts, text_block, file_block)?,
            Message::ToolResults(results) => results.iter().map(|result| result_block(result, &mut body)).collect(),
        };
        if marks_first_part && let Message::User(parts) = message {
            mark_for_cache(blocks[..Part::count_of_first_with_files(parts)].last_mut());
            marks_first_part = false;
        }
        // The cache is searched only 20 blocks back from a mark, so the end of the last request is marked again.
        let is_an_end = [1, 3].contains(&(request.messages.len() - position));
        if caching.is_continued && is_an_end {
            mark_for_cache(blocks.last_mut());
        }
        body.push(user_message(blocks));
    }
    Ok(body.finish("messages"))
}

fn write_tool(Tool { name, description, parameters }: &Tool) -> Value {
    json!({"name": name, "description": description, "input_schema": parameters})
}

/// The prompt is cached up to the end of this block.
fn mark_for_cache(block: Option<&mut Value>) {
    if let Some(block) = block {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
}

fn user_message(mut blocks: Vec<Value>) -> Value {
    let mut message = json!({"role": "user"});
    message["content"] = match blocks.as_mut_slice() {
        [only] if only["type"] == "text" && only["cache_control"].is_null() => only["text"].take(),
        _ => blocks.into(),
    };
    message
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn file_block(file: &File) -> Option<Value> {
    let kind = match file.mime.as_str() {
        "image/png" | "image/jpeg" | "image/gif" | "image/webp" => "image",
        File::PDF => "document",
        _ => return None,
    };
    Some(json!({"type": kind, "source": {"type": "base64", "media_type": file.mime, "data": file.base64}}))
}

fn write_turn(turn: &Turn, body: &mut Body) {
    if turn.is_well_formed()
        && let Some([entry]) = body.native_entries(turn, Wire::Anthropic)
    {
        return body.push_native(entry.clone());
    }
    let mut blocks = Vec::new();
    if !turn.text.trim().is_empty() {
        blocks.push(text_block(&turn.text));
    }
    for call in &turn.calls {
        blocks.push(json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments_value()}));
    }
    body.push(json!({"role": "assistant", "content": blocks}));
}

fn result_block(result: &ToolResult, body: &mut Body) -> Value {
    let (text, mut files) = body.result_with_files(result, file_block);
    let mut block = json!({"type": "tool_result", "tool_use_id": result.call_id});
    if files.is_empty() {
        block["content"] = text.into();
    } else {
        if !text.trim().is_empty() {
            files.insert(0, text_block(&text));
        }
        block["content"] = files.into();
    }
    if result.is_error {
        block["is_error"] = true.into();
    }
    block
}
