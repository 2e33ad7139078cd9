//! Sampling settings, as each provider takes them. Only what is set is sent.

use genai::ServiceTarget;
use genai::adapter::AdapterKind;
use genai::chat::{ChatMessage, ChatOptions, ChatRequest, ContentPart, ReasoningEffort};
use serde_json::{Map, Value};

use crate::model::{Failure, FailureKind, Model};

pub(crate) type Sampling = Map<String, Value>;

pub(crate) const RESPONSE_FORMAT: &str = "response_format";
const PENALTIES: [&str; 2] = ["frequency_penalty", "presence_penalty"];

pub(super) fn options(target: &ServiceTarget, sampling: &Sampling) -> ChatOptions {
    use AdapterKind::{DeepSeek, Groq, Mistral, OpenAI, Xai};
    let is_chat_completions = matches!(target.model.adapter_kind, OpenAI | Groq | Mistral | DeepSeek | Xai);
    let number = |key| sampling.get(key).and_then(Value::as_f64);
    let text_of = |value: &Value| value.as_str().map(String::from);
    let mut options = ChatOptions {
        temperature: number("temperature"),
        top_p: number("top_p"),
        max_tokens: number("max_tokens").map(|limit| limit as u32),
        seed: sampling.get("seed").and_then(Value::as_u64),
        stop_sequences: sampling
            .get("stop")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(text_of)
            .collect(),
        reasoning_effort: sampling
            .get("reasoning_effort")
            .and_then(Value::as_str)
            .and_then(ReasoningEffort::from_keyword),
        capture_usage: Some(true),
        ..ChatOptions::default()
    };
    // Without a key, genai turns prompt caching off for the OpenAI models that have explicit caching.
    if matches!(target.model.adapter_kind, OpenAI | AdapterKind::OpenAIResp)
        && target.endpoint.base_url().starts_with("https://api.openai.com/")
    {
        options.prompt_cache_key = Some("binex".into());
    }
    if !is_chat_completions {
        options.max_tokens = options.max_tokens.or(number("max_completion_tokens").map(|limit| limit as u32));
        return options;
    }
    // genai would take a name's `-high` or `-max` for a reasoning effort, and cut it off. A budget is not sent.
    if ReasoningEffort::from_model_name(&target.model.model_name).0.is_some() {
        options.reasoning_effort.get_or_insert(ReasoningEffort::Budget(0));
    }
    let extra = sampling.iter().filter(|(key, _)| {
        PENALTIES.contains(&key.as_str()) || ["max_completion_tokens", RESPONSE_FORMAT].contains(&key.as_str())
    });
    options.extra_body = Some(extra.map(|(key, value)| (key.clone(), value.clone())).collect());
    options
}

/// Reasoning models refuse some settings, and no list of them stays current. So when a refusal names a setting as
/// unsupported, the call goes again without it. Returns what was changed.
pub(super) fn drop_refused_setting(sampling: &mut Sampling, failure: &Failure) -> Option<String> {
    let message = failure.message.to_lowercase();
    // The schema is in the prompt as well.
    let may_mean_the_format =
        failure.kind == FailureKind::Rejected && message.contains("schema") || message.contains(RESPONSE_FORMAT);
    if may_mean_the_format && sampling.remove(RESPONSE_FORMAT).is_some() {
        return Some(format!("asking again without `{RESPONSE_FORMAT}`"));
    }

    let signs = ["unsupported", "not support", "n't support", "deprecated", "cannot both", "may only be"];
    if failure.kind != FailureKind::Rejected || !signs.iter().any(|sign| message.contains(sign)) {
        return None;
    }
    if message.contains("max_completion_tokens")
        && let Some(limit) = sampling.remove("max_tokens")
    {
        sampling.insert("max_completion_tokens".into(), limit);
        return Some("sending `max_completion_tokens` instead".into());
    }
    let mut optional = ["top_p", "temperature"].into_iter().chain(PENALTIES);
    let refused = optional.find(|name| message.contains(name) && sampling.contains_key(*name))?;
    sampling.remove(refused);
    Some(format!("asking again without `{refused}`"))
}

/// No list says which models take their own reasoning back, so it is sent until it is refused.
pub(super) fn drop_refused_reasoning(request: &mut ChatRequest, failure: &Failure) -> Option<String> {
    let message = failure.message.to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let is_unsupported = says(&[
        "not support",
        "n't support",
        "unsupported",
        "only support",
        "not enabled",
        "not permitted",
        "unknown variant",
    ]);
    if is_unsupported
        && says(&["reasoning_content"])
        && drop_parts(request, |part| matches!(part, ContentPart::ReasoningContent(_)))
    {
        return Some("asking again without its earlier reasoning".into());
    }
    None
}

/// One provider's reasoning and signatures mean nothing to another.
pub(crate) fn drop_signatures(request: &mut ChatRequest) {
    drop_parts(request, |part| {
        matches!(part, ContentPart::ReasoningContent(_) | ContentPart::ThoughtSignature(_) | ContentPart::Custom(_))
    });
    for part in request.messages.iter_mut().flat_map(|message| message.content.iter_mut()) {
        if let ContentPart::ToolCall(call) = part {
            call.thought_signatures = None;
        }
    }
}

/// Returns whether there were any.
fn drop_parts(request: &mut ChatRequest, is_meant: impl Fn(&ContentPart) -> bool) -> bool {
    let holders = request.messages.iter_mut().filter(|message| message.content.iter().any(&is_meant));
    holders
        .map(|message| message.content = message.content.iter().filter(|part| !is_meant(part)).cloned().collect())
        .count()
        > 0
}

/// Cohere refuses the option that streams usage. genai loses the reasoning that OpenRouter must get back with a tool's result.
pub(super) fn can_stream(model: &Model, request: &ChatRequest) -> bool {
    model.provider.name != "cohere_chat" && (model.provider.name != "openrouter" || request.tools.is_none())
}

/// Of a message with several tool results, genai sends Ollama only the last.
pub(super) fn with_one_result_a_message(request: ChatRequest) -> ChatRequest {
    let split = |message: ChatMessage| match message.content.contains_tool_response() {
        true => message.content.into_tool_responses().into_iter().map(ChatMessage::from).collect(),
        false => vec![message],
    };
    ChatRequest { messages: request.messages.into_iter().flat_map(split).collect(), ..request }
}
