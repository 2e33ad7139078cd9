//! What an adapter is given.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;

use super::Scope;
use crate::engine::WorkerEnd;
use crate::model::{
    Answer, ArtifactId, Continuation, Failure, FailureKind, Json, Note, Payload, RunId, SpecIndex, Subject,
};
use crate::secrets::{Hidden, Sealed};
use crate::workflow::{Node, Reference};

/// The runtime, as an adapter sees it. It seals what it is given to keep, and opens what it hands back.
#[async_trait]
pub(crate) trait Host: Send + Sync {
    fn note(&self, note: Note);

    fn hide(&self, text: &str) -> Hidden;

    fn seal(&self, content: &Json) -> Sealed;

    /// Shows streamed text to whoever is watching. It counts as progress.
    fn token(&self, text: &str);

    /// Resets the heartbeat.
    fn progress(&self);

    /// Stores content so that a note or a question can name it.
    async fn keep(&self, content: Json) -> Result<Payload, Failure>;

    async fn fetch(&self, payload: Payload) -> Result<Json, Failure>;

    /// Returns once the note is on disk.
    async fn commit(&self, note: Note);

    /// Tells the run's reader of something that may have spoiled its result.
    fn warn(&self, warning: &str);

    /// Returns once all that was noted before is on disk.
    async fn flush(&self);

    /// Fails if a budget that stops is spent: the node's, the run's, or one of the runs above it.
    fn may_spend(&self) -> Result<(), Failure>;

    /// Whether there is such a budget.
    fn is_under_budget(&self) -> bool;

    /// The workflows, prompts and modules of the run, and of the runs above it. This blocks.
    fn trusted_files(&self) -> Vec<PathBuf>;

    /// Makes durable a blob that user code has written.
    async fn adopt_blob(&self, sha256: String) -> Result<(), Failure>;

    async fn read_blob(&self, sha256: String) -> Result<Vec<u8>, Failure>;

    /// Returns the hash and the path.
    async fn write_blob(&self, bytes: Vec<u8>) -> Result<(String, String), Failure>;

    /// Waits for room under the provider's cap, giving up any slot at another provider.
    async fn occupy(&self, provider: &str);
}

pub(crate) struct InputArtifact {
    pub(crate) id: ArtifactId,
    pub(crate) producer: SpecIndex,
    pub(crate) kind: String,
    pub(crate) content: Json,
    pub(crate) partial: bool,
    pub(crate) metadata: Option<Json>,
    /// Whether a reference has already put it into the prompt or the inputs.
    pub(crate) is_placed: bool,
}

impl InputArtifact {
    /// An agent's whole state comes beside its answer, and reaches a model only where a reference asks for it.
    pub(super) fn is_framework_state(&self) -> bool {
        self.metadata.as_ref().is_some_and(|metadata| metadata.raw() == r#"{"framework_state":true}"#)
    }
}

/// Where an attempt stands among loops, fan-outs and earlier attempts.
#[derive(Default)]
pub(crate) struct Context {
    /// For a worker: its id.
    pub(crate) worker: Option<String>,
    /// For a gatherer: how each worker ended.
    pub(crate) workers: Vec<WorkerEnd>,
    /// The nodes that it reads which completed without any output.
    pub(crate) empty_sources: Vec<SpecIndex>,
    /// How many of the last inputs are feedback.
    pub(crate) fed: usize,
    pub(crate) pass: u32,
    /// The checkpoints to carry on from.
    pub(crate) saved: Vec<Note>,
    /// Whether its answer was given to an earlier attempt, which may have acted on it before it was interrupted.
    pub(crate) is_answer_carried: bool,
    /// Whether it was held, and a person has said that it may run again.
    pub(crate) was_released: bool,
}

pub(crate) struct Call {
    pub(crate) scope: Arc<Scope>,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) run: RunId,
    /// For a worker, its `foreach` node.
    pub(crate) node: SpecIndex,
    pub(crate) context: Context,
    pub(crate) workspace: Option<PathBuf>,
    /// From 1.
    pub(crate) attempt: usize,
    pub(crate) earlier_failures: u32,
    pub(crate) system_prompt: Option<String>,
    pub(crate) inputs: IndexMap<String, Json>,
    pub(crate) artifacts: Vec<InputArtifact>,
    /// The answer to the question that this attempt asked, and that question's continuation.
    pub(crate) answer: Option<Answer>,
    pub(crate) continuation: Option<Continuation>,
    /// The opened content of a `Continuation::RemoteTask`.
    pub(crate) remote_task: Option<Json>,
    pub(crate) started: tokio::time::Instant,
}

impl Call {
    /// A first attempt, with no input.
    pub(crate) fn new(scope: Arc<Scope>, host: Arc<dyn Host>, run: RunId, node: SpecIndex) -> Self {
        let (context, workspace, earlier_failures, system_prompt, inputs, artifacts, answer, continuation) =
            Default::default();
        let started = tokio::time::Instant::now();
        Self {
            scope,
            host,
            run,
            node,
            context,
            workspace,
            attempt: 1,
            earlier_failures,
            system_prompt,
            inputs,
            artifacts,
            answer,
            continuation,
            remote_task: None,
            started,
        }
    }

    /// The id of the node, or of the worker.
    pub(crate) fn id(&self) -> &str {
        self.context.worker.as_ref().unwrap_or(&self.node().id)
    }

    /// Whether it is the step of a `foreach` that makes the workers.
    pub(crate) fn splits(&self) -> bool {
        self.node().fan_out().is_some() && self.context.worker.is_none()
    }

    /// Whether a baseline's reply stands in for its agent.
    pub(crate) fn is_played_back(&self) -> bool {
        self.scope.options.mode.is_play_back() && self.node().agent.reaches_a_model() && !self.splits()
    }

    /// What it received from other nodes, and then what a loop or a refused attempt has fed back to it.
    pub(crate) fn regular_and_fed(&self) -> (&[InputArtifact], &[InputArtifact]) {
        self.artifacts.split_at(self.artifacts.len() - self.context.fed)
    }

    /// The same after a crash, so that finished work can be recognised. New after a failure, and in each pass of a loop.
    pub(crate) fn work_key(&self) -> String {
        let numbered = |mark, count: u32| if count == 0 { String::new() } else { format!("{mark}{}", count + 1) };
        self.task_id() + &numbered('@', self.context.pass) + &numbered('#', self.earlier_failures)
    }

    /// The limit for one call to a model, an agent or a tool. The runtime holds the node's own deadline.
    pub(super) fn time_limit(&self) -> std::time::Duration {
        self.node().deadline.map_or(self.scope.config.limits.call, |_| std::time::Duration::MAX)
    }

    pub(crate) fn notice(&self, text: impl AsRef<str>) {
        self.host.note(Note::Notice(self.host.hide(text.as_ref())));
    }

    pub(crate) fn node(&self) -> &Node {
        &self.scope.workflow.nodes[self.node]
    }

    pub(crate) fn task_id(&self) -> String {
        format!("{}_{}", self.run, self.id())
    }

    pub(crate) fn producer_of(&self, artifact: &InputArtifact) -> &str {
        &self.scope.workflow.nodes[artifact.producer].id
    }

    pub(crate) fn unplaced_artifacts(&self) -> impl Iterator<Item = &InputArtifact> {
        self.artifacts.iter().filter(|artifact| !artifact.is_placed)
    }

    /// Fills in the node's prompt and inputs from its artifacts.
    pub(crate) fn resolve_references(&mut self) -> Result<(), Failure> {
        let node = &self.scope.workflow.nodes[self.node];
        if node.system_prompt.is_none() && node.inputs.is_empty() || self.splits() {
            return Ok(());
        }
        let regular = self.artifacts.len() - self.context.fed;
        let groups = self.artifacts[..regular].chunk_by_mut(|a, b| a.producer == b.producer);
        let mut by_producer: HashMap<_, _> = groups.map(|group| (group[0].producer, group)).collect();
        let mut problem = None;
        let mut resolve = |reference: &Reference| {
            let subject = match by_producer.get_mut(&reference.node) {
                Some(group) => place(reference, group),
                None if self.context.empty_sources.contains(&reference.node) => Subject::NoOutput,
                None => Subject::Absent,
            };
            let value = reference.value_in(&subject).unwrap_or_else(|found| {
                problem.get_or_insert(found);
                None
            });
            value.unwrap_or_else(Json::null)
        };
        self.system_prompt = node.system_prompt.as_ref().map(|prompt| prompt.render(&mut resolve));
        self.inputs = node.inputs.iter().map(|(key, value)| (key.clone(), value.render(&mut resolve))).collect();
        problem.map_or(Ok(()), |problem| Err(Failure::new(FailureKind::Input, problem)))
    }
}

/// The content that a reference picks from one producer's artifacts, which then counts as placed.
fn place(reference: &Reference, artifacts: &mut [InputArtifact]) -> Subject<Json> {
    let picked = reference.pick(artifacts, |artifact| artifact.kind.as_str());
    let picked = picked.map(|artifact| (artifact.id, artifact.content.clone()));
    picked.map(|(id, content)| {
        for artifact in artifacts.iter_mut().filter(|artifact| artifact.id == id) {
            artifact.is_placed = true;
        }
        content
    })
}
