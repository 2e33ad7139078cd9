//! `workflow://`: another workflow, as a run of its own.
//!
//! The node's attempt adopts that run, which then reports each cost to it and asks it before each call. The run's
//! questions, holds and rejections become the node's.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use binex_proto::{self as api, Error, name_of};
use indexmap::IndexMap;

use super::Service;
use super::replay::Continuing;
use super::runs::load;
use super::start::Extras;
use crate::adapters::{Adapter, Call, Host, Reply};
use crate::model::{
    Answer, Answerer, Continuation, Ending, Failure, FailureKind, Json, KeyedRequest, Mode, Note, Output, Payload,
    Question, RejectionInside, RunId, RunState, RunStatus, Sequel,
};
use crate::runtime::{Brought, LiveRun};
use crate::secrets::Secrets;
use crate::workflow::{Agent, MAX_CONCURRENCY};

pub(super) struct ChildAdapter(pub(super) Arc<Service>);

/// What a nested run gets from the run above it.
pub(super) struct Inheritance {
    pub(super) parent: RunId,
    pub(super) caller: Arc<dyn Host>,
    /// The files of all the runs above it.
    pub(super) callers: Vec<PathBuf>,
    pub(super) secrets: Arc<Secrets>,
    pub(super) is_frozen: bool,
    /// Of the loops above it.
    pub(super) passes: Vec<u32>,
}

#[async_trait]
impl Adapter for ChildAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        match self.see_through(call).await {
            // Both runs carry on at the next start.
            Err(_) if self.0.runtime.stopping.is_cancelled() => Ok(Reply::Suspended),
            outcome => outcome,
        }
    }

    async fn cancel(&self, call: &Call) {
        // A launch that was given up may still be on its way to the disk.
        let _turn = self.0.turns.take(&self.key_of(call)).await;
        if let Some(run) = self.child_of(call).ok().flatten().and_then(|id| self.0.runtime.live_run(id)) {
            let _ = run.cancel().await;
        }
    }

    async fn recall(&self, call: &Call) {
        self.cancel(call).await;
    }

    /// The nested run may be cancelled, or its question may pass its deadline.
    async fn question_lapses(&self, call: &Call) {
        // The question at a loop's limit is the node's own.
        if question_asked_by(call).is_none() && call.continuation != Some(Continuation::NestedHold) {
            return std::future::pending().await;
        }
        let Some(run) = self.child_of(call).ok().flatten().and_then(|id| self.0.runtime.live_run(id)) else { return };
        if run.caller().is_none() {
            let _ = run.supply(brought_by(call)).await;
            let _ = run.adopt(call.host.clone()).await;
        }
        let mut commits = run.commits();
        loop {
            let is_final = commits.borrow_and_update().progress.status.is_final();
            let is_open = match question_asked_by(call) {
                Some(number) => run.inspect(move |state| state.is_open(number)).await,
                None => None,
            };
            if is_final || is_open == Some(false) {
                return;
            }
            // If the daemon is stopping, the question stays open for its next start.
            if commits.changed().await.is_err() && !run.committed().progress.status.is_final() {
                return std::future::pending().await;
            }
        }
    }
}

impl ChildAdapter {
    fn key_of(&self, call: &Call) -> String {
        self.0.runtime.store.fingerprint(&format!("child\0{}", call.work_key()))
    }

    fn child_of(&self, call: &Call) -> Result<Option<RunId>, Failure> {
        Ok(self.0.runtime.store.lookup(&self.key_of(call))?)
    }

    async fn see_through(&self, call: &Call) -> Result<Reply, Failure> {
        let id = match self.child_of(call)? {
            Some(id) => id,
            None => self.launch(call).await?,
        };
        if !call.context.saved.contains(&Note::Child(id)) {
            call.host.commit(Note::Child(id)).await;
        }
        if let Some(run) = self.0.runtime.live_run(id)
            && let Some(reply) = follow(call, &run).await?
        {
            return Ok(reply);
        }
        let state = self.0.runtime.blocking(move |runtime| load(runtime, id)).await.map_err(failure_of)?;
        for warning in &state.warnings {
            call.host.warn(warning);
        }
        result_of(call, &state).await
    }

    /// The run that the node's last attempt had, here or in the run that this one resumes.
    fn earlier_child(call: &Call) -> Option<Continuing> {
        let sequel = if call.earlier_failures > 0 { Sequel::Retry } else { call.scope.options.nesting.sequel };
        call.context.saved.iter().rev().find_map(|note| match *note {
            Note::Child(run) => Some(Continuing { run, sequel, was_refused: false }),
            Note::RefusedChild(run) => Some(Continuing { run, sequel, was_refused: true }),
            _ => None,
        })
    }

    /// A frozen run must not go on into a workflow that has been edited since the run's start.
    async fn require_unchanged(&self, call: &Call) -> Result<(), Failure> {
        let Some(frozen) = call.scope.options.frozen.as_ref().and_then(|frozen| frozen.nested.get(&call.node().id))
        else {
            return Ok(());
        };
        let (scope, node) = (call.scope.clone(), call.node);
        let now = self.0.runtime.blocking(move |_| scope.nested_now(&scope.workflow.nodes[node])).await;
        if now.is_some_and(|now| now.whole_fingerprint() == *frozen) {
            return Ok(());
        }
        let message = "its workflow has been edited since this frozen run started; undo that, or freeze it again";
        Err(Failure::new(FailureKind::Config, message))
    }

    async fn launch(&self, call: &Call) -> Result<RunId, Failure> {
        let (scope, Agent::Child(path)) = (&call.scope, &call.node().agent) else {
            unreachable!("only workflow:// nodes are given to this adapter")
        };
        let mut callers = scope.options.nesting.callers.clone();
        callers.extend(self.0.runtime.store.info(call.run)?.workflow_path);
        if callers.contains(path) {
            return Err(Failure::new(FailureKind::Config, format!("{} is run by itself, in a cycle", path.display())));
        }
        self.require_unchanged(call).await?;
        // The run's own cap is the default for the workflow below it.
        let mut env = scope.env.0.clone();
        if scope.workflow.concurrency.is_stated {
            env.insert(MAX_CONCURRENCY.into(), scope.workflow.concurrency.overall.to_string());
        }
        let (inputs, earlier) = (inputs_of(call), Self::earlier_child(call));
        let mut passes = scope.options.nesting.outer_passes.clone();
        if call.context.pass > 0 || !passes.is_empty() {
            passes.push(call.context.pass);
        }
        let request = api::StartRunRequest {
            path: path.to_string_lossy().into_owned(),
            vars: inputs.iter().map(|(name, value)| (name.clone(), value.text().into_owned())).collect(),
            cwd: scope.project.folder.to_string_lossy().into_owned(),
            env,
            no_fallback: scope.options.no_fallback,
            gateway: scope.external_gateway.clone(),
            cache: call.node().cache || scope.options.mode == Mode::CacheAll && !call.node().hold_on_interrupt,
            offline: scope.options.mode == Mode::CacheOnly,
            attended: scope.options.starter.is_attended,
            ..Default::default()
        };
        let inheritance = Inheritance {
            parent: call.run,
            caller: call.host.clone(),
            callers,
            secrets: scope.secrets.clone(),
            is_frozen: scope.options.frozen.is_some(),
            passes,
        };
        let structured = inputs.iter().filter(|(_, value)| !value.raw().starts_with('"'));
        let extras = Extras {
            inheritance: Some(inheritance),
            request: Some(KeyedRequest { key: self.key_of(call), content: String::new() }),
            started_by: Some(scope.options.starter.who.clone()),
            skips_cache: scope.options.mode == Mode::NoCache
                || earlier.as_ref().is_some_and(|earlier| earlier.was_refused),
            structured_vars: structured.map(|(name, _)| name.clone()).collect(),
            ..Extras::default()
        };
        let (request, extras) = match earlier {
            Some(earlier) => self.0.continuing(earlier, request, extras).await.map_err(failure_of)?,
            None => (request, extras),
        };
        let (service, turn) = (self.0.clone(), self.0.turns.take(&self.key_of(call)).await);
        let launched = tokio::spawn(async move { (service.launch_with_warnings(request, extras).await, turn).0 }).await;
        let (run, warnings) =
            launched.map_err(|cause| Error::internal(cause.to_string())).flatten().map_err(failure_of)?;
        let given = inputs.iter().filter(|(name, value)| call.inputs.contains_key(*name) || !value.is_null());
        for (name, _) in given.filter(|(name, _)| warnings.unused_vars.contains(name)) {
            call.host
                .warn(&format!("its workflow does not read the input `{name}`, which is `${{user.{name}}}` there"));
        }
        Ok(run.info().id)
    }
}

/// A nested run gets no artifacts. So a worker's item and a loop's feedback become inputs too.
fn inputs_of(call: &Call) -> IndexMap<String, Json> {
    let (mut inputs, (regular, fed)) = (call.inputs.clone(), call.regular_and_fed());
    if let Some(item) = regular.first().filter(|item| call.context.worker.is_some() && !item.is_placed) {
        inputs.entry("item".into()).or_insert_with(|| item.content.clone());
    }
    let feedback = fed.last().map_or_else(Json::null, |artifact| artifact.content.clone());
    inputs.entry("feedback".into()).or_insert(feedback);
    inputs
}

fn brought_by(call: &Call) -> Brought {
    let mut vars = crate::project::Variables::new();
    for (name, value) in call.scope.secrets.list() {
        if let Some(name) = name.strip_prefix("user.") {
            vars.insert(name.to_owned(), value);
        }
    }
    Brought { env: call.scope.env.0.clone(), vars, force: false }
}

/// The number that the node's question has in the nested run.
fn question_asked_by(call: &Call) -> Option<usize> {
    if let Some(Continuation::NestedQuestion { number }) = call.continuation { Some(number) } else { None }
}

/// Returns `None` when the run has ended, and otherwise what it waits for.
async fn follow(call: &Call, run: &LiveRun) -> Result<Option<Reply>, Failure> {
    // If the run ends meanwhile these fail, and its end says what became of it.
    let _ = run.supply(brought_by(call)).await;
    let _ = run.adopt(call.host.clone()).await;
    if let (Some(number), Some(answer)) = (question_asked_by(call), call.answer.clone()) {
        let _ = run.answer(number, answer, Answerer { user: call.run.to_string(), client: "workflow".into() }).await;
    }
    let is_about_a_hold = call.continuation == Some(Continuation::NestedHold) && !call.context.is_answer_carried;
    match call.answer {
        Some(Answer::Decision { approved: false, .. }) if is_about_a_hold => _ = run.cancel().await,
        _ if is_about_a_hold || call.context.was_released => _ = run.release().await,
        _ => {}
    }
    let mut seen = 0;
    loop {
        let committed =
            run.wait_until(|it| it.position > seen || it.progress.status.is_final()).await.map_err(failure_of)?;
        seen = committed.position;
        call.host.progress();
        match committed.progress.status {
            RunStatus::Running => {}
            RunStatus::Interrupted => return Ok(Some(Reply::Held(committed.progress.reason.unwrap_or_default()))),
            RunStatus::Waiting => {
                if let Some((number, question)) = run.inspect(question_of).await.flatten() {
                    let continuation = Some(Continuation::NestedQuestion { number });
                    return Ok(Some(Reply::Ask(Question { continuation, ..question })));
                }
            }
            RunStatus::Completed
            | RunStatus::Failed
            | RunStatus::OverBudget
            | RunStatus::Cancelled
            | RunStatus::Partial => return Ok(None),
        }
    }
}

fn question_of(state: &RunState) -> Option<(usize, Question)> {
    let is_waiting = state.progress.status == RunStatus::Waiting;
    let number = (0..state.questions.len()).find(|&number| is_waiting && state.is_open(number))?;
    Some((number, state.questions[number].question.clone()))
}

/// Where `result_of` puts the decision of a run's one open rejection.
fn way_to_rejection(state: &RunState) -> Option<Vec<String>> {
    let [rejected] = state.open_rejections[..] else { return None };
    let (node, last) = (&state.nodes[rejected], Vec::from_iter(state.terminal_nodes()));
    last.iter().find(|it| it.plan.id == node.plan.id)?;
    let mut way = Vec::from_iter((last.len() > 1).then(|| node.plan.id.clone()));
    match node.rejection_inside() {
        Some(RejectionInside { readable_at }) => way.extend_from_slice(readable_at?),
        None if node.plan.agent.starts_with("human://") => {}
        None => return None,
    }
    Some(way)
}

/// The outputs of the run's last node; or if it has several, the first of each by node id.
async fn result_of(call: &Call, state: &RunState) -> Result<Reply, Failure> {
    if !state.open_rejections.is_empty() {
        call.host.note(Note::RejectedInside { readable_at: way_to_rejection(state) });
    }
    if state.progress.status != RunStatus::Completed {
        let mut failed = state.nodes.iter().filter(|node| !state.is_tolerated(node));
        let cause = failed.find_map(|node| Some((&node.plan.id, node.failure()?)));
        let kind = match cause {
            _ if state.progress.status == RunStatus::OverBudget && call.host.may_spend().is_err() => {
                FailureKind::Budget
            }
            // A budget inside is not this run's, which is what this kind would say of a node without one.
            Some((_, Failure { kind: FailureKind::Budget, .. })) | None => FailureKind::Rejected,
            Some((_, failure)) => failure.kind,
        };
        let why = match (cause, &state.progress.reason) {
            (Some((node, failure)), _) => format!(": `{node}`: {}", failure.message),
            (None, Some(reason)) => format!(": {reason}"),
            (None, None) => String::new(),
        };
        return Err(Failure::new(kind, format!("{} ended {}{why}", state.id, name_of(state.progress.status))));
    }
    if state.terminal_nodes().all(|node| matches!(node.ending(), Some(Ending::Skipped(_)))) {
        return Ok(Reply::Skipped);
    }
    let mut by_node = IndexMap::<_, Vec<_>>::new();
    for node in Vec::from_iter(state.terminal_nodes()) {
        let outputs = by_node.entry(&node.plan.id).or_default();
        for Output { kind, content, partial, metadata } in
            Vec::from_iter(node.outputs().iter().map(|artifact| artifact.output.clone()))
        {
            let metadata = match metadata {
                Some(sealed) => Some(call.host.fetch(Payload::Inline(sealed)).await?),
                None => None,
            };
            outputs.push(Output { kind, content: call.host.fetch(content).await?, partial, metadata });
        }
    }
    if by_node.len() == 1 {
        return Ok(Reply::Outputs(by_node.into_values().flatten().collect()));
    }
    let firsts: IndexMap<_, _> =
        by_node.iter().map(|(id, outputs)| (id, outputs.first().map(|output| &output.content))).collect();
    Ok(Reply::Outputs(vec![Output::new("result", Json::of(&firsts))]))
}

fn failure_of(error: Error) -> Failure {
    let errors = error.diagnostics.iter().filter(|found| found.severity() == api::Severity::Error);
    let message = errors
        .fold(error.message.clone(), |text, found| format!("{text}\n{}:{}: {}", found.file, found.line, found.message));
    let hint = error.hint.map(|hint| format!("; {hint}")).unwrap_or_default();
    Failure::new(FailureKind::Config, message + &hint)
}
