use serde::{Deserialize, Serialize};

use super::{Json, is_default};

/// Something that a node needs from a person before it can go on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Question {
    pub(crate) kind: QuestionKind,
    pub(crate) text: String,
    /// Labelled text to show with the question.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) context: Vec<(String, super::Payload)>,
    /// What the adapter needs in order to carry on, handed back to it with the answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) continuation: Option<Json>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum QuestionKind {
    Input,
    Approval,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Text(String),
    Decision { approved: bool, feedback: Option<String> },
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
