//! What was said in one span, in the form that an `llm://` node has: a prompt, tool calls and an answer.
//!
//! A node's prompt is what it opens with, and its rounds of tool calls are listed apart. A span's input has them all as
//! messages, so the calls after the user's last message are taken out of it. The span of an agent's last call to its
//! model then reads as the same work done by a node. Calls of earlier turns are history, and stay in the prompt.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use super::conventions::{ASSISTANT, EventMeaning, Kind, SYSTEM, TOOL, USER};
use super::messages::{
    ChatMessage, Request, Response, has_more_than_messages, has_more_than_replies, items, message_from,
    message_of_event, messages_in, messages_in_cut_list, replies_in, request_in, text_of_result, tool_message_in,
};
use super::spans::{Span, decoded};
use crate::model::{Json, Message, ToolCall};
use crate::wires::without_thinking;

#[derive(Default)]
pub(super) struct Conversation {
    /// A list of `Message`s or, for a span whose input is something else, that input.
    pub(super) prompt: Option<Json>,
    pub(super) tool_uses: Vec<ToolUse>,
    pub(super) answer: Option<Json>,
    pub(super) finish_reason: Option<String>,
}

pub(super) struct ToolUse {
    pub(super) call: ToolCall,
    pub(super) stage: Stage,
}

/// What a span has to do with a tool call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// The model asked for it. Only another span can have its result.
    Requested,
    /// The span is the tool's own.
    Executed,
    /// The model was told its result.
    Reported,
    /// The model was told a result, and the call was not sent again, since the provider keeps the history.
    ResultOnly,
}

impl Conversation {
    pub(super) fn of(span: &Span) -> Self {
        let kind = span.kind();
        if kind == Kind::Tool {
            return Self::of_tool(span);
        }
        let mut asked = input_messages(span, kind);
        let mut replies = output_messages(span, kind);
        if asked.is_empty() {
            let transcript = span.values(|it| it.transcript).find_map(|value| messages_in(&value));
            asked = transcript.unwrap_or_default();
            replies.extend(asked.pop_if(|last| last.role == ASSISTANT));
        }
        let other_input = if asked.is_empty() { span.values(|it| it.input).next() } else { None };
        let system = system_prompt(span);
        if let Some(input) = &other_input
            && (kind == Kind::Model || system.is_some())
        {
            asked.push(ChatMessage { role: USER.into(), texts: vec![text_of_result(input)], ..ChatMessage::default() });
        }
        if let Some(system) = system
            && !asked.iter().any(|message| message.role == SYSTEM && message.text() == system.text())
        {
            asked.insert(0, system);
        }

        let is_users = |message: &ChatMessage| message.role == USER && message.results.is_empty();
        let turn_start = asked.iter().rposition(is_users).map_or(0, |last| last + 1);
        let messages = prompt_of(&asked, turn_start);
        let finish_reason = replies.iter().rev().find_map(|reply| reply.finish_reason.clone());
        Self {
            prompt: if messages.is_empty() { other_input.map(|it| content_of(&it)) } else { Some(Json::of(&messages)) },
            answer: answer_of(span, kind, &replies),
            finish_reason: span.text(|it| it.finish_reason).or(finish_reason),
            tool_uses: tool_uses_in(asked.drain(turn_start..).chain(replies)),
        }
    }

    fn of_tool(span: &Span) -> Self {
        let arguments = span.values(|it| it.tool_arguments).chain(span.values(|it| it.input)).next();
        let result = span.values(|it| it.tool_result).chain(span.values(|it| it.output)).next();
        let (id, answer, is_error) = match result.as_deref().and_then(tool_message_in) {
            Some(Response { id, text, is_error }) => (id, Some(Json::of(&text)), is_error),
            None => (String::new(), result.map(|result| content_of(&result)), false),
        };
        let failure = span.failure();
        let request = Request {
            id: span.text(|it| it.tool_call_id).unwrap_or(id),
            name: span.text(|it| it.tool_name).unwrap_or_else(|| span.name.clone()),
            arguments: arguments.map_or(json!({}), |arguments| keyword_arguments(decoded(&arguments).into_owned())),
        };
        let call = ToolCall {
            is_error: is_error || failure.is_some(),
            result: match failure {
                Some(message) if answer.is_none() => format!("Error: {message}"),
                Some(_) | None => answer.as_ref().map(|answer| answer.text().into_owned()).unwrap_or_default(),
            },
            latency_ms: span.end.since(span.start).as_millis() as u64,
            ..unanswered(request, 1, 0)
        };
        Self { tool_uses: vec![ToolUse { call, stage: Stage::Executed }], answer, ..Self::default() }
    }
}

fn system_prompt(span: &Span) -> Option<ChatMessage> {
    let value = span.values(|it| it.system).next()?;
    let parts = decoded(&value);
    // A prompt may itself be JSON, which is then no list of parts.
    let has_parts = items(&parts).iter().all(|part| part["type"] == "text");
    Some(message_from(SYSTEM, if has_parts { &parts } else { &value }))
}

fn input_messages(span: &Span, kind: Kind) -> Vec<ChatMessage> {
    let inputs = span.values(|it| it.input).filter(|input| kind == Kind::Model || !has_more_than_messages(input));
    let has_content = |messages: &Vec<ChatMessage>| !messages.iter().all(ChatMessage::is_empty);
    // A prompt that is spelled out in attributes passes a sender's limit after some 60 messages. The span may have it
    // whole in another form.
    let found = if span.dropped_attribute_count > 0 {
        let forms = inputs.filter_map(|input| messages_in(&input).or_else(|| messages_in_cut_list(&input)));
        forms.filter(has_content).min_by_key(|messages| Reverse(messages.len()))
    } else {
        inputs.filter_map(|input| messages_in(&input)).find(has_content)
    };
    if let Some(messages) = found {
        return messages;
    }
    let mut messages = Vec::new();
    for event in &span.events {
        if let EventMeaning::Message(role) = event.meaning {
            messages.extend(message_of_event(event, role));
        }
    }
    messages
}

fn output_messages(span: &Span, kind: Kind) -> Vec<ChatMessage> {
    let outputs = span.values(|it| it.output).filter(|output| kind == Kind::Model || !has_more_than_replies(output));
    let mut replies = Vec::new();
    for form in outputs.filter_map(|output| replies_in(&output)) {
        replies = form;
        if !replies.iter().all(ChatMessage::is_empty) {
            break;
        }
    }
    if !replies.is_empty() {
        return replies;
    }
    for event in span.events.iter().filter(|event| event.meaning == EventMeaning::Reply) {
        replies.extend(message_of_event(event, ASSISTANT));
    }
    if let Some(calls) = span.values(|it| it.tool_calls).next() {
        let calls = items(&decoded(&calls)).iter().map(request_in).collect();
        replies.push(ChatMessage { role: ASSISTANT.into(), calls, ..ChatMessage::default() });
    }
    replies
}

/// A reply that only calls tools, or only thinks, has no answer.
fn answer_of(span: &Span, kind: Kind, replies: &[ChatMessage]) -> Option<Json> {
    let stated = span.values(|it| it.answer).next();
    if stated.is_none() && !replies.is_empty() {
        let last_replies = replies.rsplit(|reply| reply.role == TOOL).next()?;
        let texts = last_replies.iter().map(|reply| {
            // What an agent says on its way to the answer is no part of that.
            let start = if kind == Kind::Model { 0 } else { reply.texts_before_result };
            reply.texts.get(start..).unwrap_or_default().concat()
        });
        let texts: Vec<_> = texts.filter(|text| !text.is_empty()).collect();
        return if texts.is_empty() { None } else { Some(Json::of(&texts.join("\n\n"))) };
    }
    let answer = stated.or_else(|| span.values(|it| it.output).next())?;
    match answer.as_str() {
        // A model's answer is text, even if that text is JSON.
        Some(text) if kind == Kind::Model => Some(Json::of(&without_thinking(text))),
        Some(_) | None => Some(content_of(&answer)),
    }
}

fn prompt_of(asked: &[ChatMessage], turn_start: usize) -> Vec<Message> {
    // Results that come before the turn's first call have no call to be shown with.
    let first_call = asked[turn_start..].iter().position(|message| !message.calls.is_empty());
    let history_end = first_call.map_or(asked.len(), |offset| turn_start + offset);
    let mut prompt = Vec::new();
    for (position, message) in asked.iter().enumerate() {
        let mut lines = if message.texts.is_empty() { Vec::new() } else { vec![message.text()] };
        if position < history_end {
            prompt.extend(
                message.results.iter().map(|result| Message { role: TOOL.into(), content: result.text.clone() }),
            );
            lines.extend(message.calls.iter().map(|call| format!("{} {}", call.name, call.arguments)));
        }
        if !lines.is_empty() {
            prompt.push(Message { role: message.role.clone(), content: lines.join("\n") });
        }
    }
    prompt
}

/// Pairs each call with its result. Libraries lose ids or mix them up, so a result whose id no call has answers the
/// first call that is still open.
fn tool_uses_in(turn: impl Iterator<Item = ChatMessage>) -> Vec<ToolUse> {
    let mut uses: Vec<ToolUse> = Vec::new();
    let mut open = BTreeSet::new();
    let mut by_id = HashMap::new();
    let (mut round, mut position) = (1, 0);
    for message in turn {
        for request in message.calls {
            open.insert(uses.len());
            if !request.id.is_empty() {
                by_id.insert(request.id.clone(), uses.len());
            }
            uses.push(ToolUse { call: unanswered(request, round, position), stage: Stage::Requested });
            position += 1;
        }
        for Response { id, text, is_error } in message.results {
            let Some(index) = by_id.remove(&id).and_then(|index| open.take(&index)).or_else(|| open.pop_first()) else {
                let call = unanswered(Request { id, name: String::new(), arguments: Value::Null }, 0, 0);
                uses.push(ToolUse { call: ToolCall { result: text, is_error, ..call }, stage: Stage::ResultOnly });
                continue;
            };
            let ToolUse { call, stage } = &mut uses[index];
            (call.result, call.is_error, *stage) = (text, is_error, Stage::Reported);
            if position > 0 {
                (round, position) = (round + 1, 0);
            }
        }
    }
    uses
}

fn unanswered(Request { id, name, arguments }: Request, round: usize, position: usize) -> ToolCall {
    let result = String::new();
    ToolCall {
        round,
        position,
        id,
        name,
        arguments: Json::of(&arguments),
        result,
        files: Vec::new(),
        is_error: false,
        latency_ms: 0,
        workspace: None,
    }
}

/// Python's decorators record a call as `{"args": [], "kwargs": {…}}`, and LangChain as `{"input_str", "inputs"}`.
fn keyword_arguments(mut call: Value) -> Value {
    if call["args"] == json!([]) && call["kwargs"].is_object() {
        call["kwargs"].take()
    } else if call["input_str"].is_string() && call["inputs"].is_object() {
        call["inputs"].take()
    } else {
        call
    }
}

/// Text that holds a JSON object, list or string is taken as that JSON.
fn content_of(value: &Value) -> Json {
    if let Value::String(text) = value
        && text.trim_start().starts_with(['{', '[', '"'])
        && let Ok(json) = Json::parse(text.clone())
    {
        return json;
    }
    Json::of(value)
}
