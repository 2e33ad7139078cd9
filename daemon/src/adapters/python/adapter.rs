//! Runs a Python node, a Python tool or a check of either, on a worker from the pool.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::frames::{Lineage, Raised, Request, SentArtifact, Target, Task};
use super::pool::{Lease, Pool};
use super::registry::{self, Plugin, plugin_for};
use super::worker::Worker;
use crate::adapters::{Adapter, AttemptRequest, Call, Health, Host, Reply, Resources};
use crate::config::Config;
use crate::model::{BinaryEnvelope, Failure, FailureKind, Json, Output};
use crate::project::StoppingProcess;
use crate::python_site::Site;
use crate::workflow::{Agent, PythonEntry, PythonSettings, ToolKind};

/// Beyond the limit on workers, so that busy nodes cannot keep a workflow from being checked or started.
const PLACES_FOR_CHECKS: usize = 1;
/// How long stopped code gets for its `finally` blocks, and a plugin for its `cancel` and `close`.
const GRACE: Duration = Duration::from_secs(1);
/// The limit for a question to a worker outside a run, and how long an import counts as progress within one.
const IMPORT_PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct PythonAdapter {
    pool: Arc<Pool>,
    /// The workers of calls that were dropped, each until its `cancel`.
    abandoned: Mutex<HashMap<(String, usize), Abandoned>>,
}

struct Abandoned {
    lease: Lease,
    /// Its code may write to the workspace until it has been stopped.
    _in_workspace: Option<StoppingProcess>,
}

/// Keeps a call's worker alive if the call is dropped, so that `cancel` can stop it gently.
struct InCall<'a> {
    lease: Option<Lease>,
    adapter: &'a PythonAdapter,
    call: &'a Call,
}

impl Drop for InCall<'_> {
    fn drop(&mut self) {
        if let Some(lease) = self.lease.take() {
            let call = self.call;
            let _in_workspace = call.workspace.as_ref().map(|_| call.host.resources.workspace.stopping_process());
            let abandoned = Abandoned { lease, _in_workspace };
            crate::lock(&self.adapter.abandoned).insert((call.request.task_id(), call.request.number), abandoned);
        }
    }
}

fn settings_of(agent: &Agent) -> &PythonSettings {
    let Agent::Python(settings) = agent else { unreachable!("only Python nodes are given to this adapter") };
    settings
}

#[async_trait]
impl Adapter for PythonAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let (resources, settings) = (&call.host.resources, settings_of(&call.request.node.agent));
        let site = resources.python_site()?;
        let mut in_call = InCall { lease: None, adapter: self, call };
        let lease = in_call.lease.insert(self.lend(site, settings, resources.config.python_workers).await?);
        lease.serve(Some(call.host.clone()));
        let outcome = async {
            let target = while_beating(call, load(lease, site, settings)).await?;
            lease.note_call(site, &target);
            lease
                .ask(&request_for(&call.request, &call.request.run.to_string(), &target, &config_for(call, &target)))
                .await
        };
        let outcome = outcome.await;
        // After a failed import or a crash, the worker's state is unknown.
        let (lease, outcome) = (in_call.lease.take(), outcome?);
        lease.into_iter().for_each(|lease| lease.give_back(resources.config.python_idle));

        let outputs: Vec<Output<Json>> =
            read(&outcome.map_err(|raised| failure_of(&raised, FailureKind::Exception, site))?)?;
        for envelope in outputs.iter().filter_map(|output| BinaryEnvelope::of(&output.content)) {
            call.host.content.adopt_file(envelope.sha256).await?;
        }
        Ok(Reply::Outputs(outputs))
    }

    async fn cancel(&self, call: &Call) {
        let abandoned = crate::lock(&self.abandoned).remove(&(call.request.task_id(), call.request.number));
        if let Some(Abandoned { lease, _in_workspace }) = abandoned {
            lease.stop(GRACE).await;
        }
    }

    async fn health(&self, agent: &Agent, resources: &Resources) -> Health {
        match self.examine(agent, resources, true).await.as_ref().map(String::as_str) {
            Ok("alive") => Health::Alive,
            Ok(state @ ("slow" | "degraded")) => Health::Degraded(format!("its adapter says it is {state}")),
            Ok(state) => Health::Down(format!("its adapter says it is {state}")),
            Err(failure) => Health::Down(failure.message.clone()),
        }
    }
}

impl PythonAdapter {
    pub(in crate::adapters) fn new(home: PathBuf) -> Self {
        Self { pool: Pool::new(home), abandoned: Mutex::default() }
    }

    pub(crate) async fn plugins(&self, site: &Site, config: &Config) -> Result<Vec<Plugin>, Failure> {
        patiently(async {
            let mut lease = self.pool.lend(site, |_| true, config.python_workers + PLACES_FOR_CHECKS).await?;
            lease.serve(None);
            let plugins = plugins_of(&mut lease, site).await?.to_vec();
            lease.give_back(config.python_idle);
            Ok(plugins)
        })
        .await
    }

    /// A function in OpenAI's tool form.
    pub(in crate::adapters) async fn describe_tool(
        &self,
        resources: &Resources,
        path: &str,
    ) -> Result<serde_json::Value, Failure> {
        let site = resources.python_site()?;
        let described = patiently(self.ask_tool(resources, None, path, &Request::DescribeTool { path })).await?;
        read(&described.map_err(|raised| failure_of(&raised, FailureKind::Config, site))?)
    }

    /// An error is for the model to read.
    pub(in crate::adapters) async fn call_tool(
        &self,
        host: &Host,
        path: &str,
        arguments: &serde_json::Value,
    ) -> Result<String, String> {
        let outcome =
            self.ask_tool(&host.resources, Some(host.clone()), path, &Request::CallTool { path, arguments }).await;
        let returned = outcome.map_err(|failure| failure.message)?.map_err(|raised| raised.summary)?;
        Ok(returned.text().into_owned())
    }

    async fn ask_tool(
        &self,
        resources: &Resources,
        audience: Option<Host>,
        path: &str,
        request: &Request<'_>,
    ) -> Result<Result<Json, Raised>, Failure> {
        let (site, target) = (resources.python_site()?, Target { path: path.to_owned(), uri: None });
        let mut lease = self.pool.lend(site, |loaded| loaded.path == path, resources.config.python_workers).await?;
        lease.serve(audience);
        // After a failed import, the worker's state is unknown, so it is not given back.
        if let Err(raised) = import(&mut lease, site, &target).await? {
            return Ok(Err(raised));
        }
        if matches!(request, Request::CallTool { .. }) {
            lease.note_call(site, &target);
        }
        let outcome = lease.ask(request).await?;
        lease.give_back(resources.config.python_idle);
        Ok(outcome)
    }

    /// Imports what a node names, without calling it.
    pub(crate) async fn check(&self, agent: &Agent, resources: &Resources) -> Result<(), Failure> {
        if let Agent::Python(_) = agent {
            self.examine(agent, resources, false).await?;
        } else if let Agent::Llm(llm) = agent {
            for tool in &llm.tools {
                if let ToolKind::Python(path) = &tool.kind {
                    self.describe_tool(resources, path).await?;
                }
            }
        }
        Ok(())
    }

    async fn examine(&self, agent: &Agent, resources: &Resources, ask_health: bool) -> Result<String, Failure> {
        let (site, settings) = (resources.python_site()?, settings_of(agent));
        patiently(async {
            let mut lease = self.lend(site, settings, resources.config.python_workers + PLACES_FOR_CHECKS).await?;
            lease.serve(None);
            let target = load(&mut lease, site, settings).await?;
            let mut health = String::new();
            if ask_health {
                let outcome = lease.ask(&Request::Health { target: &target, config: &settings.config }).await?;
                health = read(&outcome.map_err(|raised| failure_of(&raised, FailureKind::Exception, site))?)?;
            }
            lease.give_back(resources.config.python_idle);
            Ok(health)
        })
        .await
    }

    async fn lend(&self, site: &Site, settings: &PythonSettings, limit: usize) -> Result<Lease, Failure> {
        self.pool.lend(site, |target| *target.uri.as_ref().unwrap_or(&target.path) == settings.target, limit).await
    }
}

async fn patiently<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = |_| Failure::new(FailureKind::Timeout, format!("Python gave no answer within {IMPORT_PATIENCE:?}"));
    tokio::time::timeout(IMPORT_PATIENCE, work).await.map_err(late)?
}

/// A handler cannot report progress until it has been imported, which may take seconds.
pub(in crate::adapters) async fn while_beating<T>(call: &Call, work: impl Future<Output = T>) -> T {
    let Some(period) = call.request.node.heartbeat else { return work.await };
    let mut work = std::pin::pin!(work);
    for _ in 0..2 * IMPORT_PATIENCE.as_micros() / period.as_micros() {
        let outcome = tokio::time::timeout(period / 2, &mut work).await;
        call.host.reporter.progress();
        if let Ok(value) = outcome {
            return value;
        }
    }
    work.await
}

async fn plugins_of<'a>(worker: &'a mut Worker, site: &Site) -> Result<&'a [Plugin], Failure> {
    if worker.plugins.is_none() {
        let listed =
            worker.ask(&Request::Plugins {}).await?.map_err(|raised| failure_of(&raised, FailureKind::Config, site));
        worker.plugins = Some(registry::with_bundled(read(&listed?)?));
    }
    Ok(worker.plugins.as_deref().unwrap_or_default())
}

/// Finds what serves a node, and has the worker import it unless it already has.
async fn load(worker: &mut Lease, site: &Site, settings: &PythonSettings) -> Result<Target, Failure> {
    let uri = Some(settings.target.clone());
    let target = match &settings.entry {
        PythonEntry::Handler => Target { path: settings.target.clone(), uri: None },
        PythonEntry::Inline(class) => Target { path: class.clone(), uri },
        PythonEntry::Installed => {
            Target { path: plugin_for(&settings.scheme, plugins_of(worker, site).await?, site)?.path.clone(), uri }
        }
    };
    import(worker, site, &target).await?.map_err(|raised| {
        let Failure { kind, message } = failure_of(&raised, FailureKind::Config, site);
        Failure::new(kind, format!("cannot load it with {}: {message}", site.interpreter.display()))
    })?;
    Ok(target)
}

/// Has the worker import a target, free of all that another run has left. A framework's object gathers state as it
/// runs, so it is made anew for every call.
async fn import(worker: &mut Lease, site: &Site, target: &Target) -> Result<Result<(), Raised>, Failure> {
    let has_served_another_run = worker.used_by.is_some_and(|run| run != site.run);
    if has_served_another_run || registry::is_framework(target) && worker.called.contains(target) {
        if matches!(worker.ask(&Request::Reset {}).await, Ok(Ok(done)) if done.raw() == "true") {
            worker.note_reset();
        } else {
            worker.replace_worker(site)?;
        }
    }
    if worker.loaded.contains(target) {
        return Ok(Ok(()));
    }
    let mut outcome = worker.ask(&Request::Load { target }).await;
    // Some modules can be imported only once in a process.
    if worker.was_reset && !matches!(outcome, Ok(Ok(_))) {
        worker.replace_worker(site)?;
        outcome = worker.ask(&Request::Load { target }).await;
    }
    if let Err(raised) = outcome? {
        return Ok(Err(raised));
    }
    worker.loaded.insert(target.clone());
    Ok(Ok(()))
}

fn config_for(call: &Call, target: &Target) -> Json {
    let (own, mut added) = (&settings_of(&call.request.node.agent).config, Vec::new());
    if let Some(root) = &call.workspace {
        added.push(("_workspace_root".to_owned(), Json::of(&root.to_string_lossy())));
    }
    // A framework gets no `system_prompt`, so an artifact that may stand only there has not been passed yet.
    if registry::is_framework(target) && call.request.system_prompt.is_none() {
        let placed = call.request.artifacts.iter().filter(|artifact| artifact.is_placed);
        added.push(("_placed_artifacts".to_owned(), Json::of(&Vec::from_iter(placed.map(|it| it.id.to_string())))));
    }
    if added.is_empty() {
        return own.clone();
    }
    let mut config: indexmap::IndexMap<String, Json> = serde_json::from_str(own.raw()).unwrap_or_default();
    config.extend(added);
    Json::of(&config)
}

fn request_for<'a>(attempt: &'a AttemptRequest, run_id: &'a str, target: &'a Target, config: &'a Json) -> Request<'a> {
    let node = &attempt.node;
    let backoff = if node.retry.exponential { "exponential" } else { "fixed" };
    let task = Task {
        id: attempt.task_id(),
        run_id,
        node_id: &attempt.id,
        agent: &node.uri,
        system_prompt: attempt.system_prompt.as_deref(),
        inputs: &attempt.inputs,
        input_artifact_refs: attempt.artifacts.iter().map(|artifact| artifact.id.to_string()).collect(),
        attempt: attempt.number,
        retry_policy: json!({"max_retries": node.retry.attempts, "backoff": backoff}),
        deadline_ms: node.deadline.map(|deadline| deadline.as_millis()),
        config,
    };
    let artifacts = attempt.artifacts.iter().map(|artifact| SentArtifact {
        id: artifact.id.to_string(),
        run_id,
        r#type: &artifact.kind,
        content: &artifact.content,
        status: if artifact.partial { "partial" } else { "complete" },
        metadata: artifact.metadata.as_ref(),
        lineage: Lineage { produced_by: &artifact.producer },
    });
    Request::Call { target, task: Box::new(task), artifacts: artifacts.collect(), trace_id: attempt.run.trace_id() }
}

fn read<T: DeserializeOwned>(returned: &Json) -> Result<T, Failure> {
    serde_json::from_str(returned.raw())
        .map_err(|cause| Failure::new(FailureKind::BadReply, format!("Python returned something unusable: {cause}")))
}

fn failure_of(raised: &Raised, kind: FailureKind, site: &Site) -> Failure {
    if let Some(status) = raised.http_status {
        let message = format!("a request that it made got HTTP {status}: {}", raised.summary);
        return Failure::new(FailureKind::of_http_status(status), message);
    }
    let kind = raised.kind.unwrap_or(kind);
    let (kind, remedy) = match raised.missing_module.as_deref().map(registry::package_of) {
        None => (kind, String::new()),
        Some(Some(package)) => (FailureKind::Config, format!("; install it with `{}`", site.install_command(package))),
        Some(None) => {
            let (folder, install) = (site.folders[0].display(), site.install_command("PACKAGE"));
            (FailureKind::Config, format!("; put it in {folder}, or install it with `{install}`"))
        }
    };
    Failure::new(kind, format!("{}{remedy}\n{}", raised.summary, raised.traceback).trim_end())
}
