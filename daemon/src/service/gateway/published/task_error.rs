//! Why a caller's request has failed, in words that the caller may see.

use binex_proto::{Error, ErrorKind};

use crate::store::StoreError;

#[derive(Debug)]
pub(crate) enum TaskError {
    /// There is no such task, or it is another's.
    NotFound(String),
    /// The task has ended, so it takes no message and has no updates.
    Ended,
    NotCancelable,
    Invalid(String),
    /// The daemon is stopping.
    Unavailable,
    /// The fault is on the agent's side, and is in the daemon's log.
    Internal,
}

/// The daemon's own errors quote paths, settings and workflows, so they go to its log and not to a caller.
impl From<Error> for TaskError {
    fn from(error: Error) -> Self {
        if error.kind() == ErrorKind::Unavailable {
            return Self::Unavailable;
        }
        let mut reasons = vec![error.message];
        reasons.extend(error.diagnostics.into_iter().map(|diagnostic| diagnostic.message));
        // A reason may quote the caller's text, whose line breaks must not start a line of the log.
        tracing::warn!("a call to a published workflow failed: {:?}", reasons.join("; "));
        Self::Internal
    }
}

impl From<StoreError> for TaskError {
    fn from(error: StoreError) -> Self {
        Error::from(error).into()
    }
}
