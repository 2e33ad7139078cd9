//! Reads Converse's reply, or a request to it.

use super::write::{FILE_TYPES, SETTINGS};
use crate::wires::body::read_settings;
use crate::wires::conversation::{File, Message, Native, Part, Request, Tool, ToolResult, ToolUse, Turn, Wire};
use crate::wires::draft::Draft;
use crate::wires::fields::Fields;
use crate::wires::reply::{Reply, Unreadable, Usage};

pub(in crate::wires) fn read_reply(body: &str) -> Result<Reply, Unreadable> {
    let response = Fields::of_reply(body)?;
    if !response.has("output") {
        return Err(Unreadable::lacking("output"));
    }
    let usage = response.object("usage");
    let cache_read = usage.count("cacheReadInputTokens");
    let cache_write = usage.count("cacheWriteInputTokens");
    Ok(Reply {
        turn: read_turn(&response.object("output").object("message")),
        stop_reason: response.text("stopReason"),
        usage: Usage {
            input: usage.count("inputTokens").saturating_add(cache_read).saturating_add(cache_write),
            output: usage.count("outputTokens"),
            cache_read,
            cache_write,
            cost: None,
        },
        ..Reply::default()
    })
}

pub(in crate::wires) fn read_turn(message: &Fields) -> Turn {
    let mut turn = Turn::default();
    let mut kept = Vec::new();
    for raw in message.list("content") {
        let block = Fields::of(raw.get());
        let text = block.text("text");
        turn.text += &text;
        for cited in block.object("citationsContent").objects("content") {
            turn.text += &cited.text("text");
        }
        turn.add_thinking(&block.object("reasoningContent").object("reasoningText").text("text"));
        if block.has("toolUse") {
            let call = block.object("toolUse");
            turn.calls.push(ToolUse {
                id: call.text("toolUseId"),
                name: call.text("name"),
                arguments: call.arguments("input"),
            });
        }
        // Bedrock sends blank blocks, and refuses them in a request.
        if !block.has("text") || !text.trim().is_empty() {
            kept.push(raw);
        }
    }
    let entry = Draft::default().with("role", "assistant").with("content", kept);
    turn.native = Some(Native { wire: Wire::Converse, entries: vec![entry.into_json()] });
    turn
}

pub(in crate::wires) fn read_request(body: &Fields) -> Request {
    let mut request = Request { settings: read_settings(body, SETTINGS), ..Request::default() };
    for tool in body.object("toolConfig").objects("tools").iter().filter(|tool| tool.has("toolSpec")) {
        let spec = tool.object("toolSpec");
        request.tools.push(Tool {
            name: spec.text("name"),
            description: spec.text("description"),
            parameters: spec.object("inputSchema").value("json"),
        });
    }
    for block in body.objects("system").iter().filter(|block| block.has("text")) {
        request.messages.push(Message::System(block.text("text")));
    }
    for message in body.objects("messages") {
        if message.is("role", "assistant") {
            request.messages.push(Message::Assistant(read_turn(&message)));
        } else {
            read_user_message(&message, &mut request);
        }
    }
    request
}

fn read_user_message(message: &Fields, request: &mut Request) {
    let mut parts = Vec::new();
    for block in message.objects("content") {
        if block.has("toolResult") {
            let result = block.object("toolResult");
            let read = ToolResult {
                call_id: result.text("toolUseId"),
                is_error: result.is("status", "error"),
                ..ToolResult::default()
            };
            request.push_result(read.with_parts(result.objects("content").iter().map(read_part).collect()));
        } else if !block.has("cachePoint") {
            parts.push(read_part(&block));
        }
    }
    if !parts.is_empty() {
        request.messages.push(Message::User(parts));
    }
}

fn read_part(block: &Fields) -> Part {
    if block.has("text") {
        return Part::Text(block.text("text"));
    }
    for (mime, kind, format) in FILE_TYPES {
        let file = block.object(kind);
        if file.is("format", format) && file.object("source").has("bytes") {
            return Part::File(File {
                mime: (*mime).to_owned(),
                name: None,
                base64: file.object("source").text("bytes"),
            });
        }
    }
    Part::Other(block.to_value())
}
