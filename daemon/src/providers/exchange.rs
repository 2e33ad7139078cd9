//! One request to a model and its reply, streamed or not.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{ChatMessage, ChatOptions, ChatRequest, ChatStreamEvent, StopReason, ToolCall, Usage};
use genai::{Client, Error, ServiceTarget, webc};
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::call::ModelCall;
use super::pricing::{self, Traffic};
use crate::config::Config;
use crate::http::{too_large, transport_failure};
use crate::model::{Cost, Failure, FailureKind, Json, Model, Wire, quote};
use crate::secrets::Secrets;

pub(crate) struct Completion {
    pub(crate) text: String,
    /// The whole reply, with its reasoning and signatures, if it calls tools.
    pub(crate) tool_use: Option<ChatMessage>,
    pub(crate) stop: Option<StopReason>,
    pub(crate) usage: Usage,
    /// The model that the provider says answered. It differs from the one asked for behind an alias or deployment.
    pub(super) served_by: Option<String>,
}

pub(super) struct Refusal {
    pub(super) failure: Failure,
    pub(super) retry_after: Option<Duration>,
}

impl Completion {
    pub(crate) fn is_cut_at_token_limit(&self) -> bool {
        self.stop.as_ref().is_some_and(StopReason::is_max_tokens)
    }

    pub(super) fn cost(&self, model: &Model, request: &ChatRequest, config: &Config) -> Cost {
        let traffic = || Traffic { sent: size_of(request), received: self.text.len() + size_of(&self.tool_use) };
        pricing::cost_of(model, &self.usage, self.served_by.as_deref(), traffic, config)
    }

    pub(super) fn checked(self) -> Result<Self, Failure> {
        let (kind, problem) = match &self.stop {
            Some(StopReason::ContentFilter(_)) => (FailureKind::Rejected, "the provider withheld the reply"),
            Some(stop) if matches!(stop.raw(), "error" | "insufficient_system_resource") => {
                (FailureKind::BadReply, "the reply broke off")
            }
            Some(StopReason::MaxTokens(_)) if self.tool_use.is_some() => {
                (FailureKind::BadReply, "a tool call stopped at the token limit; raise `max_tokens`")
            }
            _ if self.tool_use.is_some() || !self.text.trim().is_empty() => return Ok(self),
            Some(StopReason::MaxTokens(_)) => {
                (FailureKind::BadReply, "the reply is empty: the token limit was spent first; raise `max_tokens`")
            }
            _ => (FailureKind::BadReply, "the reply is empty"),
        };
        let reason = self.stop.as_ref().map_or("none", StopReason::raw);
        Err(Failure::new(kind, format!("{problem} (finish reason: {reason})")))
    }
}

/// Records a call of unknown cost if it was given up, or if the model began to answer and never finished.
struct Unfinished<'a> {
    call: &'a ModelCall<'a>,
    sent: &'a ChatRequest,
    /// How many bytes of its answer have come. `None` once it has ended, or was refused.
    received: Option<usize>,
}

impl Unfinished<'_> {
    fn add(&mut self, bytes: usize) {
        *self.received.get_or_insert(0) += bytes;
    }
}

fn size_of(value: &impl serde::Serialize) -> usize {
    Json::of(value).raw().len()
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if let Some(received) = self.received {
            let traffic = || Traffic { sent: size_of(self.sent), received };
            let cost = pricing::cost_of(self.call.model, &Usage::default(), None, traffic, self.call.config);
            self.call.observer.cost(cost);
        }
    }
}

fn as_sent(request: &ChatRequest, model: &Model) -> ChatRequest {
    if model.provider.wire == Wire::Ollama {
        return super::sampling::with_one_result_a_message(request.clone());
    }
    request.clone()
}

pub(super) async fn send(
    client: &Client,
    target: &ServiceTarget,
    sent: &ChatRequest,
    mut options: ChatOptions,
    call: &ModelCall<'_>,
) -> Result<Completion, Refusal> {
    let refused = |error: Error| refusal(&error, call.secrets);
    let mut unfinished = Unfinished { call, sent, received: Some(0) };
    options.capture_raw_body = Some(true);
    let outcome = client.exec_chat(target.clone(), as_sent(sent, call.model), Some(&options)).await;
    unfinished.received = None;
    let mut response = match outcome {
        Ok(response) => response,
        Err(error) => return with_malformed_arguments(&error).ok_or_else(|| refused(error)),
    };
    let mut body = response.captured_raw_body.take().unwrap_or_default();
    if !body["error"].is_null() {
        return Err(refused(Error::ChatResponse { model_iden: response.model_iden, body }));
    }
    // genai trims this wire's text, which a stream leaves as it is.
    let text = match body.pointer_mut("/choices/0/message/content").map(Value::take) {
        Some(Value::String(text)) => text,
        _ => response.content.texts().concat(),
    };
    Ok(Completion {
        text,
        stop: response.stop_reason.take(),
        usage: std::mem::take(&mut response.usage),
        served_by: body["model"].as_str().map(String::from),
        tool_use: response.into_assistant_message_for_tool_use(),
    })
}

pub(super) async fn send_streamed(
    client: &Client,
    target: &ServiceTarget,
    sent: &ChatRequest,
    mut options: ChatOptions,
    call: &ModelCall<'_>,
) -> Result<Completion, Refusal> {
    let refused = |error: Error| refusal(&error, call.secrets);
    let request = as_sent(sent, call.model);
    let mut unfinished = Unfinished { call, sent, received: Some(0) };
    if request.tools.is_some() {
        options = options.with_capture_content(true).with_capture_tool_calls(true).with_capture_reasoning_content(true);
    }
    let served_by = Arc::new(OnceLock::new());
    if call.model.provider.wire == Wire::Azure {
        let served_by = served_by.clone();
        options = options.with_raw_frame_fn(move |_, frame| {
            let named = served_by.get().is_none().then(|| frame.json()).flatten().unwrap_or_default();
            named["model"].as_str().filter(|name| !name.is_empty()).map(|name| served_by.set(name.to_owned()));
        });
    }
    let opened = client.exec_chat_stream(target.clone(), request, Some(&options)).await;
    let mut events = opened.inspect_err(|_| unfinished.received = None).map_err(refused)?.stream;
    // These wires have no closing message, so genai reports an end even when the connection was cut.
    let needs_stop_reason = matches!(
        target.model.adapter_kind,
        AdapterKind::Gemini
            | AdapterKind::Vertex
            | AdapterKind::Ollama
            | AdapterKind::BedrockApi
            | AdapterKind::OpenAIResp
    );
    let max_bytes = call.config.limits.artifact_bytes;
    let mut text = String::new();
    let refusal = loop {
        match events.next().await {
            Some(Ok(ChatStreamEvent::Chunk(chunk))) if text.len() + chunk.content.len() > max_bytes => {
                break Refusal::of(Failure { kind: FailureKind::Config, ..too_large(max_bytes) });
            }
            Some(Ok(ChatStreamEvent::Chunk(chunk))) => {
                unfinished.add(chunk.content.len());
                call.observer.token(&chunk.content);
                text.push_str(&chunk.content);
            }
            Some(Ok(ChatStreamEvent::End(mut end))) if end.captured_stop_reason.is_some() || !needs_stop_reason => {
                unfinished.received = None;
                let (stop, usage) = (end.captured_stop_reason.take(), end.captured_usage.take().unwrap_or_default());
                return Ok(Completion {
                    text,
                    stop,
                    usage,
                    served_by: served_by.get().cloned(),
                    tool_use: end.into_assistant_message_for_tool_use(),
                });
            }
            Some(Ok(ChatStreamEvent::End(_))) | None => {
                break Refusal::of(Failure::new(FailureKind::BadReply, "the reply broke off before its end"));
            }
            Some(Ok(ChatStreamEvent::ReasoningChunk(chunk))) => {
                unfinished.add(chunk.content.len());
                call.observer.progress();
            }
            Some(Ok(ChatStreamEvent::ToolCallChunk(_))) => {
                unfinished.add(1);
                call.observer.progress();
            }
            Some(Ok(_)) => {}
            Some(Err(error)) => break refused(error),
        }
    };
    unfinished.received.take_if(|bytes| *bytes == 0);
    Err(refusal)
}

/// genai gives up on a reply whose tool arguments are not JSON. It was paid for, and the model can be told.
fn with_malformed_arguments(error: &Error) -> Option<Completion> {
    let Error::ChatResponseGeneration { response_body: body, .. } = error else { return None };
    let (choice, text) = (&body["choices"][0], |value: &Value| value.as_str().map(String::from));
    let read = |call: &Value| {
        let written = &call["function"]["arguments"];
        let fn_arguments = written.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(written.clone());
        Some(ToolCall {
            call_id: text(&call["id"])?,
            fn_name: text(&call["function"]["name"])?,
            fn_arguments,
            thought_signatures: None,
        })
    };
    let calls: Vec<_> = choice["message"]["tool_calls"].as_array()?.iter().map(read).collect::<Option<_>>()?;
    let reply = ChatMessage::from(calls).with_reasoning_content(text(&choice["message"]["reasoning_content"]));
    Some(Completion {
        text: String::new(),
        tool_use: Some(reply),
        stop: text(&choice["finish_reason"]).map(StopReason::from),
        usage: serde_json::from_value(body["usage"].clone()).unwrap_or_default(),
        served_by: text(&body["model"]),
    })
}

impl Refusal {
    fn of(failure: Failure) -> Self {
        Self { failure, retry_after: None }
    }
}

/// genai's own messages are not used whole, since some hold the entire prompt.
fn refusal(error: &Error, secrets: &Secrets) -> Refusal {
    let bad_reply =
        |what: &str| Failure::new(FailureKind::BadReply, format!("the reply is malformed: {}", quote(secrets, what)));
    Refusal::of(match error {
        Error::HttpError { status, body, headers, .. }
        | Error::WebModelCall { webc_error: webc::Error::ResponseFailedStatus { status, body, headers }, .. } => {
            let retry_after = retry_after(headers);
            let advice = retry_after
                .filter(|wait| !wait.is_zero())
                .map_or(String::new(), |wait| format!(" (retry after {wait:?})"));
            let message = format!("HTTP {}{advice}: {}", status.as_u16(), quote(secrets, &provider_message(body)));
            // Groq answers 400 when its model slips in a tool call.
            let kind = if body.contains("\"tool_use_failed\"") {
                FailureKind::Server
            } else {
                FailureKind::of_http_status(status.as_u16())
            };
            let failure = Failure::new(kind, message);
            return Refusal { failure, retry_after };
        }
        Error::WebStream { error, cause, .. } => match (error.downcast_ref(), error.downcast_ref()) {
            (Some(inner), _) => return refusal(inner, secrets),
            (_, Some(transport)) => transport_failure(transport),
            _ => bad_reply(cause),
        },
        Error::WebModelCall { webc_error: webc::Error::Reqwest(error), .. } => transport_failure(error),
        Error::WebModelCall { webc_error, .. } => bad_reply(&webc_error.to_string()),
        Error::ChatResponse { body, .. } => {
            Failure::new(FailureKind::Server, quote(secrets, &provider_message(&body.to_string())))
        }
        Error::ChatResponseGeneration { cause, .. } => bad_reply(cause),
        Error::StreamParse { serde_error, .. } => bad_reply(&serde_error.to_string()),
        other => Failure::new(FailureKind::Config, quote(secrets, &other.to_string())),
    })
}

fn provider_message(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let found = ["/error/metadata/raw", "/error/message", "/message", "/error"]
        .iter()
        .find_map(|path| json.pointer(path)?.as_str());
    found.unwrap_or(body).to_owned()
}

/// `retry-after-ms`, or `Retry-After` in seconds or as a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let seconds = header("retry-after-ms").and_then(|ms| Some(ms.parse::<f64>().ok()? / 1000.0)).or_else(|| {
        let value = header("retry-after")?;
        let until = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok();
        value.parse().ok().or_else(|| Some(until()?.duration_since(jiff::Timestamp::now()).as_secs_f64().ceil()))
    })?;
    Duration::try_from_secs_f64(seconds.max(0.0)).ok()
}
