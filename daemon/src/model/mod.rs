//! What a run is made of.
//!
//! A run is its [`RunInfo`], its [`RunSetup`] and a log of [`Event`]s. Its [`RunState`] is never stored: whoever needs it
//! applies the events in order. These types are also the stored format, so a change to one of them needs a step in
//! `store/migration/`, unless old records still read as they did.

mod artifact;
mod baseline_tape;
mod call;
mod cost;
mod defaults;
mod definition;
mod event;
mod excerpt;
mod failure;
mod gathered;
mod ids;
mod indexes;
mod node_state;
mod plan;
mod provider;
mod python_json;
mod question;
mod repair;
mod routing;
mod run_info;
mod run_setup;
mod run_state;
mod subject;
mod tape;
mod time;
mod tool_call;

pub(crate) use artifact::{Artifact, BinaryEnvelope, CacheEntry, Output, Payload, StoredOutput};
pub(crate) use baseline_tape::{BaselineCall, BaselineStep, BaselineTape};
pub(crate) use call::{
    CallChanges, Caller, ChangedCall, Circumstances, EntryId, Exchange, FinishedTask, Folders, GraphState, KeptStep,
    ProgramCall, RecordedCall, ReplySource,
};
pub(crate) use cost::{BudgetOwner, Cost, CostSource, Spend, rounded};
pub(crate) use definition::{Definition, Override, Recording, Request, short_hash};
pub(crate) use event::{Change, Effort, EndStatus, Ending, Event, Message, Note, Repeats, Skip, Unjudged};
pub(crate) use excerpt::{excerpt, quote};
pub(crate) use failure::{Failure, FailureKind, StoredFailure};
pub(crate) use gathered::{Gathered, GatheredItem};
pub(crate) use ids::{ArtifactId, ContentId, RunId, hex, random_hex, sha256_hex};
pub(crate) use indexes::{ByNode, BySpec, IndexRange, NodeIndex, SpecIndex};
pub(crate) use node_state::{Attempt, AttemptEnd, NodeState, Phase};
pub(crate) use plan::{NodeRole, OUTPUT_AGENT, PlannedNode, RunRule};
pub(crate) use provider::{DEFAULT_JUDGE, Model, Platform, Provider};
pub(crate) use python_json::{python_float, python_hash};
pub(crate) use question::{Answer, Answerer, Continuation, Question, QuestionKind};
pub(crate) use repair::Picked;
pub(crate) use routing::{Preference, Protocol, Routing, Try};
pub(crate) use run_info::{Git, Progress, RunInfo, RunSource, RunStatus};
pub(crate) use run_setup::{
    Answers, EarlierWorkspace, Frozen, KeyedRequest, Mode, Nesting, RunOptions, RunSetup, Sequel, Snapshot, Starter,
    WorkspaceStart,
};
pub(crate) use run_state::{Artifacts, AskedQuestion, BilledCall, GivenAnswer, RunState};
pub(crate) use subject::Subject;
pub(crate) use tape::Tape;
pub(crate) use time::Timestamp;
pub(crate) use tool_call::{ToolCall, ToolFile};

pub(crate) use crate::json::Json;
