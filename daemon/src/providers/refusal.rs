//! What a provider's error means.
//!
//! A status says little: an empty account is a 400 at Anthropic, a 402 at OpenRouter and a 429 at OpenAI. So the error's
//! own words are looked up first, in one table, and the status decides only where they say nothing.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::http;
use crate::model::{Failure, FailureKind, quote};
use crate::secrets::Secrets;

/// Where providers put the message of an error, best first.
const MESSAGES: [&str; 5] = ["/error/metadata/raw", "/error/message", "/message", "/error", "/detail"];
/// The members that name an error, or what it is about. Others may repeat the prompt, and so are not searched.
const NAMES: [&str; 5] = ["code", "type", "status", "param", "__type"];

/// In lower case. The first row that fits counts.
const KINDS: &[(FailureKind, &[&str])] = &[
    // The model's own slips, which Groq reports as bad requests.
    (FailureKind::Server, &["tool_use_failed", "json_validate_failed", "output_parse_failed"]),
    (FailureKind::RateLimit, &["throttlingexception", "usage_limit_reached", "you will regain access"]),
    (
        FailureKind::NoCredit,
        &[
            "insufficient_quota",
            "credit balance",
            "insufficient balance",
            "insufficient_balance",
            "insufficient credits",
            "more credits",
            "available credits",
            "have any credits",
            "credits are depleted",
            "credit limit",
            "billing_hard_limit",
            "billing_not_active",
            "billing_error",
            "billing_disabled",
            "enable billing",
            "payment required",
            "payment_required",
            "budget_exceeded",
            "exceeded_current_quota",
        ],
    ),
    (
        FailureKind::ContextOverflow,
        &[
            "context_length_exceeded",
            "contextwindowexceeded",
            "exceed_context_size",
            "maximum context",
            "context length",
            "context window",
            "context limit",
            "context size",
            "context is too long",
            "maximum prompt length",
            "maximum input length",
            "maximum model length",
            "prompt is too long",
            "prompt too long",
            "input is too long",
            "input too long",
            "too many input tokens",
            "input tokens exceed",
            "input token count",
            "exceeds the maximum number of tokens",
            "`inputs` tokens + `max_new_tokens`",
            "too many tokens: ",
            "reduce the length of the messages",
            "exceeded model token limit",
            "range of input length",
            "request too large",
            "request_too_large",
        ],
    ),
    (
        FailureKind::Auth,
        &[
            "api_key_invalid",
            "api key not valid",
            "api key expired",
            "invalid_api_key",
            "invalid api key",
            "incorrect api key",
            "invalid x-api-key",
            "authentication_error",
            "permission_error",
            "unauthenticated",
            "unrecognizedclientexception",
            "expiredtokenexception",
            "accessdeniedexception",
            "organization has been disabled",
            "account_deactivated",
        ],
    ),
    (
        FailureKind::NotFound,
        &[
            "model_not_found",
            "model_decommissioned",
            "invalid_model",
            "invalid model name",
            "model not exist",
            "not a valid model id",
            "model identifier is invalid",
        ],
    ),
    (FailureKind::RateLimit, &["rate_limit_error", "rate_limit_exceeded", "resource_exhausted"]),
];

/// Why a call has no usable reply.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) failure: Failure,
    /// When the provider says that another try will be taken.
    pub(crate) retry_after: Option<Duration>,
    /// What the model had thought, in a reply that cannot be used.
    pub(crate) thinking: String,
    pub(super) status: Option<u16>,
    /// What the error says and is called, in lower case.
    pub(super) words: String,
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self { failure, retry_after: None, thinking: String::new(), status: None, words: String::new() }
    }
}

impl Refusal {
    pub(crate) fn of_status(status: u16, headers: &HeaderMap, body: &str, secrets: &Secrets) -> Self {
        let mut refusal = Self::of_error(Some(status), headers, body, secrets);
        refusal.failure.message = format!("HTTP {status}{}", refusal.failure.message);
        refusal
    }

    /// For an error that a provider sends under a status of success.
    pub(crate) fn of_error_in_reply(body: &str, secrets: &Secrets) -> Self {
        let mut refusal = Self::of_error(None, &HeaderMap::new(), body, secrets);
        refusal.failure.message = format!("the provider reports an error{}", refusal.failure.message);
        refusal
    }

    /// How long a usage limit lasts, if this is one and the provider says so.
    pub(crate) fn usage_limit(&self) -> Option<Duration> {
        if self.failure.kind == FailureKind::RateLimit { self.retry_after.filter(|wait| !wait.is_zero()) } else { None }
    }

    fn of_error(status: Option<u16>, headers: &HeaderMap, body: &str, secrets: &Secrets) -> Self {
        let mut json: Value = serde_json::from_str(body).unwrap_or_default();
        // Google puts an error into a list.
        if json.is_array() {
            json = json.get_mut(0).map(Value::take).unwrap_or_default();
        }
        let message = MESSAGES.iter().find_map(|pointer| json.pointer(pointer)?.as_str()).unwrap_or(body);
        let words = words_of(message, &json, headers);
        let stated_status = json["error"]["code"].as_u64().filter(|code| (400..600).contains(code));
        let kind = kind_of(&words, status.or(stated_status.map(|code| code as u16)));

        let mut retry_after = http::retry_after(headers);
        if kind == FailureKind::RateLimit && retry_after.is_none_or(|wait| wait.is_zero()) {
            retry_after = http::end_of_limit(&json, message, headers).or(retry_after);
        }
        let advice = match retry_after {
            Some(wait) if !wait.is_zero() => format!(" (retry after {wait:?})"),
            Some(_) | None => String::new(),
        };
        let failure = Failure::new(kind, format!("{advice}: {}", quote(secrets, message)));
        Self { failure, retry_after, thinking: String::new(), status, words }
    }
}

fn words_of(message: &str, json: &Value, headers: &HeaderMap) -> String {
    let mut words = vec![message];
    for holder in [json, &json["error"]] {
        words.extend(NAMES.iter().filter_map(|name| holder[name].as_str()));
    }
    if let Some(details) = json["error"]["details"].as_array() {
        words.extend(details.iter().filter_map(|detail| detail["reason"].as_str()));
    }
    words.extend(headers.get("x-amzn-errortype").and_then(|name| name.to_str().ok()));
    words.join("\n").to_lowercase()
}

fn kind_of(words: &str, status: Option<u16>) -> FailureKind {
    for (kind, phrases) in KINDS {
        if phrases.iter().any(|phrase| words.contains(phrase)) {
            return *kind;
        }
    }
    match status {
        Some(402) => FailureKind::NoCredit,
        Some(413) => FailureKind::ContextOverflow,
        // Bedrock's status for a fault of the model's.
        Some(424) => FailureKind::Server,
        Some(status) => FailureKind::of_http_status(status),
        None if words.contains("invalid_request") || words.contains("validationexception") => FailureKind::Rejected,
        None => FailureKind::Server,
    }
}
