//! What can go wrong in a workspace, and the failure that a node then gets.

use crate::model::{Failure, FailureKind};

pub(super) type Result<T, E = Problem> = std::result::Result<T, E>;

pub(super) enum Problem {
    Unusable(std::io::Error),
    /// The workspace is sound, but cannot take what a node did. The text is the failure's whole message.
    Refused(String),
}

impl From<std::io::Error> for Problem {
    fn from(cause: std::io::Error) -> Self {
        Self::Unusable(cause)
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        match problem {
            Problem::Unusable(cause) => unusable_workspace(cause),
            Problem::Refused(message) => Self::new(FailureKind::Config, message),
        }
    }
}

pub(crate) fn unusable_workspace(problem: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Config, format!("the workspace cannot be used: {problem}"))
}
