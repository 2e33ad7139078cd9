//! Reads a model's messages, in whatever shape a library recorded them.
//!
//! Libraries record messages in OpenTelemetry's shape or in their own, or pass on those of OpenAI, Anthropic, Gemini or
//! LangChain. The shapes differ mostly in their names for the same few things, so one reader that knows all the names
//! serves them all. A part that it does not know is kept as its JSON.

use serde_json::{Value, json};

use super::conventions::{ASSISTANT, SYSTEM, TOOL, UNKNOWN_ROLE, USER};
use super::spans::{SpanEvent, decoded};
use crate::model::Json;
use crate::wires::without_thinking;

/// Keys under which the real message, part or call is nested.
const WRAPPERS: &[&str] = &["message", "tool_call", "message_content", "functionCall", "functionResponse"];
const PARTS: &[&str] = &["parts", "contents", "content", "text", "refusal"];
const TEXT: &[&str] = &["text", "content", "refusal", "value"];
const CALL_ID: &[&str] = &["tool_call_id", "toolCallId", "tool_use_id", "call_id", "id"];
const TOOL_NAME: &[&str] = &["name", "toolName"];
const ARGUMENTS: &[&str] = &["arguments", "input", "args", "action"];
const RESULT: &[&str] = &["response", "result", "output", "content"];
/// What tells the description of a tool from a result.
const OFFER_KEYS: &[&str] = &["function", "input_schema", "parameters"];
/// All that a message has if its content was left out.
const BARE_MESSAGE_KEYS: &[&str] = &["role", "finish_reason", "index", "reasoning", "event.name", "gen_ai.system"];
/// Where a request has its messages, and its system prompt.
const REQUEST_MESSAGES: &[&str] = &["messages", "input", "contents", "prompt"];
const REQUEST_SYSTEM: &[&str] = &["system", "instructions", "system_instruction"];
/// Where a provider's whole reply has its messages.
const REPLY_MESSAGES: &[&str] = &["choices", "output"];

const TEXT_TYPES: &[&str] = &["text", "input_text", "output_text", "refusal"];
/// Vercel's SDK keeps its own records in parts of the type `custom`.
const UNSAID_TYPES: &[&str] = &["thinking", "redacted_thinking", "reasoning", "redacted-reasoning", "custom"];
/// These are the ends of types, so that they take in the tools that a provider runs itself, as in `web_search_call`.
const CALL_ENDINGS: &[&str] = &["_call", "tool-call", "tool_use"];
const RESULT_ENDINGS: &[&str] = &["tool_call_response", "tool-result", "tool_result", "_call_output"];
/// Their bytes are of no use as text, so only the type is shown.
const MEDIA_TYPES: &[&str] =
    &["image", "image_url", "input_image", "audio", "input_audio", "file", "input_file", "document", "blob", "binary"];

/// Where a part of those types has its bytes, or their address.
const MEDIA_KEYS: &[&str] = &[
    "source",
    "data",
    "base64",
    "url",
    "image",
    "image_url",
    "input_audio",
    "file",
    "file_id",
    "file_data",
    "file_url",
];
/// What a part may have besides its text or its bytes.
#[rustfmt::skip]
const PART_DETAILS: &[&str] = &[
    "type", "id", "index", "annotations", "citations", "logprobs", "extras", "cache_control", "providerOptions", "_meta",
    "modality", "mimeType", "mime_type", "mediaType", "media_type", "source_type", "detail", "filename",
];
/// What tells a provider's whole reply from a program's own result.
const REPLY_DETAILS: &[&str] = &["object", "usage"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum PartType {
    Text,
    Media,
    Unsaid,
    Call,
    Result,
    Unknown,
}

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
    let is_part = |part: &Value| match type_of(part) {
        PartType::Text | PartType::Media => is_plain_content(part),
        PartType::Call | PartType::Result => field(unwrapped(part), CALL_ID).is_some() || part.get("type").is_none(),
        PartType::Unsaid => true,
        PartType::Unknown => false,
    };
    if is_list_of(&parts, is_part) {
        *content = parts.into_owned();
    }
}

fn is_list_of(value: &Value, is_wanted: impl Fn(&Value) -> bool) -> bool {
    value.as_array().is_some_and(|parts| !parts.is_empty() && parts.iter().all(is_wanted))
}

/// Whether a value is a text or a medium and nothing more. A record of a file or of a form's field has such a `type`
/// too, and would lose its other fields if it were shown as a part.
fn is_plain_content(outer: &Value) -> bool {
    let part = unwrapped(outer);
    let content_keys = match type_of(outer) {
        PartType::Text => TEXT,
        PartType::Media if part["type"] == "blob" || part["type"] == "binary" => &["content", "data"],
        PartType::Media => MEDIA_KEYS,
        PartType::Unsaid | PartType::Call | PartType::Result | PartType::Unknown => return false,
    };
    let is_known = |(key, value): (&String, &Value)| {
        value.is_null() || content_keys.contains(&key.as_str()) || PART_DETAILS.contains(&key.as_str())
    };
    field(part, content_keys).is_some() && part.as_object().is_some_and(|fields| fields.iter().all(is_known))
}

/// The messages in a list whose first has lost its role, as when the sender's limit cut off the oldest attributes.
pub(super) fn messages_in_cut_list(value: &Value) -> Option<Vec<ChatMessage>> {
    let (first, rest) = value.as_array()?.split_first()?;
    let rest = messages_in(&Value::from(rest))?;
    Some(message_in(first, Some(UNKNOWN_ROLE)).into_iter().chain(rest).collect())
}

/// Whether a value has more than a conversation in it, as the state of a graph may.
pub(super) fn has_more_than_messages(value: &Value) -> bool {
    let value = decoded(value);
    let Some(fields) = value.as_object() else { return false };
    let has_any = |keys: &[&str]| usize::from(keys.iter().any(|key| fields.contains_key(*key)));
    fields.len() > has_any(REQUEST_MESSAGES) + has_any(REQUEST_SYSTEM)
}

/// Whether a value has fields of the program's own beside a reply, such as its sources or a score.
pub(super) fn has_more_than_replies(value: &Value) -> bool {
    let value = decoded(value);
    let Some(fields) = value.as_object() else { return false };
    fields.len() > 1 && field(&value, REPLY_MESSAGES).is_some() && field(&value, REPLY_DETAILS).is_none()
}

/// The message in which a framework wraps a tool's result, if the value is one.
pub(super) fn tool_message_in(value: &Value) -> Option<Response> {
    let value = decoded(value);
    let message = unwrapped(value.get("output").unwrap_or(&value));
    let is_message = message["tool_call_id"].is_string() && message.get("content").is_some();
    if is_message { Some(response_in(message)) } else { None }
}

/// The messages that a model replied with. JSON that only looks like a message, as an answer may, gives `None`.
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
    let Some(role) = role_of(value).or(implied_role) else {
        // OpenAI's Responses API has thinking, calls and results among the messages, with no role.
        return match type_of(value) {
            PartType::Result => Some(message_from(TOOL, value)),
            PartType::Unsaid if value.get("id").is_some() => Some(message_from(ASSISTANT, value)),
            PartType::Call if field(value, CALL_ID).is_some() => Some(message_from(ASSISTANT, value)),
            PartType::Text | PartType::Media | PartType::Unsaid | PartType::Call | PartType::Unknown => None,
        };
    };

    // OpenLLMetry has a model's thinking as a message with that role.
    if UNSAID_TYPES.contains(&role) {
        return Some(message_from(ASSISTANT, &Value::Null));
    }

    let mut message = message_from(role, field(value, PARTS).unwrap_or(&Value::Null));
    if role == TOOL && message.results.is_empty() {
        // Langfuse lists the tools that a LangChain model was offered as messages of this role.
        let is_an_offer = field(value, CALL_ID).is_none() && field(&value["content"], OFFER_KEYS).is_some();
        message = message_from(TOOL, &Value::Null);
        if !is_an_offer {
            message.results.push(response_in(value));
        }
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

    pub(super) fn is_empty(&self) -> bool {
        self.texts.is_empty() && self.calls.is_empty() && self.results.is_empty()
    }

    fn add_part(&mut self, outer: &Value) {
        let part = unwrapped(outer);
        match type_of(outer) {
            PartType::Text => self.add_text(&field(part, TEXT).map(plain).unwrap_or_default()),
            PartType::Media => {
                let medium = text_field(part, &["modality", "type"]).unwrap_or_default();
                self.add_text(&format!("[{medium}]"));
            }
            PartType::Unknown => self.add_text(&plain(outer)),
            PartType::Unsaid => {}
            PartType::Call => self.calls.push(request_in(part)),
            PartType::Result => {
                self.results.push(response_in(part));
                self.texts_before_result = self.texts.len();
            }
        }
    }

    fn add_text(&mut self, text: &str) {
        let text = if self.role == ASSISTANT { &without_thinking(text) } else { text };
        if !text.is_empty() {
            self.texts.push(text.to_owned());
        }
    }
}

/// Gemini's and Bedrock's parts have no `type`, and are told by their keys.
fn type_of(outer: &Value) -> PartType {
    let part = unwrapped(outer);
    let name = part["type"].as_str().unwrap_or("");
    let has_ending = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    if UNSAID_TYPES.contains(&name) || part["thought"] == true || is_block_as_text(part) {
        PartType::Unsaid
    } else if has_ending(CALL_ENDINGS) || field(outer, &["functionCall", "tool_call"]).is_some() {
        PartType::Call
    } else if has_ending(RESULT_ENDINGS) || outer.get("functionResponse").is_some() {
        PartType::Result
    } else if TEXT_TYPES.contains(&name) || (name.is_empty() && is_bare_text(part)) {
        PartType::Text
    } else if MEDIA_TYPES.contains(&name) {
        PartType::Media
    } else {
        PartType::Unknown
    }
}

fn is_bare_text(part: &Value) -> bool {
    let is_of_text = |(key, value): (&String, &Value)| key == "text" || key.starts_with("thought") || value.is_null();
    part["text"].is_string() && part.as_object().is_some_and(|fields| fields.iter().all(is_of_text))
}

/// OpenLLMetry writes a provider's thinking and calls into text parts as JSON, when they come through LangChain. It
/// lists the calls properly too. An answer may be JSON as well, so the block must have a key that gives it away.
fn is_block_as_text(part: &Value) -> bool {
    const GIVEAWAYS: &[(&str, &str)] =
        &[("thinking", "signature"), ("reasoning", "summary"), ("tool_use", "id"), ("function_call", "call_id")];
    let block = decoded(&part["content"]);
    part["type"] == "text" && GIVEAWAYS.iter().any(|&(name, key)| block["type"] == name && block.get(key).is_some())
}

pub(super) fn request_in(call: &Value) -> Request {
    let call = unwrapped(call);
    let function = call.get("function").unwrap_or(call);
    Request {
        id: text_field(call, CALL_ID).unwrap_or_default(),
        name: text_field(function, TOOL_NAME).or_else(|| text_field(call, &["type"])).unwrap_or_default(),
        arguments: field(function, ARGUMENTS).map_or(json!({}), |arguments| decoded(arguments).into_owned()),
    }
}

fn response_in(response: &Value) -> Response {
    let mut result = field(response, RESULT).or_else(|| field(response, PARTS)).unwrap_or(&Value::Null);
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
    if is_list_of(result, is_plain_content) { message_from(TOOL, result).text() } else { plain(result) }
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
            // An item of another kind, such as a reference to a stored one, does not undo the messages before it.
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
    let has_content = PARTS.iter().chain(&["tool_calls", "function_call"]).any(|key| message.get(key).is_some());
    // A record of a user, say, has a role and is no message.
    if !has_content && message.as_object()?.keys().any(|key| !BARE_MESSAGE_KEYS.contains(&key.as_str())) {
        return None;
    }
    let role = message["role"].as_str();
    // LangChain has the role as the message's type, and a completion's choice has none.
    let role_of_choice = message.get("finish_reason").map(|_| ASSISTANT);
    match role.or(message["type"].as_str()).or(role_of_choice)? {
        "human" | USER => Some(USER),
        "ai" | "model" | ASSISTANT => Some(ASSISTANT),
        "function" | TOOL => Some(TOOL),
        SYSTEM => Some(SYSTEM),
        _ if has_content => role,
        _ => None,
    }
}

fn unwrapped(value: &Value) -> &Value {
    // These two are LangChain's ways of writing an object.
    if value["lc"].is_number() {
        return &value["kwargs"];
    }
    if value["type"].is_string() && value["data"]["type"] == value["type"] {
        return &value["data"];
    }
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
