//! Reads generated content, or a request for it. A request may spell each name in camel case or with underscores.

use serde_json::Value;

use super::write::SETTINGS;
use crate::wires::body::read_settings;
use crate::wires::conversation::{File, Message, Native, Part, Request, Tool, ToolResult, ToolUse, Turn, Wire};
use crate::wires::draft::Draft;
use crate::wires::fields::Fields;
use crate::wires::reply::{Reply, Unreadable, Usage};

pub(in crate::wires) fn read_reply(body: &str) -> Result<Reply, Unreadable> {
    let response = Fields::of_reply(body)?;
    let usage = response.object("usageMetadata");
    let mut reply = Reply {
        usage: Usage {
            input: usage.count("promptTokenCount").saturating_add(usage.count("toolUsePromptTokenCount")),
            output: usage.count("candidatesTokenCount").saturating_add(usage.count("thoughtsTokenCount")),
            cache_read: usage.count("cachedContentTokenCount"),
            ..Usage::default()
        },
        model: response.text("modelVersion"),
        ..Reply::default()
    };
    let feedback = response.object("promptFeedback");
    if feedback.has("blockReason") {
        reply.stop_reason = feedback.text("blockReason");
        reply.refusal = Some(format!("the prompt was blocked. {}", feedback.text("blockReasonMessage")));
    } else if let Some(candidate) = response.objects("candidates").first() {
        reply.turn = read_turn(&candidate.object("content"));
        reply.stop_reason = candidate.text("finishReason");
    } else if !response.has("usageMetadata") {
        return Err(Unreadable::lacking("candidates"));
    }
    Ok(reply)
}

pub(in crate::wires) fn read_turn(content: &Fields) -> Turn {
    let mut turn = Turn::default();
    let mut thoughts = String::new();
    let mut kept = Vec::new();
    for raw in content.list("parts") {
        let part = Fields::of(raw.get());
        let text = part.text("text");
        let call = part.object(spelling_in(&part, "functionCall", "function_call"));
        if call.has("name") {
            turn.calls.push(ToolUse {
                id: call.text("id"),
                name: call.text("name"),
                arguments: call.arguments("args"),
            });
        } else if part.is_true("thought") {
            thoughts += &text;
        } else {
            turn.text += &text;
        }
        // Gemini sends parts that are only an empty text, and refuses them in a request.
        let is_empty = text.is_empty() && part.iter().all(|(key, _)| key == "text");
        if !is_empty {
            kept.push(raw);
        }
    }
    turn.add_thinking(&thoughts);
    let entry = Draft::default().with("role", "model").with("parts", kept);
    turn.native = Some(Native { wire: Wire::Gemini, entries: vec![entry.into_json()] });
    turn
}

pub(in crate::wires) fn read_request(body: &Fields) -> Request {
    let config = body.value(spelling_in(body, "generationConfig", "generation_config"));
    let schemas = ["responseJsonSchema", "responseSchema", "response_json_schema", "response_schema"];
    let mut request = Request {
        schema: schemas.iter().find_map(|key| config.get(key)).cloned(),
        settings: read_settings(body, SETTINGS),
        ..Request::default()
    };
    for group in body.objects("tools") {
        let declarations = group.objects(spelling_in(&group, "functionDeclarations", "function_declarations"));
        request.tools.extend(declarations.iter().map(read_tool));
    }
    for part in body.object(spelling_in(body, "systemInstruction", "system_instruction")).objects("parts") {
        request.messages.push(Message::System(part.text("text")));
    }
    for content in body.objects("contents") {
        if content.is("role", "model") {
            request.messages.push(Message::Assistant(read_turn(&content)));
        } else {
            read_user_content(&content, &mut request);
        }
    }
    request
}

fn read_tool(declaration: &Fields) -> Tool {
    let key = spelling_in(declaration, "parametersJsonSchema", "parameters_json_schema");
    Tool {
        name: declaration.text("name"),
        description: declaration.text("description"),
        parameters: declaration.value(spelling_in(declaration, key, "parameters")),
    }
}

fn read_user_content(content: &Fields, request: &mut Request) {
    let mut parts = Vec::new();
    for part in content.objects("parts") {
        let result = part.object(spelling_in(&part, "functionResponse", "function_response"));
        if result.has("name") {
            request.push_result(read_result(&result));
        } else {
            parts.push(read_part(&part));
        }
    }
    if !parts.is_empty() {
        request.messages.push(Message::User(parts));
    }
}

fn read_result(result: &Fields) -> ToolResult {
    let response = result.value("response");
    let text = match response.as_object().map(|members| Vec::from_iter(members.values())).as_deref() {
        Some([Value::String(only)]) => only.clone(),
        Some(_) | None => response.to_string(),
    };
    let is_error = response.get("error").is_some();
    let read = ToolResult { call_id: result.text("id"), name: result.text("name"), text, is_error, files: Vec::new() };
    read.with_parts(result.objects("parts").iter().map(read_part).collect())
}

fn read_part(part: &Fields) -> Part {
    let data = part.object(spelling_in(part, "inlineData", "inline_data"));
    if part.has("text") {
        Part::Text(part.text("text"))
    } else if data.has("data") {
        // Google's SDK writes the alphabet for URLs.
        let base64 = data.text("data").replace('-', "+").replace('_', "/");
        Part::File(File { mime: data.text(spelling_in(&data, "mimeType", "mime_type")), name: None, base64 })
    } else {
        Part::Other(part.to_value())
    }
}

fn spelling_in<'a>(fields: &Fields, usual: &'a str, other: &'a str) -> &'a str {
    if fields.has(usual) { usual } else { other }
}
