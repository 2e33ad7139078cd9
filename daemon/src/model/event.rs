//! A run is the list of its events; its state is their sum.

use binex_proto::NodeStatus;
use serde::{Deserialize, Serialize};

use super::{
    Answer, Answerer, Artifact, ArtifactId, Cost, NodeIndex, Payload, Question, RunStatus, StoredFailure, Timestamp,
    is_default,
};
use crate::secrets::{Hidden, Sealed, SealedText};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Event(pub(crate) Timestamp, pub(crate) Change);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    /// Adds nodes to the run. With this a run can be read without its workflow or environment.
    Planned(Vec<PlannedNode>),
    AttemptStarted {
        node: NodeIndex,
        inputs: Vec<ArtifactId>,
        /// How many of the last inputs are feedback, from a loop or from a refused attempt.
        #[serde(default, skip_serializing_if = "is_default")]
        fed: usize,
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
    /// The daemon stopped during an attempt. A held node runs again only when a person says so.
    AttemptInterrupted {
        node: NodeIndex,
        held: bool,
        /// For a `workflow://` node that is held because its run is: that run's reason.
        #[serde(default, skip_serializing_if = "is_default")]
        reason: Option<Hidden>,
    },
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
    NodeEnded {
        node: NodeIndex,
        ending: Ending,
    },
    /// The node ends as it did in an earlier run, with that run's own artifacts.
    Reused {
        node: NodeIndex,
        from: super::RunId,
        inputs: Vec<ArtifactId>,
        notes: Vec<Note>,
        ending: Ending,
    },
    /// A loop goes round again: its nodes, which have all ended, are pending once more.
    Repeated {
        by: NodeIndex,
        nodes: Vec<NodeIndex>,
        targets: Vec<NodeIndex>,
    },
    /// A loop goes on from where an earlier run had brought it.
    LoopResumed {
        node: NodeIndex,
        pass: u32,
        repeats: u32,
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
    CarriedOver(super::Spend),
    /// What a node's budget has paid for already: in a nested run that is tried again, or a worker's earlier pass.
    SpentBefore {
        node: NodeIndex,
        spend: super::Spend,
    },
    Warned(Hidden),
    StatusChanged {
        status: RunStatus,
        reason: Option<Hidden>,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PlannedNode {
    pub(crate) id: String,
    pub(crate) agent: Hidden,
    /// The nodes that it directly depends on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) after: Vec<NodeIndex>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) budget: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) definition: Option<super::Definition>,
    /// For a `foreach` node: its workers' agent. The node after it gathers their results.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) worker_agent: Option<Hidden>,
    /// For a worker: its `foreach` node, and the place of its item among that node's artifacts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) item: Option<(NodeIndex, usize)>,
    /// The pattern or the `foreach` that it is part of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) group: Option<String>,
}

/// Something that an attempt reports while it works.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Note {
    /// The messages sent to a model.
    Prompt(Payload),
    Model {
        requested: Hidden,
        actual: Hidden,
    },
    Cost(Cost),
    Tried(super::Try<Hidden>),
    /// A log line that watchers are shown too.
    Notice(Hidden),
    Log(Hidden),
    Trace(Sealed),
    /// A model's reply that needed another, in the adapter's own form.
    Turn(Payload),
    /// A finished tool call.
    Tool(Payload),
    /// The run that serves a `workflow://` node.
    Child(super::RunId),
    /// Such a run, whose output the node refused. The next attempt runs its last nodes again.
    RefusedChild(super::RunId),
    /// That run ended with a rejection, which now holds for what follows the node.
    RejectedInside {
        /// The way to that decision in the node's output, if it is there and is the only one.
        readable_at: Option<Vec<String>>,
    },
    /// The run whose output the cache held.
    CachedFrom(super::RunId),
    /// The workspace's commit that holds what the node wrote.
    Committed(String),
    /// Text to show a person.
    Display {
        title: Hidden,
        text: Payload,
    },
}

impl Note {
    /// Whether a later attempt carries on from it.
    pub(crate) fn is_checkpoint(&self) -> bool {
        matches!(self, Self::Turn(_) | Self::Tool(_) | Self::Child(_) | Self::RefusedChild(_))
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

impl Ending {
    pub(crate) fn status(&self) -> NodeStatus {
        match self {
            Self::Completed(_) => NodeStatus::Completed,
            Self::Failed { failure, .. } => failure.status(),
            Self::Cancelled => NodeStatus::Cancelled,
            Self::Blocked(_) => NodeStatus::Blocked,
            Self::Skipped(_) => NodeStatus::Skipped,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Skip {
    ConditionFalse,
    DependenciesSkipped,
    OverBudget,
    /// A replay left it out.
    NotSelected,
    /// It descends from an approval that was rejected.
    AfterRejection,
    /// It is a `workflow://` node, and the last nodes of its run were all skipped.
    Inside,
}

impl Message {
    /// What stands between a system prompt and the schema that is added to it.
    pub(crate) const SCHEMA_LEAD: &str = "Answer with JSON only, which fits this JSON Schema:";
}

/// One message of a prompt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Message {
    pub(crate) role: String,
    pub(crate) content: String,
}
