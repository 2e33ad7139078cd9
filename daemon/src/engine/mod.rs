//! The run state machine.
//!
//! It does no I/O and reads no clock. The driver gives the [`Machine`] an [`Input`] and the time, and then calls
//! `advance`. The machine records events in its [`Ledger`] and queues [`Effect`]s. The driver stores the events, and only
//! then carries out the effects. A new run, a replay, a resume and a recovery differ only in the ledger that the machine
//! starts from: `fork.rs` makes that of a replay or a resume.
//!
//! A node's transitions:
//!
//! ```text
//! Pending  -> Running   its dependencies have ended, `when` holds, and there is a slot
//! Pending  -> Ended     skipped, blocked or cancelled
//! Running  -> Ended     a reply, or a failure with no retry left
//! Running  -> Backoff   a failure that may pass          Backoff -> Running  after the wait
//! Running  -> Paused    a usage limit with a known end   Paused  -> Running  at that end, when there is a slot
//! Running  -> Asking    the attempt has a question       Asking  -> Running  on the answer, or when it lapses
//! Running  -> Waiting   it is a `wait://` node           Waiting -> Running  on its signal, or at its time
//! Ended    -> Pending   a loop that it is part of goes round again
//! Running  -> Pending   the daemon stopped, and came back
//! Running  -> Held      the same with `on_interrupt: hold`, or its nested run is interrupted
//! Held     -> Pending   on resume
//! ```
//!
//! These inputs are ignored: any but a cost once the run has ended; a result or a note of an attempt that is not the current
//! one, unless the note is a cost; an answer or a timer for a question that is no longer open; and a timer or fetched content
//! for a node that has moved on.

mod advance;
mod attempts;
mod budget;
mod carry_over;
mod comparison;
mod conditions;
mod dependencies;
mod failures;
mod fan_out;
mod fork;
mod job;
mod ledger;
mod loops;
mod machine;
mod messages;
mod pauses;
mod plan;
mod questions;
mod queue;
mod rejections;
mod selection;
#[cfg(test)]
mod tests;
mod waits;

pub(crate) use comparison::{CallFork, Fork, ForkKind};
pub(crate) use fork::Drifted;
pub(crate) use job::{AttemptId, Job, JobInput, NodeBudget, Task, Watched, WorkerEnd};
pub(crate) use ledger::{Ledger, RESTORED};
pub(crate) use machine::Machine;
pub(crate) use messages::{AttemptResult, Cancel, Effect, Input};
pub(crate) use queue::SharedSlots;
