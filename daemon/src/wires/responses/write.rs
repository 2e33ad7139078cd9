//! Writes a request for a response.

use serde_json::{Value, json};

use crate::wires::body::{Body, Extra, SettingPaths, Unsendable, Written, write_parts};
use crate::wires::conversation::{File, Message, Part, Request, Tool, ToolResult, Turn, Wire};
use crate::wires::fields::Fields;

pub(super) const SETTINGS: SettingPaths = &[
    ("temperature", "temperature"),
    ("top_p", "top_p"),
    ("max_tokens", "max_output_tokens"),
    ("reasoning_effort", "reasoning.effort"),
];

pub(in crate::wires) fn write(request: &Request, mut body: Body) -> Result<Written, Unsendable> {
    body.set("model", body.sending.model);
    body.set("stream", body.sending.stream);
    body.set("store", false);
    if let Some(limit) = body.take_token_limit() {
        body.set("max_output_tokens", limit);
    }
    body.move_settings(SETTINGS);
    if let Some(system) = request.system_prompt() {
        body.set("instructions", system);
    }
    if !request.tools.is_empty() {
        body.set("tools", Vec::from_iter(request.tools.iter().map(write_tool)));
        if body.uses(Extra::EncryptedReasoning) {
            body.set("include", json!(["reasoning.encrypted_content"]));
        }
    }
    if let Some(schema) = body.schema_of(request) {
        body.set("text.format", json!({"type": "json_schema", "name": "output", "schema": schema, "strict": false}));
    }
    for message in &request.messages {
        match message {
            Message::System(_) => {}
            Message::User(parts) => write_user(parts, &mut body)?,
            Message::Assistant(turn) => write_turn(turn, &mut body),
            Message::ToolResults(results) => {
                for result in results {
                    write_result(result, &mut body);
                }
            }
        }
    }
    Ok(body.finish("input"))
}

/// This API is strict unless told otherwise, and would then make every optional parameter required.
fn write_tool(Tool { name, description, parameters }: &Tool) -> Value {
    json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
}

fn write_user(parts: &[Part], body: &mut Body) -> Result<(), Unsendable> {
    let mut message = json!({"role": "user"});
    message["content"] = match Part::only_text(parts) {
        Some(text) => text.into(),
        None => write_parts(parts, text_part, file_part)?.into(),
    };
    body.push(message);
    Ok(())
}

fn text_part(text: &str) -> Value {
    json!({"type": "input_text", "text": text})
}

fn file_part(file: &File) -> Option<Value> {
    if file.is_image() {
        Some(json!({"type": "input_image", "image_url": file.data_url(), "detail": "auto"}))
    } else if file.mime == File::PDF {
        Some(json!({"type": "input_file", "filename": file.pdf_name(), "file_data": file.data_url()}))
    } else {
        None
    }
}

fn write_turn(turn: &Turn, body: &mut Body) {
    if turn.is_well_formed()
        && !has_reasoning_by_id_alone(turn)
        && let Some(entries) = body.native_entries(turn, Wire::Responses)
    {
        for entry in entries {
            body.push_native(entry.clone());
        }
        return;
    }
    if !turn.text.is_empty() {
        body.push(json!({"role": "assistant", "content": turn.text}));
    }
    for call in &turn.calls {
        let arguments = call.arguments_text();
        body.push(json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}));
    }
}

/// The provider has stored nothing, so it would not find such an item. It also refuses the items that followed it, if they
/// come with their ids and without it.
fn has_reasoning_by_id_alone(turn: &Turn) -> bool {
    let Some(native) = &turn.native else { return false };
    let mut items = native.entries.iter().map(|entry| Fields::of(entry.raw()));
    items.any(|item| item.is("type", "reasoning") && !item.has("encrypted_content") && item.list("content").is_empty())
}

fn write_result(result: &ToolResult, body: &mut Body) {
    let (text, mut parts) = body.result_with_files(result, file_part);
    let output = if parts.is_empty() {
        Value::from(text)
    } else {
        parts.insert(0, text_part(&text));
        Value::from(parts)
    };
    body.push(json!({"type": "function_call_output", "call_id": result.call_id, "output": output}));
}
