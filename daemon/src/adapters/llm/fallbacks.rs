//! What comes of a model's refusal: the next model is asked, a usage limit is waited out, or the attempt fails.

use std::time::Duration;

use crate::adapters::Call;
use crate::model::{Failure, FailureKind, Model};
use crate::providers::{OnUsageLimit, Refusal};
use crate::wires;
use crate::workflow::{Access, LlmSettings};

pub(crate) enum Asked {
    Answered(wires::Reply),
    /// No model answered, and one of them has a usage limit that ends after this time.
    Limited(Duration, Failure),
}

pub(super) enum AfterRefusal {
    FallBack { reason: &'static str },
    Wait(Duration, Failure),
}

/// The refusals that one request has met, from one model after another.
#[derive(Default)]
pub(super) struct Refusals {
    first_limit_to_end: Option<(Duration, Failure)>,
    /// Whether a model has worked for nothing. It would do so again each time that a wait ended.
    has_wasted_a_call: bool,
}

impl Refusals {
    /// `next` is the model that is left to ask, if any.
    pub(super) fn add(&mut self, refusal: Refusal, next: Option<&Model>, call: &Call) -> Result<AfterRefusal, Failure> {
        if let Some(wait) = refusal.usage_limit()
            && self.first_limit_to_end.as_ref().is_none_or(|(shortest, _)| wait < *shortest)
        {
            self.first_limit_to_end = Some((wait, refusal.failure.clone()));
        }
        let failure = refusal.failure;
        self.has_wasted_a_call |= matches!(failure.kind, FailureKind::BadReply | FailureKind::Timeout);
        let Some(reason) = fallback_reason(failure.kind) else { return Err(failure) };
        if let Some(next) = next {
            call.host.budget.may_spend()?;
            call.host.notice(&format!("{}; falling back to {}", failure.message, next.written));
            return Ok(AfterRefusal::FallBack { reason });
        }
        match self.first_limit_to_end.take() {
            Some((wait, limit)) if !self.has_wasted_a_call => {
                if limit != failure {
                    call.host.notice(&failure.message);
                }
                Ok(AfterRefusal::Wait(wait, limit))
            }
            Some(_) | None => Err(failure),
        }
    }
}

/// The model of the settings, and then its fallbacks.
pub(super) fn models_of<'a>(settings: &'a LlmSettings, call: &Call) -> Vec<&'a Model> {
    let mut models = vec![&settings.model];
    if !call.request.node.no_fallback {
        models.extend(&settings.fallbacks);
    }
    models
}

/// A writer sits out a short limit in place, since its workspace is rolled back and restored around a pause.
pub(super) fn on_usage_limit(next: Option<&Model>, call: &Call) -> OnUsageLimit {
    if next.is_some() || call.request.node.workspace == Some(Access::Write) {
        OnUsageLimit::WaitBriefly
    } else {
        OnUsageLimit::Return
    }
}

/// `None` for a failure that another model would not cure.
fn fallback_reason(kind: FailureKind) -> Option<&'static str> {
    const REASONS: [(FailureKind, &str); 9] = [
        (FailureKind::RateLimit, "rate_limited"),
        (FailureKind::Timeout, "timeout"),
        (FailureKind::Connection, "connection_error"),
        (FailureKind::Server, "server_error"),
        (FailureKind::BadReply, "server_error"),
        (FailureKind::NotFound, "model_not_found"),
        (FailureKind::Auth, "auth_error"),
        (FailureKind::NoCredit, "no_credit"),
        (FailureKind::ContextOverflow, "context_overflow"),
    ];
    REASONS.iter().find(|(listed, _)| *listed == kind).map(|&(_, reason)| reason)
}
