//! The run state machine. It does no I/O and reads no clock: inputs go in, events and effects come out, and the
//! driver stores the events before it acts on the effects.
//!
//! ```text
//! Pending  -> Running   its dependencies have ended, `when` holds, and there is a slot
//! Pending  -> Ended     skipped, blocked or cancelled
//! Running  -> Ended     a reply, or a failure with no retry left
//! Running  -> Backoff   a failure that may pass          Backoff -> Running  after the wait
//! Running  -> Asking    the adapter has a question       Asking  -> Running  on the answer
//! Ended    -> Pending   a loop that it is part of goes round again
//! Running  -> Pending   the daemon stopped, and came back
//! Running  -> Held      the same, with `on_interrupt: hold`      Held -> Pending  on resume
//! ```
//!
//! An input for an attempt or a question that is no longer the current one is ignored.

mod attempts;
mod budget;
mod fan_out;
mod fork;
mod ledger;
mod loops;
mod machine;
mod queue;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub(crate) use fork::Fork;
pub(crate) use ledger::Ledger;
pub(crate) use machine::Machine;

use crate::model::{Answer, Answerer, Artifact, Context, Failure, Json, NodeIndex, Note, Output, Payload, Question};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct AttemptId {
    pub(crate) node: NodeIndex,
    /// From 1.
    pub(crate) number: usize,
}

#[derive(Debug, Clone)]
pub(crate) enum Input {
    Noted(AttemptId, Note),
    Produced(AttemptId, Vec<Output<Payload>>, Verdict),
    Asked(AttemptId, Question),
    Failed(AttemptId, Failure),
    /// The reply to `Effect::Fetch`.
    Fetched(NodeIndex, Result<Vec<Option<Json>>, Failure>),
    BackoffOver(NodeIndex),
    Answered {
        question: usize,
        answer: Answer,
        by: Answerer,
    },
    AnswerOverdue {
        question: usize,
    },
    /// Lets held nodes run again.
    Release,
    Cancel,
    /// The daemon is stopping: start nothing more.
    Drain,
}

/// What becomes of an attempt's output.
#[derive(Debug, Clone)]
pub(crate) enum Verdict {
    Accepted,
    /// It stands, and the node's back edge of this number is taken.
    Repeat(usize),
    /// It failed a check, and is kept only for debugging.
    Refused(Failure),
}

#[derive(Debug, Clone)]
pub(crate) enum Effect {
    Execute(Job),
    /// The node needs its slot no longer, and any work of its that is still going on must stop.
    Dismiss(NodeIndex),
    /// Tell an agent to stop work that it was given before a crash or a question.
    Recall(Job),
    /// Read content that a node's `when` needs.
    Fetch(NodeIndex, Vec<Option<Payload>>),
    Later(Duration, Input),
}

#[derive(Debug, Clone)]
pub(crate) struct Job {
    pub(crate) attempt: AttemptId,
    pub(crate) earlier_failures: u32,
    /// What the node may still spend, where passing that would fail it.
    pub(crate) allowance: Option<f64>,
    pub(crate) inputs: Vec<(NodeIndex, Artifact)>,
    /// These two are set when the attempt has asked a question.
    pub(crate) answer: Option<Answer>,
    pub(crate) continuation: Option<Json>,
    pub(crate) context: Context,
}

/// The provider caps that all runs share.
pub(crate) trait SharedSlots {
    /// Takes a slot for a node. After a refusal, the driver advances the machine again when one is free.
    fn try_take(&mut self, provider: &str, node: NodeIndex) -> bool;
}
