//! What it takes to load a run's workflow again, after a restart or for a replay, and to run it in the same way.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::defaults::is_default;
use super::{Answer, Answerer, Override, Payload, Recording, RunId};
use crate::secrets::SealedText;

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
    /// A keyed hash of each secret in the snapshot or the vars. Where the home's key cannot open them, a value that a
    /// client brings is recognised by it.
    #[serde(rename = "masked")]
    pub(crate) secret_hashes: BTreeMap<String, String>,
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
        Self {
            snapshot,
            vars: BTreeMap::new(),
            folder,
            variables: BTreeMap::new(),
            python_variables: BTreeMap::new(),
            secret_hashes: BTreeMap::new(),
            known_by_name: BTreeSet::new(),
            settings: BTreeMap::new(),
            options: RunOptions::default(),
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
    /// The path and the text of the `gateway.yaml` that the workflow uses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) gateway: Option<(PathBuf, String)>,
    /// What replays have changed, by node id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) overrides: BTreeMap<String, Override>,
    /// For a nested run: the variables whose text is JSON, since the inputs of its node were not strings.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) structured_vars: BTreeSet<String>,
    /// The schemes and keys that meant what Binex means by them when the run started. A plugin may serve such a scheme, and
    /// format 1 ignored such keys.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) built_ins: BTreeSet<String>,
}

impl Snapshot {
    pub(crate) fn of_text(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    /// Every text in it that a person wrote.
    pub(crate) fn texts(&self) -> Vec<&String> {
        let mut texts = vec![&self.text];
        texts.extend(self.prompts.values());
        if let Some((_, text)) = &self.gateway {
            texts.push(text);
        }
        for changes in self.overrides.values() {
            texts.extend(&changes.agent);
            texts.extend(&changes.system_prompt);
            texts.extend(&changes.output);
        }
        texts
    }
}

/// What the launcher made of the `RunSpec` that started a run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RunOptions {
    pub(crate) mode: Mode,
    /// Whether watchers are shown models' text as it comes.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) stream: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) no_fallback: bool,
    /// Whether its graphs carry on copies of their threads, as in a replay or an evaluation.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) branches_threads: bool,
    /// For a resume: the run that began the work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) first_run: Option<RunId>,
    /// The address of a gateway to use in place of the project's own.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) gateway: Option<SealedText>,
    pub(crate) starter: Starter,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) nesting: Nesting,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) frozen: Option<Frozen>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) workspace: WorkspaceStart,
}

/// Where the replies of a run's agents come from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    /// Agents are called. Only a node with `cache: true` uses the cache.
    #[default]
    Live,
    /// `--cache`: every node that can uses the cache, and a miss calls its agent.
    CacheAll,
    /// `--offline`: every node that can uses the cache, and a miss fails the node.
    CacheOnly,
    /// Every agent is called anew, even that of a node with `cache: true`.
    NoCache,
    /// An offline evaluation: a baseline's replies stand in for models and remote agents.
    PlayBack(Recordings),
}

/// A baseline's replies by node id, one for each pass.
pub(crate) type Recordings = BTreeMap<String, Vec<Recording>>;

impl Mode {
    pub(crate) fn is_play_back(&self) -> bool {
        matches!(self, Self::PlayBack(_))
    }
}

/// Answers by node id.
pub(crate) type Answers = BTreeMap<String, Answer<SealedText>>;

/// Who started a run, and what they said in advance.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Starter {
    pub(crate) who: Answerer,
    /// Whether a person at a terminal decides what happens when a loop reaches its limit.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_attended: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) answers: Answers,
    /// The ids of the nodes before which the run stops for a person.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) breakpoints: BTreeSet<String>,
    /// The context that an A2A caller gave its task.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) a2a_context: Option<String>,
    /// The message with which an A2A caller started its task.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) a2a_message: Option<Payload>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) request: Option<KeyedRequest>,
}

/// Hashes of an idempotency key, and of the request that came with it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeyedRequest {
    pub(crate) key: String,
    pub(crate) content: String,
}

/// A run's place among the runs above and below it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Nesting {
    /// The workflow files of the runs above it, outermost first.
    pub(crate) callers: Vec<PathBuf>,
    /// The pass of each loop above it. This is empty until one of them has gone round.
    pub(crate) outer_passes: Vec<u32>,
    /// How its own nested runs go on from those of the run that it follows.
    pub(crate) sequel: Sequel,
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

/// What a run that was started with `--frozen`, or is nested in one, is held to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Frozen {
    /// `None` for a nested run.
    pub(crate) lockfile: Option<PathBuf>,
    /// The fingerprint that the workflow of each `workflow://` node must still have when it starts, by node id.
    pub(crate) nested: BTreeMap<String, String>,
}

/// What a run's workspace is made from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct WorkspaceStart {
    /// The folder that the workflow's `workspace` names.
    pub(crate) folder: Option<PathBuf>,
    /// A replay starts from this in place of the folder.
    pub(crate) earlier: Option<EarlierWorkspace>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct EarlierWorkspace {
    pub(crate) run: RunId,
    /// The commits of the nodes that the replay reuses, in order.
    pub(crate) commits: Vec<String>,
}
