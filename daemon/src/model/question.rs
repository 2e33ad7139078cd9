//! Questions to a person, and their answers.

use serde::{Deserialize, Serialize};

use super::defaults::is_default;
use super::{Payload, StoredOutput};
use crate::secrets::{Hidden, Sealed, SealedText};

const A2A_CLIENT: &str = "a2a";

/// Something that a node needs from a person before it can go on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Question {
    pub(crate) kind: QuestionKind,
    pub(crate) text: Hidden,
    /// Labelled text to show with the question.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) context: Vec<(Hidden, Payload)>,
    /// `None` for the question of a `human://` node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) continuation: Option<Continuation>,
}

/// Why a question was asked, with what is needed to carry on once it is answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Continuation {
    /// A loop has reached `max_iterations`. The node ends with these outputs, accepted or refused.
    LoopLimit { last_outputs: Vec<StoredOutput> },
    /// A model wants to call a guarded tool. `round` counts the model's replies from 1, and `position` their calls from 0.
    ToolApproval { round: usize, position: usize },
    /// The run was started with `--break` at this node, which has not called its agent yet.
    Breakpoint,
    /// A graph has stopped at the interrupt that this names.
    GraphInterrupt(String),
    /// A remote agent needs more input. This holds the `gateway::wire::Asking` that names its task.
    RemoteTask(Sealed),
    /// The node's nested run waits at its own question of this number.
    NestedQuestion { number: usize },
    /// The node's nested run is interrupted. Only runs that were stored in format 1 ask about that.
    NestedHold,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum QuestionKind {
    Input,
    Approval,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer<T = String> {
    Text(T),
    Decision { approved: bool, feedback: Option<T> },
}

impl Answer {
    /// The typed text, or `approved` or `rejected`.
    pub(crate) fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Decision { approved: true, .. } => "approved",
            Self::Decision { approved: false, .. } => "rejected",
        }
    }

    pub(crate) fn feedback(&self) -> Option<&str> {
        match self {
            Self::Text(_) => None,
            Self::Decision { feedback, .. } => feedback.as_deref(),
        }
    }
}

impl Answer<SealedText> {
    pub(crate) fn shown(&self) -> Answer {
        self.map(|text| text.shown().into())
    }
}

impl<T> Answer<T> {
    pub(crate) fn map<U>(&self, convert: impl FnOnce(&T) -> U) -> Answer<U> {
        match self {
            Self::Text(text) => Answer::Text(convert(text)),
            Self::Decision { approved, feedback } => {
                Answer::Decision { approved: *approved, feedback: feedback.as_ref().map(convert) }
            }
        }
    }

    pub(crate) fn is_approval(&self) -> bool {
        matches!(self, Self::Decision { approved: true, .. })
    }

    pub(crate) fn kind(&self) -> QuestionKind {
        match self {
            Self::Text(_) => QuestionKind::Input,
            Self::Decision { .. } => QuestionKind::Approval,
        }
    }
}

/// Who answered, and through what.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Answerer {
    pub(crate) user: String,
    pub(crate) client: String,
}

impl Answerer {
    /// Another party's agent, by the name of the key that it presented.
    pub(crate) fn a2a_caller(name: &str) -> Self {
        Self { user: name.to_owned(), client: A2A_CLIENT.to_owned() }
    }

    pub(crate) fn is_a2a_caller(&self) -> bool {
        self.client == A2A_CLIENT
    }
}
