//! What an adapter is given.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use indexmap::IndexMap;

use super::{Site, tools::McpConnections};
use crate::config::Config;
use crate::gateway::Gateway;
use crate::model::{
    Answer, ArtifactId, Context, Definition, Failure, Json, NodeIndex, Note, Payload, RunId, RunOptions, excerpt,
    short_hash,
};
use crate::project::{Environment, Project, Secrets};
use crate::workflow::{Agent, Budget, Node, Reference, Workflow};

/// What all the nodes of a run share. It holds the run's secrets, and lives in memory only.
pub(crate) struct Scope {
    pub(crate) workflow: Arc<Workflow>,
    pub(crate) env: Environment,
    pub(crate) secrets: Secrets,
    pub(crate) config: Arc<Config>,
    pub(crate) options: RunOptions,
    pub(crate) project: Project,
    /// The project's own, if the workflow has remote agents.
    pub(crate) gateway: Option<Arc<Gateway>>,
    pub(crate) workspace: crate::project::Workspace,
    pub(super) mcp: McpConnections,
    python_site: OnceLock<Result<Site, Failure>>,
}

impl Scope {
    pub(crate) fn new(
        workflow: Workflow,
        project: Project,
        env: Environment,
        secrets: Secrets,
        config: Arc<Config>,
    ) -> Self {
        let (options, gateway, workspace, mcp, python_site) = Default::default();
        Self {
            workflow: Arc::new(workflow),
            env,
            secrets,
            config,
            options,
            project,
            gateway,
            workspace,
            mcp,
            python_site,
        }
    }

    /// A `workflow://` node's run stops where the run above it would.
    pub(crate) fn set_options(&mut self, options: RunOptions) {
        if let Some((left, workflow)) = options.max_cost.zip(Arc::get_mut(&mut self.workflow)) {
            let own = workflow.budget.filter(|budget| budget.stops).map_or(left, |budget| budget.max_cost);
            workflow.budget = Some(Budget { max_cost: left.min(own), stops: true });
        }
        self.options = options;
    }

    /// For a `workflow://` node, it covers that file and those that only such files name.
    pub(crate) fn definition_of(&self, node: &Node) -> Definition {
        let mut definition = self.workflow.definition_of(node, &self.secrets);
        if let Agent::Child(file) = &node.agent {
            let is_named = |file: &PathBuf| {
                self.workflow.nodes.iter().any(|node| matches!(&node.agent, Agent::Child(named) if named == file))
            };
            let files = self.workflow.children.iter().filter(|&other| other == file || !is_named(other));
            let texts = files.flat_map(|file| crate::document::read_text(file, self.config.limits.file_bytes));
            definition.agent = short_hash(&texts.fold(definition.agent, |all, text| all + &text));
        }
        definition
    }

    /// A hash of the project's Python modules that a node names.
    pub(crate) fn code_of(&self, node: &Node) -> Option<String> {
        node.python_paths()
            .filter_map(|path| self.python_site().ok()?.module_hash(path))
            .reduce(|all, next| all + &next)
    }

    pub(crate) fn python_site(&self) -> Result<&Site, Failure> {
        self.python_site.get_or_init(|| Site::of(&self.project, &self.env)).as_ref().map_err(Failure::clone)
    }

    /// The start of another program's text, fit for an error message.
    pub(crate) fn quote(&self, text: &str) -> String {
        excerpt(self.secrets.mask(text).trim(), 500)
    }
}

/// The runtime, as an adapter sees it. Whatever passes through it has its secrets masked.
#[async_trait]
pub(crate) trait Host: Send + Sync {
    fn note(&self, note: Note);

    /// Shows streamed text to whoever is watching. It counts as progress.
    fn token(&self, text: &str);

    /// Resets the heartbeat.
    fn progress(&self);

    /// Stores content so that a note or a question can name it.
    async fn keep(&self, content: Json) -> Result<Payload, Failure>;

    async fn fetch(&self, payload: Payload) -> Result<Json, Failure>;

    /// Returns once the note is on disk.
    async fn commit(&self, note: Note);

    /// What is left of the tightest budget that stops, and whose that is.
    fn budget_left(&self) -> Option<(f64, &'static str)>;

    fn may_spend(&self) -> Result<(), Failure> {
        let Some((_, whose)) = self.budget_left().filter(|&(left, _)| left < 0.0) else { return Ok(()) };
        Err(Failure::new(
            crate::model::FailureKind::Budget,
            format!("the {whose}'s budget is spent, so no further call is made"),
        ))
    }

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
    pub(crate) producer: NodeIndex,
    pub(crate) kind: String,
    pub(crate) content: Json,
    pub(crate) partial: bool,
    pub(crate) metadata: Option<Json>,
    /// Whether a reference has already put it into the prompt or the inputs.
    pub(crate) is_placed: bool,
}

pub(crate) struct Call {
    pub(crate) scope: Arc<Scope>,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) run: RunId,
    /// For a worker, its `foreach` node.
    pub(crate) node: NodeIndex,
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
    pub(crate) continuation: Option<Json>,
    pub(crate) started: tokio::time::Instant,
}

impl Call {
    /// A first attempt, with no input.
    pub(crate) fn new(scope: Arc<Scope>, host: Arc<dyn Host>, run: RunId, node: NodeIndex) -> Self {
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
            started,
        }
    }

    /// The id of the node, or of the worker.
    pub(crate) fn id(&self) -> &str {
        self.context.worker.as_ref().map_or(&self.node().id, |(id, _)| id)
    }

    /// Whether it is the step of a `foreach` that makes the workers.
    pub(crate) fn splits(&self) -> bool {
        self.node().fan_out.is_some() && self.context.worker.is_none()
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

    pub(crate) fn notice(&self, text: impl Into<String>) {
        self.host.note(Note::Notice(text.into()));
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
    pub(crate) fn resolve_references(&mut self) {
        let node = &self.scope.workflow.nodes[self.node];
        if node.system_prompt.is_none() && node.inputs.is_empty() || self.splits() {
            return;
        }
        let regular = self.artifacts.len() - self.context.fed;
        let groups = self.artifacts[..regular].chunk_by_mut(|a, b| a.producer == b.producer);
        let mut by_producer: HashMap<_, _> = groups.map(|group| (group[0].producer, group)).collect();
        let mut resolve = |reference: &Reference| {
            let Some(group) = by_producer.get_mut(&reference.node) else { return Json::null() };
            let picked = reference.pick(group, |artifact| artifact.kind.as_str()).map(|artifact| artifact.id);
            let Some(artifact) = group.iter_mut().find(|artifact| Some(artifact.id) == picked) else {
                return Json::null();
            };
            artifact.is_placed = true;
            reference.reach(&artifact.content).unwrap_or_else(|| {
                let written = reference.written(&self.scope.workflow.nodes[reference.node].id);
                self.host.note(Note::Notice(format!("`{written}` is not in that output, so it is null")));
                Json::null()
            })
        };
        self.system_prompt = node.system_prompt.as_ref().map(|prompt| prompt.render(&mut resolve));
        self.inputs = node.inputs.iter().map(|(key, value)| (key.clone(), value.render(&mut resolve))).collect();
    }
}
