//! The one table of what tracing libraries call things. To support another library, add a row.
//!
//! A span may mix conventions, so a column is looked up in every row, from the top, and the first name that the span
//! has is taken. A name is an attribute's, with three additions: `a/b/c` leads into the JSON that the attribute `a`
//! holds, `a/b*` is the object of its keys that start with `b`, and `a.*` is the list that attributes such as
//! `a.0.role` spell out.

use crate::model::Provider;

pub(super) type Names = &'static [&'static str];

pub(super) struct Convention {
    /// What sort of work the span is. See [`kind_named`].
    pub(super) kind: Names,
    /// `true` on a span whose parent is never sent.
    pub(super) is_root: Names,
    /// `ERROR` on a span that failed, whatever its status.
    pub(super) level: Names,
    pub(super) error: Names,

    pub(super) system: Names,
    /// Messages, or else whatever the span was given.
    pub(super) input: Names,
    /// Messages, or else whatever the span returned.
    pub(super) output: Names,
    /// The input and the output as one list of messages.
    pub(super) transcript: Names,
    /// The answer alone, which is never read as messages.
    pub(super) answer: Names,
    /// The calls that the model asks for, where they are not in its output.
    pub(super) tool_calls: Names,
    pub(super) finish_reason: Names,

    pub(super) tool_name: Names,
    pub(super) tool_call_id: Names,
    pub(super) tool_arguments: Names,
    pub(super) tool_result: Names,

    pub(super) provider: Names,
    pub(super) host: Names,
    pub(super) requested_model: Names,
    pub(super) served_model: Names,
    pub(super) response_id: Names,

    pub(super) input_tokens: Names,
    pub(super) output_tokens: Names,
    pub(super) total_tokens: Names,
    /// Cached tokens that are part of the input's count.
    pub(super) cache_read: Names,
    pub(super) cache_write: Names,
    /// Cached tokens that are not.
    pub(super) cache_read_on_top: Names,
    pub(super) cache_write_on_top: Names,
    /// The same, by how long they are kept. All of them are added.
    pub(super) cache_write_parts_on_top: Names,
    /// Other tokens that are counted apart. All of them are added.
    pub(super) input_on_top: Names,
    pub(super) output_on_top: Names,
    /// In US dollars.
    pub(super) cost: Names,
    /// Added up, if there is no `cost`.
    pub(super) cost_parts: Names,
}

#[rustfmt::skip]
const NONE: Convention = Convention {
    kind: &[], is_root: &[], level: &[], error: &[],
    system: &[], input: &[], output: &[], transcript: &[], answer: &[], tool_calls: &[], finish_reason: &[],
    tool_name: &[], tool_call_id: &[], tool_arguments: &[], tool_result: &[],
    provider: &[], host: &[], requested_model: &[], served_model: &[], response_id: &[],
    input_tokens: &[], output_tokens: &[], total_tokens: &[], cache_read: &[], cache_write: &[],
    cache_read_on_top: &[], cache_write_on_top: &[], cache_write_parts_on_top: &[],
    input_on_top: &[], output_on_top: &[], cost: &[], cost_parts: &[],
};

/// A name within Langfuse's counts of tokens.
macro_rules! usage_details {
    ($($name:literal),*) => { &[$(concat!("langfuse.observation.usage_details/", $name)),*] };
}

pub(super) static CONVENTIONS: [Convention; 6] = [
    // Vercel's AI SDK. Up to version 5 its own counts lose Anthropic's cached tokens, so Anthropic's counts come first.
    Convention {
        kind: &["ai.operationId"],
        input: &["ai.prompt.messages", "ai.prompt", "ai.value", "ai.values"],
        answer: &["ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object"],
        tool_calls: &["ai.response.toolCalls", "ai.result.toolCalls"],
        finish_reason: &["ai.response.finishReason"],
        tool_name: &["ai.toolCall.name"],
        tool_call_id: &["ai.toolCall.id"],
        tool_arguments: &["ai.toolCall.args", "ai.toolCall.input"],
        tool_result: &["ai.toolCall.result", "ai.toolCall.output"],
        provider: &["ai.model.provider"],
        requested_model: &["ai.model.id"],
        served_model: &["ai.response.model"],
        response_id: &["ai.response.id"],
        input_tokens: &[
            "ai.response.providerMetadata/anthropic/usage/input_tokens",
            "ai.usage.inputTokens",
            "ai.usage.promptTokens",
            "ai.usage.tokens",
        ],
        output_tokens: &["ai.usage.outputTokens", "ai.usage.completionTokens"],
        total_tokens: &["ai.usage.totalTokens"],
        cache_read: &[
            "ai.usage.inputTokenDetails.cacheReadTokens",
            "ai.usage.cachedInputTokens",
            "ai.response.providerMetadata/openai/cachedPromptTokens",
        ],
        cache_write: &["ai.usage.inputTokenDetails.cacheWriteTokens"],
        cache_read_on_top: &[
            "ai.response.providerMetadata/anthropic/usage/cache_read_input_tokens",
            "ai.response.providerMetadata/anthropic/cacheReadInputTokens",
        ],
        cache_write_on_top: &[
            "ai.response.providerMetadata/anthropic/usage/cache_creation_input_tokens",
            "ai.response.providerMetadata/anthropic/cacheCreationInputTokens",
        ],
        ..NONE
    },
    // Langfuse. Its own counts do not overlap, but it also takes a provider's counts as they are.
    Convention {
        kind: &["langfuse.observation.type"],
        is_root: &["langfuse.internal.is_app_root", "langfuse.internal.as_root"],
        level: &["langfuse.observation.level"],
        error: &["langfuse.observation.status_message"],
        input: &["langfuse.observation.input", "langfuse.trace.input"],
        output: &["langfuse.observation.output", "langfuse.trace.output"],
        served_model: &["langfuse.observation.model.name"],
        input_tokens: usage_details!["input", "prompt_tokens", "input_tokens"],
        output_tokens: usage_details!["output", "completion_tokens", "output_tokens"],
        total_tokens: usage_details!["total", "total_tokens"],
        cache_read: usage_details![
            "prompt_tokens_details/cached_tokens",
            "input_tokens_details/cached_tokens",
            "input_priority_cache_read"
        ],
        cache_write: usage_details![
            "prompt_tokens_details/cache_write_tokens",
            "input_tokens_details/cache_write_tokens"
        ],
        cache_read_on_top: usage_details![
            "input_cached_tokens",
            "input_cache_read",
            "input_flex_cache_read",
            "cache_read_input_tokens",
            "cached_tokens"
        ],
        cache_write_on_top: usage_details![
            "input_cache_creation",
            "input_cache_write",
            "input_cache_write_tokens",
            "cache_creation_input_tokens",
            "cache_write_tokens"
        ],
        cache_write_parts_on_top: usage_details!["input_cache_creation_*", "input_ephemeral_*"],
        input_on_top: usage_details!["input_audio*", "input_image*", "input_text*", "input_modality_*", "input_flex"],
        output_on_top: usage_details![
            "output_reasoning*",
            "output_audio*",
            "output_image*",
            "output_text*",
            "output_modality_*",
            "output_flex*"
        ],
        cost: &["langfuse.observation.cost_details/total"],
        cost_parts: &["langfuse.observation.cost_details"],
        ..NONE
    },
    // OpenTelemetry's own, as the official instrumentations and the newer versions of most others write it.
    Convention {
        kind: &["gen_ai.operation.name"],
        system: &["gen_ai.system_instructions"],
        input: &["gen_ai.input.messages"],
        output: &["gen_ai.output.messages"],
        finish_reason: &["gen_ai.response.finish_reasons"],
        tool_name: &["gen_ai.tool.name"],
        tool_call_id: &["gen_ai.tool.call.id"],
        tool_arguments: &["gen_ai.tool.call.arguments"],
        tool_result: &["gen_ai.tool.call.result"],
        provider: &["gen_ai.provider.name", "gen_ai.system"],
        host: &["server.address"],
        requested_model: &["gen_ai.request.model"],
        served_model: &["gen_ai.response.model"],
        response_id: &["gen_ai.response.id"],
        input_tokens: &["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"],
        output_tokens: &["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"],
        total_tokens: &["gen_ai.usage.total_tokens"],
        cache_read: &["gen_ai.usage.cache_read.input_tokens"],
        cache_write: &["gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens"],
        cost: &["gen_ai.usage.total_cost", "gen_ai.usage.cost"],
        ..NONE
    },
    // OpenLLMetry
    Convention {
        kind: &["traceloop.span.kind", "llm.request.type"],
        input: &["gen_ai.prompt.*", "gen_ai.prompt", "traceloop.entity.input"],
        output: &["gen_ai.completion.*", "gen_ai.completion", "traceloop.entity.output"],
        tool_name: &["traceloop.entity.name"],
        host: &["gen_ai.openai.api_base"],
        total_tokens: &["llm.usage.total_tokens"],
        cache_read: &["gen_ai.usage.cache_read_input_tokens"],
        cache_write: &["gen_ai.usage.cache_creation_input_tokens", "gen_ai.usage.cache_write_input_tokens"],
        ..NONE
    },
    // OpenInference
    Convention {
        kind: &["openinference.span.kind"],
        input: &["llm.input_messages.*", "llm.input_messages", "input.value"],
        output: &["llm.output_messages.*", "llm.output_messages", "output.value", "retrieval.documents.*"],
        finish_reason: &["llm.finish_reason"],
        tool_name: &["tool.name"],
        tool_call_id: &["tool.id"],
        provider: &["llm.provider", "llm.system"],
        requested_model: &["llm.request.model_name", "llm.invocation_parameters/model"],
        served_model: &["llm.response.model_name", "llm.model_name", "embedding.model_name"],
        response_id: &["output.value/id"],
        input_tokens: &["llm.token_count.prompt"],
        output_tokens: &["llm.token_count.completion"],
        total_tokens: &["llm.token_count.total"],
        cache_read: &["llm.token_count.prompt_details.cache_read"],
        cache_write: &["llm.token_count.prompt_details.cache_write"],
        cost: &["llm.cost.total", "llm.token_count.total_cost"],
        cost_parts: &["llm.cost.prompt", "llm.cost.completion"],
        ..NONE
    },
    // Pydantic AI. Its `operation.cost` is left out, since it is an estimate that knows nothing of `config.yaml`.
    Convention {
        transcript: &["pydantic_ai.all_messages", "all_messages_events", "events"],
        answer: &["final_result"],
        tool_arguments: &["tool_arguments"],
        tool_result: &["tool_response"],
        cache_read: &["gen_ai.usage.details.cache_read_tokens", "gen_ai.usage.details.cached_tokens"],
        cache_write: &["gen_ai.usage.details.cache_write_tokens"],
        ..NONE
    },
];

/// These models may leave their thinking out of the output's count, and have it only in the total.
pub(super) const THINKING_IN_TOTAL: Names = &["gemini", "grok"];

/// How the ids of providers' replies start. A framework may make up an id of its own, which starts otherwise.
pub(super) const REPLY_ID_PREFIXES: Names = &["chatcmpl-", "cmpl-", "resp_", "msg_", "gen-"];

/// The finish reasons, in lower case, of a reply that was cut short.
pub(super) const TOKEN_LIMIT_REASONS: Names = &["length", "max_tokens", "max_output_tokens"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// One call to a model.
    Model,
    Tool,
    /// An agent, a chain, or any other work.
    Other,
}

pub(super) fn kind_named(name: &str) -> Kind {
    // Vercel's names are paths, such as `ai.streamText.doStream`.
    match name.rsplit('.').next().unwrap_or(name).to_lowercase().as_str() {
        "chat" | "text_completion" | "completion" | "generate_content" | "embeddings" | "embedding" | "llm"
        | "generation" | "dogenerate" | "dostream" | "doembed" => Kind::Model,
        "execute_tool" | "tool" | "toolcall" => Kind::Tool,
        _ => Kind::Other,
    }
}

// The roles of messages.
pub(super) const SYSTEM: &str = "system";
pub(super) const USER: &str = "user";
pub(super) const ASSISTANT: &str = "assistant";
pub(super) const TOOL: &str = "tool";
pub(super) const UNKNOWN_ROLE: &str = "unknown";

/// What a span's event, or a log record, says of its span.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EventMeaning {
    /// One message of the prompt, with this role.
    Message(&'static str),
    Reply,
    MoreAttributes,
    Exception,
}

pub(super) fn meaning_of_event(name: &str) -> Option<EventMeaning> {
    match name {
        "gen_ai.system.message" => Some(EventMeaning::Message(SYSTEM)),
        "gen_ai.developer.message" => Some(EventMeaning::Message("developer")),
        "gen_ai.user.message" => Some(EventMeaning::Message(USER)),
        "gen_ai.assistant.message" => Some(EventMeaning::Message(ASSISTANT)),
        "gen_ai.tool.message" => Some(EventMeaning::Message(TOOL)),
        "gen_ai.choice" => Some(EventMeaning::Reply),
        "gen_ai.client.inference.operation.details" | "gen_ai.content.prompt" | "gen_ai.content.completion" => {
            Some(EventMeaning::MoreAttributes)
        }
        "exception" | "gen_ai.client.operation.exception" => Some(EventMeaning::Exception),
        _ => None,
    }
}

/// Our name for a provider. Libraries add to theirs, as in `openai.chat`, `aws.bedrock` or `azure.ai.openai`.
pub(super) fn provider_named(name: &str) -> Option<&'static str> {
    const OTHER_NAMES: &[(&str, &str)] = &[
        ("az", "azure"),
        ("aws", "bedrock"),
        ("amazon", "bedrock"),
        ("gcp.vertex", "vertex_ai"),
        ("google.vertex", "vertex_ai"),
        ("vertex", "vertex_ai"),
        ("gcp", "gemini"),
        ("google", "gemini"),
        ("x_ai", "xai"),
        ("together", "together_ai"),
        ("fireworks", "fireworks_ai"),
        ("cohere", "cohere_chat"),
    ];
    let name = name.to_lowercase();
    let other = OTHER_NAMES.iter().find(|(start, _)| name.starts_with(start));
    other.map(|&(_, ours)| ours).or_else(|| Provider::names().find(|ours| name.starts_with(ours)))
}
