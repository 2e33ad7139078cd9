//! Why an attempt failed, and whether another try may help.

use serde::{Deserialize, Serialize};

use crate::secrets::{Hidden, Secrets};

const MAX_STORED_CHARS: usize = 16_000;

/// Adapters choose the kind, and nothing matches on the message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Failure<M = String> {
    pub(crate) kind: FailureKind,
    pub(crate) message: M,
}

pub(crate) type StoredFailure = Failure<Hidden>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FailureKind {
    Timeout,
    RateLimit,
    Connection,
    /// The other side reported a fault of its own.
    Server,
    /// The reply was empty, cut off, malformed or too large.
    BadReply,
    /// The output does not fit the node's `output_schema`.
    Schema,
    Assertion,
    /// User code raised an exception.
    Exception,
    /// The process that ran user code died.
    Crashed,
    Auth,
    /// The account at a provider has nothing left to pay with.
    NoCredit,
    /// The conversation is longer than the model can take.
    ContextOverflow,
    NotFound,
    /// The other side refused the request as it was.
    Rejected,
    /// The node cannot work as it is set up.
    Config,
    Budget,
    /// A reference or a condition needs something that an earlier node did not give.
    Input,
    /// A loop reached `max_iterations`.
    LoopLimit,
    /// Workers of a `foreach` failed.
    Items,
    /// A reply stopped at a token limit that the node did not set.
    TokenLimit,
    Internal,
}

impl Failure {
    pub(crate) fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn hidden(&self, secrets: &Secrets) -> StoredFailure {
        Failure { kind: self.kind, message: secrets.hide(&self.message).cut_to(MAX_STORED_CHARS) }
    }
}

impl FailureKind {
    /// Whether the same call might succeed another time.
    pub(crate) fn is_transient(self) -> bool {
        match self {
            Self::Timeout
            | Self::RateLimit
            | Self::Connection
            | Self::Server
            | Self::BadReply
            | Self::Schema
            | Self::Exception
            | Self::Crashed => true,
            Self::Assertion
            | Self::Auth
            | Self::NoCredit
            | Self::ContextOverflow
            | Self::NotFound
            | Self::Rejected
            | Self::Config
            | Self::Budget
            | Self::Input
            | Self::LoopLimit
            | Self::Items
            | Self::TokenLimit
            | Self::Internal => false,
        }
    }

    pub(crate) fn of_http_status(status: u16) -> Self {
        match status {
            401 | 403 => Self::Auth,
            404 => Self::NotFound,
            408 => Self::Timeout,
            429 => Self::RateLimit,
            500.. => Self::Server,
            _ => Self::Rejected,
        }
    }
}
