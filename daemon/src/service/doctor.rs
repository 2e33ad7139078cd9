//! What `binex doctor` finds in the daemon and in the caller's project.

use std::collections::BTreeSet;

use binex_proto::{self as api, Check, ErrorKind, Result};

use super::Service;
use super::runs::load;
use super::workflows::{self, Opening, project_around};
use crate::adapters::{Health, Site};
use crate::model::{Provider, RunStatus};
use crate::project::{Environment, Variables};
use crate::runtime::Runtime;
use crate::secrets::has_secret_name;
use crate::workflow::{Agent, Purpose};

const LOW_DISK_BYTES: u64 = 200 << 20;
const MAX_WORKFLOWS: usize = 50;

impl Service {
    pub(crate) async fn check_up(&self, caller: api::Caller) -> Result<api::Checkup> {
        let store = self.runtime.blocking(check_store).await;
        let mut checks = vec![
            store.unwrap_or_else(|error| Check::warning("store", error.message, "`binex restore` a backup")).required(),
        ];
        let env =
            self.runtime.config.current().and_then(|_| {
                self.runtime.environments.assemble_with_warnings(&project_around(&caller.cwd), &caller.env)
            });
        match env {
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
            .runtime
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
        for schedule in self.list_schedules(Default::default()).await?.schedules {
            checks.push(self.check_schedule(schedule).await?);
        }
        Ok(api::Checkup { checks })
    }

    /// A schedule that has stopped is an error, unless it waits for an answer that its workflow asks for.
    async fn check_schedule(&self, schedule: api::ScheduledWorkflow) -> Result<Check> {
        let api::ScheduledWorkflow { path, problem, skipped_ticks, blocked_by, .. } = schedule;
        if let Some(run) = blocked_by {
            let status = self.get_run(api::RunRef { run: run.clone(), caller: None }).await?.status();
            let detail = format!("{path} has skipped {skipped_ticks} ticks, and skips all while {run} is");
            if status == api::RunStatus::Interrupted {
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
        let started = async {
            let site = Site::of(&project_around(&caller.cwd), env)?;
            self.runtime
                .adapters
                .python
                .plugins(&site, &self.runtime.config.last_good())
                .await
                .map(|_| site.interpreter)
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
        for entry in self.list_workflows(caller.clone()).await?.local.into_iter().take(MAX_WORKFLOWS) {
            let (caller, opening) = (caller.clone(), Opening { needs_plugins: false, ..Opening::new(Purpose::Check) });
            let open = move |runtime: &Runtime| {
                workflows::open(runtime, Some(&entry.path), &caller, &Variables::new(), opening)?.into_scope()
            };
            let Ok((scope, _)) = self.runtime.blocking(open).await else { continue };
            for node in scope.workflow.nodes.iter().filter(|node| matches!(node.agent, Agent::Llm(_))) {
                if let Health::Down(why) = self.runtime.adapters.of(&node.agent).health(&scope, node).await {
                    missing.insert(scope.quote(&format!("{}: {why}", node.uri)));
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

    async fn check_gateway(&self, caller: &api::Caller) -> Check {
        match self.get_gateway(api::GatewayRequest { caller: Some(caller.clone()), ..Default::default() }).await {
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

fn check_store(runtime: &Runtime) -> Result<Check> {
    runtime.store.runs(None).take(20).try_for_each(|id| load(runtime, id?).map(drop))?;
    let free = rustix::fs::statvfs(&runtime.home).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    let detail =
        format!("{} MB of records, and {} MB free on its disk", runtime.store.record_bytes()? >> 20, free >> 20);
    Ok(if free < LOW_DISK_BYTES {
        Check::warning("store", detail, "free some space; `binex clean runs` can help")
    } else {
        Check::ok("store", detail)
    })
}
