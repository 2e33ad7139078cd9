//! The records that describe a run as a whole.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Answer, Answerer, Payload, RunId, Spend, Timestamp};
use crate::secrets::{Hidden, SealedText};

/// What is fixed when a run starts, and shown in lists.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunInfo {
    pub(crate) id: RunId,
    pub(crate) workflow_name: Hidden,
    pub(crate) workflow_path: Option<PathBuf>,
    pub(crate) workflow_hash: String,
    pub(crate) project: PathBuf,
    /// The project around the directory of the client that started the run.
    pub(crate) started_from: PathBuf,
    pub(crate) started_at: Timestamp,
    pub(crate) git: Option<Git>,
    pub(crate) budget: Option<f64>,
    /// The run that this one replays, and the node from which.
    pub(crate) forked_from: Option<(RunId, String)>,
    pub(crate) resumed_from: Option<RunId>,
    /// The suite and the case that it was run for.
    pub(crate) eval: Option<(String, String)>,
    /// Where it came from, unless a client started it.
    pub(crate) source: Option<String>,
    /// The run of which this one is a `workflow://` node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) parent: Option<RunId>,
}

impl RunInfo {
    pub(crate) const FROM_SCHEDULE: &str = "schedule";
    pub(crate) const FROM_PYTHON_BINEX: &str = "python-binex";

    pub(crate) fn new(id: RunId, workflow_name: Hidden, project: PathBuf, started_at: Timestamp) -> Self {
        let (workflow_path, workflow_hash, git, budget, forked_from, resumed_from, eval, source) = Default::default();
        let started_from = project.clone();
        Self {
            id,
            workflow_name,
            workflow_path,
            workflow_hash,
            project,
            started_from,
            started_at,
            git,
            budget,
            forked_from,
            resumed_from,
            eval,
            source,
            parent: None,
        }
    }

    pub(crate) fn is_imported(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.starts_with("otel"))
    }

    pub(crate) fn is_from_python_binex(&self) -> bool {
        self.source.as_deref() == Some(Self::FROM_PYTHON_BINEX)
    }

    /// `None` stands for every project.
    pub(crate) fn is_in(&self, project: Option<&std::path::Path>) -> bool {
        project.is_none_or(|root| self.project == root || self.started_from == root)
    }

    /// Whether `latest` may mean it.
    pub(crate) fn is_started_by_hand(&self) -> bool {
        self.eval.is_none() && self.parent.is_none() && self.source.as_deref() != Some(Self::FROM_SCHEDULE)
    }

    /// Its id as people see it.
    pub(crate) fn name(&self) -> String {
        if self.is_imported() { self.id.to_string().replace("run_", "otel-") } else { self.id.to_string() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Git {
    pub(crate) sha: String,
    pub(crate) dirty: bool,
}

/// How far a run has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) status: RunStatus,
    pub(crate) reason: Option<Hidden>,
    pub(crate) ended_at: Option<Timestamp>,
    pub(crate) total: u32,
    pub(crate) completed: u32,
    pub(crate) failed: u32,
    pub(crate) skipped: u32,
    pub(crate) blocked: u32,
    pub(crate) cancelled: u32,
    pub(crate) open_questions: u32,
    pub(crate) spend: Spend,
}

impl Progress {
    pub(crate) fn unfinished(&self) -> u32 {
        self.total - self.completed - self.failed - self.skipped - self.blocked - self.cancelled
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RunStatus {
    #[default]
    Running,
    /// Nothing can go on until a person answers.
    Waiting,
    /// Nothing can go on until a person resumes it, or brings its variables.
    Interrupted,
    Completed,
    Failed,
    OverBudget,
    Cancelled,
    /// An imported trace whose root span never came.
    Partial,
}

impl RunStatus {
    pub(crate) fn is_final(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting | Self::Interrupted)
    }
}

/// What it takes to load a run's workflow again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunSetup {
    /// A `Snapshot`. Runs of one workflow share it when it is large.
    pub(crate) snapshot: Payload,
    pub(crate) vars: BTreeMap<String, SealedText>,
    /// The folder from which the run looks for `.env` files.
    pub(crate) folder: PathBuf,
    /// A keyed hash of each variable that the run depends on, or `None` if it was unset.
    pub(crate) variables: BTreeMap<String, Option<String>>,
    /// The same for what Python code may have read: every credential, and every provider's variables.
    #[serde(default)]
    pub(crate) python_variables: BTreeMap<String, Option<String>>,
    /// A keyed hash of each secret in the snapshot or the vars, by which to know it again where the key cannot open it.
    pub(crate) masked: BTreeMap<String, String>,
    /// The variables whose values format 1 replaced by their names in the run's data.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) known_by_name: BTreeSet<String>,
    /// The settings, such as `BINEX_PYTHON`, in force at the start.
    pub(crate) settings: BTreeMap<String, SealedText>,
    pub(crate) options: RunOptions,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) webhook: Option<SealedText>,
    /// The run's variables without its credentials, encrypted whole. They are stored apart, and only until the run ends.
    #[serde(skip)]
    pub(crate) environment: Option<String>,
}

impl RunSetup {
    pub(crate) fn new(snapshot: Payload, folder: PathBuf) -> Self {
        let (vars, variables, python_variables, masked, settings, options) = Default::default();
        Self {
            snapshot,
            vars,
            folder,
            variables,
            python_variables,
            masked,
            known_by_name: BTreeSet::new(),
            settings,
            options,
            webhook: None,
            environment: None,
        }
    }
}

/// A workflow's files as they were written, with no variable filled in.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub(crate) text: String,
    /// The text of each `file://` prompt, by its path as written.
    pub(crate) prompts: BTreeMap<String, String>,
    /// The path and the text of the `gateway.yaml` that it uses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) gateway: Option<(PathBuf, String)>,
    /// What replays have changed, by node id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) overrides: BTreeMap<String, super::Override>,
    /// For a nested run: the variables whose text is JSON, since its node's inputs were not strings.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) structured_vars: BTreeSet<String>,
}

impl Snapshot {
    pub(crate) fn texts(&self) -> impl Iterator<Item = &String> {
        let overridden = self.overrides.values().flat_map(|it| it.agent.iter().chain(&it.system_prompt));
        let gateway = self.gateway.iter().map(|(_, text)| text);
        [&self.text].into_iter().chain(self.prompts.values()).chain(gateway).chain(overridden)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RunOptions {
    pub(crate) stream: bool,
    pub(crate) no_fallback: bool,
    /// Answers given in advance, by node id.
    pub(crate) answers: BTreeMap<String, Answer<SealedText>>,
    pub(crate) started_by: Answerer,
    /// The address of a gateway to use in place of the project's own.
    pub(crate) gateway: Option<SealedText>,
    /// The context that the A2A caller which started the run gave it.
    pub(crate) a2a_context: Option<String>,
    /// For an offline run: the replies that stand in for models and agents, by node id and pass.
    pub(crate) recordings: Option<BTreeMap<String, Vec<super::Recording>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) request: Option<KeyedRequest>,
    /// Whether every node uses the cache, and whether a miss then fails it.
    pub(crate) cache: bool,
    pub(crate) offline: bool,
    /// Whether no node uses the cache, whatever it says.
    pub(crate) skips_cache: bool,
    /// Whether a person at a terminal decides when a loop reaches its limit.
    pub(crate) is_attended: bool,
    /// For a `workflow://` node's run: the files of the runs above it.
    pub(crate) callers: Vec<PathBuf>,
    /// For such a run: the pass of each loop that it is in, if any has gone round.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) outer_passes: Vec<u32>,
    /// How its nested runs go on from those of the run that it follows.
    #[serde(skip_serializing_if = "super::is_default")]
    pub(crate) sequel: Sequel,
    /// The lockfile that a frozen run was held to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) lockfile: Option<PathBuf>,
    /// For a frozen run: the fingerprint that the workflow of each `workflow://` node must still have, by node id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) frozen: Option<BTreeMap<String, String>>,
    /// The folder that the workspace is made from.
    pub(crate) workspace_source: Option<PathBuf>,
    /// For a replay: the run whose workspace it starts from, and the commits of the nodes that it reuses.
    pub(crate) workspace_from: Option<(RunId, Vec<String>)>,
}

/// Why a nested run goes on from an earlier one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sequel {
    /// A person has resumed the run above.
    #[default]
    Resume,
    /// A node above is tried again, so every budget goes on from where it stood.
    Retry,
    /// `replay --changed`.
    Changed,
}

/// Hashes of an idempotency key, and of the request that came with it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeyedRequest {
    pub(crate) key: String,
    pub(crate) content: String,
}
