//! Fits a request and its sampling settings to what a provider takes. Only what is set is sent.

use genai::ServiceTarget;
use genai::adapter::AdapterKind;
use genai::chat::{ChatMessage, ChatOptions, ChatRequest, ContentPart, ReasoningEffort};
use serde_json::{Map, Value};

use crate::model::{Failure, FailureKind, Model};

pub(crate) type Sampling = Map<String, Value>;

pub(crate) const RESPONSE_FORMAT: &str = "response_format";
/// genai has no options for these settings, so they are added to the body of a chat completion as they are.
const PASSED_THROUGH: &[&str] = &["frequency_penalty", "presence_penalty", "max_completion_tokens", RESPONSE_FORMAT];
/// The settings that a call can do without, in the order in which they are given up.
const OPTIONAL: &[&str] = &["top_p", "temperature", "frequency_penalty", "presence_penalty"];
/// How providers say that a model does not take a setting.
const SETTING_REFUSALS: &[&str] =
    &["unsupported", "not support", "n't support", "deprecated", "cannot both", "may only be"];
/// How providers say that a model does not take its earlier reasoning.
const REASONING_REFUSALS: &[&str] =
    &["not support", "n't support", "unsupported", "only support", "not enabled", "not permitted", "unknown variant"];

pub(super) fn options(target: &ServiceTarget, sampling: &Sampling) -> ChatOptions {
    use AdapterKind::{DeepSeek, Groq, Mistral, OpenAI, OpenAIResp, Xai};
    let protocol = target.model.adapter_kind;
    let mut options = ChatOptions {
        temperature: number(sampling, "temperature"),
        top_p: number(sampling, "top_p"),
        max_tokens: token_limit(sampling, "max_tokens"),
        seed: sampling.get("seed").and_then(Value::as_u64),
        stop_sequences: stop_sequences(sampling),
        reasoning_effort: reasoning_effort(sampling),
        capture_usage: Some(true),
        ..ChatOptions::default()
    };
    // Without a cache key, genai turns prompt caching off for the OpenAI models that have explicit caching.
    if matches!(protocol, OpenAI | OpenAIResp) && target.endpoint.base_url().starts_with("https://api.openai.com/") {
        options.prompt_cache_key = Some("binex".into());
    }
    let is_chat_completions = matches!(protocol, OpenAI | Groq | Mistral | DeepSeek | Xai);
    if !is_chat_completions {
        options.max_tokens = options.max_tokens.or(token_limit(sampling, "max_completion_tokens"));
        return options;
    }
    // Unless an effort is set, genai takes a name's `-high` or `-max` for one, and cuts it off the name. An effort in
    // the form of a budget prevents that, and is not sent.
    let (effort_in_name, _) = ReasoningEffort::from_model_name(&target.model.model_name);
    if effort_in_name.is_some() && options.reasoning_effort.is_none() {
        options.reasoning_effort = Some(ReasoningEffort::Budget(0));
    }
    let passed_through = sampling.iter().filter(|(name, _)| PASSED_THROUGH.contains(&name.as_str()));
    options.extra_body = Some(passed_through.map(|(name, value)| (name.clone(), value.clone())).collect());
    options
}

fn number(sampling: &Sampling, name: &str) -> Option<f64> {
    sampling.get(name)?.as_f64()
}

fn token_limit(sampling: &Sampling, name: &str) -> Option<u32> {
    Some(number(sampling, name)? as u32)
}

fn stop_sequences(sampling: &Sampling) -> Vec<String> {
    let Some(Value::Array(sequences)) = sampling.get("stop") else { return Vec::new() };
    sequences.iter().filter_map(Value::as_str).map(String::from).collect()
}

fn reasoning_effort(sampling: &Sampling) -> Option<ReasoningEffort> {
    ReasoningEffort::from_keyword(sampling.get("reasoning_effort")?.as_str()?)
}

/// Reasoning models refuse some settings, and no list of them stays current. So when a refusal names a setting as
/// unsupported, the call goes again without it. Returns what was changed.
pub(super) fn drop_refused_setting(sampling: &mut Sampling, failure: &Failure) -> Option<String> {
    let message = failure.message.to_lowercase();
    let is_rejection = failure.kind == FailureKind::Rejected;
    // The format is given up at the least sign, since the schema is in the prompt as well.
    let may_mean_the_format = message.contains(RESPONSE_FORMAT) || (is_rejection && message.contains("schema"));
    if may_mean_the_format && sampling.remove(RESPONSE_FORMAT).is_some() {
        return Some(format!("asking again without `{RESPONSE_FORMAT}`"));
    }

    if !is_rejection || !contains_any(&message, SETTING_REFUSALS) {
        return None;
    }
    if message.contains("max_completion_tokens")
        && let Some(limit) = sampling.remove("max_tokens")
    {
        sampling.insert("max_completion_tokens".into(), limit);
        return Some("sending `max_completion_tokens` instead".into());
    }
    let refused = OPTIONAL.iter().copied().find(|&name| message.contains(name) && sampling.contains_key(name))?;
    sampling.remove(refused);
    Some(format!("asking again without `{refused}`"))
}

/// No list says which models take their own reasoning back, so it is sent until it is refused. Returns what was
/// changed.
pub(super) fn drop_refused_reasoning(request: &mut ChatRequest, failure: &Failure) -> Option<String> {
    let message = failure.message.to_lowercase();
    let refuses_reasoning = message.contains("reasoning_content") && contains_any(&message, REASONING_REFUSALS);
    if !refuses_reasoning {
        return None;
    }
    let had_reasoning = drop_parts(request, |part| matches!(part, ContentPart::ReasoningContent(_)));
    if had_reasoning { Some("asking again without its earlier reasoning".into()) } else { None }
}

fn contains_any(message: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| message.contains(phrase))
}

/// Takes out one provider's reasoning and signatures, which mean nothing to another.
pub(crate) fn drop_signatures(request: &mut ChatRequest) {
    drop_parts(request, |part| {
        matches!(part, ContentPart::ReasoningContent(_) | ContentPart::ThoughtSignature(_) | ContentPart::Custom(_))
    });
    for message in &mut request.messages {
        for part in &mut message.content {
            if let ContentPart::ToolCall(call) = part {
                call.thought_signatures = None;
            }
        }
    }
}

/// Returns whether any part was dropped.
fn drop_parts(request: &mut ChatRequest, is_unwanted: impl Fn(&ContentPart) -> bool) -> bool {
    let mut has_dropped = false;
    for message in &mut request.messages {
        if message.content.iter().any(&is_unwanted) {
            message.content = message.content.iter().filter(|part| !is_unwanted(part)).cloned().collect();
            has_dropped = true;
        }
    }
    has_dropped
}

pub(super) fn can_stream(model: &Model, request: &ChatRequest) -> bool {
    match model.provider.name {
        // Cohere refuses the option that streams usage.
        "cohere_chat" => false,
        // In a stream, genai loses the reasoning that OpenRouter must get back with a tool's result.
        "openrouter" => request.tools.is_none(),
        _ => true,
    }
}

/// Gives each tool result a message of its own. Of a message with several, genai sends Ollama only the last.
pub(super) fn with_one_result_a_message(request: ChatRequest) -> ChatRequest {
    let mut messages = Vec::new();
    for message in request.messages {
        if message.content.contains_tool_response() {
            messages.extend(message.content.into_tool_responses().into_iter().map(ChatMessage::from));
        } else {
            messages.push(message);
        }
    }
    ChatRequest { messages, ..request }
}
