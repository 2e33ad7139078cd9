//! The run state machine. It does no I/O and reads no clock: inputs go in, events and effects come out, and the
//! driver stores the events before it acts on the effects.
//!
//! ```text
//! Pending  -> Running   its dependencies have ended, `when` holds, and there is a slot
//! Pending  -> Ended     skipped, blocked or cancelled
//! Running  -> Ended     a reply, or a failure with no retry left
//! Running  -> Backoff   a failure that may pass          Backoff -> Running  after the wait
//! Running  -> Asking    the adapter has a question       Asking  -> Running  on the answer, or when it lapses
//! Ended    -> Pending   a loop that it is part of goes round again
//! Running  -> Pending   the daemon stopped, and came back
//! Running  -> Held      the same with `on_interrupt: hold`, or its nested run is interrupted
//! Held     -> Pending   on resume
//! ```
//!
//! An input for an attempt or a question that is no longer the current one is ignored.

mod attempts;
mod budget;
mod conditions;
mod fan_out;
mod fork;
mod ledger;
mod loops;
mod machine;
mod queue;
mod rejections;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub(crate) use fork::Fork;
pub(crate) use ledger::{Ledger, RESTORED};
pub(crate) use machine::Machine;

use crate::model::{
    Answer, Answerer, Artifact, Context, Json, NodeIndex, Note, Payload, Question, Spend, StoredFailure, StoredOutput,
    Subject,
};
use crate::secrets::{Hidden, Sealed, SealedText};
use crate::workflow::{Agent, Budget};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct AttemptId {
    pub(crate) node: NodeIndex,
    /// From 1.
    pub(crate) number: usize,
}

#[derive(Debug, Clone)]
pub(crate) enum Input {
    Noted(AttemptId, Note),
    Produced(AttemptId, Vec<StoredOutput>, Verdict),
    Asked(AttemptId, Question),
    Failed(AttemptId, StoredFailure),
    /// The attempt's nested run skipped all its last nodes.
    Skipped(AttemptId),
    /// The attempt's nested run is interrupted, for this reason.
    Held(AttemptId, Hidden),
    /// Something that the run's reader must be told, though the node goes on.
    Warned(NodeIndex, String),
    /// The reply to `Effect::Fetch`.
    Fetched(NodeIndex, Result<Vec<Subject<Json>>, StoredFailure>),
    BackoffOver(NodeIndex),
    Answered {
        question: usize,
        answer: Answer<SealedText>,
        by: Answerer,
    },
    AnswerOverdue {
        question: usize,
    },
    /// The reply to `Effect::WatchQuestion`.
    QuestionLapsed {
        question: usize,
    },
    /// Lets held nodes run again.
    Release,
    Cancel,
    /// The daemon is stopping: start nothing more.
    Drain,
}

impl Input {
    /// The attempt whose work it is the end of.
    pub(crate) fn ends_attempt(&self) -> Option<AttemptId> {
        match self {
            Self::Produced(attempt, ..)
            | Self::Asked(attempt, _)
            | Self::Failed(attempt, _)
            | Self::Skipped(attempt)
            | Self::Held(attempt, _) => Some(*attempt),
            _ => None,
        }
    }
}

/// What becomes of an attempt's output.
#[derive(Debug, Clone)]
pub(crate) enum Verdict {
    Accepted,
    /// It stands, and the node's back edge of this number is taken.
    Repeat(usize),
    /// It failed a check, and is kept only for debugging.
    Refused(StoredFailure),
}

#[derive(Debug, Clone)]
pub(crate) enum Effect {
    Execute(Job),
    /// The node needs its slot no longer, and any work of its that is still going on must stop.
    Dismiss(NodeIndex),
    /// Tell an agent to stop work that it was given before a crash or a question.
    Recall(Job),
    /// Tell the engine if the nested run that has this question comes to need no answer.
    WatchQuestion(Job, usize),
    /// Read content that a node's `when` needs.
    Fetch(NodeIndex, Vec<Subject<Payload>>),
    Later(Duration, Input),
}

#[derive(Debug, Clone)]
pub(crate) struct Job {
    pub(crate) attempt: AttemptId,
    pub(crate) earlier_failures: u32,
    pub(crate) budget: Option<NodeBudget>,
    pub(crate) inputs: Vec<(NodeIndex, Artifact)>,
    /// These two are set when the attempt has asked a question.
    pub(crate) answer: Option<Answer<SealedText>>,
    pub(crate) continuation: Option<Sealed>,
    pub(crate) context: Context,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct NodeBudget {
    /// The node itself, or the first step of the pattern whose steps share the budget.
    pub(crate) owner: NodeIndex,
    pub(crate) budget: Budget,
    pub(crate) spent: Spend,
}

/// The caps that a run shares with others: those of providers, and those of the runs that it is nested in.
pub(crate) trait SharedSlots {
    /// Takes a slot for a node. After a refusal, the driver advances the machine again when one is free.
    fn try_take(&mut self, agent: &Agent, node: NodeIndex) -> bool;
}
