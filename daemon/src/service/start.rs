//! Starting a run. Plain runs, replays, evaluations and A2A tasks all come through here.

use std::collections::BTreeMap;

use binex_proto::{self as api, Error, Result};

use super::replay::{self, Forking};
use super::workflows::{self, Opening, Remainder};
use super::{Service, answers, views};
use crate::adapters::GATEWAY_KEY;
use crate::model::{Answer, Answerer, Override, Recording, RunOptions, RunState, RunStatus, Snapshot};
use crate::project::Project;
use crate::runtime::{Draft, LiveRun, Prepared, Runtime};
use crate::workflow::Purpose;

/// What a run may have beyond a plain request.
#[derive(Default)]
pub(super) struct Extras {
    pub(super) started_by: Option<Answerer>,
    pub(super) a2a_context: Option<String>,
    pub(super) parent: Option<Parent>,
    pub(super) overrides: BTreeMap<String, Override>,
    /// The workflow as an earlier run kept it, for a file that is gone.
    pub(super) stored: Option<(Snapshot, Project)>,
    pub(super) inherited_answers: BTreeMap<String, Answer>,
    /// The suite and the case.
    pub(super) eval: Option<(String, String)>,
    /// Whether the variables answer human nodes too, all of which then need an answer.
    pub(super) inputs_answer: bool,
    pub(super) recordings: Option<BTreeMap<String, Recording>>,
}

pub(super) struct Parent {
    pub(super) state: RunState,
    pub(super) forking: Forking,
}

impl Service {
    /// Returns the run, and the warnings about its workflow.
    pub(super) async fn launch(
        &self,
        request: api::StartRunRequest,
        extras: Extras,
    ) -> Result<(LiveRun, Vec<api::Diagnostic>)> {
        let (mut prepared, warnings) = self.runtime.blocking(|runtime| prepare(runtime, request, extras)).await?;
        prepared.info.git = self.git.state_of(&prepared.scope.project).await;
        Ok((self.runtime.start(prepared).await?, warnings))
    }

    pub(crate) async fn start_run(&self, request: api::StartRunRequest) -> Result<api::StartedRun> {
        self.start_with(request, Extras::default()).await
    }

    pub(super) async fn start_with(&self, request: api::StartRunRequest, extras: Extras) -> Result<api::StartedRun> {
        let wait = request.wait;
        let (run, warnings) = self.launch(request, extras).await?;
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
) -> Result<(Prepared, Vec<api::Diagnostic>)> {
    let api::StartRunRequest {
        path,
        vars,
        cwd,
        mut answers,
        env,
        stream,
        no_fallback,
        hello,
        gateway: external,
        wait: _,
    } = request;
    let caller = api::Caller { cwd, env };
    let is_offline = extras.recordings.is_some();
    let opening = Opening {
        external_gateway: external.is_some() || is_offline,
        is_offline,
        overrides: extras.overrides,
        stored: extras.stored,
        ..Opening::new(Purpose::Run)
    };
    let (mut scope, Remainder { warnings, mut snapshot, mut variables, path, gateway, .. }) =
        workflows::open(runtime, (!hello).then_some(&path), &caller, &vars, opening)?.into_scope()?;
    if scope.workflow.has_python() && !is_offline {
        scope.python_site().map_err(|failure| Error::invalid(failure.message))?;
    }
    if let Some(file) = gateway {
        runtime.attach_gateway(&mut scope, &file)?;
        variables.extend(file.variables);
        snapshot.gateway = Some((file.config.path.clone(), file.text));
    }
    variables.extend(external.as_ref().map(|_| GATEWAY_KEY.to_owned()));
    if extras.inputs_answer {
        answers = answers::from_inputs(&scope.workflow, &vars)?;
    }
    scope.options = RunOptions {
        stream,
        no_fallback: no_fallback || scope.env.setting("BINEX_NO_FALLBACK").is_some(),
        answers: extras.inherited_answers.into_iter().chain(answers::scripted(&scope.workflow, answers)?).collect(),
        started_by: extras.started_by.unwrap_or_else(|| answers::answerer(&scope.env.0, "script")),
        gateway: external.as_deref().map(super::gateway::gateway_url).transpose()?,
        a2a_context: extras.a2a_context,
        recordings: extras.recordings,
    };
    let is_same_folder = caller.cwd.is_empty() || scope.project.folder.as_os_str() == caller.cwd.as_str();
    let started_from =
        if is_same_folder { scope.project.root.clone() } else { workflows::project_around(&caller.cwd).root };
    let mut prepared = runtime.prepare(Draft { scope, snapshot, variables, vars, path, started_from })?;
    prepared.info.eval = extras.eval;
    extras.parent.into_iter().try_for_each(|parent| replay::apply(&mut prepared, parent))?;
    Ok((prepared, warnings))
}
