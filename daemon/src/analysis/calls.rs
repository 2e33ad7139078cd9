//! A recorded call as people read it, whatever its wire, and with a marker in place of each secret.

use crate::model::{Json, RecordedCall};
use crate::store::{Contents, Result};
use crate::wires::{Message, Part, Reply, Request, Turn};

/// One message of a request, as text.
pub(crate) struct Said<'a> {
    pub(crate) role: &'static str,
    pub(crate) text: String,
    pub(crate) turn: Option<&'a Turn>,
    /// For a tool's result.
    pub(crate) tool: Option<&'a str>,
}

/// The body, and what it says. `None` for a call that was not recorded.
pub(crate) fn request_of(call: &RecordedCall, contents: &Contents) -> Result<Option<(Json, Request)>> {
    let Some(exchange) = &call.exchange else { return Ok(None) };
    let body = contents.shown(&exchange.request)?;
    let request = exchange.wire.read_request(body.raw()).unwrap_or_default();
    Ok(Some((body, request)))
}

/// The body, and what it says unless it is an error. `None` if no reply came.
pub(crate) fn reply_of(call: &RecordedCall, contents: &Contents) -> Result<Option<(Json, Reply)>> {
    let Some((wire, reply)) = call.exchange.as_ref().and_then(|it| Some((it.wire, it.reply.as_ref()?))) else {
        return Ok(None);
    };
    let body = contents.shown(reply)?;
    let reply = wire.read_reply(body.raw()).unwrap_or_default();
    Ok(Some((body, reply)))
}

pub(crate) fn messages_in(request: &Request) -> Vec<Said<'_>> {
    let mut all = Vec::new();
    for message in &request.messages {
        match message {
            Message::System(text) => all.push(Said { role: "system", text: text.clone(), turn: None, tool: None }),
            Message::User(parts) => {
                let text = Vec::from_iter(parts.iter().map(text_of_part)).join("\n");
                all.push(Said { role: "user", text, turn: None, tool: None });
            }
            Message::Assistant(turn) => {
                all.push(Said { role: "assistant", text: turn.text.clone(), turn: Some(turn), tool: None });
            }
            Message::ToolResults(results) => {
                for result in results {
                    all.push(Said { role: "tool", text: result.text.clone(), turn: None, tool: Some(&result.name) });
                }
            }
        }
    }
    all
}

/// A turn's text, and then a line for each tool that it calls.
pub(crate) fn text_with_tools(turn: &Turn) -> String {
    let calls = turn.calls.iter().map(|call| format!("{}({})", call.name, call.arguments.compact().raw()));
    let lines = std::iter::once(turn.text.clone()).chain(calls).filter(|line| !line.is_empty());
    Vec::from_iter(lines).join("\n")
}

fn text_of_part(part: &Part) -> String {
    match part {
        Part::Text(text) => text.clone(),
        Part::File(file) => format!("[a file of type {}]", file.mime),
        Part::Other(other) => other.to_string(),
    }
}
