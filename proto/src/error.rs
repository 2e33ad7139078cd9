//! One error type, whose kind is mapped once to each protocol.

use std::fmt;

use prost::Message;
use tonic::{Code, Status};

use crate::{Error, ErrorKind};

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind: kind.into(), message: message.into(), hint: None, diagnostics: Vec::new() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// For a request that the daemon's shutdown has cut short.
    pub fn stopping() -> Self {
        Self::unavailable("binexd is stopping").with_hint("unfinished runs carry on when it next starts; try again")
    }

    /// The error as plain text, with a line for each of a file's problems. The message itself gives a sole problem.
    pub fn text_with_problems(&self) -> String {
        let mut text = self.to_string();
        let problems: Vec<_> =
            self.diagnostics.iter().filter(|found| found.severity() == crate::Severity::Error).collect();
        if problems.len() > 1 {
            for problem in problems {
                text.push('\n');
                text.push_str(&problem.message);
            }
        }
        text
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Internal, message)
    }

    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

impl ErrorKind {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::InvalidInput | Self::FileNotFound | Self::Unsupported | Self::WorkflowDrift => 2,
            Self::Internal
            | Self::NotFound
            | Self::Conflict
            | Self::Unavailable
            | Self::Unauthorized
            | Self::Forbidden => 1,
        }
    }

    pub fn http_status(self) -> u16 {
        match self {
            Self::InvalidInput | Self::Unsupported => 400,
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::NotFound | Self::FileNotFound => 404,
            Self::Conflict | Self::WorkflowDrift => 409,
            Self::Internal => 500,
            Self::Unavailable => 503,
        }
    }

    pub fn mcp_code(self) -> &'static str {
        match self {
            Self::InvalidInput => "invalid_input",
            Self::NotFound | Self::FileNotFound => "not_found",
            Self::Unsupported | Self::Forbidden => "unsupported",
            Self::WorkflowDrift => "workflow_drift",
            Self::Conflict | Self::Unauthorized | Self::Unavailable | Self::Internal => "execution_error",
        }
    }

    fn grpc_code(self) -> Code {
        match self {
            Self::InvalidInput => Code::InvalidArgument,
            Self::Unauthorized => Code::Unauthenticated,
            Self::Forbidden => Code::PermissionDenied,
            Self::NotFound | Self::FileNotFound => Code::NotFound,
            Self::Conflict | Self::Unsupported | Self::WorkflowDrift => Code::FailedPrecondition,
            Self::Internal => Code::Internal,
            Self::Unavailable => Code::Unavailable,
        }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        Self::with_details(error.kind().grpc_code(), &error.message, error.encode_to_vec().into())
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        if is_from_daemon(&status)
            && let Ok(error) = Self::decode(status.details())
        {
            return error;
        }
        Self::unavailable(format!("lost the connection to binexd: {}", status.message()))
            .with_hint("runs carry on when it is back: run the command again")
    }
}

/// The daemon always sends details, so a status without them came from the transport.
pub fn is_from_daemon(status: &Status) -> bool {
    !status.details().is_empty()
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(hint) = &self.hint {
            write!(f, "\nhint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use crate::{Diagnostic, Error, Severity};

    #[test]
    fn each_problem_of_a_file_is_told_once() {
        let problem = |message: &str| Diagnostic {
            severity: Severity::Error.into(),
            message: message.into(),
            ..Diagnostic::default()
        };
        let one = Error { diagnostics: vec![problem("first")], ..Error::invalid("w.yaml:1: first") };
        assert_eq!(one.text_with_problems(), "w.yaml:1: first");
        let two =
            Error { diagnostics: vec![problem("first"), problem("second")], ..Error::invalid("w.yaml has 2 errors") };
        assert_eq!(two.text_with_problems(), "w.yaml has 2 errors\nfirst\nsecond");
    }
}
