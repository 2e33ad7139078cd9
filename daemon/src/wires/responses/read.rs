//! Reads a response, or a request for one.

use serde_json::Value;

use super::write::SETTINGS;
use crate::json::Json;
use crate::wires::body::read_settings;
use crate::wires::conversation::{File, Message, Native, Part, Request, Tool, ToolResult, ToolUse, Turn, Wire};
use crate::wires::fields::{Fields, is_string};
use crate::wires::reply::{Reply, Unreadable, Usage};

pub(in crate::wires) fn read_reply(body: &str) -> Result<Reply, Unreadable> {
    let response = Fields::of_reply(body)?;
    if !response.has("output") {
        return Err(Unreadable::lacking("output"));
    }
    let items = response.objects("output");
    let why_incomplete = response.object("incomplete_details").text("reason");
    let usage = response.object("usage");
    let details = usage.object("input_tokens_details");
    Ok(Reply {
        turn: read_turn(&items),
        stop_reason: if why_incomplete.is_empty() { response.text("status") } else { why_incomplete },
        refusal: refusal_in(&items),
        usage: Usage {
            input: usage.count("input_tokens"),
            output: usage.count("output_tokens"),
            cache_read: details.count("cached_tokens"),
            cache_write: details.count("cache_write_tokens"),
            cost: usage.number("cost"),
        },
        model: response.text("model"),
    })
}

pub(in crate::wires) fn read_turn(items: &[Fields]) -> Turn {
    let native = Native { wire: Wire::Responses, entries: items.iter().map(Json::of).collect() };
    let mut turn = Turn { native: Some(native), ..Turn::default() };
    for item in items {
        match item.text("type").as_str() {
            "function_call" | "custom_tool_call" => turn.calls.push(ToolUse {
                id: item.text("call_id"),
                name: item.text("name"),
                arguments: item.arguments(if item.has("input") { "input" } else { "arguments" }),
            }),
            "reasoning" => {
                for part in item.objects("summary").iter().chain(&item.objects("content")) {
                    turn.add_thinking(&part.text("text"));
                }
            }
            // Commentary is what the model says on its way to the answer.
            "message" | "" if item.is("phase", "commentary") => turn.add_thinking(&text_of_message(item)),
            "message" | "" => turn.text += &text_of_message(item),
            _ => {}
        }
    }
    turn
}

fn text_of_message(message: &Fields) -> String {
    let mut text = message.text("content");
    for part in message.objects("content") {
        text += &part.text("text");
    }
    text
}

fn refusal_in(items: &[Fields]) -> Option<String> {
    let mut parts = items.iter().flat_map(|item| item.objects("content"));
    parts.find(|part| part.is("type", "refusal")).map(|part| part.text("refusal"))
}

pub(in crate::wires) fn read_request(body: &Fields) -> Request {
    let mut request = Request {
        tools: body.objects("tools").iter().map(read_tool).collect(),
        settings: read_settings(body, SETTINGS),
        schema: body.value("text").pointer("/format/schema").cloned(),
        messages: Vec::new(),
    };
    if body.has("instructions") {
        request.messages.push(Message::System(body.text("instructions")));
    }
    if body.get("input").is_some_and(is_string) {
        request.messages.push(Message::user(body.text("input")));
    }
    // One turn of the model is several items in a row.
    let items = body.objects("input");
    for group in items.chunk_by(|first, second| is_the_models(first) && is_the_models(second)) {
        let item = &group[0];
        if is_the_models(item) {
            request.messages.push(Message::Assistant(read_turn(group)));
        } else if item.text("type").ends_with("_output") {
            let result = ToolResult { call_id: item.text("call_id"), ..ToolResult::default() };
            request.push_result(result.with_parts(read_parts(item.value("output"))));
        } else if item.is("role", "system") || item.is("role", "developer") {
            request.messages.push(Message::System(text_of_message(item)));
        } else {
            request.messages.push(Message::User(read_parts(item.value("content"))));
        }
    }
    request
}

fn is_the_models(item: &Fields) -> bool {
    if item.has("role") { item.is("role", "assistant") } else { !item.text("type").ends_with("_output") }
}

/// A tool of the provider's own has only a type.
fn read_tool(tool: &Fields) -> Tool {
    Tool {
        name: tool.text(if tool.has("name") { "name" } else { "type" }),
        description: tool.text("description"),
        parameters: tool.value("parameters"),
    }
}

fn read_parts(content: Value) -> Vec<Part> {
    if let Value::String(text) = content {
        return vec![Part::Text(text)];
    }
    let Value::Array(parts) = content else { return vec![Part::Other(content)] };
    parts.into_iter().map(|part| read_part(&part).unwrap_or(Part::Other(part))).collect()
}

fn read_part(part: &Value) -> Option<Part> {
    if let Some(text) = part["text"].as_str() {
        return Some(Part::Text(text.to_owned()));
    }
    let url = part["image_url"].as_str().or(part["file_data"].as_str())?;
    File::of_data_url(url, part["filename"].as_str()).map(Part::File)
}
