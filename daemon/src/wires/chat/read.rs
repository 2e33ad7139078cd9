//! Reads a chat completion, or a request for one.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::write::SETTINGS;
use crate::json::Json;
use crate::wires::body::read_settings;
use crate::wires::conversation::{File, Message, Native, Part, Request, Tool, ToolResult, ToolUse, Turn, Wire};
use crate::wires::fields::{Fields, is_error, is_string};
use crate::wires::reply::{Reply, Unreadable, Usage};

/// Most calls are chat completions, so these types take a long message apart in one pass.
#[derive(Deserialize)]
struct Completion<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Fields<'a>>,
    model: Option<String>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    message: Option<Fields<'a>>,
    finish_reason: Option<String>,
    error: Option<&'a RawValue>,
}

pub(in crate::wires) fn read_reply(body: &str) -> Result<Reply, Unreadable> {
    let completion: Completion = serde_json::from_str(body)?;
    let choice = completion.choices.unwrap_or_default().into_iter().next();
    let Some(choice) = choice.filter(|choice| !is_error(completion.error) && !is_error(choice.error)) else {
        return Err(why_no_choice(body));
    };
    let message = choice.message.unwrap_or_default();
    let refusal = message.text("refusal");
    Ok(Reply {
        turn: read_turn(&message),
        stop_reason: choice.finish_reason.unwrap_or_default(),
        refusal: if refusal.is_empty() { None } else { Some(refusal) },
        usage: read_usage(&completion.usage.unwrap_or_default()),
        model: completion.model.unwrap_or_default(),
    })
}

/// OpenRouter puts an error into the choice that it has cut short.
fn why_no_choice(body: &str) -> Unreadable {
    let choices = match Fields::of_reply(body) {
        Ok(fields) => fields.list("choices"),
        Err(error) => return error,
    };
    match choices.first() {
        Some(choice) => Unreadable::Error(choice.get().to_owned()),
        None => Unreadable::lacking("choices"),
    }
}

pub(in crate::wires) fn read_turn(message: &Fields) -> Turn {
    let native = Native { wire: Wire::Chat, entries: vec![Json::of(message)] };
    let mut turn = Turn { text: message.text("content"), native: Some(native), ..Turn::default() };
    // Mistral's reasoning models send a list of parts.
    for part in message.objects("content") {
        turn.text += &part.text("text");
        let thoughts: String = part.objects("thinking").iter().map(|thought| thought.text("text")).collect();
        turn.add_thinking(&thoughts);
    }
    // A server may give the same thinking under several of these names.
    for key in ["reasoning_content", "reasoning"] {
        if turn.thinking.is_empty() {
            turn.add_thinking(&message.text(key));
        }
    }
    if turn.thinking.is_empty() {
        for detail in message.objects("reasoning_details") {
            turn.add_thinking(&(detail.text("text") + &detail.text("summary")));
        }
    }
    for call in message.objects("tool_calls") {
        let function = call.object("function");
        turn.calls.push(ToolUse {
            id: call.text("id"),
            name: function.text("name"),
            arguments: function.arguments("arguments"),
        });
    }
    turn
}

fn read_usage(usage: &Fields) -> Usage {
    let details = usage.object("prompt_tokens_details");
    let input = usage.count("prompt_tokens");
    let read_counts = [
        details.count("cached_tokens"),
        usage.count("prompt_cache_hit_tokens"),
        usage.count("cache_read_input_tokens"),
    ];
    let write_counts = [details.count("cache_write_tokens"), usage.count("cache_creation_input_tokens")];
    Usage {
        input,
        // xAI and Gemini leave thinking out of `completion_tokens`, and have it in the total.
        output: usage.count("completion_tokens").max(usage.count("total_tokens").saturating_sub(input)),
        cache_read: read_counts.into_iter().max().unwrap_or(0),
        cache_write: write_counts.into_iter().max().unwrap_or(0),
        cost: stated_cost(usage),
    }
}

fn stated_cost(usage: &Fields) -> Option<f64> {
    let mut cost = usage.number("cost").or_else(|| usage.object("cost").number("total_cost"))?;
    // With the user's own key at the provider behind it, OpenRouter's `cost` is only its fee.
    if usage.is_true("is_byok") {
        cost += usage.object("cost_details").number("upstream_inference_cost")?;
    }
    if cost.is_finite() && cost >= 0.0 { Some(cost) } else { None }
}

pub(in crate::wires) fn read_request(body: &Fields) -> Request {
    let mut request = Request {
        tools: read_tools(body),
        settings: read_settings(body, SETTINGS),
        schema: body.value("response_format").pointer("/json_schema/schema").cloned(),
        messages: Vec::new(),
    };
    for message in body.objects("messages") {
        match message.text("role").as_str() {
            "assistant" => request.messages.push(Message::Assistant(read_turn(&message))),
            "system" | "developer" => {
                request.messages.push(Message::System(Part::only_text(&read_content(&message)).unwrap_or_default()));
            }
            "tool" | "function" => {
                let result = ToolResult {
                    call_id: message.text("tool_call_id"),
                    name: message.text("name"),
                    ..ToolResult::default()
                };
                request.push_result(result.with_parts(read_content(&message)));
            }
            _ => request.messages.push(Message::User(read_content(&message))),
        }
    }
    request
}

pub(in crate::wires) fn read_tools(body: &Fields) -> Vec<Tool> {
    let mut tools = Vec::new();
    for tool in body.objects("tools") {
        let function = tool.object(if tool.has("custom") { "custom" } else { "function" });
        tools.push(Tool {
            name: function.text("name"),
            description: function.text("description"),
            parameters: function.value("parameters"),
        });
    }
    tools
}

fn read_content(message: &Fields) -> Vec<Part> {
    if message.get("content").is_some_and(is_string) {
        return vec![Part::Text(message.text("content"))];
    }
    let Value::Array(parts) = message.value("content") else { return Vec::new() };
    parts.into_iter().map(|part| read_part(&part).unwrap_or(Part::Other(part))).collect()
}

fn read_part(part: &Value) -> Option<Part> {
    let file = match part["type"].as_str()? {
        "text" => return Some(Part::Text(part["text"].as_str()?.to_owned())),
        "image_url" => File::of_data_url(part["image_url"]["url"].as_str()?, None)?,
        "document_url" => File::of_data_url(part["document_url"].as_str()?, None)?,
        "file" => File::of_data_url(part["file"]["file_data"].as_str()?, part["file"]["filename"].as_str())?,
        "input_audio" => {
            let audio = &part["input_audio"];
            let mime = format!("audio/{}", audio["format"].as_str()?);
            File { mime, name: None, base64: audio["data"].as_str()?.to_owned() }
        }
        _ => return None,
    };
    Some(Part::File(file))
}
