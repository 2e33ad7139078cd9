//! The exit codes of a command that has done its work. An error's code comes from its kind instead.

use std::process::ExitCode;

use binex_proto::{Run, RunStatus};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Success,
    /// A run or a check has failed.
    Failure,
    InvalidInput,
    /// The run has not ended, and waits for an answer or a resume.
    NeedsPerson,
    /// The person has stopped following a run.
    Detached,
    /// That of a recorded command.
    Own(u8),
}

impl Exit {
    pub(crate) fn for_run(run: &Run) -> Self {
        match run.status() {
            RunStatus::Completed => Self::Success,
            RunStatus::Failed | RunStatus::OverBudget | RunStatus::Cancelled | RunStatus::Partial => Self::Failure,
            RunStatus::Running | RunStatus::Waiting | RunStatus::Interrupted => Self::NeedsPerson,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Success => 0,
            Exit::Failure => 1,
            Exit::InvalidInput => 2,
            Exit::NeedsPerson => 3,
            // This is the code that a shell reports after Ctrl-C.
            Exit::Detached => 130,
            Exit::Own(code) => code,
        })
    }
}
