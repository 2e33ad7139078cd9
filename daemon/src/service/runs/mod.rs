//! Starting, reading and steering runs.
//!
//! [`Runs`] lists the use cases, and the files below hold their steps. A start, a replay and a resume each become one
//! `RunSpec` (`request.rs`), which the launcher takes from there.

mod answers;
mod filter;
mod list;
mod replay_form;
mod request;
mod resume;
mod signals;
mod status;
mod watch;

use std::sync::Arc;

use binex_proto::{self as api, Error, Result};
use tokio::sync::mpsc;

pub(super) use self::answers::answer;
pub(crate) use self::replay_form::ReplayFields;
pub(super) use self::request::spec_of;
pub(super) use self::status::wait_until_not_running;
use super::lookup::{find_caller, find_node, query, resolve_run, resolve_sole_run};
use super::views::{self, Calls, Views};
use crate::adapters::Terminals;
use crate::blocking::blocking;
use crate::model::Message;
use crate::model::RunStatus;
use crate::project::Variables;
use crate::runtime::{Launcher, RecoveryInputs, Rerun, RerunKind, RunReader, RunSpec, WorkflowLoader};
use crate::workflow::COMMAND_NODE;

/// How long a cancel waits for the nodes with `run: always`, before it replies that they go on.
const TIME_FOR_CLEANUP: std::time::Duration = std::time::Duration::from_secs(3);

#[derive(Clone)]
pub(crate) struct Runs {
    reader: RunReader,
    loader: WorkflowLoader,
    launcher: Arc<Launcher>,
    terminals: Arc<Terminals>,
}

impl Runs {
    pub(super) fn new(
        reader: RunReader,
        loader: WorkflowLoader,
        launcher: Arc<Launcher>,
        terminals: Arc<Terminals>,
    ) -> Self {
        Self { reader, loader, launcher, terminals }
    }

    pub(crate) async fn start_run(&self, request: api::StartRunRequest) -> Result<api::StartedRun> {
        self.start(request.wait, spec_of(request, None)).await
    }

    pub(crate) async fn replay(&self, mut request: api::ReplayRequest) -> Result<api::StartedRun> {
        let wanted = request.run.take().unwrap_or_default();
        let start = request::with_caller(request.start.take().unwrap_or_default(), wanted.caller.clone());
        let of = resolve_run(&self.reader, &wanted).await?;
        if request.from.is_none() && self.reader.store().info(of)?.is_of_a_command() {
            request.from = Some(COMMAND_NODE.to_owned());
            request.changed = false;
        } else if request.from.is_none() && request.call.is_some() {
            let reader = self.reader.clone();
            let sole_caller = move || {
                let state = reader.state(of)?;
                Ok::<_, Error>(state.nodes[find_caller(&state, None)?].plan.id.clone())
            };
            request.from = Some(blocking(sole_caller).await?);
        }
        if request.from.is_none() && !request.changed {
            request.from = request.outputs.keys().next().cloned();
        }
        let (kind, terminal) = (request::kind_of_replay(&request)?, request.terminal);
        self.rerun(start, Rerun { of, kind, file: None, overrides: request::overrides_of(request) }, terminal).await
    }

    /// A run that has not ended carries on as itself. One that has ended gets a successor.
    pub(crate) async fn resume_run(&self, request: api::ResumeRequest) -> Result<api::StartedRun> {
        let api::ResumeRequest { run: wanted, start, force, from, terminal } = request;
        let wanted = wanted.unwrap_or_default();
        let id = resolve_run(&self.reader, &wanted).await?;
        let start = request::with_caller(start.unwrap_or_default(), wanted.caller);
        // A nested run that is resumed alone would escape its parents' budgets, and its parent would repeat its work.
        if let Some(parent) = self.reader.store().info(id)?.parent {
            return Err(Error::conflict(format!("Run '{id}' is a node of {parent}"))
                .with_hint(format!("`binex resume {parent}`")));
        }
        let Some(run) = self.reader.live_run(id) else {
            return self.rerun(start, Rerun::new(id, RerunKind::Resume { from }, None), terminal).await;
        };
        // A daemon that has just started may not yet have found that the run is interrupted.
        run.inspect(|_| ()).await;
        if from.is_some() || run.status() == RunStatus::Running {
            return Err(Error::conflict(format!("Run '{id}' has not ended"))
                .with_hint(format!("`binex attach {id}` follows it, and `binex cancel {id}` ends it")));
        }
        let awaits_terminal = terminal && run.info().is_of_a_command();
        if awaits_terminal {
            self.terminals.offer(id);
        }
        if let Err(error) = resume::carry_on(&run, RecoveryInputs { env: start.env, vars: start.vars, force }).await {
            self.terminals.withdraw(id);
            return Err(error);
        }
        Ok(api::StartedRun {
            run: Some(status::describe(&self.reader, id).await?),
            warnings: Vec::new(),
            awaits_terminal,
            output: None,
        })
    }

    async fn rerun(
        &self,
        request: api::StartRunRequest,
        rerun: Rerun,
        offers_terminal: bool,
    ) -> Result<api::StartedRun> {
        let wait = request.wait;
        let mut spec = spec_of(request, Some(rerun));
        spec.settings.offers_terminal = offers_terminal;
        self.start(wait, spec).await
    }

    async fn start(&self, wait: bool, spec: RunSpec) -> Result<api::StartedRun> {
        let offers_terminal = spec.settings.offers_terminal;
        let launched = self.launcher.launch(spec).await?;
        let awaits_terminal = offers_terminal && launched.run.as_ref().is_some_and(|run| run.info().is_of_a_command());
        let wait = wait && !awaits_terminal;
        let run = match &launched.run {
            Some(run) => {
                let committed = run.wait_until(|it| !wait || it.progress.status != RunStatus::Running).await?;
                if committed.progress.open_questions == 0 {
                    views::run(run.info(), &committed.progress)
                } else {
                    status::describe(&self.reader, launched.id).await?
                }
            }
            // An earlier request with the same idempotency key has started the run.
            None => {
                if wait {
                    wait_until_not_running(&self.reader, launched.id, Variables::new()).await?;
                }
                status::describe(&self.reader, launched.id).await?
            }
        };
        let mut output = None;
        if wait && launched.run.as_ref().is_none_or(|run| run.info().names_output) {
            let wanted = Some(api::RunRef { run: run.run_id.clone(), caller: None });
            output = query(&self.reader, wanted, |reader, info, state| Views::of(reader, info, state).named_output())
                .await?;
        }
        Ok(api::StartedRun { run: Some(run), warnings: launched.warnings, awaits_terminal, output })
    }

    /// What a form for replaying a node offers to change. `messages` are those that the node sent to its model.
    pub(crate) async fn replay_fields(&self, record: &api::Record, messages: &[Message]) -> Result<ReplayFields> {
        let Some(model) = replay_form::editable_model(record) else { return Ok(ReplayFields::default()) };
        let id = resolve_run(&self.reader, &api::RunRef { run: record.run_id.clone(), caller: None }).await?;
        let node = record.task_id.clone();
        let Self { reader, loader, .. } = self.clone();
        let written = blocking(move || replay_form::prompt_in_run(&reader, &loader, id, &node)).await;
        // No one text in the file is the prompt of a pattern's step, so there the form shows what was sent.
        let prompt = written.or_else(|| replay_form::sent_prompt(messages));
        Ok(ReplayFields {
            model: Some(model.to_owned()),
            prompt: prompt.map(|prompt| replay_form::with_references(&prompt)),
        })
    }

    /// Replays with exactly the model and the prompt that the form showed, even if the file has been edited since.
    pub(crate) async fn replay_as_shown(&self, request: api::ReplayRequest) -> Result<api::StartedRun> {
        let Self { reader, loader, .. } = self.clone();
        let request = blocking(move || replay_form::without_redundant_overrides(&reader, &loader, request)).await?;
        self.replay(request).await
    }

    pub(crate) async fn list_runs(&self, request: api::ListRunsRequest) -> Result<api::RunList> {
        let reader = self.reader.clone();
        blocking(move || list::page(&reader, &request)).await
    }

    pub(crate) async fn list_projects(&self, _: api::Empty) -> Result<api::ProjectList> {
        let roots = self.reader.store().projects();
        let mut projects: Vec<_> = roots.iter().map(|root| root.to_string_lossy().into_owned()).collect();
        projects.sort();
        Ok(api::ProjectList { projects })
    }

    /// Ticks whenever a run starts or changes its status.
    pub(crate) fn changes(&self) -> tokio::sync::watch::Receiver<()> {
        self.reader.changes()
    }

    pub(crate) async fn get_run(&self, wanted: api::RunRef) -> Result<api::Run> {
        let id = resolve_run(&self.reader, &wanted).await?;
        status::describe(&self.reader, id).await
    }

    pub(crate) async fn wait_run(&self, wanted: api::RunRef) -> Result<api::Run> {
        let id = resolve_run(&self.reader, &wanted).await?;
        wait_until_not_running(&self.reader, id, wanted.caller.unwrap_or_default().env).await?;
        status::describe(&self.reader, id).await
    }

    pub(crate) async fn watch_run(&self, request: api::WatchRequest) -> Result<mpsc::Receiver<Result<api::RunEvent>>> {
        watch::watch(&self.reader, request).await
    }

    pub(crate) async fn get_report(&self, mut request: api::ReportRequest) -> Result<api::RunReport> {
        query(&self.reader, request.run.take(), move |reader, info, state| {
            Views::of(reader, info, state).report(&request)
        })
        .await
    }

    pub(crate) async fn get_record(&self, request: api::NodeRef) -> Result<api::Record> {
        let api::NodeRef { run, node, with_inputs, call } = request;
        query(&self.reader, run, move |reader, info, state| {
            let views = Views::of(reader, info, state);
            let node = find_node(state, &node)?;
            let inputs = if with_inputs { views.inputs(node)? } else { Vec::new() };
            Ok(api::Record { inputs, ..views.record(node, Calls::of_one_node(call))? })
        })
        .await
    }

    pub(crate) async fn cancel_run(&self, wanted: api::RunRef) -> Result<api::Run> {
        let id = resolve_sole_run(&self.reader, &wanted, |progress| !progress.status.is_final()).await?;
        // Its nodes with `run: always` may need credentials that a restart has lost.
        status::join(&self.reader, id, wanted.caller.unwrap_or_default().env).await;
        let run = self.reader.require_live(id)?;
        run.cancel_for_person().await?;
        let has_stopped = run.wait_until(|committed| committed.progress.status != RunStatus::Running);
        let _ = tokio::time::timeout(TIME_FOR_CLEANUP, has_stopped).await;
        status::describe(&self.reader, id).await
    }

    pub(crate) async fn signal(&self, request: api::SignalRequest) -> Result<api::Signalled> {
        let wanted = request.run.unwrap_or_default();
        let id = resolve_sole_run(&self.reader, &wanted, |progress| !progress.status.is_final()).await?;
        status::join(&self.reader, id, wanted.caller.unwrap_or_default().env).await;
        signals::signal(&self.reader, id, request.node, request.data.unwrap_or_default()).await
    }

    /// `place` is the run, the node and the pass that a callback's address names.
    pub(crate) async fn call_back(
        &self,
        place: (&str, String, u32),
        token: &str,
        data: String,
    ) -> Result<api::Signalled> {
        signals::call_back(&self.reader, place, token, data).await
    }

    pub(crate) async fn find_question(&self, request: api::AnswerRequest) -> Result<api::OpenQuestion> {
        answers::find_question(&self.reader, request).await
    }

    pub(crate) async fn answer(&self, request: api::AnswerRequest) -> Result<api::Answered> {
        answer(&self.reader, request).await
    }
}
