//! What goes into the machine, and what it asks to have done.

use std::time::Duration;

use super::job::{AttemptId, Job};
use crate::model::{
    Answer, Answerer, Json, NodeIndex, Note, Payload, Question, StoredFailure, StoredOutput, Subject, Timestamp,
};
use crate::secrets::{Hidden, SealedText};

#[derive(Debug, Clone)]
pub(crate) enum Input {
    Noted(AttemptId, Note),
    AttemptEnded(AttemptId, AttemptResult),
    /// Something that the run's reader must be told, though the node goes on.
    Warned(NodeIndex, String),
    /// The reply to `Effect::Fetch`.
    Fetched(NodeIndex, Result<Vec<Subject<Json>>, StoredFailure>),
    BackoffOver(NodeIndex),
    PauseOver(NodeIndex),
    /// The time has come until which a `wait://` node waits.
    WaitOver(NodeIndex, Timestamp),
    Signalled(NodeIndex, Payload),
    /// What the attempt's nested run now waits for, if anything.
    WaitsInside(AttemptId, Option<Hidden>),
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
    Cancel(Cancel),
    /// The daemon is stopping, so nothing more is to start.
    Drain,
}

#[derive(Debug, Clone)]
pub(crate) enum AttemptResult {
    /// The outputs have passed the node's checks.
    Produced {
        outputs: Vec<StoredOutput>,
        /// The content of `Job::back_edge_subjects`. It comes with the outputs, so that the node's end and the loop's
        /// next pass are one commit.
        back_edge_subjects: Vec<Vec<Subject<Json>>>,
    },
    /// The outputs have failed a check, and are kept only for debugging.
    Refused {
        outputs: Vec<StoredOutput>,
        failure: StoredFailure,
    },
    Failed(StoredFailure),
    /// A usage limit ends after this time.
    Limited(Duration, StoredFailure),
    Asked(Question),
    /// A `wait://` node waits for its signal, or until this time.
    Waits(Option<Timestamp>),
    /// The attempt's nested run skipped all its last nodes.
    Skipped,
    /// The attempt's nested run is interrupted, for this reason.
    Held(Hidden),
}

#[derive(Debug, Clone)]
pub(crate) enum Effect {
    Execute(Job),
    /// The node needs its slot no longer, and any work of its that is still going on must stop.
    Dismiss(NodeIndex),
    /// Tell an agent to stop work that it was given before a crash or a question.
    Recall(Job),
    /// Send `Input::QuestionLapsed` if the nested run that has this question comes to need no answer.
    WatchQuestion(Job, usize),
    /// Read content that a node's `when` needs, and send it as `Input::Fetched`.
    Fetch(NodeIndex, Vec<Subject<Payload>>),
    /// Send the input after this time.
    Later(Duration, Box<Input>),
}

/// Who cancels a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cancel {
    /// If it is cancelled already, its nodes with `run: always` go on.
    Once,
    /// A person, whose second cancel stops those too.
    ByPerson,
}
