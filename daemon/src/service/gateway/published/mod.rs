//! Workflows as agents for other parties.
//!
//! A task is an ordinary run, and has its id. All that a caller is told of a task is read from what the run has stored
//! (`follower.rs`), so a task outlasts a restart as its run does. `workflows.rs` has the operations.

mod artifacts;
mod follower;
mod listing;
mod message;
mod stream;
mod task;
mod task_error;
mod workflows;

pub(crate) use self::artifacts::TaskArtifact;
pub(crate) use self::listing::{TaskPage, TaskQuery};
pub(crate) use self::message::{CallerMessage, Message, MessagePart, Role};
pub(crate) use self::stream::{TaskEvent, TaskStream};
pub(crate) use self::task::{Artifacts, Detail, Task, TaskCaller, TaskState, TaskStatus};
pub(crate) use self::task_error::TaskError;
pub(in crate::service) use self::workflows::PublishedWorkflows;
pub(crate) use self::workflows::{Outline, ReplyWhen};
