//! A node's sampling settings, as each provider takes them. Only what is set is sent.

use genai::ServiceTarget;
use genai::adapter::AdapterKind;
use genai::chat::{ChatOptions, ChatRequest, ContentPart, ReasoningEffort};
use serde_json::{Map, Value};

use crate::model::{Failure, FailureKind};

pub(super) type Sampling = Map<String, Value>;

pub(super) const RESPONSE_FORMAT: &str = "response_format";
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

    let signs = ["unsupported", "not support", "deprecated", "cannot both", "may only be"];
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

/// No list says which models can see, so images are sent until a model says that it takes none.
pub(super) fn drop_refused_images(request: &mut ChatRequest, failure: &Failure) -> Option<String> {
    let message = failure.message.to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let is_refusal = says(&["image", "vision", "multimodal"])
        && says(&["not support", "only support", "unknown variant", "not a multimodal", "no endpoints"]);
    let holder = request.messages.iter_mut().find(|message| is_refusal && message.content.contains_binary())?;
    holder.content = holder.content.iter().filter(|part| !matches!(part, ContentPart::Binary(_))).cloned().collect();
    Some("asking again without the images, which the model will not see".into())
}
