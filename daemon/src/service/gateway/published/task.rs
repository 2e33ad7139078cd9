//! A run of a published workflow as its caller may see it, and who that caller is.

use std::path::PathBuf;

use super::artifacts::TaskArtifact;
use super::message::Message;
use super::task_error::TaskError;
use crate::model::{Json, RunId, RunStatus, Timestamp, excerpt};
use crate::store::{Store, TaskEntry};

const QUOTED_ID_CHARS: usize = 60;

/// One caller of one published workflow. It sees the runs that it has started from that workflow, and no others.
#[derive(Clone)]
pub(crate) struct TaskCaller {
    pub(crate) workflow: PathBuf,
    /// The name of the key that it presented. Keys of one name are one caller, so that a key can be replaced.
    pub(crate) name: String,
}

pub(crate) struct Task {
    pub(crate) id: RunId,
    pub(crate) context: String,
    pub(crate) status: TaskStatus,
    /// The messages before that of the status, oldest first.
    pub(crate) history: Vec<Message>,
    /// `None` if they were not asked for.
    pub(crate) artifacts: Option<Vec<TaskArtifact>>,
}

pub(crate) struct TaskStatus {
    pub(crate) state: TaskState,
    pub(crate) since: Timestamp,
    /// The question, the reason for a failure, or how far the work has come.
    pub(crate) message: Option<Message>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TaskState {
    /// This includes a wait for something that the caller may not give, such as an approval.
    Working,
    InputRequired,
    Completed,
    /// The run has completed, but for what follows an approval that a person has refused.
    Rejected,
    Failed,
    Cancelled,
}

/// How much of a task a caller wants.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Detail {
    /// How many of the latest messages. `None` stands for all.
    pub(crate) history_length: Option<usize>,
    pub(crate) artifacts: Artifacts,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Artifacts {
    Included,
    Omitted,
}

impl TaskCaller {
    /// This blocks.
    pub(super) fn find_task(&self, store: &Store, id: &str) -> Result<TaskEntry, TaskError> {
        if let Some(run) = parse_task_id(id)
            && let Some(entry) = store.task(&self.stored_path(), &self.name, run)?
        {
            return Ok(entry);
        }
        Err(TaskError::NotFound(excerpt(id, QUOTED_ID_CHARS)))
    }

    /// This blocks.
    pub(super) fn tasks(&self, store: &Store) -> Result<Vec<TaskEntry>, TaskError> {
        Ok(store.tasks(&self.stored_path(), &self.name)?)
    }

    fn stored_path(&self) -> PathBuf {
        self.workflow.canonicalize().unwrap_or_else(|_| self.workflow.clone())
    }
}

/// Takes only a whole id, as it is written, and not the short forms that people may type.
pub(super) fn parse_task_id(id: &str) -> Option<RunId> {
    let (run, _) = RunId::range_of(id)?;
    if run.to_string() == id { Some(run) } else { None }
}

impl Task {
    /// About how many bytes its messages and artifacts take.
    pub(super) fn size(&self) -> usize {
        let messages = self.history.iter().chain(&self.status.message).map(Json::of);
        let parts = self.artifacts.iter().flatten().flat_map(|artifact| artifact.parts.iter().cloned());
        messages.chain(parts).map(|json| json.raw().len()).sum()
    }
}

impl TaskState {
    /// `None` for a run that has not ended. The status does not tell whether a completed run's task is `Rejected`.
    pub(super) fn of_ended_run(status: RunStatus) -> Option<Self> {
        match status {
            RunStatus::Running | RunStatus::Waiting | RunStatus::Interrupted => None,
            RunStatus::Completed => Some(Self::Completed),
            RunStatus::Failed | RunStatus::OverBudget | RunStatus::Partial => Some(Self::Failed),
            RunStatus::Cancelled => Some(Self::Cancelled),
        }
    }

    pub(super) fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Rejected | Self::Failed | Self::Cancelled)
    }

    /// Whether the agent has nothing more to do until the caller acts. Blocking calls and streams end there.
    pub(crate) fn is_settled(self) -> bool {
        self != Self::Working
    }
}

impl Detail {
    pub(crate) fn with_artifacts(history_length: Option<usize>) -> Self {
        Self { history_length, artifacts: Artifacts::Included }
    }
}
