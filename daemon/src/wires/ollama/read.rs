//! Reads Ollama's reply, or a request to it.

use super::write::SETTINGS;
use crate::wires::body::read_settings;
use crate::wires::chat;
use crate::wires::conversation::{File, Message, Native, Part, Request, ToolResult, Turn, Wire};
use crate::wires::draft::Draft;
use crate::wires::fields::{Fields, text_of};
use crate::wires::reply::{Reply, Unreadable, Usage};

pub(in crate::wires) fn read_reply(body: &str) -> Result<Reply, Unreadable> {
    let response = Fields::of_reply(body)?;
    if !response.has("message") {
        return Err(Unreadable::lacking("message"));
    }
    let mut stop_reason = response.text("done_reason");
    // Older versions give no reason.
    if stop_reason.is_empty() && response.is_true("done") {
        stop_reason = "stop".to_owned();
    }
    Ok(Reply {
        turn: read_turn(&response.object("message")),
        stop_reason,
        refusal: None,
        usage: Usage {
            input: response.count("prompt_eval_count"),
            output: response.count("eval_count"),
            ..Usage::default()
        },
        model: response.text("model"),
    })
}

/// The message is that of a chat completion, but for the name of its thinking.
pub(in crate::wires) fn read_turn(message: &Fields) -> Turn {
    let mut turn = chat::read_turn(message);
    turn.add_thinking(&message.text("thinking"));
    let entry = Draft::of(message).with("role", "assistant");
    turn.native = Some(Native { wire: Wire::Ollama, entries: vec![entry.into_json()] });
    turn
}

pub(in crate::wires) fn read_request(body: &Fields) -> Request {
    let format = body.value("format");
    let mut request = Request {
        tools: chat::read_tools(body),
        settings: read_settings(body, SETTINGS),
        schema: if format.is_object() { Some(format) } else { None },
        messages: Vec::new(),
    };
    for message in body.objects("messages") {
        match message.text("role").as_str() {
            "assistant" => request.messages.push(Message::Assistant(read_turn(&message))),
            "system" => request.messages.push(Message::System(message.text("content"))),
            "tool" => {
                let call_id = message.text("tool_call_id");
                let result = ToolResult { call_id, name: message.text("tool_name"), ..ToolResult::default() };
                request.push_result(result.with_parts(read_parts(&message)));
            }
            _ => request.messages.push(Message::User(read_parts(&message))),
        }
    }
    request
}

/// The wire does not say what kind an image is.
fn read_parts(message: &Fields) -> Vec<Part> {
    let mut parts = vec![Part::Text(message.text("content"))];
    for image in message.list("images") {
        parts.push(Part::File(File { mime: "image/*".to_owned(), name: None, base64: text_of(image.get()) }));
    }
    parts
}
