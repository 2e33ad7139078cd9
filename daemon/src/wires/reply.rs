//! A model's whole reply, and what each provider's stop reasons mean.

use super::conversation::Turn;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Reply {
    pub(crate) turn: Turn,
    /// In the provider's own words. Empty if it gave none.
    pub(crate) stop_reason: String,
    /// What the model or the provider said in place of an answer.
    pub(crate) refusal: Option<String>,
    pub(crate) usage: Usage,
    /// The model that the provider says answered. Behind an alias or a deployment, it is not the one asked for.
    pub(crate) model: String,
}

/// All zero if the provider reported nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Usage {
    /// Both kinds of cached tokens included.
    pub(crate) input: u64,
    /// Thinking included.
    pub(crate) output: u64,
    pub(crate) cache_read: u64,
    pub(crate) cache_write: u64,
    /// In US dollars, from a provider that states it.
    pub(crate) cost: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    /// The model has said all that it meant to, or is calling tools.
    Finished,
    TokenLimit,
    ContextFull,
    /// A filter or the model itself refused.
    Withheld,
    /// The provider gave no reason, or one that is not known to be good.
    BrokenOff,
}

/// Why a body is no reply.
#[derive(Debug, PartialEq)]
pub(crate) enum Unreadable {
    Malformed(String),
    /// The provider reports an error under a status of success. This is the JSON that holds it.
    Error(String),
}

/// In lower case. Any other reason means that the reply broke off.
const STOP_REASONS: &[(Stop, &[&str])] = &[
    (
        Stop::Finished,
        &[
            "stop",
            "end_turn",
            "stop_sequence",
            "eos",
            "eos_token",
            "complete",
            "completed",
            "tool_calls",
            "tool_call",
            "tool_use",
            "function_call",
        ],
    ),
    (Stop::TokenLimit, &["length", "max_tokens", "max_output_tokens"]),
    (Stop::ContextFull, &["model_context_window_exceeded", "model_length"]),
    (
        Stop::Withheld,
        &[
            "content_filter",
            "content_filtered",
            "guardrail_intervened",
            "refusal",
            "sensitive",
            "error_toxic",
            "safety",
            "recitation",
            "language",
            "blocklist",
            "prohibited_content",
            "spii",
            "model_armor",
            "image_safety",
            "image_prohibited_content",
            "image_recitation",
        ],
    ),
];

impl Stop {
    pub(crate) fn of(stop_reason: &str) -> Self {
        for (stop, reasons) in STOP_REASONS {
            if reasons.iter().any(|reason| reason.eq_ignore_ascii_case(stop_reason)) {
                return *stop;
            }
        }
        Self::BrokenOff
    }
}

impl Reply {
    pub(crate) fn stop(&self) -> Stop {
        if self.refusal.is_some() {
            return Stop::Withheld;
        }
        Stop::of(&self.stop_reason)
    }

    /// Whether the stop reason says that the model is calling tools.
    pub(crate) fn promises_calls(&self) -> bool {
        let reason = self.stop_reason.to_ascii_lowercase();
        reason.starts_with("tool_") || reason == "function_call"
    }
}

impl Unreadable {
    pub(super) fn lacking(member: &str) -> Self {
        Self::Malformed(format!("it has no `{member}`"))
    }
}

impl From<serde_json::Error> for Unreadable {
    fn from(cause: serde_json::Error) -> Self {
        Self::Malformed(cause.to_string())
    }
}
