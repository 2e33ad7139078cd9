//! Reads a model's messages, in whatever shape a library recorded them.
//!
//! Libraries record messages in OpenTelemetry's shape or in their own, or pass on those of OpenAI, Anthropic, Gemini or
//! LangChain. The shapes differ mostly in their names for the same few things, so one reader that knows all the names
//! serves them all. A part that it does not know is kept as its JSON.

use serde_json::{Value, json};

use super::spans::{SpanEvent, decoded};
use crate::model::Json;

/// Keys under which the real message, part or call is nested.
const WRAPPERS: &[&str] = &["message", "tool_call", "message_content", "functionCall", "functionResponse"];
const PARTS: &[&str] = &["parts", "contents", "content", "text", "refusal"];
const TEXT: &[&str] = &["text", "content", "refusal", "value"];
const CALL_ID: &[&str] = &["tool_call_id", "toolCallId", "tool_use_id", "call_id", "id"];
const TOOL_NAME: &[&str] = &["name", "toolName"];
const ARGUMENTS: &[&str] = &["arguments", "input", "args"];
const RESULT: &[&str] = &["response", "result", "output", "content"];
const BARE_MESSAGE_KEYS: &[&str] = &["role", "finish_reason", "index", "reasoning", "event.name", "gen_ai.system"];
/// Where a request has its messages, and its system prompt.
const REQUEST_MESSAGES: &[&str] = &["messages", "input", "contents", "prompt"];
const REQUEST_SYSTEM: &[&str] = &["system", "instructions", "system_instruction"];
/// Where a provider's whole reply has its messages.
const REPLY_MESSAGES: &[&str] = &["choices", "output"];

const TEXT_TYPES: &[&str] = &["text", "input_text", "output_text", "refusal"];
/// Vercel's SDK keeps its own records in parts of the type `custom`.
const UNSAID_TYPES: &[&str] = &["thinking", "redacted_thinking", "reasoning", "redacted-reasoning", "custom"];
const CALL_TYPES: &[&str] = &["tool_call", "tool-call", "tool_use", "function_call", "function"];
const RESULT_TYPES: &[&str] = &["tool_call_response", "tool-result", "tool_result", "function_call_output"];
/// Their bytes are of no use as text, so only the type is shown.
const MEDIA_TYPES: &[&str] =
    &["image", "image_url", "input_image", "audio", "input_audio", "file", "input_file", "document", "blob", "binary"];

pub(super) const SYSTEM: &str = "system";
pub(super) const USER: &str = "user";
pub(super) const ASSISTANT: &str = "assistant";
pub(super) const TOOL: &str = "tool";

/// A message without the model's thinking.
#[derive(Debug, Default)]
pub(super) struct ChatMessage {
    pub(super) role: String,
    pub(super) texts: Vec<String>,
    /// How many of the texts come before the last result, in a message that holds an agent's whole turn.
    pub(super) texts_before_result: usize,
    pub(super) calls: Vec<Request>,
    pub(super) results: Vec<Response>,
    pub(super) finish_reason: Option<String>,
}

/// A model's request for a tool call. Its id may be empty.
#[derive(Debug)]
pub(super) struct Request {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) arguments: Value,
}

/// A tool's result, as the model was told it. Its id may be empty.
#[derive(Debug)]
pub(super) struct Response {
    pub(super) id: String,
    pub(super) text: String,
    pub(super) is_error: bool,
}

/// The messages in a list, a single message or a whole request. `None` if the value is something else.
pub(super) fn messages_in(value: &Value) -> Option<Vec<ChatMessage>> {
    let mut value = decoded(value).into_owned();
    for message in value.as_array_mut().into_iter().flatten() {
        decode_parts(message);
    }
    if let Some(messages) = list_of_messages(&value) {
        return Some(messages);
    }
    let system = field(&value, REQUEST_SYSTEM).map(|system| message_from(SYSTEM, system));
    let is_request = system.is_some() || field(&value, &["model", "tools"]).is_some();
    let input = field(&value, REQUEST_MESSAGES)?;
    let messages =
        if is_request && input.is_string() { vec![message_from(USER, input)] } else { list_of_messages(input)? };
    Some(system.into_iter().chain(messages).collect())
}

/// Attributes cannot nest, so a library that spells a prompt out in them writes a message's parts as JSON text.
fn decode_parts(message: &mut Value) {
    let Some(content) = message.get_mut("content") else { return };
    let parts = decoded(content);
    if is_list_of(&parts, &[TEXT_TYPES, MEDIA_TYPES, UNSAID_TYPES, CALL_TYPES, RESULT_TYPES]) {
        *content = parts.into_owned();
    }
}

/// Whether a value is a list of parts, each of which has one of these types, or only text.
fn is_list_of(value: &Value, types: &[&[&str]]) -> bool {
    let is_known = |part: &Value| {
        let kind = unwrapped(part)["type"].as_str().unwrap_or("");
        let is_bare_text = part["text"].is_string() && part.as_object().is_some_and(|fields| fields.len() == 1);
        is_bare_text || types.iter().any(|names| names.contains(&kind))
    };
    value.as_array().is_some_and(|parts| !parts.is_empty() && parts.iter().all(is_known))
}

/// The same for what a model replied. JSON that only looks like a message, as an answer may, gives `None`.
pub(super) fn replies_in(value: &Value) -> Option<Vec<ChatMessage>> {
    let value = decoded(value);
    let replies = list_of_messages(&value).or_else(|| list_of_messages(field(&value, REPLY_MESSAGES)?))?;
    if replies[0].role == ASSISTANT { Some(replies) } else { None }
}

/// A message that has this role, and text or parts as its content.
pub(super) fn message_from(role: &str, content: &Value) -> ChatMessage {
    let mut message = ChatMessage { role: role.to_owned(), ..ChatMessage::default() };
    for part in items(content) {
        message.add_part(part);
    }
    message
}

/// The message that an event holds. Where events cannot nest, its parts are JSON text.
pub(super) fn message_of_event(event: &SpanEvent, role: &str) -> Option<ChatMessage> {
    let mut message = Value::from_iter(event.fields.clone());
    for key in ["message", "tool_calls"] {
        if let Some(value) = message.get_mut(key) {
            *value = decoded(value).into_owned();
        }
    }
    if !message["message"].is_object() && message["content"].is_null() {
        message["content"] = message["message"].take();
    }
    decode_parts(&mut message);
    message_in(&message, Some(role))
}

/// Reads one message. `implied_role` serves if it names none itself.
fn message_in(outer: &Value, implied_role: Option<&str>) -> Option<ChatMessage> {
    let value = unwrapped(outer);
    let kind = value["type"].as_str().unwrap_or("");
    let Some(role) = role_of(value).or(implied_role) else {
        // OpenAI's Responses API has thinking, calls and results among the messages, with no role.
        if RESULT_TYPES.contains(&kind) {
            return Some(message_from(TOOL, value));
        }
        let is_the_models = UNSAID_TYPES.contains(&kind) || (CALL_TYPES.contains(&kind) && is_call(value));
        return if is_the_models { Some(message_from(ASSISTANT, value)) } else { None };
    };

    // OpenLLMetry has a model's thinking as a message with that role.
    if UNSAID_TYPES.contains(&role) {
        return Some(message_from(ASSISTANT, &Value::Null));
    }

    let mut message = message_from(role, field(value, PARTS).unwrap_or(&Value::Null));
    if role == TOOL && message.results.is_empty() {
        message.texts.clear();
        message.results.push(response_in(value));
    }
    // Some libraries list a call both among the parts and beside them.
    if message.calls.is_empty() {
        let calls = field(value, &["tool_calls", "toolCalls", "function_call"]);
        message.calls.extend(calls.map_or(&[][..], items).iter().map(request_in));
    }
    message.finish_reason = [outer, value].into_iter().find_map(|it| text_field(it, &["finish_reason", "stop_reason"]));
    Some(message)
}

impl ChatMessage {
    /// A model's text may be cut into parts anywhere, as around a citation.
    pub(super) fn text(&self) -> String {
        self.texts.join(if self.role == ASSISTANT { "" } else { "\n" })
    }

    fn add_part(&mut self, outer: &Value) {
        let part = unwrapped(outer);
        let kind = part["type"].as_str().unwrap_or("");
        if part.is_null() || UNSAID_TYPES.contains(&kind) || part["thought"] == true {
            return;
        }
        if CALL_TYPES.contains(&kind) || outer.get("functionCall").is_some() || outer.get("tool_call").is_some() {
            self.calls.push(request_in(part));
        } else if RESULT_TYPES.contains(&kind) || outer.get("functionResponse").is_some() {
            self.results.push(response_in(part));
            self.texts_before_result = self.texts.len();
        } else {
            let text = text_of_part(part);
            let text = if self.role == ASSISTANT { without_thinking(&text) } else { &text };
            if !text.is_empty() {
                self.texts.push(text.to_owned());
            }
        }
    }
}

pub(super) fn request_in(call: &Value) -> Request {
    let call = unwrapped(call);
    let function = call.get("function").unwrap_or(call);
    Request {
        id: text_field(call, CALL_ID).unwrap_or_default(),
        name: text_field(function, TOOL_NAME).unwrap_or_default(),
        arguments: field(function, ARGUMENTS).map_or(json!({}), |arguments| decoded(arguments).into_owned()),
    }
}

fn response_in(response: &Value) -> Response {
    let mut result = field(response, RESULT).unwrap_or(&Value::Null);
    let mut is_error = response["is_error"] == true || response["isError"] == true || response["status"] == "error";
    // Vercel's SDK says of what type a result is, as in `{"type": "error-text", "value": "…"}`.
    if let Some(kind @ ("text" | "json" | "content" | "error-text" | "error-json")) = result["type"].as_str()
        && let Some(value) = result.get("value")
    {
        is_error |= kind.starts_with("error");
        result = value;
    }
    Response { id: text_field(response, CALL_ID).unwrap_or_default(), text: text_of_result(result), is_error }
}

/// A list of text and media is shown as a message is, and any other result as it is.
pub(super) fn text_of_result(result: &Value) -> String {
    if is_list_of(result, &[TEXT_TYPES, MEDIA_TYPES]) { message_from(TOOL, result).text() } else { plain(result) }
}

/// Some models write their thinking into the start of their reply.
pub(super) fn without_thinking(reply: &str) -> &str {
    let Some(thinking) = reply.trim_start().strip_prefix("<think>") else { return reply };
    thinking.split_once("</think>").map_or("", |(_, answer)| answer.trim_start())
}

/// The items of a list. Anything else is a list of one.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn list_of_messages(value: &Value) -> Option<Vec<ChatMessage>> {
    let mut messages = Vec::new();
    for item in items(value) {
        match message_in(item, None) {
            Some(message) => messages.push(message),
            // An item of another kind, such as a provider's own search, does not undo the messages before it.
            None if !messages.is_empty() => messages.push(message_from(ASSISTANT, item)),
            None => return None,
        }
    }
    if messages.is_empty() { None } else { Some(messages) }
}

fn role_of(message: &Value) -> Option<&str> {
    if message["tool_call_id"].is_string() {
        return Some(TOOL);
    }
    let role = message["role"].as_str();
    let has_content = PARTS.iter().chain(&["tool_calls", "function_call"]).any(|key| message.get(key).is_some());
    // LangChain has the role as the message's type, and a completion's choice has none.
    let role_as_type = message["type"].as_str().filter(|_| has_content);
    let role_of_choice = message.get("finish_reason").map(|_| ASSISTANT);
    match role.or(role_as_type).or(role_of_choice)? {
        // A record of a user, say, is no message. One whose content was left out has little but its role.
        _ if !has_content && message.as_object()?.keys().any(|key| !BARE_MESSAGE_KEYS.contains(&key.as_str())) => None,
        "human" | USER => Some(USER),
        "ai" | "model" | ASSISTANT => Some(ASSISTANT),
        "function" | TOOL => Some(TOOL),
        SYSTEM => Some(SYSTEM),
        _ => role.filter(|_| has_content),
    }
}

fn is_call(value: &Value) -> bool {
    field(value.get("function").unwrap_or(value), ARGUMENTS).is_some()
}

fn text_of_part(part: &Value) -> String {
    let kind = part["type"].as_str().unwrap_or("");
    if MEDIA_TYPES.contains(&kind) {
        return format!("[{}]", part["modality"].as_str().unwrap_or(kind));
    }
    if TEXT_TYPES.contains(&kind) {
        return field(part, TEXT).map(plain).unwrap_or_default();
    }
    // Gemini's and Bedrock's parts have no type.
    match part.get("text") {
        Some(text) if kind.is_empty() => plain(text),
        Some(_) | None => plain(part),
    }
}

fn unwrapped(value: &Value) -> &Value {
    field(value, WRAPPERS).filter(|inner| inner.is_object()).unwrap_or(value)
}

fn field<'a>(value: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    keys.iter().filter_map(|key| value.get(key)).find(|found| !found.is_null())
}

fn text_field(value: &Value, keys: &[&str]) -> Option<String> {
    field(value, keys)?.as_str().map(String::from)
}

/// A string as itself, null as nothing, and anything else as JSON.
fn plain(value: &Value) -> String {
    Json::of(value).text().into_owned()
}
