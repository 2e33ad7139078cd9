//! Sends one listener a task, and then its updates until it has ended or has a new question for the caller.
//!
//! Each stream reads the log at its own pace, so it holds up neither the run nor another stream.

use binex_proto::Result;
use tokio::sync::mpsc;

use super::artifacts::TaskArtifact;
use super::follower::TaskFollower;
use super::task::{Detail, Task, TaskStatus};
use super::task_error::TaskError;
use crate::model::RunId;

const BACKLOG: usize = 64;

type EventSender = mpsc::Sender<Result<TaskEvent, TaskError>>;

pub(crate) struct TaskStream {
    pub(crate) task: RunId,
    pub(crate) context: String,
    pub(crate) events: mpsc::Receiver<Result<TaskEvent, TaskError>>,
}

pub(crate) enum TaskEvent {
    /// The first event of every stream.
    Task(Box<Task>),
    Artifact(TaskArtifact),
    Status(TaskStatus),
}

/// What a stream is opened for, which matters if its task is settled already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Opened {
    /// The status is the reply to the message, so the stream ends with it.
    ForMessage,
    /// The stream stays open for what follows the answer.
    ForSubscriber,
}

impl TaskStream {
    pub(super) fn open(follower: TaskFollower, detail: Detail, opened: Opened) -> Self {
        let (sender, events) = mpsc::channel(BACKLOG);
        let stream = Self { task: follower.entry.run, context: follower.entry.context.clone(), events };
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = send_events(follower, detail, opened, &sender) => outcome,
                () = sender.closed() => Ok(()),
            };
            if let Err(error) = outcome {
                let _ = sender.send(Err(error.into())).await;
            }
        });
        stream
    }
}

async fn send_events(follower: TaskFollower, detail: Detail, opened: Opened, sender: &EventSender) -> Result<()> {
    let (mut follower, task) = follower.run_blocking(move |follower| follower.task(detail)).await?;
    send(sender, TaskEvent::Task(Box::new(task))).await;
    if opened == Opened::ForMessage && follower.state().is_settled() {
        send(sender, TaskEvent::Status(follower.status())).await;
        return Ok(());
    }
    loop {
        let updates;
        (follower, updates) = follower.run_blocking(next_updates).await?;
        let is_over = !updates.is_empty() && follower.state().is_settled();
        for update in updates {
            send(sender, update).await;
        }
        if is_over {
            return Ok(());
        }
        follower.wait_for_commit().await?;
    }
}

async fn send(sender: &EventSender, event: TaskEvent) {
    // If the listener has gone, `open` sees the closed channel and ends the task.
    let _ = sender.send(Ok(event)).await;
}

/// The updates that have been committed, up to the first status that is settled. This blocks.
fn next_updates(follower: &mut TaskFollower) -> Result<Vec<TaskEvent>> {
    follower.read_log()?;
    let mut updates = Vec::new();
    while follower.advance() {
        updates.extend(follower.artifacts()?.into_iter().map(TaskEvent::Artifact));
        updates.push(TaskEvent::Status(follower.status()));
        if follower.state().is_settled() {
            break;
        }
    }
    Ok(updates)
}
