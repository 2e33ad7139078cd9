//! Starting a run.

use std::sync::Arc;

use binex_proto::{self as api, Result};

use super::workflows::{self, Opened};
use super::{Service, answers, views};
use crate::adapters::Scope;
use crate::document;
use crate::model::{RunOptions, RunStatus};
use crate::project::Project;
use crate::runtime::{Draft, Prepared, Runtime};
use crate::workflow::{Loaded, Purpose};

impl Service {
    pub(crate) async fn start_run(&self, request: api::StartRunRequest) -> Result<api::StartedRun> {
        let wait = request.wait;
        let (mut prepared, project, warnings) = self.runtime.blocking(|runtime| prepare(runtime, request)).await?;
        prepared.info.git = self.git.state_of(&project).await;
        let run = self.runtime.start(prepared).await?;
        let committed = run.wait_until(|committed| !wait || committed.progress.status != RunStatus::Running).await?;
        let run = match committed.progress.open_questions {
            0 => views::run(run.info(), &committed.progress),
            _ => self.describe(run.info().id).await?,
        };
        Ok(api::StartedRun { run: Some(run), warnings })
    }
}

fn prepare(runtime: &Runtime, request: api::StartRunRequest) -> Result<(Prepared, Project, Vec<api::Diagnostic>)> {
    let api::StartRunRequest { path, vars, cwd, answers, env, stream, no_fallback, hello, wait: _ } = request;
    let caller = api::Caller { cwd, env };
    let Opened { loaded, path: resolved, project, env, config } =
        workflows::open(runtime, (!hello).then_some(&path), &caller, &vars, Purpose::Run)?;
    let Loaded { workflow, diagnostics, snapshot, variables, secrets } = loaded;
    let Some(workflow) = workflow else { return Err(document::refusal(&path, diagnostics)) };

    let options = RunOptions {
        stream,
        no_fallback: no_fallback || env.setting("BINEX_NO_FALLBACK").is_some(),
        answers: answers::scripted(&workflow, answers)?,
        started_by: answers::answerer(&env.0, "script"),
    };
    let is_same_folder = caller.cwd.is_empty() || project.folder.as_os_str() == caller.cwd.as_str();
    let started_from = if is_same_folder { project.root.clone() } else { workflows::project_around(&caller.cwd).root };
    let scope = Scope { workflow: Arc::new(workflow), env, secrets, config, options };
    let draft = Draft { scope, snapshot, variables, vars, path: resolved, project: project.clone(), started_from };
    Ok((runtime.prepare(draft)?, project, diagnostics))
}
