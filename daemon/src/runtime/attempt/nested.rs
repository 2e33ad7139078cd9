//! `workflow://`: another workflow, as a run of its own.
//!
//! The attempt has the launcher start that run, under an idempotency key, so that a later attempt finds it again. It then
//! adopts the run, which reports each cost to the node and asks it before each call. The run's questions and holds become
//! the node's own, and `nested_result.rs` turns its end into the node's.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use binex_proto::{Caller, Error, Severity};
use indexmap::IndexMap;

use super::account::Account;
use super::context::RunContext;
use super::nested_result::outcome_of;
use super::parts::{Attempt, Outcome};
use super::reporter::AttemptReporter;
use crate::adapters::{AttemptRequest, BudgetGuard, Call, GatewayUse, Reporter, RunFiles};
use crate::blocking::blocking;
use crate::engine::{Input, Task};
use crate::model::{
    Answerer, Continuation, Cost, Failure, FailureKind, Json, Mode, Note, Question, RunId, RunState, RunStatus, Sequel,
};
use crate::runtime::live_run::{LiveRun, ParentNode};
use crate::runtime::mailbox::RecoveryInputs;
use crate::runtime::spec::{Idempotency, Inputs, Origin, ParentRun, Rerun, RerunKind, RunSpec, Settings, Source};
use crate::workflow::{Agent, MAX_CONCURRENCY};

/// The nested run that the node's last attempt had, here or in the run that this one resumes.
#[derive(Clone, Copy)]
struct EarlierRun {
    id: RunId,
    was_refused: bool,
}

impl Attempt {
    pub(super) async fn run_nested(&self, call: &Call) -> Result<Outcome, Failure> {
        match self.start_and_follow(call).await {
            // Both runs carry on at the next start.
            Err(_) if self.context.shared.shutdown.has_begun() => Ok(Outcome::Suspended),
            outcome => outcome,
        }
    }

    async fn start_and_follow(&self, call: &Call) -> Result<Outcome, Failure> {
        let id = match self.context.launcher.started_with(&key_of(call)).await.map_err(failure_of)? {
            Some(id) => id,
            None => self.launch_nested_run(call).await?,
        };
        if !call.request.checkpoints.contains(&Note::Child(id)) {
            self.reporter.commit(Note::Child(id)).await;
        }
        if let Some(run) = self.context.shared.live.get(id) {
            self.adopt(&run).await;
            self.pass_on_decision(&run, &call.request).await;
            if let Some(pause) = self.wait_for_pause_or_end(&run).await? {
                return Ok(pause);
            }
        }
        let reader = self.context.shared.reader.clone();
        let state = blocking(move || reader.state(id)).await.map_err(failure_of)?;
        outcome_of(self, &state).await
    }

    /// If the run ends meanwhile, these commands fail, and its end says what became of it.
    async fn adopt(&self, run: &LiveRun) {
        let scope = &self.context.scope;
        let _ = run.supply(RecoveryInputs { env: scope.resources.env.0.clone(), ..scope.recovery_inputs() }).await;
        let _ = run.adopt(self.as_parent_node()).await;
    }

    fn as_parent_node(&self) -> Arc<dyn ParentNode> {
        Arc::new(NestingNode {
            context: self.context.clone(),
            reporter: self.reporter.clone(),
            account: self.account.clone(),
        })
    }

    /// Gives the nested run the answer or the release that a person has given the node.
    async fn pass_on_decision(&self, run: &LiveRun, request: &AttemptRequest) {
        let mut is_released = self.job.was_released;
        if let Some(answered) = &request.answered {
            if let Some(Continuation::NestedQuestion { number }) = request.continuation {
                let by = Answerer { user: request.run.to_string(), client: "workflow".into() };
                let _ = run.answer(number, answered.answer.clone(), by).await;
            }
            if request.continuation == Some(Continuation::NestedHold) && !answered.may_have_been_used {
                if !answered.answer.is_approval() {
                    let _ = run.cancel().await;
                    return;
                }
                is_released = true;
            }
        }
        if is_released {
            let _ = run.release().await;
        }
    }

    /// What the nested run waits for, or `None` when it has ended.
    async fn wait_for_pause_or_end(&self, run: &LiveRun) -> Result<Option<Outcome>, Failure> {
        let mut seen = 0;
        let mut waits_for = None;
        loop {
            let next = run.wait_until(|committed| committed.position > seen || committed.progress.status.is_final());
            let committed = tokio::select! {
                committed = next => committed.map_err(failure_of)?,
                never = self.keep_heartbeat(), if waits_for.is_some() => match never {},
            };
            seen = committed.position;
            self.reporter.progress();
            match committed.progress.status {
                RunStatus::Running if committed.progress.reason == waits_for => {}
                RunStatus::Running => {
                    waits_for = committed.progress.reason;
                    if let Some(reason) = &waits_for {
                        self.reporter.note(Note::Notice(reason.clone()));
                    }
                    self.context.run.tell(Input::WaitsInside(self.job.attempt, waits_for.clone()));
                }
                RunStatus::Interrupted => {
                    return Ok(Some(Outcome::Held(committed.progress.reason.unwrap_or_default())));
                }
                RunStatus::Waiting => {
                    if let Some(question) = run.inspect(question_to_pass_up).await.flatten() {
                        return Ok(Some(Outcome::Ask(question)));
                    }
                }
                RunStatus::Completed
                | RunStatus::Failed
                | RunStatus::OverBudget
                | RunStatus::Cancelled
                | RunStatus::Partial => {
                    return Ok(None);
                }
            }
        }
    }

    /// A node that waits out a usage limit misses no heartbeat, and so neither does the node above it.
    async fn keep_heartbeat(&self) -> Infallible {
        let Some(period) = self.spec().heartbeat else { return std::future::pending().await };
        loop {
            tokio::time::sleep(period / 2).await;
            self.reporter.progress();
        }
    }

    async fn live_nested_run(&self, call: &Call) -> Option<LiveRun> {
        let id = self.context.launcher.started_with(&key_of(call)).await.ok()??;
        self.context.shared.live.get(id)
    }

    pub(super) async fn cancel_nested_run(&self, call: &Call) {
        if let Some(run) = self.live_nested_run(call).await {
            let _ = run.cancel().await;
            // Its nodes with `run: always` are part of this node's work.
            let has_stopped = run.wait_until(|committed| committed.progress.status != RunStatus::Running);
            self.context.shared.shutdown.unless_begun(has_stopped).await;
        }
    }

    /// Completes when the nested run has ended, or the question that the node has passed up is no longer open there.
    pub(super) async fn nested_question_lapsed(&self, call: &Call) {
        let Some(run) = self.live_nested_run(call).await else { return };
        // After a restart the run waits to be adopted, and only then keeps its question's deadline.
        if run.parent_node().is_none() {
            self.adopt(&run).await;
        }
        let mut commits = run.commits();
        loop {
            let committed = commits.borrow_and_update().clone();
            if committed.progress.status.is_final() {
                return;
            }
            if let Some(Continuation::NestedQuestion { number }) = call.request.continuation
                && run.inspect(move |state| state.is_open(number)).await == Some(false)
            {
                return;
            }
            run.note_seen_by_parent(committed.position);
            // If the daemon is stopping, the question stays open for its next start.
            if commits.changed().await.is_err() && !run.status().is_final() {
                return std::future::pending().await;
            }
        }
    }
}

/// Starting the nested run.
impl Attempt {
    async fn launch_nested_run(&self, call: &Call) -> Result<RunId, Failure> {
        let Agent::Child(path) = &self.spec().agent else { unreachable!("only workflow:// nodes have nested runs") };
        let inputs = self.nested_inputs(&call.request);
        let origin = Origin::Node(Box::new(self.as_parent_run(path, &inputs)?));
        self.require_unchanged_if_frozen().await?;

        let scope = &self.context.scope;
        let earlier = earlier_run(&call.request);
        let gateway = if let GatewayUse::External(url) = &scope.resources.gateway { Some(url.clone()) } else { None };
        let spec = RunSpec {
            source: self.nested_source(path, earlier),
            origin,
            mode: self.nested_mode(earlier),
            inputs: Inputs {
                caller: self.nested_caller(),
                vars: inputs.iter().map(|(name, value)| (name.clone(), value.text().into_owned())).collect(),
                ..Inputs::default()
            },
            settings: Settings {
                no_fallback: scope.options.no_fallback,
                gateway,
                idempotency: Some(Idempotency { key: key_of(call), request: String::new() }),
                ..Settings::default()
            },
        };
        let launched = self.context.launcher.clone().launch_nested(spec).await.map_err(failure_of)?;
        for (name, value) in &inputs {
            let was_given = call.request.inputs.contains_key(name) || !value.is_null();
            if was_given && launched.unused_vars.contains(name) {
                self.reporter
                    .warn(&format!("its workflow does not read the input `{name}`, which is `${{user.{name}}}` there"));
            }
        }
        Ok(launched.id)
    }

    /// A nested run gets no artifacts. So a worker's item and a loop's feedback become inputs too.
    fn nested_inputs(&self, request: &AttemptRequest) -> IndexMap<String, Json> {
        let mut inputs = request.inputs.clone();
        if let Task::CallForItem { .. } = self.job.task
            && let Some(item) = request.received().next()
            && !item.is_placed
        {
            inputs.entry("item".into()).or_insert_with(|| item.content.clone());
        }
        let feedback = request.feedback().last().map_or_else(Json::null, |artifact| artifact.content.clone());
        inputs.entry("feedback".into()).or_insert(feedback);
        inputs
    }

    fn as_parent_run(&self, path: &PathBuf, inputs: &IndexMap<String, Json>) -> Result<ParentRun, Failure> {
        let options = &self.context.scope.options;
        let mut callers = options.nesting.callers.clone();
        callers.extend(self.context.run.info().workflow_path.clone());
        if callers.contains(path) {
            return Err(Failure::new(FailureKind::Config, format!("{} is run by itself, in a cycle", path.display())));
        }
        let mut outer_passes = options.nesting.outer_passes.clone();
        if self.job.pass > 0 || !outer_passes.is_empty() {
            outer_passes.push(self.job.pass);
        }
        let structured = inputs.iter().filter(|(_, value)| !value.raw().starts_with('"'));
        Ok(ParentRun {
            id: self.context.run.info().id,
            node: self.as_parent_node(),
            started_by: options.starter.who.clone(),
            is_attended: options.starter.is_attended,
            is_frozen: options.frozen.is_some(),
            branches_threads: options.branches_threads,
            callers,
            outer_passes,
            secrets: self.context.secrets().clone(),
            structured_vars: structured.map(|(name, _)| name.clone()).collect(),
        })
    }

    /// A frozen run must not go on into a workflow that has been edited since the run's start.
    async fn require_unchanged_if_frozen(&self) -> Result<(), Failure> {
        let Some(frozen) = &self.context.scope.options.frozen else { return Ok(()) };
        let Some(expected) = frozen.nested.get(&self.spec().id) else { return Ok(()) };
        let context = self.context.clone();
        let spec = self.job.spec;
        let now = blocking(move || context.scope.nested_now(&context.scope.workflow.nodes[spec])).await;
        if now.is_some_and(|now| now.fingerprint_with_code() == *expected) {
            return Ok(());
        }
        let message = "its workflow has been edited since this frozen run started; undo that, or freeze it again";
        Err(Failure::new(FailureKind::Config, message))
    }

    fn nested_source(&self, path: &Path, earlier: Option<EarlierRun>) -> Source {
        let file = path.to_string_lossy().into_owned();
        let Some(EarlierRun { id, was_refused }) = earlier else { return Source::File(file) };
        let sequel =
            if self.job.earlier_failures > 0 { Sequel::Retry } else { self.context.scope.options.nesting.sequel };
        Source::Rerun(Rerun::new(id, RerunKind::Nested { sequel, was_refused }, Some(file)))
    }

    fn nested_mode(&self, earlier: Option<EarlierRun>) -> Mode {
        let spec = self.spec();
        match &self.context.scope.options.mode {
            mode @ (Mode::CacheOnly | Mode::NoCache | Mode::PlayBack(_)) => mode.clone(),
            // The cache would give the refused output again.
            Mode::Live | Mode::CacheAll if earlier.is_some_and(|earlier| earlier.was_refused) => Mode::NoCache,
            Mode::Live | Mode::CacheAll if spec.cache => Mode::CacheAll,
            // A node that is held on an interrupt has side effects, and only its own `cache: true` says otherwise.
            Mode::CacheAll if !spec.hold_on_interrupt => Mode::CacheAll,
            Mode::Live | Mode::CacheAll => Mode::Live,
        }
    }

    fn nested_caller(&self) -> Caller {
        let scope = &self.context.scope;
        let mut env = scope.resources.env.0.clone();
        // The run's own cap is the default for the workflow below it.
        if scope.workflow.concurrency.is_stated {
            env.insert(MAX_CONCURRENCY.into(), scope.workflow.concurrency.overall.to_string());
        }
        Caller { cwd: scope.resources.project.folder.to_string_lossy().into_owned(), env }
    }
}

/// The nested run's idempotency key.
fn key_of(call: &Call) -> String {
    format!("child\0{}", call.request.work_key())
}

fn earlier_run(request: &AttemptRequest) -> Option<EarlierRun> {
    for note in request.checkpoints.iter().rev() {
        if let Note::Child(id) | Note::RefusedChild(id) = *note {
            return Some(EarlierRun { id, was_refused: matches!(note, Note::RefusedChild(_)) });
        }
    }
    None
}

/// The first open question of a nested run that can do nothing more without an answer.
fn question_to_pass_up(state: &RunState) -> Option<Question> {
    if state.progress.status != RunStatus::Waiting {
        return None;
    }
    let number = state.open_questions().next()?;
    Some(Question {
        continuation: Some(Continuation::NestedQuestion { number }),
        ..state.questions[number].question.clone()
    })
}

fn failure_of(error: Error) -> Failure {
    let mut message = error.message.clone();
    for found in error.diagnostics.iter().filter(|found| found.severity() == Severity::Error) {
        message += &format!("\n{}:{}: {}", found.file, found.line, found.message);
    }
    if let Some(hint) = &error.hint {
        message += &format!("; {hint}");
    }
    Failure::new(FailureKind::Config, message)
}

struct NestingNode {
    context: Arc<RunContext>,
    reporter: Arc<AttemptReporter>,
    account: Arc<Account>,
}

#[async_trait]
impl ParentNode for NestingNode {
    fn add_cost(&self, cost: Cost) {
        self.reporter.note(Note::Cost(cost));
    }

    fn progress(&self) {
        self.reporter.progress();
    }

    async fn flush(&self) {
        self.account.flush_parents().await;
        // A run that has ended cancels the runs below it, whose costs it then has no use for.
        let _ = self.context.run.flush().await;
    }

    fn may_spend(&self) -> Result<(), Failure> {
        self.account.may_spend()
    }

    fn is_under_budget(&self) -> bool {
        self.account.is_under_budget()
    }

    fn trusted_files(&self) -> Vec<PathBuf> {
        self.context.trusted().paths
    }
}
