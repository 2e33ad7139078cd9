//! A model's whole reply: what it cost, and whether it can be used.

use genai::chat::{ChatMessage, ChatRequest, StopReason, Usage};

use crate::config::Config;
use crate::model::{Cost, Failure, FailureKind, Model};
use crate::providers::pricing::{self, Traffic, json_bytes};

pub(crate) struct Completion {
    pub(crate) text: String,
    /// The whole reply, with its reasoning and signatures, if it calls tools.
    pub(crate) tool_use: Option<ChatMessage>,
    pub(crate) stop: Option<StopReason>,
    pub(crate) usage: Usage,
    /// The model that the provider says answered. Behind an alias or a deployment, it is not the one asked for.
    pub(in crate::providers) served_by: Option<String>,
}

impl Completion {
    pub(crate) fn is_cut_at_token_limit(&self) -> bool {
        self.stop.as_ref().is_some_and(StopReason::is_max_tokens)
    }

    pub(in crate::providers) fn cost(&self, model: &Model, request: &ChatRequest, config: &Config) -> Cost {
        let traffic = || Traffic { sent: json_bytes(request), received: self.text.len() + json_bytes(&self.tool_use) };
        pricing::cost_of(model, &self.usage, self.served_by.as_deref(), traffic, config)
    }

    /// Fails if the reply cannot be used.
    pub(in crate::providers) fn checked(self) -> Result<Self, Failure> {
        if matches!(self.stop, Some(StopReason::ContentFilter(_))) {
            return Err(self.failure(FailureKind::Rejected, "the provider withheld the reply"));
        }
        match self.defect() {
            Some(defect) => Err(self.failure(FailureKind::BadReply, defect)),
            None => Ok(self),
        }
    }

    fn defect(&self) -> Option<&'static str> {
        let calls_tools = self.tool_use.is_some();
        let is_empty = !calls_tools && self.text.trim().is_empty();
        if matches!(self.finish_reason(), "error" | "insufficient_system_resource") {
            Some("the reply broke off")
        } else if calls_tools && self.is_cut_at_token_limit() {
            Some("a tool call stopped at the token limit; raise `max_tokens`")
        } else if is_empty && self.is_cut_at_token_limit() {
            Some("the reply is empty: the token limit was spent first; raise `max_tokens`")
        } else if is_empty {
            Some("the reply is empty")
        } else {
            None
        }
    }

    fn failure(&self, kind: FailureKind, problem: &str) -> Failure {
        Failure::new(kind, format!("{problem} (finish reason: {})", self.finish_reason()))
    }

    fn finish_reason(&self) -> &str {
        self.stop.as_ref().map_or("none", StopReason::raw)
    }
}
