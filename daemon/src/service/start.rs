//! Starting a run.

use binex_proto::{self as api, Error, Result};

use super::workflows::{self, Opening, Remainder};
use super::{Service, answers, views};
use crate::model::{RunOptions, RunStatus};
use crate::project::Project;
use crate::runtime::{Draft, Prepared, Runtime};
use crate::workflow::Purpose;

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
    let opening = Opening { purpose: Purpose::Run, needs_plugins: true };
    let (mut scope, Remainder { warnings, snapshot, variables, path }) =
        workflows::open(runtime, (!hello).then_some(&path), &caller, &vars, opening)?.into_scope()?;
    if scope.workflow.has_python() {
        scope.python_site().map_err(|failure| Error::invalid(failure.message))?;
    }
    scope.options = RunOptions {
        stream,
        no_fallback: no_fallback || scope.env.setting("BINEX_NO_FALLBACK").is_some(),
        answers: answers::scripted(&scope.workflow, answers)?,
        started_by: answers::answerer(&scope.env.0, "script"),
    };
    let project = scope.project.clone();
    let is_same_folder = caller.cwd.is_empty() || project.folder.as_os_str() == caller.cwd.as_str();
    let started_from = if is_same_folder { project.root.clone() } else { workflows::project_around(&caller.cwd).root };
    Ok((runtime.prepare(Draft { scope, snapshot, variables, vars, path, started_from })?, project, warnings))
}
