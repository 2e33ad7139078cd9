//! What `binex doctor` finds in the daemon and in the caller's project.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use binex_proto::{self as api, Check, ErrorKind, Home, Result};

use crate::adapters::{Adapters, Health};
use crate::blocking::blocking;
use crate::model::{Failure, Provider, RunStatus};
use crate::project::{Environment, Variables};
use crate::python_site::Site;
use crate::runtime::{LoadFor, LoadRequest, RunReader, Runtime, ValidWorkflow, WorkflowLoader, project_around};
use crate::secrets::has_secret_name;
use crate::service::gateway::ProjectGateways;
use crate::service::lookup::find_by_id;
use crate::service::schedules::Schedules;
use crate::service::workflows::Workflows;
use crate::workflow::Agent;

const MEGABYTE: u64 = 1 << 20;
const LOW_DISK_BYTES: u64 = 200 * MEGABYTE;
const MAX_WORKFLOWS: usize = 50;
const MAX_INTERRUPTED_RUNS: usize = 10;
/// How many of the newest runs are read to see that the store is sound.
const RUNS_TO_READ: usize = 20;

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
        let mut checks = vec![self.check_store().await];
        match self.read_settings(caller.clone()).await {
            Ok((env, warnings)) => {
                checks.extend(checks_of_settings(warnings));
                checks.push(self.check_python(&caller, &env).await);
                checks.push(self.check_keys(&caller, &env).await?);
                checks.push(self.check_gateway(&caller).await);
            }
            Err(error) => {
                let remedy = error.hint.unwrap_or("correct that line".into());
                checks.push(Check::warning("settings", error.message, remedy).required());
            }
        }
        checks.extend(self.check_interrupted_runs());
        for schedule in self.schedules.list_schedules(api::ScheduleRequest::default()).await?.schedules {
            checks.push(self.check_schedule(schedule)?);
        }
        Ok(api::Checkup { checks })
    }

    async fn check_store(&self) -> Check {
        let reader = self.reader.clone();
        let home = self.home.clone();
        let check = match blocking(move || inspect_store(&reader, &home)).await {
            Ok(check) => check,
            Err(error) => Check::warning("store", error.message, "`binex restore` a backup"),
        };
        check.required()
    }

    fn check_interrupted_runs(&self) -> Vec<Check> {
        let mut checks = Vec::new();
        let interrupted = self.reader.store().unfinished_runs(|_, status| status == RunStatus::Interrupted);
        for id in interrupted.take(MAX_INTERRUPTED_RUNS).map(|run| run.id) {
            let reason = self.reader.committed(id).ok().and_then(|committed| committed.progress.reason);
            let detail = format!("{id} is interrupted: {}", reason.unwrap_or_default());
            checks.push(Check::warning("runs", detail, format!("`binex resume {id}`, or `binex cancel {id}`")));
        }
        checks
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
            let id = find_by_id(&self.reader, &run)?;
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
        if let Some(problem) = problem {
            let remedy = "mend that before its next tick, or `binex scheduler remove` it";
            return Ok(Check::warning("schedule", format!("{path}: {problem}"), remedy).required());
        }
        if skipped_ticks > 0 {
            let detail = format!("{path} has skipped {skipped_ticks} ticks, since its last run had not ended");
            let remedy = "schedule it less often, if its runs take longer than the time between ticks";
            return Ok(Check::warning("schedule", detail, remedy));
        }
        Ok(Check::ok("schedule", path))
    }

    async fn check_python(&self, caller: &api::Caller, env: &Environment) -> Check {
        match self.start_python(caller, env).await {
            Ok(site) => Check::ok("python", site.interpreter.to_string_lossy()),
            Err(failure) => Check::warning(
                "python",
                failure.message,
                "Python nodes need Python 3.10 or later: make a .venv, or set BINEX_PYTHON",
            ),
        }
    }

    /// Finds the project's interpreter, and shows that it works by having it list its plugins.
    async fn start_python(&self, caller: &api::Caller, env: &Environment) -> Result<Site, Failure> {
        let loader = self.loader.clone();
        let cwd = caller.cwd.clone();
        let env = env.clone();
        let (site, config) = blocking(move || {
            let site = Site::of(&project_around(&cwd), &env);
            (site, loader.config().last_good())
        })
        .await;
        let site = site?;
        self.adapters.python.plugins(&site, &config).await?;
        Ok(site)
    }

    async fn check_keys(&self, caller: &api::Caller, env: &Environment) -> Result<Check> {
        let missing = self.missing_keys(caller).await?;
        if !missing.is_empty() {
            return Ok(Check::warning(
                "keys",
                Vec::from_iter(missing).join("\n"),
                "put the keys in the project's .env",
            ));
        }
        let present: BTreeSet<_> =
            Provider::all_variables().filter(|name| has_secret_name(name) && env.setting(name).is_some()).collect();
        if present.is_empty() {
            return Ok(Check::ok("keys", "none is set, and no workflow here needs one"));
        }
        Ok(Check::ok("keys", Vec::from_iter(present).join(", ")))
    }

    /// A line for each model of the project's workflows that cannot be called, with the reason. No model is called.
    async fn missing_keys(&self, caller: &api::Caller) -> Result<BTreeSet<String>> {
        let listed = self.workflows.list_workflows(caller.clone()).await?;
        let mut missing = BTreeSet::new();
        for entry in listed.local.into_iter().take(MAX_WORKFLOWS) {
            let Ok(ValidWorkflow { workflow, resources, .. }) = self.load(entry.path, caller.clone()).await else {
                continue;
            };
            for node in &workflow.nodes {
                if matches!(node.agent, Agent::Llm(_))
                    && let Some(adapter) = self.adapters.of(&node.agent)
                    && let Health::Down(reason) = adapter.health(&node.agent, &resources).await
                {
                    missing.insert(resources.quote(&format!("{}: {reason}", node.uri)));
                }
            }
        }
        Ok(missing)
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
        let request = api::GatewayRequest { caller: Some(caller.clone()), ..api::GatewayRequest::default() };
        match self.gateways.get_gateway(request).await {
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

fn checks_of_settings(warnings: Vec<api::Diagnostic>) -> Vec<Check> {
    if warnings.is_empty() {
        return vec![Check::ok("settings", "config.yaml and .env can be read").required()];
    }
    let mut checks = Vec::new();
    for api::Diagnostic { file, line, message, hint, .. } in warnings {
        checks.push(Check::warning("settings", format!("{file}:{line}: {message}"), hint.unwrap_or_default()));
    }
    checks
}

/// Reads the newest runs, and measures the store and the free space on its disk. This blocks.
fn inspect_store(reader: &RunReader, home: &Path) -> Result<Check> {
    const DAMAGE_REMEDY: &str = "`binex restore` a backup, or remove the damaged runs with `binex clean runs`";
    if let Some(file) = reader.store().damaged_files().first() {
        return Ok(Check::warning("store", format!("{} is damaged", file.display()), DAMAGE_REMEDY));
    }
    for run in reader.store().runs(|_, _| true).take(RUNS_TO_READ) {
        match reader.store().state(run.id, run.end) {
            Ok(_) => {}
            Err(error) if error.is_damage() => return Ok(Check::warning("store", error.to_string(), DAMAGE_REMEDY)),
            Err(error) => return Err(error.into()),
        }
    }
    let free_bytes = rustix::fs::statvfs(home).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    let record_bytes = reader.store().record_bytes()?;
    let detail =
        format!("{} MB of records, and {} MB free on its disk", record_bytes / MEGABYTE, free_bytes / MEGABYTE);
    if free_bytes < LOW_DISK_BYTES {
        return Ok(Check::warning("store", detail, "free some space; `binex clean runs` can help"));
    }
    Ok(Check::ok("store", detail))
}
