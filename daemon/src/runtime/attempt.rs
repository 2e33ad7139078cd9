//! One attempt at a node: its inputs, its time limits, and the sealing and storing of all that it reports.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::sync::{Notify, oneshot};

use super::handle::Message;
use super::slots::Slot;
use super::vault::Vault;
use super::{LiveRun, Runtime};
use crate::adapters::{Call, Context, Host, InputArtifact, Scope};
use crate::engine::{AttemptId, AttemptResult, Input, Job, JobInput, NodeBudget, PastQuestion, Task};
use crate::http::too_large;
use crate::json::Replacement;
use crate::model::{
    BinaryEnvelope, BudgetOwner, Continuation, Cost, Failure, FailureKind, Json, Note, Output, Payload, Provider,
    SpecIndex, Spend, StoredOutput,
};
use crate::secrets::{Hidden, Sealed, Secrets, SpanKind, StreamMask, span_for_marker};
use crate::store::{Blobs, Store, StoreError};
use crate::workflow::{Agent, Budget};

/// How long a retry is held back so that it does not overtake the cancel of the attempt before it.
const CANCEL_HEAD_START: Duration = Duration::from_millis(250);
const WRITE_RETRY: Duration = Duration::from_millis(250);
const MAX_LOG_BYTES: usize = 1 << 20;

pub(super) struct Attempt {
    pub(super) runtime: Arc<Runtime>,
    run: LiveRun,
    pub(super) scope: Arc<Scope>,
    pub(super) id: AttemptId,
    /// Of the node that describes it.
    spec: SpecIndex,
    /// What its output has cost so far.
    pub(super) spent: Mutex<Spend>,
    budget: Option<NodeBudget>,
    /// Whether the runs above this one have been told of a cost that they may not have stored yet.
    owes_callers_a_flush: AtomicBool,
    slot: Arc<Slot>,
    heartbeat: Notify,
    stream: Mutex<StreamMask>,
    log_bytes: AtomicUsize,
    open_copies: Mutex<Vec<tempfile::TempDir>>,
}

enum Outcome {
    Finished(AttemptResult),
    /// The daemon is stopping, and the attempt goes on at its next start.
    Suspended,
    Failed(Failure),
    TimedOut(String),
    Panicked,
    Dismissed,
}

fn span_in_baseline(label: &str) -> Option<SpanKind> {
    span_for_marker(label, Provider::is_key).or(Secrets::is_shape(label).then_some(SpanKind::Lost))
}

fn panicked() -> Failure {
    Failure::new(FailureKind::Internal, "a fault in Binex; see binexd.log")
}

impl Attempt {
    pub(super) fn new(runtime: Arc<Runtime>, run: LiveRun, scope: Arc<Scope>, job: &Job, slot: Arc<Slot>) -> Self {
        if let Some(NodeBudget { owner, spent, .. }) = job.budget {
            run.spending().nodes.entry(owner).or_insert(spent);
        }
        Self {
            runtime,
            run,
            scope,
            id: job.attempt,
            spec: job.spec,
            spent: Mutex::new(job.spent),
            budget: job.budget,
            owes_callers_a_flush: AtomicBool::new(false),
            slot,
            heartbeat: Notify::new(),
            stream: Mutex::default(),
            log_bytes: AtomicUsize::new(0),
            open_copies: Mutex::default(),
        }
    }

    /// The attempt stops when `dismissed` closes.
    pub(super) fn launch(self, job: Job, dismissed: oneshot::Receiver<()>) {
        let runtime = self.runtime.clone();
        let is_human = self.scope.workflow.nodes[self.spec].agent.is_human();
        let mut work = Box::pin(Arc::new(self).perform(job, dismissed));
        // Human steps begin in place, so that questions come in file order and piped answers land where expected.
        if !is_human || (&mut work).now_or_never().is_none() {
            runtime.tasks.spawn(work);
        }
    }

    pub(super) fn recall(self, job: Job) {
        self.runtime.clone().tasks.spawn(async move {
            let attempt = Arc::new(self);
            if let Ok(call) = attempt.call_for(&job).await {
                attempt.runtime.adapters.for_call(&call).recall(&call).await;
            }
        });
    }

    pub(super) async fn watch_question(self, job: Job, question: usize) {
        let attempt = Arc::new(self);
        if let Ok(call) = attempt.call_for(&job).await {
            attempt.runtime.adapters.for_call(&call).question_lapses(&call).await;
            attempt.run.tell(Input::QuestionLapsed { question });
        }
    }

    async fn perform(self: Arc<Self>, job: Job, dismissed: oneshot::Receiver<()>) {
        let mut call = match AssertUnwindSafe(self.call_for(&job)).catch_unwind().await {
            Ok(Ok(call)) => call,
            Ok(Err(failure)) => return self.fail(failure).await,
            Err(_) => return self.fail(panicked()).await,
        };
        let adapter = self.runtime.adapters.for_call(&call);
        let outcome = tokio::select! {
            biased;
            _ = dismissed => Outcome::Dismissed,
            worked = AssertUnwindSafe(self.work(adapter, &mut call, &job)).catch_unwind() => match worked {
                Ok(Ok(Some(input))) => Outcome::Finished(input),
                Ok(Ok(None)) => Outcome::Suspended,
                Ok(Err(failure)) => Outcome::Failed(failure),
                Err(_) => Outcome::Panicked,
            },
            overrun = self.overrun() => Outcome::TimedOut(overrun),
        };
        self.flush_tokens();
        match outcome {
            Outcome::Finished(input) => self.conclude(input).await,
            Outcome::Suspended => self.run.send(Message::Suspended(self.id.node)),
            Outcome::Failed(failure) => self.fail(failure).await,
            Outcome::TimedOut(overrun) => {
                let mut cancel = adapter.cancel(&call);
                let is_done = tokio::time::timeout(CANCEL_HEAD_START, &mut cancel).await.is_ok();
                self.fail(Failure::new(FailureKind::Timeout, overrun)).await;
                if !is_done {
                    cancel.await;
                }
            }
            Outcome::Panicked => {
                self.fail(panicked()).await;
                adapter.cancel(&call).await;
            }
            Outcome::Dismissed => adapter.cancel(&call).await,
        }
    }

    async fn call_for(self: &Arc<Self>, job: &Job) -> Result<Call, Failure> {
        let mut context = Context {
            empty_sources: job.empty_sources.clone(),
            fed: job.feedback.len(),
            pass: job.pass,
            saved: job.checkpoints.clone(),
            is_answer_carried: job.question.as_ref().is_some_and(|question| question.is_from_earlier_attempt),
            was_released: job.was_released,
            ..Context::default()
        };
        match &job.task {
            Task::Call | Task::Split => {}
            Task::CallForItem { worker_id } => context.worker = Some(worker_id.clone()),
            Task::Gather(workers) => context.workers = workers.clone(),
        }
        let mut call = Call {
            attempt: self.id.number,
            earlier_failures: job.earlier_failures,
            context,
            ..Call::new(self.scope.clone(), self.clone(), self.run.info().id, self.spec)
        };
        let vault = self.vault();
        if let Some(PastQuestion { answer, continuation, .. }) = &job.question {
            call.answer = answer.as_ref().map(|answer| vault.open_answer(answer)).transpose()?;
            call.continuation = continuation.clone();
            if let Some(Continuation::RemoteTask(task)) = continuation {
                call.remote_task = Some(vault.open(task)?);
            }
        }
        // A baseline knows its requests with their secrets hidden, and its replies need none of them.
        let is_played_back = call.is_played_back();
        let read = |sealed: &Sealed| if is_played_back { Ok(sealed.shown()) } else { vault.open(sealed) };
        for JobInput { producer, artifact } in job.inputs.iter().chain(&job.feedback).cloned() {
            let Output { kind, content, partial, metadata } = artifact.output;
            let mut content = read(&vault.load(content).await?)?;
            if matches!(call.node().agent, Agent::Python(_)) {
                for envelope in BinaryEnvelope::all_in(&content) {
                    content = self.with_open_copy(content, envelope.sha256).await?;
                }
            }
            call.artifacts.push(InputArtifact {
                id: artifact.id,
                producer,
                kind,
                content,
                partial,
                metadata: metadata.as_ref().map(read).transpose()?,
                is_placed: false,
            });
        }
        Ok(call)
    }

    /// Python reads a binary artifact from its path, so a sealed one gets an open copy for as long as the attempt lasts.
    async fn with_open_copy(&self, content: Json, sha256: String) -> Result<Json, Failure> {
        if !self.runtime.store.blobs().is_sealed(&sha256) {
            return Ok(content);
        }
        let bytes = self.read_blob(sha256.clone()).await?;
        let copy = || {
            let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
            let path = folder.path().join(format!("open-{sha256}"));
            std::fs::write(&path, bytes).map(|()| (folder, path))
        };
        let (folder, path) = copy().map_err(StoreError::from)?;
        crate::lock(&self.open_copies).push(folder);
        Ok(content.rewritten(|scalar| {
            let is_its_path = scalar.key == Some("path") && scalar.text.ends_with(&sha256);
            is_its_path.then(|| Replacement::Text(path.to_string_lossy().into_owned()))
        }))
    }

    pub(super) fn vault(&self) -> Vault<'_> {
        Vault { runtime: &self.runtime, scope: &self.scope }
    }

    /// Completes, with the message, when the attempt has passed one of its time limits.
    async fn overrun(&self) -> String {
        let node = &self.scope.workflow.nodes[self.spec];
        let deadline = async {
            match (node.deadline, self.scope.config.limits.call) {
                _ if node.agent.is_human() => std::future::pending().await,
                (Some(deadline), _) => {
                    tokio::time::sleep(deadline).await;
                    format!("timed out: no result within the deadline of {} ms", deadline.as_millis())
                }
                // Each call to a model or a tool has this limit to itself.
                (None, limit) if matches!(node.agent, Agent::A2a(_)) => {
                    tokio::time::sleep(limit).await;
                    format!("timed out after {} s, the limit for a call without `deadline_ms`", limit.as_secs())
                }
                _ => std::future::pending().await,
            }
        };
        let Some(period) = node.heartbeat else { return deadline.await };
        let silence = async {
            while tokio::time::timeout(period, self.heartbeat.notified()).await.is_ok() {}
            format!("timed out: no progress for {} ms, the heartbeat limit", period.as_millis())
        };
        tokio::select! { message = deadline => message, message = silence => message }
    }

    /// Seals outputs, and stores the large ones.
    pub(super) async fn store_outputs(&self, outputs: Vec<Output<Json>>) -> Result<Vec<StoredOutput>, Failure> {
        let mut stored = Vec::with_capacity(outputs.len());
        for Output { kind, content, partial, metadata } in outputs {
            let metadata = metadata.map(|json| self.seal(&json));
            stored.push(Output {
                kind: self.hide(&kind).into(),
                content: self.keep(content).await?,
                partial,
                metadata,
            });
        }
        Ok(stored)
    }

    /// A baseline's replies have markers where the secrets were, which a node that receives them must not get.
    fn is_played_back(&self) -> bool {
        self.scope.options.mode.is_play_back() && self.scope.workflow.nodes[self.spec].agent.reaches_a_model()
    }

    async fn fail(&self, failure: Failure) {
        self.conclude(AttemptResult::Failed(failure.hidden(&self.scope.secrets))).await;
    }

    async fn conclude(&self, result: AttemptResult) {
        self.flush_callers().await;
        self.run.tell(Input::AttemptEnded(self.id, result));
    }

    /// The runs above this one store a cost before this one stores the work that it paid for. So no crash can leave
    /// finished work that their budgets have not counted.
    async fn flush_callers(&self) {
        if let Some(caller) = self.run.caller()
            && self.owes_callers_a_flush.load(Ordering::Relaxed)
        {
            caller.flush().await;
        }
    }

    fn count(&self, cost: &Cost) {
        crate::lock(&self.spent).add(cost);
        let mut spending = self.run.spending();
        spending.run.add(cost);
        if let Some(NodeBudget { owner, .. }) = self.budget {
            spending.nodes.entry(owner).or_default().add(cost);
        }
    }

    /// What is written has been paid for, or typed by a person. So it waits in memory until there is disk or a descriptor.
    pub(super) async fn write_patiently<T: Send + 'static>(
        &self,
        write: impl Fn(&Store) -> Result<T, StoreError> + Send + Sync + 'static,
    ) -> T {
        let (write, mut is_told) = (Arc::new(write), false);
        loop {
            let write = write.clone();
            match self.runtime.blocking(move |runtime| write(&runtime.store)).await {
                Ok(written) => return written,
                Err(error) if !std::mem::replace(&mut is_told, true) => {
                    tracing::error!("{} waits to store an output: {error}", self.run.info().id);
                    self.note(Note::Notice(
                        self.hide(&format!("{error}; its output is stored as soon as that is mended")),
                    ));
                }
                Err(_) => tokio::time::sleep(WRITE_RETRY).await,
            }
        }
    }

    fn flush_tokens(&self) {
        let stream = std::mem::take(&mut *crate::lock(&self.stream));
        self.run.show_token(self.id.node, stream.finish(&self.scope.secrets));
    }

    /// Passes log entries until the log is full, then one that says so, then none.
    fn within_log_limit(&self, bytes: usize, note: Note) -> Option<Note> {
        const PER_ENTRY: usize = 64;
        let before = self.log_bytes.fetch_add(bytes + PER_ENTRY, Ordering::Relaxed);
        let cut = || Note::Log(self.hide(&format!("[the log is cut here, at {} KiB]", MAX_LOG_BYTES >> 10)));
        (before <= MAX_LOG_BYTES).then(|| if before + bytes + PER_ENTRY <= MAX_LOG_BYTES { note } else { cut() })
    }
}

#[async_trait]
impl Host for Attempt {
    fn note(&self, note: Note) {
        let note = match note {
            Note::Log(ref line) => self.within_log_limit(line.len(), note),
            Note::Trace(ref event) => self.within_log_limit(event.raw().len(), note),
            Note::Cost(mut cost) => {
                for text in [&mut cost.model, &mut cost.unit, &mut cost.currency].into_iter().flatten() {
                    *text = self.hide(text).into();
                }
                self.count(&cost);
                if let Some(caller) = self.run.caller() {
                    self.owes_callers_a_flush.store(true, Ordering::Relaxed);
                    caller.note(Note::Cost(cost.clone()));
                }
                Some(Note::Cost(cost))
            }
            Note::Tried(_)
            | Note::Notice(_)
            | Note::Display { .. }
            | Note::Model { .. }
            | Note::Prompt(_)
            | Note::Turn(_)
            | Note::Tool(_)
            | Note::Child(_)
            | Note::RefusedChild(_)
            | Note::RejectedInside { .. }
            | Note::CachedFrom(_)
            | Note::Committed(_) => Some(note),
        };
        note.into_iter().for_each(|note| self.run.tell(Input::Noted(self.id, note)));
    }

    fn token(&self, text: &str) {
        self.progress();
        self.run.show_token(self.id.node, crate::lock(&self.stream).push(text, &self.scope.secrets));
    }

    fn progress(&self) {
        self.heartbeat.notify_one();
    }

    async fn keep(&self, content: Json) -> Result<Payload, Failure> {
        // Gathered results stand a second time in `items`, beside the list that they came from.
        let copies = if matches!(self.scope.workflow.nodes[self.spec].agent, Agent::Gather) { 3 } else { 1 };
        let max_bytes = self.scope.config.limits.artifact_bytes.saturating_mul(copies);
        if content.raw().len() > max_bytes {
            return Err(too_large(max_bytes));
        }
        let (secrets, is_played_back) = (self.scope.secrets.clone(), self.is_played_back());
        let is_small = Blobs::is_small(content.raw());
        let seal = move |store: &Store| {
            let sealed = secrets.seal(&content, store.key());
            if is_played_back { sealed.with_markers_as_spans(span_in_baseline) } else { sealed }
        };
        if is_small
            && let sealed = seal(&self.runtime.store)
            && Blobs::is_small(sealed.raw())
        {
            return Ok(Payload::Inline(sealed));
        }
        Ok(self.write_patiently(move |store| store.blobs().keep(seal(store))).await)
    }

    async fn fetch(&self, payload: Payload) -> Result<Json, Failure> {
        self.vault().fetch(payload).await
    }

    fn hide(&self, text: &str) -> Hidden {
        self.scope.secrets.hide(text)
    }

    fn seal(&self, content: &Json) -> Sealed {
        self.scope.secrets.seal(content, self.runtime.store.key())
    }

    async fn commit(&self, note: Note) {
        self.flush_callers().await;
        self.note(note);
        // A run that takes no more commits has ended or stopped, and must not be acted for.
        if self.run.flush().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    fn warn(&self, warning: &str) {
        self.run.tell(Input::Warned(self.id.node, warning.to_owned()));
    }

    async fn flush(&self) {
        self.flush_callers().await;
        // A run that has ended cancels the runs below it, whose costs it then has no use for.
        let _ = self.run.flush().await;
    }

    fn may_spend(&self) -> Result<(), Failure> {
        let overrun = {
            let spending = self.run.spending();
            let of_node = self.budget.and_then(|NodeBudget { owner, budget, .. }| {
                spending.nodes.get(&owner)?.overrun(Budget::limit(Some(budget))?, BudgetOwner::Node)
            });
            of_node.or_else(|| spending.run.overrun(Budget::limit(self.scope.workflow.budget)?, BudgetOwner::Run))
        };
        if let Some(overrun) = overrun {
            return Err(Failure::new(FailureKind::Budget, format!("no further call is made: {overrun}")));
        }
        self.run.caller().map_or(Ok(()), |caller| caller.may_spend())
    }

    fn is_under_budget(&self) -> bool {
        Budget::limit(self.budget.map(|own| own.budget)).is_some()
            || Budget::limit(self.scope.workflow.budget).is_some()
            || self.run.caller().is_some_and(|caller| caller.is_under_budget())
    }

    fn trusted_files(&self) -> Vec<PathBuf> {
        let mut files = self.run.caller().map(|caller| caller.trusted_files()).unwrap_or_default();
        files.extend(self.run.info().workflow_path.clone());
        files.extend(self.scope.options.frozen.as_ref().and_then(|frozen| frozen.lockfile.clone()));
        files.extend(self.scope.own_files());
        files
    }

    async fn adopt_blob(&self, sha256: String) -> Result<(), Failure> {
        let secrets = self.scope.secrets.clone();
        let adopt = move |Runtime { store, .. }: &Runtime| {
            store.blobs().adopt(&sha256, |bytes| secrets.seal_file(bytes, store.key()))
        };
        Ok(self.runtime.blocking(adopt).await?)
    }

    async fn read_blob(&self, sha256: String) -> Result<Vec<u8>, Failure> {
        self.vault().read_file(sha256).await
    }

    async fn write_blob(&self, bytes: Vec<u8>) -> Result<(String, String), Failure> {
        let secrets = self.scope.secrets.clone();
        let put = move |store: &Store| store.blobs().put_file(&bytes, |bytes| secrets.seal_file(bytes, store.key()));
        let sha256 = self.write_patiently(put).await;
        let path = self.runtime.store.blobs().path_of(&sha256).to_string_lossy().into_owned();
        Ok((sha256, path))
    }

    async fn occupy(&self, provider: &str) {
        self.slot.move_to(provider, &self.runtime.slots, &self.scope.config).await;
    }
}
