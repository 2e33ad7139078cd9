//! A start, as a value. Every run begins as a [`RunSpec`], whoever asks for it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use binex_proto::{Caller, Diagnostic, Result};

use super::live_run::{LiveRun, ParentNode};
use crate::model::{Answerer, CallChanges, Json, Mode, Override, RunId, Sequel};
use crate::project::Variables;
use crate::secrets::Secrets;
use crate::workflow::RecordedCommand;

pub(crate) struct RunSpec {
    /// What is run.
    pub(crate) source: Source,
    /// Who asks for it.
    pub(crate) origin: Origin,
    /// Where its agents' replies come from.
    pub(crate) mode: Mode,
    pub(crate) inputs: Inputs,
    pub(crate) settings: Settings,
}

pub(crate) enum Source {
    /// The built-in workflow of `binex hello`.
    Hello,
    /// A workflow's path, absolute or from the caller's directory.
    File(String),
    /// A command to record, in the caller's directory.
    Command(RecordedCommand),
    Rerun(Rerun),
}

/// A run that starts from what an earlier one left: its workflow, its variables, and its results.
pub(crate) struct Rerun {
    pub(crate) of: RunId,
    pub(crate) kind: RerunKind,
    /// A workflow file to use in place of the earlier run's.
    pub(crate) file: Option<String>,
    /// Changes to nodes, by id. Each of these nodes must be one that runs.
    pub(crate) overrides: BTreeMap<String, Override>,
}

impl Rerun {
    pub(crate) fn new(of: RunId, kind: RerunKind, file: Option<String>) -> Self {
        Self { of, kind, file, overrides: BTreeMap::new() }
    }
}

pub(crate) enum RerunKind {
    /// `replay --from`. `from` is the id of a node, a pattern or a worker.
    Replay { from: String, only: bool, allow_drift: bool, at_call: Option<AtCall> },
    /// `replay --changed`.
    Changed,
    /// `resume`, of a run that has ended.
    Resume { from: Option<String> },
    /// The next nested run of a `workflow://` node. If the node refused the earlier one's output, the nodes that gave that
    /// output run again.
    Nested { sequel: Sequel, was_refused: bool },
}

/// `replay --call`: the calls before this one are played back.
#[derive(serde::Serialize)]
pub(crate) struct AtCall {
    /// From 1.
    pub(crate) number: u32,
    pub(crate) changes: CallChanges,
}

impl RerunKind {
    pub(super) fn at_call(&self) -> Option<&AtCall> {
        if let Self::Replay { at_call, .. } = self { at_call.as_ref() } else { None }
    }

    /// The id that `--from` names.
    pub(super) fn from(&self) -> Option<&str> {
        match self {
            Self::Replay { from, .. } => Some(from),
            Self::Resume { from } => from.as_deref(),
            Self::Changed | Self::Nested { .. } => None,
        }
    }
}

pub(crate) enum Origin {
    /// A person or a script. `name` is the program, such as `cli`, and `is_attended` says that a person is watching.
    Client {
        name: Option<String>,
        is_attended: bool,
    },
    Schedule,
    /// A delivery to one of the gateway's webhooks.
    Webhook,
    /// A case of an evaluation, where nobody can answer a question.
    Evaluation {
        suite: String,
        case: String,
    },
    /// Another party's agent, by the name of its key.
    A2aCaller {
        name: String,
        context: Option<String>,
        /// What it sent, which is kept for its task's history.
        message: Json,
    },
    /// A `workflow://` node.
    Node(Box<ParentRun>),
}

/// What a nested run gets from the run above it.
pub(crate) struct ParentRun {
    pub(super) id: RunId,
    pub(super) node: Arc<dyn ParentNode>,
    pub(super) started_by: Answerer,
    pub(super) is_attended: bool,
    pub(super) is_frozen: bool,
    pub(super) branches_threads: bool,
    /// The workflow files of all the runs above.
    pub(super) callers: Vec<PathBuf>,
    /// The passes of the loops above.
    pub(super) outer_passes: Vec<u32>,
    pub(super) secrets: Arc<Secrets>,
    /// The variables whose text is JSON, since the node's inputs were not strings.
    pub(super) structured_vars: BTreeSet<String>,
}

/// The values that a run is given.
#[derive(Default)]
pub(crate) struct Inputs {
    /// The directory and the environment of whoever asks.
    pub(crate) caller: Caller,
    /// For `${user.NAME}`.
    pub(crate) vars: Variables,
    /// Answers given in advance, by node id.
    pub(crate) answers: Variables,
    /// Values that are each a variable, or an answer, or both, as the workflow has use for them.
    pub(crate) by_name: Variables,
}

#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) stream: bool,
    pub(crate) no_fallback: bool,
    /// The ids of the nodes before which the run asks a person.
    pub(crate) breakpoints: BTreeSet<String>,
    /// The address of a gateway to use in place of the project's own.
    pub(crate) gateway: Option<String>,
    /// `--frozen`: the lockfile that the workflow must match. Empty stands for the usual one.
    pub(crate) lockfile: Option<String>,
    pub(crate) idempotency: Option<Idempotency>,
    /// If the run is of a recorded command, the client will run that on its own terminal.
    pub(crate) offers_terminal: bool,
}

/// Makes a start happen once, however often it is asked for.
pub(crate) struct Idempotency {
    pub(crate) key: String,
    /// The request as text. The same key with another request is refused.
    pub(crate) request: String,
}

impl RunSpec {
    /// A live run, with nothing given.
    pub(crate) fn new(source: Source, origin: Origin) -> Self {
        Self { source, origin, mode: Mode::Live, inputs: Inputs::default(), settings: Settings::default() }
    }
}

/// What came of a start.
pub(crate) struct Launched {
    pub(crate) id: RunId,
    /// `None` if the idempotency key had started the run before.
    pub(crate) run: Option<LiveRun>,
    pub(crate) warnings: Vec<Diagnostic>,
    /// The variables that the workflow makes no use of.
    pub(crate) unused_vars: Vec<String>,
}

/// The launcher, as a `workflow://` node sees it. The launcher hands itself to each run that it starts.
#[async_trait]
pub(super) trait Launch: Send + Sync {
    async fn launch_nested(self: Arc<Self>, spec: RunSpec) -> Result<Launched>;

    /// The run that an idempotency key has started. If that start is on its way to the disk, this waits for it.
    async fn started_with(&self, key: &str) -> Result<Option<RunId>>;
}
