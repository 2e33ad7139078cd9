//! Sends one request through genai, and gathers the reply.

use std::sync::{Arc, OnceLock};

use futures_util::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{
    ChatMessage, ChatOptions, ChatRequest, ChatStream, ChatStreamEvent, StopReason, StreamEnd, ToolCall,
};
use genai::{Client, Error, ServiceTarget};
use serde_json::Value;

use super::completion::Completion;
use super::refusal::Refusal;
use super::unfinished::UnfinishedCall;
use crate::http::too_large;
use crate::model::{Failure, FailureKind, Model, Wire};
use crate::providers::call::ModelCall;
use crate::providers::sampling;

pub(in crate::providers) async fn send(
    client: &Client,
    target: &ServiceTarget,
    request: &ChatRequest,
    mut options: ChatOptions,
    call: &ModelCall<'_>,
) -> Result<Completion, Refusal> {
    let unfinished = UnfinishedCall::new(call, request);
    options.capture_raw_body = Some(true);
    let outcome = client.exec_chat(target.clone(), as_sent(request, call.model), Some(&options)).await;
    unfinished.dismiss();
    let mut response = match outcome {
        Ok(response) => response,
        Err(error) => return with_malformed_arguments(&error).ok_or_else(|| Refusal::of_error(&error, call.secrets)),
    };
    let mut body = response.captured_raw_body.take().unwrap_or_default();
    if !body["error"].is_null() {
        return Err(Refusal::of_error_in_reply(&body, call.secrets));
    }
    // genai trims the text of a chat completion, but not that of a stream. The raw body has it untrimmed.
    let text = match body.pointer_mut("/choices/0/message/content").map(Value::take) {
        Some(Value::String(text)) => text,
        _ => response.content.texts().concat(),
    };
    Ok(Completion {
        text,
        stop: response.stop_reason.take(),
        usage: std::mem::take(&mut response.usage),
        served_by: text_of(&body["model"]),
        tool_use: response.into_assistant_message_for_tool_use(),
    })
}

pub(in crate::providers) async fn send_streamed(
    client: &Client,
    target: &ServiceTarget,
    request: &ChatRequest,
    mut options: ChatOptions,
    call: &ModelCall<'_>,
) -> Result<Completion, Refusal> {
    let mut unfinished = UnfinishedCall::new(call, request);
    if request.tools.is_some() {
        options = options.with_capture_content(true).with_capture_tool_calls(true).with_capture_reasoning_content(true);
    }
    let served_by = Arc::new(OnceLock::new());
    if call.model.provider.wire == Wire::Azure {
        options = with_capture_of_model(options, served_by.clone());
    }
    let outcome = match client.exec_chat_stream(target.clone(), as_sent(request, call.model), Some(&options)).await {
        Ok(response) => read_stream(response.stream, target, call, &mut unfinished).await,
        Err(error) => Err(Refusal::of_error(&error, call.secrets)),
    };
    let broke_off_midway = outcome.is_err() && unfinished.has_received_anything();
    if !broke_off_midway {
        unfinished.dismiss();
    }
    let (text, mut end) = outcome?;
    Ok(Completion {
        text,
        stop: end.captured_stop_reason.take(),
        usage: end.captured_usage.take().unwrap_or_default(),
        served_by: served_by.get().cloned(),
        tool_use: end.into_assistant_message_for_tool_use(),
    })
}

/// Passes a reply on to the observer as it comes. Returns the whole text, and the stream's last event.
async fn read_stream(
    mut events: ChatStream,
    target: &ServiceTarget,
    call: &ModelCall<'_>,
    unfinished: &mut UnfinishedCall<'_>,
) -> Result<(String, StreamEnd), Refusal> {
    let max_bytes = call.config.limits.artifact_bytes;
    let mut text = String::new();
    while let Some(event) = events.next().await {
        match event.map_err(|error| Refusal::of_error(&error, call.secrets))? {
            ChatStreamEvent::Chunk(chunk) => {
                if text.len() + chunk.content.len() > max_bytes {
                    return Err(Failure { kind: FailureKind::Config, ..too_large(max_bytes) }.into());
                }
                unfinished.note_received(chunk.content.len());
                call.observer.token(&chunk.content);
                text.push_str(&chunk.content);
            }
            ChatStreamEvent::ReasoningChunk(chunk) => {
                unfinished.note_received(chunk.content.len());
                call.observer.progress();
            }
            ChatStreamEvent::ToolCallChunk(_) => {
                unfinished.note_received(1);
                call.observer.progress();
            }
            ChatStreamEvent::End(end) if is_real_end(&end, target) => return Ok((text, end)),
            ChatStreamEvent::End(_) => break,
            ChatStreamEvent::Start | ChatStreamEvent::ThoughtSignatureChunk(_) | ChatStreamEvent::Heartbeat => {}
        }
    }
    Err(Failure::new(FailureKind::BadReply, "the reply broke off before its end").into())
}

/// Where a protocol has no closing message, genai reports an end even if the connection was cut. There, only a stop
/// reason shows that the reply is whole.
fn is_real_end(end: &StreamEnd, target: &ServiceTarget) -> bool {
    use AdapterKind::{BedrockApi, Gemini, Ollama, OpenAIResp, Vertex};
    let lacks_closing_message = matches!(target.model.adapter_kind, Gemini | Vertex | Ollama | BedrockApi | OpenAIResp);
    end.captured_stop_reason.is_some() || !lacks_closing_message
}

/// Sets `served_by` from the first frame of the stream that names a model.
fn with_capture_of_model(options: ChatOptions, served_by: Arc<OnceLock<String>>) -> ChatOptions {
    options.with_raw_frame_fn(move |_, frame| {
        if served_by.get().is_none()
            && let Some(json) = frame.json()
            && let Some(name) = json["model"].as_str()
            && !name.is_empty()
        {
            let _ = served_by.set(name.to_owned());
        }
    })
}

fn as_sent(request: &ChatRequest, model: &Model) -> ChatRequest {
    if model.provider.wire == Wire::Ollama {
        return sampling::with_one_result_a_message(request.clone());
    }
    request.clone()
}

/// genai gives up on a reply whose tool arguments are not JSON. This reads such a reply from the error, since it has
/// been paid for and the model can be told of its mistake.
fn with_malformed_arguments(error: &Error) -> Option<Completion> {
    let Error::ChatResponseGeneration { response_body: body, .. } = error else { return None };
    let choice = &body["choices"][0];
    let message = &choice["message"];
    let calls: Vec<_> = message["tool_calls"].as_array()?.iter().map(tool_call_of).collect::<Option<_>>()?;
    Some(Completion {
        text: String::new(),
        tool_use: Some(ChatMessage::from(calls).with_reasoning_content(text_of(&message["reasoning_content"]))),
        stop: text_of(&choice["finish_reason"]).map(StopReason::from),
        usage: serde_json::from_value(body["usage"].clone()).unwrap_or_default(),
        served_by: text_of(&body["model"]),
    })
}

/// Arguments that are not JSON are kept as they were written.
fn tool_call_of(call: &Value) -> Option<ToolCall> {
    let written = &call["function"]["arguments"];
    let parsed = written.as_str().and_then(|text| serde_json::from_str(text).ok());
    Some(ToolCall {
        call_id: text_of(&call["id"])?,
        fn_name: text_of(&call["function"]["name"])?,
        fn_arguments: parsed.unwrap_or_else(|| written.clone()),
        thought_signatures: None,
    })
}

fn text_of(value: &Value) -> Option<String> {
    value.as_str().map(String::from)
}
