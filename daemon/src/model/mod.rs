//! What a run is made of. These types are also the stored format, so a change to one must still read old records.

mod artifact;
mod context;
mod cost;
mod definition;
mod event;
mod failure;
mod gathered;
mod ids;
mod provider;
mod python_json;
mod question;
mod repair;
mod routing;
mod run;
mod state;
mod time;
mod tool_call;

pub(crate) use artifact::{Artifact, BinaryEnvelope, CacheEntry, Output, Payload, StoredOutput};
pub(crate) use context::{Context, Subject, WorkerEnd};
pub(crate) use cost::{Cost, CostSource, Spend, rounded};
pub(crate) use definition::{Definition, Override, Recording, Request, short_hash};
pub(crate) use event::{Change, Ending, Event, Message, Note, PlannedNode, Skip};
pub(crate) use failure::{Failure, FailureKind, StoredFailure};
pub(crate) use gathered::{Gathered, GatheredItem};
pub(crate) use ids::{ArtifactId, NodeIndex, RunId, hex, random_hex, sha256_hex};
pub(crate) use provider::{Model, Provider, Wire};
pub(crate) use python_json::{python_float, python_hash};
pub(crate) use question::{Answer, Answerer, Question, QuestionKind};
pub(crate) use repair::Picked;
pub(crate) use routing::{Preference, Protocol, Routing, Try};
pub(crate) use run::{Git, KeyedRequest, Progress, RunInfo, RunOptions, RunSetup, RunStatus, Sequel, Snapshot};
pub(crate) use state::{Artifacts, Asked, Attempt, AttemptEnd, NodeState, Phase, RunState, dependency_order};
pub(crate) use time::Timestamp;
pub(crate) use tool_call::ToolCall;

pub(crate) use crate::json::Json;

/// Keeps default values out of stored records.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The first `limit` characters of a text, with an ellipsis if that is not all of it.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
