//! The events of a run's log. `RunState::apply` says what each does to the run.

use serde::{Deserialize, Serialize};

use super::defaults::is_default;
use super::{
    Answer, Answerer, Artifact, ArtifactId, ChangedCall, Cost, FailureKind, GraphState, KeptStep, NodeIndex, Payload,
    PlannedNode, Question, RecordedCall, RunId, RunStatus, Spend, StoredFailure, StoredOutput, Timestamp, Try,
};
use crate::secrets::{Hidden, Sealed, SealedText};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Event(pub(crate) Timestamp, pub(crate) Change);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    /// Adds nodes to the run: first those of its workflow, and later the workers of each `foreach`.
    Planned(Vec<PlannedNode>),
    AttemptStarted {
        node: NodeIndex,
        inputs: Vec<ArtifactId>,
        /// How many of the last inputs are feedback, from a loop or from a refused attempt.
        #[serde(rename = "fed", default, skip_serializing_if = "is_default")]
        feedback_count: usize,
    },
    Noted {
        node: NodeIndex,
        note: Note,
    },
    /// An attempt failed, and another will follow.
    AttemptFailed {
        node: NodeIndex,
        failure: StoredFailure,
        /// Output that was refused, and the reasons.
        #[serde(default, skip_serializing_if = "is_default")]
        discarded: Vec<Artifact>,
    },
    /// An attempt met a usage limit. Another will carry on from it, at the time given, and neither counts as a retry.
    AttemptPaused {
        node: NodeIndex,
        until: Timestamp,
        failure: StoredFailure,
    },
    /// The daemon stopped during an attempt. A held node runs again only when a person says so.
    AttemptInterrupted {
        node: NodeIndex,
        held: bool,
        /// For a `workflow://` node that is held because its nested run is interrupted: that run's reason.
        #[serde(default, skip_serializing_if = "is_default")]
        reason: Option<Hidden>,
    },
    /// A person has said that a held node may run again.
    Released {
        node: NodeIndex,
    },
    Asked {
        node: NodeIndex,
        question: Question,
    },
    Answered {
        node: NodeIndex,
        answer: Answer<SealedText>,
        by: Answerer,
    },
    /// The question needs no answer any more, and the attempt goes on without one.
    QuestionWithdrawn {
        node: NodeIndex,
    },
    /// A `wait://` node waits for a signal, or until a time, or both.
    WaitBegan {
        node: NodeIndex,
        until: Option<Timestamp>,
    },
    /// The attempt goes on, with the node's signal if it has one.
    WaitEnded {
        node: NodeIndex,
    },
    /// This may come before the node waits.
    Signalled {
        node: NodeIndex,
        data: Payload,
    },
    /// What the node gave in the last completed run of its workflow.
    Previous {
        node: NodeIndex,
        outputs: Vec<StoredOutput>,
    },
    /// The run is cancelled, and ends once its nodes with `run: always` have.
    CancelRequested,
    NodeEnded {
        node: NodeIndex,
        ending: Ending,
    },
    /// The node ends as it did in an earlier run, with that run's own artifacts.
    Reused {
        node: NodeIndex,
        from: RunId,
        inputs: Vec<ArtifactId>,
        notes: Vec<Note>,
        ending: Ending,
    },
    /// A back edge of the node `by` is taken: the loop's `nodes`, which have all ended, are pending once more.
    Repeated {
        by: NodeIndex,
        nodes: Vec<NodeIndex>,
        /// The nodes that the edge leads to, which get the feedback.
        targets: Vec<NodeIndex>,
    },
    /// A node of a loop starts from the pass that an earlier run had reached.
    LoopResumed {
        node: NodeIndex,
        pass: u32,
        repeats: Repeats,
        feedback: Vec<(NodeIndex, Artifact)>,
    },
    /// A node goes on from the checkpoints that it had in the run that this one resumes.
    Continued {
        node: NodeIndex,
        checkpoints: Vec<Note>,
    },
    /// The run comes from a backup, and may have gone further since. Nothing happens in it until it is resumed.
    Restored,
    ResumedAfterRestore,
    /// The run ends with the rejections of these nodes, which no node has dealt with.
    EndedOnRejection(Vec<NodeIndex>),
    /// What the run that this one resumes had spent.
    CarriedOver(Spend),
    /// What already counts against a node's budget, from an earlier try of its nested run or a worker's earlier pass.
    SpentBefore {
        node: NodeIndex,
        spend: Spend,
    },
    Warned(Hidden),
    StatusChanged {
        status: RunStatus,
        reason: Option<Hidden>,
    },
}

/// How often a node has sent its loop round.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "u32", into = "u32")]
pub(crate) enum Repeats {
    Count(u32),
    /// The node is replayed alone, so its back edges are not looked at.
    Off,
}

impl Repeats {
    /// How `Off` is stored.
    const OFF: u32 = u32::MAX;
}

impl From<u32> for Repeats {
    fn from(stored: u32) -> Self {
        if stored == Self::OFF { Self::Off } else { Self::Count(stored) }
    }
}

impl From<Repeats> for u32 {
    fn from(repeats: Repeats) -> Self {
        match repeats {
            Repeats::Count(count) => count,
            Repeats::Off => Repeats::OFF,
        }
    }
}

/// Something that an attempt reports while it works.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Note {
    /// The `Message`s sent to a model, or another agent's system prompt as one.
    Prompt(Payload),
    Model {
        requested: Hidden,
        actual: Hidden,
    },
    Cost(Cost),
    Call(Box<RecordedCall>),
    Step(Box<KeptStep>),
    Graph(Box<GraphState>),
    /// A replay is to change this call, when the node makes it again.
    ChangedCall(Box<ChangedCall>),
    /// What was piped into a recorded command.
    Stdin(Payload),
    Tried(Try<Hidden>),
    /// A log line that watchers are shown too.
    Notice(Hidden),
    Log(Hidden),
    Trace(Sealed),
    /// A model's reply that needed another, in the adapter's own form.
    Turn(Payload),
    /// The text of what a model thought before one reply.
    Thinking(Payload),
    /// A finished `ToolCall`.
    Tool(Payload),
    /// An output whose judge has met a usage limit. The next attempt checks it again, and does not call the agent.
    Unjudged(Box<Unjudged>),
    /// The nested run that serves a `workflow://` node.
    Child(RunId),
    /// A nested run whose output the node refused. The next attempt runs its last nodes again.
    RefusedChild(RunId),
    /// The nested run ended with a rejection, which also holds for what follows the node.
    RejectedInside {
        /// The path to that decision in the node's output, if it is there and is the only one.
        readable_at: Option<Vec<String>>,
    },
    /// A replay has set the node's output, and no agent was asked.
    OutputSet,
    /// The run whose output the cache held.
    CachedFrom(RunId),
    /// The workspace's commit that holds what the node wrote.
    Committed(String),
    /// Text to show a person.
    Display {
        title: Hidden,
        text: Payload,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unjudged {
    pub(crate) outputs: Vec<StoredOutput>,
    pub(crate) effort: Effort,
    /// For a writer: the commit in which its changes to the workspace are saved.
    pub(crate) workspace: Option<String>,
}

/// What an agent took to give its output.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Effort {
    pub(crate) spent: Spend,
    pub(crate) latency_ms: u64,
}

impl Note {
    /// Whether a later attempt carries on from it.
    pub(crate) fn is_checkpoint(&self) -> bool {
        matches!(
            self,
            Self::Turn(_) | Self::Tool(_) | Self::Unjudged(_) | Self::Child(_) | Self::RefusedChild(_) | Self::Stdin(_)
        )
    }

    /// Whether it is a checkpoint of a model's conversation.
    pub(crate) fn is_of_conversation(&self) -> bool {
        matches!(self, Self::Turn(_) | Self::Tool(_))
    }

    /// Whether it still describes the node in a later run that reuses the node's output.
    pub(crate) fn outlasts_reuse(&self) -> bool {
        matches!(
            self,
            Self::Prompt(_)
                | Self::Model { .. }
                | Self::Thinking(_)
                | Self::Call(_)
                | Self::Step(_)
                | Self::Tool(_)
                | Self::Child(_)
                | Self::RejectedInside { .. }
                | Self::OutputSet
                | Self::Committed(_)
        )
    }

    /// The other run that it points to, if any.
    pub(crate) fn other_run(&self) -> Option<RunId> {
        if let Self::Child(run) | Self::RefusedChild(run) | Self::CachedFrom(run) = self { Some(*run) } else { None }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Completed(Vec<Artifact>),
    Failed {
        failure: StoredFailure,
        /// Output that was refused. It is kept for debugging, and no node receives it.
        #[serde(default, skip_serializing_if = "is_default")]
        discarded: Vec<Artifact>,
    },
    Skipped(Skip),
    /// The named node, which this one needs, failed.
    Blocked(NodeIndex),
    Cancelled,
}

/// An `Ending` in the one word that people see.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EndStatus {
    Completed,
    Failed,
    TimedOut,
    Skipped,
    Blocked,
    Cancelled,
}

impl Ending {
    pub(crate) fn status(&self) -> EndStatus {
        match self {
            Self::Completed(_) => EndStatus::Completed,
            Self::Failed { failure, .. } => EndStatus::of_failure(failure),
            Self::Cancelled => EndStatus::Cancelled,
            Self::Blocked(_) => EndStatus::Blocked,
            Self::Skipped(_) => EndStatus::Skipped,
        }
    }
}

impl EndStatus {
    pub(crate) fn of_failure(failure: &StoredFailure) -> Self {
        if failure.kind == FailureKind::Timeout { Self::TimedOut } else { Self::Failed }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Skip {
    ConditionFalse,
    DependenciesSkipped,
    OverBudget,
    /// A replay left the node out.
    NotSelected,
    /// The node descends from an approval that was rejected.
    AfterRejection,
    /// The node is a `workflow://` node, and the last nodes of its nested run were all skipped.
    Inside,
    /// The node has `run: on_failure`, and nothing before it failed.
    NoFailure,
}

/// One message of a prompt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Message {
    pub(crate) role: String,
    pub(crate) content: String,
}

impl Message {
    /// What stands between a system prompt and the schema that is added to it.
    pub(crate) const SCHEMA_LEAD: &str = "Answer with JSON only, which fits this JSON Schema:";
}
