//! Starting a run.

use binex_proto::{self as api, Error, Result};

use super::workflows::{self, Opening, Remainder};
use super::{Service, answers, views};
use crate::adapters::GATEWAY_KEY;
use crate::model::{Answerer, RunOptions, RunStatus};
use crate::project::Project;
use crate::runtime::{Draft, LiveRun, Prepared, Runtime};
use crate::workflow::Purpose;

/// What a run gets from a caller that is not a client.
#[derive(Default)]
pub(super) struct Extras {
    pub(super) started_by: Option<Answerer>,
    pub(super) context: Option<String>,
}

impl Service {
    /// Returns the run, and the warnings about its workflow.
    pub(super) async fn launch(
        &self,
        request: api::StartRunRequest,
        extras: Extras,
    ) -> Result<(LiveRun, Vec<api::Diagnostic>)> {
        let (mut prepared, project, warnings) =
            self.runtime.blocking(|runtime| prepare(runtime, request, extras)).await?;
        prepared.info.git = self.git.state_of(&project).await;
        Ok((self.runtime.start(prepared).await?, warnings))
    }

    pub(crate) async fn start_run(&self, request: api::StartRunRequest) -> Result<api::StartedRun> {
        let wait = request.wait;
        let (run, warnings) = self.launch(request, Extras::default()).await?;
        let committed = run.wait_until(|committed| !wait || committed.progress.status != RunStatus::Running).await?;
        let run = match committed.progress.open_questions {
            0 => views::run(run.info(), &committed.progress),
            _ => self.describe(run.info().id).await?,
        };
        Ok(api::StartedRun { run: Some(run), warnings })
    }
}

fn prepare(
    runtime: &Runtime,
    request: api::StartRunRequest,
    extras: Extras,
) -> Result<(Prepared, Project, Vec<api::Diagnostic>)> {
    let api::StartRunRequest { path, vars, cwd, answers, env, stream, no_fallback, hello, gateway: external, wait: _ } =
        request;
    let caller = api::Caller { cwd, env };
    let opening = Opening { purpose: Purpose::Run, needs_plugins: true, external_gateway: external.is_some() };
    let (mut scope, Remainder { warnings, mut snapshot, mut variables, path, gateway, .. }) =
        workflows::open(runtime, (!hello).then_some(&path), &caller, &vars, opening)?.into_scope()?;
    if scope.workflow.has_python() {
        scope.python_site().map_err(|failure| Error::invalid(failure.message))?;
    }
    if let Some(file) = gateway {
        runtime.attach_gateway(&mut scope, &file)?;
        variables.extend(file.variables);
        snapshot.gateway = Some((file.config.path.clone(), file.text));
    }
    variables.extend(external.as_ref().map(|_| GATEWAY_KEY.to_owned()));
    scope.options = RunOptions {
        gateway: external.as_deref().map(super::gateway::gateway_url).transpose()?,
        a2a_context: extras.context,
        stream,
        no_fallback: no_fallback || scope.env.setting("BINEX_NO_FALLBACK").is_some(),
        answers: answers::scripted(&scope.workflow, answers)?,
        started_by: extras.started_by.unwrap_or_else(|| answers::answerer(&scope.env.0, "script")),
    };
    let project = scope.project.clone();
    let is_same_folder = caller.cwd.is_empty() || project.folder.as_os_str() == caller.cwd.as_str();
    let started_from = if is_same_folder { project.root.clone() } else { workflows::project_around(&caller.cwd).root };
    Ok((runtime.prepare(Draft { scope, snapshot, variables, vars, path, started_from })?, project, warnings))
}
