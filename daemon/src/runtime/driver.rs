//! The loop of one run: decide, commit, then act.
//!
//! Each round lets the engine start what it can, stores the events, and only then carries out the effects. Then it waits
//! for messages, and gives the engine all that have come, so that they share the next commit. A run that only waits is put
//! to sleep there, and its driver ends.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use binex_proto::{Error, Result};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::attempt::{Attempt, RunContext, SharedParts};
use super::live_run::already_ended;
use super::mailbox::{Command, Idleness, Message, Timer};
use super::run_slots::RunSlots;
use super::run_task::{Exit, RunTask, idleness_of};
use super::scope::Scope;
use super::spec::Launch;
use super::webhook::Webhook;
use crate::engine::{AttemptId, Effect, Input, Ledger, Machine};
use crate::model::{Continuation, NodeIndex, Timestamp};
use crate::otel::export;
use crate::store::SyncOn;

/// How long a note may wait for a commit to share.
const NOTE_DELAY: Duration = Duration::from_millis(50);

struct Driver<'a> {
    task: &'a mut RunTask,
    context: Arc<RunContext>,
    machine: Machine,
    slots: RunSlots,
    in_flight: HashMap<NodeIndex, InFlight>,
    /// Timers and reads, which end with the run.
    background_tasks: JoinSet<()>,
    timers: BTreeSet<Timer>,
    timers_set: u64,
    /// When the notes that are not yet stored must be.
    notes_due: Option<Instant>,
    is_draining: bool,
    /// The attempts that a cancel has dismissed. Clean-up must not overtake them.
    cancelled_attempts: Vec<CancellationToken>,
}

struct InFlight {
    attempt: AttemptId,
    /// Dropping this stops the attempt.
    _keep_going: oneshot::Sender<()>,
    has_stopped: CancellationToken,
}

/// Drives a run until it ends or sleeps, or the daemon has drained.
pub(super) async fn drive(task: &mut RunTask, ledger: Ledger, scope: Scope, launcher: Arc<dyn Launch>) -> Result<Exit> {
    let shared = task.shared.clone();
    let run = task.run.clone();
    run.spending().run = ledger.state().progress.spend;
    let webhook = scope.workflow.webhook.as_deref();
    task.webhook = webhook.map(|url| Arc::new(Webhook::new(url, &scope.resources, shared.store.key())));
    let secrets = scope.resources.secrets.clone();
    let lease = shared.store.contents().lease();
    let mut driver = Driver {
        task,
        machine: Machine::new(scope.workflow.clone(), secrets, scope.options.starter.clone(), ledger, Timestamp::now()),
        slots: RunSlots::new(shared.clone(), run.clone(), &scope),
        context: Arc::new(RunContext { lease, parts: SharedParts::default(), shared, run, scope, launcher }),
        in_flight: HashMap::new(),
        background_tasks: JoinSet::new(),
        timers: BTreeSet::new(),
        timers_set: 0,
        notes_due: None,
        is_draining: false,
        cancelled_attempts: Vec::new(),
    };
    driver.run().await
}

impl Driver<'_> {
    async fn run(&mut self) -> Result<Exit> {
        let shutdown = self.task.shared.shutdown.clone();
        let mut shutdown_begun = std::pin::pin!(shutdown.begun());
        loop {
            self.machine.advance(&mut self.slots, Timestamp::now());
            self.slots.return_unused();
            if self.machine.state().progress.status.is_final() && !self.in_flight.is_empty() {
                self.context.run.count_open_calls();
                self.receive_waiting_messages();
            }
            self.commit_if_due().await?;
            for effect in self.machine.take_effects() {
                self.carry_out(effect);
            }
            self.slots.return_unclaimed();

            if self.machine.state().progress.status.is_final() {
                self.export_spans();
                return Ok(Exit::Done);
            }
            if self.is_draining && self.in_flight.is_empty() {
                return Ok(Exit::Done);
            }
            let idleness = self.idleness();
            tokio::select! {
                biased;
                () = &mut shutdown_begun, if !self.is_draining => {
                    self.is_draining = true;
                    self.machine.handle(Input::Drain, Timestamp::now());
                }
                message = self.task.next_message(idleness) => match message {
                    Some(message) => self.receive(message),
                    None => return Ok(Exit::Asleep),
                },
                () = sleep_until(self.notes_due) => {}
            }
            self.receive_waiting_messages();
        }
    }

    /// `None` unless the run could go on from its log alone, as if it had stayed awake.
    fn idleness(&self) -> Option<Idleness> {
        let scope = &self.context.scope;
        let has_work = !self.in_flight.is_empty() || !self.machine.only_waits() || self.notes_due.is_some();
        if has_work || scope.resources.has_servers() {
            return None;
        }
        let state = self.machine.state();
        let mut idleness = idleness_of(state, scope.recovery_inputs());
        idleness.due = self.timers.first().map(|&(due, _)| due);
        for asked in state.open_questions().map(|number| &state.questions[number]) {
            if let Some(Continuation::NestedQuestion { .. } | Continuation::NestedHold) = asked.question.continuation {
                idleness.asking_children.extend(state.nodes[asked.node].child());
            }
        }
        Some(idleness)
    }

    /// Only those that are there now, or a stream of notes could keep the commit waiting for ever.
    fn receive_waiting_messages(&mut self) {
        for _ in 0..self.task.port.inbox.len() {
            if let Ok(message) = self.task.port.inbox.try_recv() {
                self.receive(message);
            }
        }
    }

    async fn commit_if_due(&mut self) -> Result<()> {
        let ledger = self.machine.ledger();
        let are_notes_due = self.is_draining || self.notes_due.is_some_and(|due| due <= Instant::now());
        if ledger.is_urgent() || are_notes_due || self.task.has_waiting_replies() {
            let is_alone = self.in_flight.is_empty() && self.task.shared.live.awake_count() == 1;
            self.task.commit(ledger, if is_alone { SyncOn::ThisThread } else { SyncOn::WriterThread }).await?;
        }
        if ledger.has_unstored() {
            self.notes_due.get_or_insert_with(|| Instant::now() + NOTE_DELAY);
        } else {
            self.notes_due = None;
        }
        Ok(())
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Input(input) => {
                if let Input::AttemptEnded(attempt, _) = *input {
                    self.forget_attempt(attempt);
                }
                self.machine.handle(*input, Timestamp::now());
            }
            Message::Timer(timer, input) => {
                self.timers.remove(&timer);
                self.machine.handle(*input, Timestamp::now());
            }
            // The next round asks for the slot again.
            Message::SlotGranted => {}
            Message::Suspended(attempt) => self.forget_attempt(attempt),
            Message::Command(command, acknowledge) => {
                let outcome = self.obey(*command);
                self.task.reply_after_commit(acknowledge, outcome);
            }
        }
    }

    /// A late or repeated message of an earlier attempt must not stop the node's current one.
    fn forget_attempt(&mut self, attempt: AttemptId) {
        if self.in_flight.get(&attempt.node).is_some_and(|current| current.attempt == attempt) {
            self.in_flight.remove(&attempt.node);
        }
    }

    fn obey(&mut self, command: Command) -> Result<()> {
        let state = self.machine.state();
        if state.progress.status.is_final() {
            return Err(already_ended(state.id, state.progress.status));
        }
        match command {
            Command::Answer { question, answer, by } => {
                if !state.is_open(question) {
                    return Err(Error::conflict(format!(
                        "question {} is already answered",
                        state.question_id(question)
                    )));
                }
                let secrets = &self.context.scope.resources.secrets;
                let answer = answer.map(|text| secrets.seal_text(text, self.task.shared.store.key()));
                self.machine.handle(Input::Answered { question, answer, by }, Timestamp::now());
            }
            Command::Signal { node, pass, data } => {
                if pass.is_none_or(|pass| pass == state.nodes[node].pass) {
                    let sealed = self.context.scope.resources.secrets.seal(&data, self.task.shared.store.key());
                    self.machine.handle(Input::Signalled(node, self.context.lease.keep(sealed)?), Timestamp::now());
                }
            }
            Command::Cancel(by) => self.machine.handle(Input::Cancel(by), Timestamp::now()),
            Command::Release => self.machine.handle(Input::Release, Timestamp::now()),
            Command::Inspect(read) => read(state),
            // These are for a run that waits to be recovered, and this one is past that.
            Command::Supply(_) | Command::Adopt => {}
        }
        Ok(())
    }

    fn carry_out(&mut self, effect: Effect) {
        // A set keeps its finished tasks until they are collected.
        while self.background_tasks.try_join_next().is_some() {}
        match effect {
            Effect::Execute(job) => {
                let attempt = job.attempt;
                let (keep_going, dismissed) = oneshot::channel();
                let after = self.cancelled_attempts.clone();
                let has_stopped =
                    Attempt::new(self.context.clone(), job, self.slots.claim(attempt.node)).start(dismissed, after);
                self.in_flight.insert(attempt.node, InFlight { attempt, _keep_going: keep_going, has_stopped });
            }
            Effect::Dismiss(node) => {
                if let Some(dismissed) = self.in_flight.remove(&node)
                    && self.machine.state().is_cancelling
                {
                    self.cancelled_attempts.push(dismissed.has_stopped);
                }
                self.slots.release(node);
            }
            Effect::Recall(job) => {
                let attempt = Attempt::new(self.context.clone(), job, Arc::default());
                self.task.shared.shutdown.spawn(attempt.recall());
            }
            Effect::WatchQuestion(job, question) => {
                let attempt = Attempt::new(self.context.clone(), job, Arc::default());
                self.background_tasks.spawn(attempt.watch_question(question));
            }
            Effect::Fetch(node, subjects) => {
                let context = self.context.clone();
                self.background_tasks.spawn(async move {
                    let contents = context.fetch_all(subjects).await;
                    context.run.tell(Input::Fetched(node, contents.map_err(|failure| context.hide(&failure))));
                });
            }
            Effect::Later(wait, input) => {
                let sleep = tokio::time::sleep(wait);
                self.timers_set += 1;
                let timer = (sleep.deadline(), self.timers_set);
                self.timers.insert(timer);
                let run = self.task.run.clone();
                self.background_tasks.spawn(async move {
                    sleep.await;
                    run.send(Message::Timer(timer, input));
                });
            }
        }
    }

    /// Sends the ended run to an OpenTelemetry collector, if one is set. A collector that is away costs the run nothing.
    fn export_spans(&self) {
        let resources = self.context.scope.resources.clone();
        let Some(exporter) = export::Exporter::of(&resources.env) else { return };
        let spans = export::spans_of(self.task.run.info(), self.machine.state());
        let id = self.task.run.info().id;
        let gateways = self.task.shared.adapters.gateways.clone();
        let shutdown = self.task.shared.shutdown.clone();
        self.task.shared.shutdown.spawn(async move {
            if let Err(problem) = exporter.send(spans, &gateways, &resources.env, shutdown.begun()).await {
                tracing::warn!("the spans of {id} were not all exported: {}", resources.quote(&problem));
            }
        });
    }
}

/// Never completes without a time.
pub(super) async fn sleep_until(time: Option<Instant>) {
    match time {
        Some(time) => tokio::time::sleep_until(time).await,
        None => std::future::pending().await,
    }
}
