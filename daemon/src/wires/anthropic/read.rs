//! Reads a message, or a request for one.

use serde_json::Value;

use super::write::SETTINGS;
use crate::wires::body::read_settings;
use crate::wires::conversation::{File, Message, Native, Part, Request, Tool, ToolResult, ToolUse, Turn, Wire};
use crate::wires::draft::Draft;
use crate::wires::fields::Fields;
use crate::wires::reply::{Reply, Unreadable, Usage};

pub(in crate::wires) fn read_reply(body: &str) -> Result<Reply, Unreadable> {
    let message = Fields::of_reply(body)?;
    if !message.has("content") {
        return Err(Unreadable::lacking("content"));
    }
    let usage = message.object("usage");
    let cache_read = usage.count("cache_read_input_tokens");
    let cache_write = usage.count("cache_creation_input_tokens");
    let explanation = message.object("stop_details").text("explanation");
    Ok(Reply {
        turn: read_turn(&message),
        stop_reason: message.text("stop_reason"),
        refusal: if message.is("stop_reason", "refusal") { Some(explanation) } else { None },
        usage: Usage {
            input: usage.count("input_tokens").saturating_add(cache_read).saturating_add(cache_write),
            output: usage.count("output_tokens"),
            cache_read,
            cache_write,
            cost: None,
        },
        model: message.text("model"),
    })
}

pub(in crate::wires) fn read_turn(message: &Fields) -> Turn {
    let mut turn = Turn { text: message.text("content"), ..Turn::default() };
    let mut kept = Vec::new();
    for raw in message.list("content") {
        let block = Fields::of(raw.get());
        match block.text("type").as_str() {
            "text" => {
                let text = block.text("text");
                turn.text += &text;
                // Anthropic sends blank blocks, and refuses them in a request.
                if text.trim().is_empty() {
                    continue;
                }
            }
            "thinking" => turn.add_thinking(&block.text("thinking")),
            "tool_use" => turn.calls.push(ToolUse {
                id: block.text("id"),
                name: block.text("name"),
                arguments: block.arguments("input"),
            }),
            _ => {}
        }
        kept.push(raw);
    }
    if !kept.is_empty() {
        let entry = Draft::default().with("role", "assistant").with("content", kept);
        turn.native = Some(Native { wire: Wire::Anthropic, entries: vec![entry.into_json()] });
    }
    turn
}

pub(in crate::wires) fn read_request(body: &Fields) -> Request {
    let mut request = Request {
        tools: body.objects("tools").iter().map(read_tool).collect(),
        settings: read_settings(body, SETTINGS),
        schema: body.value("output_config").pointer("/format/schema").cloned(),
        messages: Vec::new(),
    };
    for part in read_parts(body.value("system")) {
        if let Part::Text(text) = part {
            request.messages.push(Message::System(text));
        }
    }
    for message in body.objects("messages") {
        if message.is("role", "assistant") {
            request.messages.push(Message::Assistant(read_turn(&message)));
        } else if message.is("role", "system") {
            let text = Part::only_text(&read_parts(message.value("content")));
            request.messages.push(Message::System(text.unwrap_or_default()));
        } else {
            read_user_message(&message, &mut request);
        }
    }
    request
}

fn read_tool(tool: &Fields) -> Tool {
    Tool { name: tool.text("name"), description: tool.text("description"), parameters: tool.value("input_schema") }
}

/// A user's message holds the tools' results too.
fn read_user_message(message: &Fields, request: &mut Request) {
    let mut own_parts = Vec::new();
    for part in read_parts(message.value("content")) {
        match part {
            Part::Other(mut block) if block["type"] == "tool_result" => {
                let result = ToolResult {
                    call_id: block["tool_use_id"].as_str().unwrap_or_default().to_owned(),
                    is_error: block["is_error"] == true,
                    ..ToolResult::default()
                };
                request.push_result(result.with_parts(read_parts(block["content"].take())));
            }
            Part::Text(_) | Part::File(_) | Part::Other(_) => own_parts.push(part),
        }
    }
    if !own_parts.is_empty() {
        request.messages.push(Message::User(own_parts));
    }
}

fn read_parts(content: Value) -> Vec<Part> {
    if let Value::String(text) = content {
        return vec![Part::Text(text)];
    }
    let Value::Array(blocks) = content else { return Vec::new() };
    blocks.into_iter().map(|block| read_part(&block).unwrap_or(Part::Other(block))).collect()
}

fn read_part(block: &Value) -> Option<Part> {
    if let Some(text) = block["text"].as_str() {
        return Some(Part::Text(text.to_owned()));
    }
    let source = &block["source"];
    let data = source["data"].as_str()?.to_owned();
    if source["type"] == "text" {
        return Some(Part::Text(data));
    }
    let name = block["title"].as_str().map(String::from);
    Some(Part::File(File { mime: source["media_type"].as_str()?.to_owned(), name, base64: data }))
}
