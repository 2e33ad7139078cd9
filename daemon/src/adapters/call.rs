//! What an adapter is given.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use indexmap::IndexMap;

use super::Site;
use crate::config::Config;
use crate::gateway::Gateway;
use crate::model::{Answer, ArtifactId, Failure, Json, NodeIndex, Note, Payload, RunId, RunOptions, excerpt};
use crate::project::{Environment, Project, Secrets};
use crate::workflow::{Node, Reference, Workflow};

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
        let (workflow, options) = (Arc::new(workflow), RunOptions::default());
        Self { workflow, env, secrets, config, options, project, gateway: None, python_site: OnceLock::new() }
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

    /// Fails once a budget that stops is spent. The first call of an attempt needs no check.
    fn may_spend(&self) -> Result<(), Failure>;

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
    pub(crate) node: NodeIndex,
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
    pub(crate) fn node(&self) -> &Node {
        &self.scope.workflow.nodes[self.node]
    }

    pub(crate) fn task_id(&self) -> String {
        format!("{}_{}", self.run, self.node().id)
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
        if node.system_prompt.is_none() && node.inputs.is_empty() {
            return;
        }
        let groups = self.artifacts.chunk_by_mut(|a, b| a.producer == b.producer);
        let mut by_producer: HashMap<_, _> = groups.map(|group| (group[0].producer, group)).collect();
        let mut resolve = |reference: &Reference| {
            let Some(group) = by_producer.get_mut(&reference.node) else { return Json::null() };
            let picked = reference.pick(group, |artifact| artifact.kind.as_str()).map(|artifact| artifact.id);
            let picked = group.iter_mut().find(|artifact| Some(artifact.id) == picked);
            picked.map_or_else(Json::null, |artifact| {
                artifact.is_placed = true;
                artifact.content.clone()
            })
        };
        self.system_prompt = node.system_prompt.as_ref().map(|prompt| prompt.render(&mut resolve));
        self.inputs = node.inputs.iter().map(|(key, value)| (key.clone(), value.render(&mut resolve))).collect();
    }
}
