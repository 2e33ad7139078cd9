//! What `binex doctor` finds in the daemon and in the caller's project.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use binex_proto::{self as api, Check, ErrorKind, Home, Result};

use crate::adapters::{Adapters, Health};
use crate::blocking::blocking;
use crate::model::{Provider, RunStatus};
use crate::project::{Environment, Variables};
use crate::python_site::Site;
use crate::runtime::{LoadFor, LoadRequest, RunReader, Runtime, ValidWorkflow, WorkflowLoader, project_around};
use crate::secrets::has_secret_name;
use crate::service::gateway::ProjectGateways;
use crate::service::lookup::find_run;
use crate::service::schedules::Schedules;
use crate::service::workflows::Workflows;
use crate::workflow::Agent;

const LOW_DISK_BYTES: u64 = 200 << 20;
const MAX_WORKFLOWS: usize = 50;

pub(crate) struct Doctor {
    reader: RunReader,
    loader: WorkflowLoader,
    adapters: Arc<Adapters>,
    home: PathBuf,
    workflows: Workflows,
    schedules: Schedules,
    gateways: ProjectGateways,
}

impl Doctor {
    pub(in crate::service) fn new(
        runtime: &Runtime,
        home: &Home,
        workflows: Workflows,
        schedules: Schedules,
        gateways: ProjectGateways,
    ) -> Self {
        Self {
            reader: runtime.reader.clone(),
            loader: runtime.loader.clone(),
            adapters: runtime.adapters.clone(),
            home: home.path().to_owned(),
            workflows,
            schedules,
            gateways,
        }
    }

    pub(crate) async fn check_up(&self, caller: api::Caller) -> Result<api::Checkup> {
        let reader = self.reader.clone();
        let home = self.home.clone();
        let store = blocking(move || check_store(&reader, &home)).await;
        let mut checks = vec![
            store.unwrap_or_else(|error| Check::warning("store", error.message, "`binex restore` a backup")).required(),
        ];
        match self.read_settings(caller.clone()).await {
            Ok((env, warnings)) => {
                if warnings.is_empty() {
                    checks.push(Check::ok("settings", "config.yaml and .env can be read").required());
                }
                for api::Diagnostic { file, line, message, hint, .. } in warnings {
                    checks.push(Check::warning(
                        "settings",
                        format!("{file}:{line}: {message}"),
                        hint.unwrap_or_default(),
                    ));
                }
                checks.extend([
                    self.check_python(&caller, &env).await,
                    self.check_keys(&caller, &env).await?,
                    self.check_gateway(&caller).await,
                ]);
            }
            Err(error) => checks.push(
                Check::warning("settings", error.message, error.hint.unwrap_or("correct that line".into())).required(),
            ),
        }
        for run in self
            .reader
            .live_runs()
            .iter()
            .filter(|run| run.committed().progress.status == RunStatus::Interrupted)
            .take(10)
        {
            let (id, why) = (run.info().id, run.committed().progress.reason.unwrap_or_default());
            checks.push(Check::warning(
                "runs",
                format!("{id} is interrupted: {why}"),
                format!("`binex resume {id}`, or `binex cancel {id}`"),
            ));
        }
        for schedule in self.schedules.list_schedules(Default::default()).await?.schedules {
            checks.push(self.check_schedule(schedule)?);
        }
        Ok(api::Checkup { checks })
    }

    /// The caller's environment and the warnings about it. Fails if `config.yaml` or a `.env` cannot be read.
    async fn read_settings(&self, caller: api::Caller) -> Result<(Environment, Vec<api::Diagnostic>)> {
        let loader = self.loader.clone();
        blocking(move || {
            loader.config().current()?;
            loader.environments().assemble_with_warnings(&project_around(&caller.cwd), &caller.env)
        })
        .await
    }

    /// A schedule that has stopped is an error, unless it waits for an answer that its workflow asks for.
    fn check_schedule(&self, schedule: api::ScheduledWorkflow) -> Result<Check> {
        let api::ScheduledWorkflow { path, problem, skipped_ticks, blocked_by, .. } = schedule;
        if let Some(run) = blocked_by {
            let id = find_run(&self.reader, &api::RunRef { run: run.clone(), caller: None })?;
            let status = self.reader.committed(id)?.progress.status;
            let detail = format!("{path} has skipped {skipped_ticks} ticks, and skips all while {run} is");
            if status == RunStatus::Interrupted {
                let remedy = format!("`binex resume {run}`, or `binex cancel {run}`");
                return Ok(Check::warning("schedule", format!("{detail} interrupted"), remedy).required());
            }
            if problem.is_none() {
                let remedy = format!("`binex attach {run}` to answer it, or `binex cancel {run}`");
                return Ok(Check::warning("schedule", format!("{detail} waiting"), remedy));
            }
        }
        Ok(match (problem, skipped_ticks) {
            (Some(problem), _) => Check::warning(
                "schedule",
                format!("{path}: {problem}"),
                "mend that before its next tick, or `binex scheduler remove` it",
            )
            .required(),
            (None, 0) => Check::ok("schedule", path),
            (None, count) => Check::warning(
                "schedule",
                format!("{path} has skipped {count} ticks, since its last run had not ended"),
                "schedule it less often, if its runs take longer than the time between ticks",
            ),
        })
    }

    async fn check_python(&self, caller: &api::Caller, env: &Environment) -> Check {
        let loader = self.loader.clone();
        let cwd = caller.cwd.clone();
        let env = env.clone();
        let (site, config) =
            blocking(move || (Site::of(&project_around(&cwd), &env), loader.config().last_good())).await;
        let started = async {
            let site = site?;
            self.adapters.python.plugins(&site, &config).await.map(|_| site.interpreter)
        };
        match started.await {
            Ok(interpreter) => Check::ok("python", interpreter.to_string_lossy()),
            Err(failure) => Check::warning(
                "python",
                failure.message,
                "Python nodes need Python 3.10 or later: make a .venv, or set BINEX_PYTHON",
            ),
        }
    }

    /// No model is called.
    async fn check_keys(&self, caller: &api::Caller, env: &Environment) -> Result<Check> {
        let mut missing = BTreeSet::new();
        for entry in self.workflows.list_workflows(caller.clone()).await?.local.into_iter().take(MAX_WORKFLOWS) {
            let Ok(ValidWorkflow { workflow, resources, .. }) = self.load(entry.path, caller.clone()).await else {
                continue;
            };
            for node in workflow.nodes.iter().filter(|node| matches!(node.agent, Agent::Llm(_))) {
                if let Some(adapter) = self.adapters.of(&node.agent)
                    && let Health::Down(why) = adapter.health(&node.agent, &resources).await
                {
                    missing.insert(resources.quote(&format!("{}: {why}", node.uri)));
                }
            }
        }
        let set: BTreeSet<_> =
            Provider::all_variables().filter(|name| has_secret_name(name) && env.setting(name).is_some()).collect();
        Ok(match (missing.is_empty(), set.is_empty()) {
            (false, _) => {
                Check::warning("keys", Vec::from_iter(missing).join("\n"), "put the keys in the project's .env")
            }
            (true, true) => Check::ok("keys", "none is set, and no workflow here needs one"),
            (true, false) => Check::ok("keys", Vec::from_iter(set).join(", ")),
        })
    }

    /// Loads a workflow without looking for its plugins, which would start Python.
    async fn load(&self, path: String, caller: api::Caller) -> Result<ValidWorkflow> {
        let loader = self.loader.clone();
        blocking(move || {
            loader.load(LoadRequest::of_path(&path, LoadFor::PluginCheck, &caller, &Variables::new()))?.into_valid()
        })
        .await
    }

    async fn check_gateway(&self, caller: &api::Caller) -> Check {
        match self
            .gateways
            .get_gateway(api::GatewayRequest { caller: Some(caller.clone()), ..Default::default() })
            .await
        {
            Ok(found) if found.agents_alive == found.agents_total => {
                Check::ok("gateway", format!("all {} agents are alive", found.agents_total))
            }
            Ok(found) => Check::warning(
                "gateway",
                format!("{} of {} agents are alive", found.agents_alive, found.agents_total),
                "`binex gateway agents` says what is wrong with each",
            ),
            Err(error) if error.kind() == ErrorKind::NotFound => Check::ok("gateway", "this project has none"),
            Err(error) => Check::warning("gateway", error.message, "correct gateway.yaml"),
        }
    }
}

fn check_store(reader: &RunReader, home: &Path) -> Result<Check> {
    reader.store().runs(None).take(20).try_for_each(|id| reader.state(id?).map(drop))?;
    let free = rustix::fs::statvfs(home).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    let detail =
        format!("{} MB of records, and {} MB free on its disk", reader.store().record_bytes()? >> 20, free >> 20);
    Ok(if free < LOW_DISK_BYTES {
        Check::warning("store", detail, "free some space; `binex clean runs` can help")
    } else {
        Check::ok("store", detail)
    })
}
