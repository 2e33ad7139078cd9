//! A run of a published workflow, as its caller may see it.

use binex_proto::Result;

use crate::adapters::attach;
use crate::model::{ArtifactId, BinaryEnvelope, Json, QuestionKind, RunId, RunState, RunStatus};
use crate::runtime::RunReader;

pub(crate) struct PublishedTask {
    pub(crate) id: RunId,
    /// The caller's own name for the conversation, or else the task's id.
    pub(crate) context: String,
    pub(crate) state: TaskState,
    /// Grows with each change to the run.
    pub(crate) revision: u64,
}

pub(crate) enum TaskState {
    Working,
    /// The run waits for something that the caller may not give, such as an approval.
    WaitingForPerson,
    /// The run waits for the caller to answer this question.
    InputRequired(String),
    Completed(Vec<TaskArtifact>),
    /// Holds the reason, if one is known.
    Failed(Option<String>),
    Cancelled,
}

/// An output of one of the run's last nodes.
pub(crate) struct TaskArtifact {
    pub(crate) id: ArtifactId,
    pub(crate) node: String,
    /// The content of a binary artifact includes its bytes.
    pub(crate) content: Json,
}

impl PublishedTask {
    /// This blocks.
    pub(super) fn read(reader: &RunReader, id: RunId) -> Result<Self> {
        let run = reader.state(id)?;
        let state = match run.progress.status {
            RunStatus::Running => TaskState::Working,
            RunStatus::Waiting => match question_for_caller(&run) {
                Some(question) => TaskState::InputRequired(run.questions[question].question.text.to_string()),
                None => TaskState::WaitingForPerson,
            },
            RunStatus::Interrupted | RunStatus::Partial => TaskState::WaitingForPerson,
            RunStatus::Completed => TaskState::Completed(final_artifacts(reader, &run)?),
            RunStatus::Failed | RunStatus::OverBudget => TaskState::Failed(why_failed(&run)),
            RunStatus::Cancelled => TaskState::Cancelled,
        };
        let context = reader.store().setup(id)?.options.starter.a2a_context.unwrap_or_else(|| id.to_string());
        Ok(Self { id, context, state, revision: run.event_count })
    }
}

/// The first open question that asks for input. A caller may be a model, so it is never given an approval.
pub(super) fn question_for_caller(state: &RunState) -> Option<usize> {
    (0..state.questions.len())
        .find(|&number| state.is_open(number) && state.questions[number].question.kind == QuestionKind::Input)
}

/// The first line of the first failure of a node, or else the run's own reason.
fn why_failed(state: &RunState) -> Option<String> {
    for node in &state.nodes {
        if let Some(failure) = node.failure()
            && let Some(line) = failure.message.lines().next()
        {
            return Some(format!("`{}` failed: {line}", node.plan.id));
        }
    }
    state.progress.reason.as_deref().map(String::from)
}

fn final_artifacts(reader: &RunReader, state: &RunState) -> Result<Vec<TaskArtifact>> {
    let blobs = reader.store().blobs();
    let mut artifacts = Vec::new();
    for node in state.terminal_nodes() {
        for artifact in node.outputs() {
            let mut content = blobs.shown(&artifact.output.content)?;
            if let Some(envelope) = BinaryEnvelope::of(&content) {
                content = attach(&envelope, &blobs.get(&envelope.sha256)?);
            }
            artifacts.push(TaskArtifact { id: artifact.id, node: node.plan.id.clone(), content });
        }
    }
    Ok(artifacts)
}
