//! Runs a Python node, a Python tool or a check of either, on a worker from the pool.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use serde::de::IgnoredAny;

use super::abandoned::AbandonedWorkers;
use super::call_request::{config_for, request_for};
use super::failures::returned_value;
use super::frames::{Outcome, Raised, Request, Target};
use super::interrupts::question_of;
use super::loading::{Import, import, load_target, plugins_of};
use super::pool::{Lease, Pool};
use super::registry::Plugin;
use super::slow_imports::{with_heartbeats, with_import_timeout};
use crate::adapters::recorder::{Recorder, Session};
use crate::adapters::{Adapter, Call, Health, Reply, Resources, ThreadEnd};
use crate::config::Config;
use crate::model::{Failure, FailureKind, Json, Output};
use crate::python_site::Site;
use crate::workflow::{Agent, PythonSettings, ToolKind};

pub(crate) struct PythonAdapter {
    pool: Arc<Pool>,
    recorder: Arc<Recorder>,
    abandoned: AbandonedWorkers,
}

#[async_trait]
impl Adapter for PythonAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let resources = &call.host.resources;
        let settings = settings_of(&call.request.node.agent);
        let site = resources.python_site()?;
        let mut lease = self.lend_for_node(site, settings, resources.config.python_workers).await?;
        let session = self.recorder.open(call, None).await?;
        lease.attach(Some(session.shared()));

        let mut guard = self.abandoned.guard(lease, call);
        let outcome = load_and_call(guard.lease(), call, site, settings).await;
        let mut lease = guard.into_lease();
        session.settle().await?;
        // After a refusal, a failed import or a crash the worker's state is unknown, so it is not given back.
        let outcome = outcome?;
        let adopted_blobs = lease.take_adopted_blobs();
        lease.give_back(resources.config.python_idle);

        if let Outcome::Raised(Raised { interrupt: Some(interrupt), .. }) = &outcome {
            return Ok(Reply::Ask(question_of(interrupt, &call.host).await?));
        }
        let outputs: Vec<Output<Json>> = returned_value(outcome, FailureKind::Exception, site)?;
        session.require_changes_made(call.request.node.agent.takes_prompt())?;
        adopted_blobs.adopt_returned(&outputs, &*call.host.content).await?;
        Ok(Reply::Outputs(outputs))
    }

    async fn end_thread(&self, call: &Call, end: ThreadEnd) -> Result<(), Failure> {
        let additions = match end {
            ThreadEnd::State(state) => return call.host.threads.save(&state).await,
            ThreadEnd::Additions(additions) => additions,
        };
        // Only Python can write to the graph's own checkpointer.
        let resources = &call.host.resources;
        let (settings, site) = (settings_of(&call.request.node.agent), resources.python_site()?);
        let mut lease = self.lend_for_node(site, settings, resources.config.python_workers).await?;
        lease.attach(None);
        let target = with_heartbeats(call, load_target(&mut lease, site, settings)).await?;
        let config = Json::of(&BTreeMap::from([("_add_to_thread", additions)]));
        let outcome = lease.ask(&request_for(&call.request, &call.request.run.to_string(), &target, &config)).await?;
        lease.give_back(resources.config.python_idle);
        returned_value::<IgnoredAny>(outcome, FailureKind::Exception, site)?;
        Ok(())
    }

    async fn cancel(&self, call: &Call) {
        self.abandoned.stop_worker_of(call).await;
    }

    async fn health(&self, agent: &Agent, resources: &Resources) -> Health {
        let state = match self.ask_health(settings_of(agent), resources).await {
            Ok(state) => state,
            Err(failure) => return Health::Down(failure.message),
        };
        match state.as_str() {
            "alive" => Health::Alive,
            "slow" | "degraded" => Health::Degraded(format!("its adapter says it is {state}")),
            _ => Health::Down(format!("its adapter says it is {state}")),
        }
    }
}

impl PythonAdapter {
    pub(in crate::adapters) fn new(home: &Path, recorder: Arc<Recorder>) -> Self {
        Self { pool: Pool::new(home.join("blobs"), recorder.clone()), recorder, abandoned: AbandonedWorkers::default() }
    }

    pub(crate) async fn plugins(&self, site: &Site, config: &Config) -> Result<Vec<Plugin>, Failure> {
        with_import_timeout(async {
            let mut lease = self.pool.lend(site, |_| true, worker_limit_for_checks(config)).await?;
            lease.attach(None);
            let plugins = plugins_of(&mut lease, site).await?.to_vec();
            lease.give_back(config.python_idle);
            Ok(plugins)
        })
        .await
    }

    /// Describes a Python function in OpenAI's form for a tool.
    pub(in crate::adapters) async fn describe_tool(
        &self,
        resources: &Resources,
        path: &str,
    ) -> Result<serde_json::Value, Failure> {
        let site = resources.python_site()?;
        let request = Request::DescribeTool { path };
        let outcome = with_import_timeout(self.ask_tool(resources, None, path, &request)).await?;
        returned_value(outcome, FailureKind::Config, site)
    }

    /// The inner error is text for the model to read, and the outer one fails the node. `place` tells this call from the
    /// node's other calls of tools.
    pub(in crate::adapters) async fn call_tool(
        &self,
        call: &Call,
        place: String,
        path: &str,
        arguments: &Json,
    ) -> Result<Result<String, String>, Failure> {
        let session = self.recorder.open(call, Some(place)).await?;
        let request = Request::CallTool { path, arguments };
        let outcome = self.ask_tool(&call.host.resources, Some(session.shared()), path, &request).await;
        session.settle().await?;
        session.require_changes_made(false)?;
        Ok(match outcome {
            Ok(Outcome::Returned(value)) => Ok(value.text().into_owned()),
            Ok(Outcome::Raised(raised)) => Err(raised.summary),
            Err(failure) => Err(failure.message),
        })
    }

    /// Imports the tool at `path`, and sends a request about it.
    async fn ask_tool(
        &self,
        resources: &Resources,
        session: Option<&Arc<Session>>,
        path: &str,
        request: &Request<'_>,
    ) -> Result<Outcome, Failure> {
        let site = resources.python_site()?;
        let target = Target { path: path.to_owned(), uri: None };
        let mut lease = self.pool.lend(site, |loaded| loaded.path == path, resources.config.python_workers).await?;
        lease.attach(session);
        if let Import::Raised(raised) = import(&mut lease, site, &target).await? {
            // After a failed import the worker's state is unknown, so it is not given back.
            return Ok(Outcome::Raised(raised));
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
        if let Agent::Python(settings) = agent {
            self.check_import(settings, resources).await?;
        } else if let Agent::Llm(llm) = agent {
            for tool in &llm.tools {
                if let ToolKind::Python(path) = &tool.kind {
                    self.describe_tool(resources, path).await?;
                }
            }
        }
        Ok(())
    }

    async fn check_import(&self, settings: &PythonSettings, resources: &Resources) -> Result<(), Failure> {
        let site = resources.python_site()?;
        with_import_timeout(async {
            let (lease, _) = self.load_for_check(site, settings, &resources.config).await?;
            lease.give_back(resources.config.python_idle);
            Ok(())
        })
        .await
    }

    /// What a node's plugin says of its own health. A handler is always `alive`.
    async fn ask_health(&self, settings: &PythonSettings, resources: &Resources) -> Result<String, Failure> {
        let site = resources.python_site()?;
        with_import_timeout(async {
            let (mut lease, target) = self.load_for_check(site, settings, &resources.config).await?;
            let outcome = lease.ask(&Request::Health { target: &target, config: &settings.config }).await?;
            let state = returned_value(outcome, FailureKind::Exception, site)?;
            lease.give_back(resources.config.python_idle);
            Ok(state)
        })
        .await
    }

    /// Leases a worker outside any attempt, and has it import a node's target.
    async fn load_for_check(
        &self,
        site: &Site,
        settings: &PythonSettings,
        config: &Config,
    ) -> Result<(Lease, Target), Failure> {
        let mut lease = self.lend_for_node(site, settings, worker_limit_for_checks(config)).await?;
        lease.attach(None);
        let target = load_target(&mut lease, site, settings).await?;
        Ok((lease, target))
    }

    async fn lend_for_node(&self, site: &Site, settings: &PythonSettings, limit: usize) -> Result<Lease, Failure> {
        self.pool.lend(site, |loaded| loaded.as_written() == settings.target, limit).await
    }
}

async fn load_and_call(
    lease: &mut Lease,
    call: &Call,
    site: &Site,
    settings: &PythonSettings,
) -> Result<Outcome, Failure> {
    let target = with_heartbeats(call, load_target(lease, site, settings)).await?;
    lease.note_call(site, &target);
    let run_id = call.request.run.to_string();
    let config = config_for(call, settings, &target);
    lease.ask(&request_for(&call.request, &run_id, &target, &config)).await
}

/// A check may use one worker beyond the limit, so that busy nodes cannot keep a workflow from being checked or
/// started.
fn worker_limit_for_checks(config: &Config) -> usize {
    config.python_workers + 1
}

fn settings_of(agent: &Agent) -> &PythonSettings {
    let Agent::Python(settings) = agent else { unreachable!("only Python nodes are given to this adapter") };
    settings
}
