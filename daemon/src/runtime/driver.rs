//! The task that owns one run: decide, commit, then act.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use binex_proto::{Error, Result};
use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::attempt::Attempt;
use super::handle::{Command, Message, Port};
use super::slots::{RunCaps, RunSlots};
use super::vault::Vault;
use super::webhook::{Delivery, Webhook};
use super::{Committed, LiveRun, Runtime};
use crate::adapters::Scope;
use crate::engine::{AttemptId, Effect, Input, Ledger, Machine};
use crate::model::{Event, NodeIndex, RunSetup, RunStatus, Timestamp};
use crate::otel::export;
use crate::store::{Commit, LogPosition};

/// How long a note may wait for a commit to share.
const NOTE_DELAY: Duration = Duration::from_millis(50);

type Acknowledgement = (oneshot::Sender<Result<()>>, Result<()>);

pub(super) struct Driver {
    pub(super) runtime: Arc<Runtime>,
    pub(super) run: LiveRun,
    pub(super) port: Port,
    position: LogPosition,
    /// To be stored with the next commit.
    pub(super) setup: Option<RunSetup>,
    /// The events with which a new run was planned, until they are stored.
    planned: Vec<Event>,
    /// Replies that wait for the next commit.
    pub(super) acknowledgements: Vec<Acknowledgement>,
    pub(super) webhook: Option<Box<Webhook>>,
    last_webhook: Option<tokio::task::JoinHandle<()>>,
}

/// A run whose workflow is loaded.
struct Active {
    machine: Machine,
    scope: Arc<Scope>,
    slots: RunSlots,
    /// Dropping a sender stops its attempt.
    in_flight: HashMap<NodeIndex, (AttemptId, oneshot::Sender<()>)>,
    /// Timers and reads, which end with the run.
    errands: JoinSet<()>,
    draining: bool,
}

impl Driver {
    pub(super) fn new(runtime: Arc<Runtime>, run: LiveRun, port: Port, setup: Option<RunSetup>) -> Self {
        Self {
            position: run.committed().position,
            runtime,
            run,
            port,
            setup,
            planned: Vec::new(),
            acknowledgements: Vec::new(),
            webhook: None,
            last_webhook: None,
        }
    }

    pub(super) async fn start(mut self, mut ledger: Ledger, scope: Scope) {
        // The run may have been given another id since it was planned.
        self.planned = ledger.take_unstored();
        let mut state = ledger.state().clone();
        state.id = self.run.info().id;
        let ledger = Ledger::new(state);
        let outcome = AssertUnwindSafe(self.drive(ledger, scope)).catch_unwind().await;
        self.finish(outcome).await;
    }

    pub(super) async fn recover(mut self, mut ledger: Ledger) {
        let work = async {
            match self.await_resumption(&mut ledger).await? {
                Some(scope) => self.drive(ledger, scope).await,
                None => Ok(()),
            }
        };
        let outcome = AssertUnwindSafe(work).catch_unwind().await;
        self.finish(outcome).await;
    }

    async fn finish(mut self, outcome: std::thread::Result<Result<()>>) {
        let id = self.run.info().id;
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(_) => self.fail_after_panic().await,
        };
        if let Err(error) = outcome {
            tracing::error!("{id} stopped: {error}");
            for (reply, _) in self.acknowledgements.drain(..) {
                let _ = reply.send(Err(error.clone()));
            }
        }
        // An unfinished run stays listed while the daemon stops, so that readers still see what is committed.
        if self.position == 0 || self.run.committed().progress.status.is_final() {
            self.runtime.forget(&self.run);
        }
    }

    /// What was in memory cannot be trusted, so the run ends from where its log stands.
    async fn fail_after_panic(&mut self) -> Result<()> {
        // The panic's own message may quote data, and the run's secrets are gone with its task.
        const REASON: &str = "a fault in Binex ended it; binexd.log says where";
        for (reply, _) in self.acknowledgements.drain(..) {
            let _ = reply.send(Err(Error::internal(REASON)));
        }
        if self.position == 0 {
            return Err(Error::internal(REASON));
        }
        let (id, position) = (self.run.info().id, self.position);
        let (state, _) = self.runtime.blocking(move |runtime| runtime.store.state(id, position)).await?;
        let mut ledger = Ledger::new(state);
        ledger.abandon(Timestamp::now(), RunStatus::Failed, Some(REASON.into()));
        self.commit(&mut ledger).await
    }

    async fn drive(&mut self, ledger: Ledger, scope: Scope) -> Result<()> {
        self.run.spending().run = ledger.state().progress.spend;
        let caps = RunCaps::of(&self.runtime, &self.run, &scope.workflow);
        self.webhook = Webhook::of(&scope, self.runtime.store.key()).map(Box::new);
        let starter = scope.options.starter.clone();
        let mut active = Active {
            machine: Machine::new(scope.workflow.clone(), scope.secrets.clone(), starter, ledger, Timestamp::now()),
            slots: RunSlots::new(self.runtime.clone(), self.run.clone(), scope.config.clone(), caps),
            scope: Arc::new(scope),
            in_flight: HashMap::new(),
            errands: JoinSet::new(),
            draining: false,
        };
        let stopping = self.runtime.stopping.clone();
        let mut stopping = std::pin::pin!(stopping.cancelled());
        let mut notes_due = None;
        loop {
            active.machine.advance(&mut active.slots, Timestamp::now());
            active.slots.return_unused();
            let ledger = active.machine.ledger();
            let is_due = active.draining || notes_due.is_some_and(|due| due <= Instant::now());
            if ledger.is_urgent() || !self.planned.is_empty() || is_due || !self.acknowledgements.is_empty() {
                self.commit(ledger).await?;
            }
            notes_due = ledger.has_unstored().then(|| notes_due.unwrap_or_else(|| Instant::now() + NOTE_DELAY));
            let is_over = ledger.state().progress.status.is_final();
            for effect in active.machine.take_effects() {
                self.carry_out(effect, &mut active);
            }
            active.slots.return_unclaimed();
            if is_over {
                self.export_spans(&mut active);
            }
            if is_over || active.draining && active.in_flight.is_empty() {
                return Ok(());
            }
            tokio::select! {
                biased;
                () = &mut stopping, if !active.draining => {
                    active.draining = true;
                    active.machine.handle(Input::Drain, Timestamp::now());
                }
                Some(message) = self.port.inbox.recv() => self.receive(message, &mut active),
                () = async { tokio::time::sleep_until(notes_due.unwrap_or_else(Instant::now)).await }, if notes_due.is_some() => {}
            }
            for _ in 0..self.port.inbox.len() {
                self.port.inbox.try_recv().into_iter().for_each(|message| self.receive(message, &mut active));
            }
        }
    }

    /// A collector that is away costs the run nothing.
    fn export_spans(&self, active: &mut Active) {
        let Some(exporter) = export::Exporter::of(&active.scope.env) else { return };
        let spans = export::spans_of(self.run.info(), active.machine.ledger().state());
        let (id, runtime, scope) = (self.run.info().id, self.runtime.clone(), active.scope.clone());
        self.runtime.tasks.spawn(async move {
            if let Err(problem) = exporter.send(spans, &runtime.adapters.gateways, &scope.env).await {
                tracing::warn!("the spans of {id} were not exported: {}", scope.quote(&problem));
            }
        });
    }

    pub(super) async fn commit(&mut self, ledger: &mut Ledger) -> Result<()> {
        if ledger.has_unstored() || !self.planned.is_empty() {
            let mut events = std::mem::take(&mut self.planned);
            events.extend(ledger.take_unstored());
            let (setup, info) = (self.setup.take(), self.run.info());
            let (state, started) = (ledger.state(), Instant::now());
            let delivery = self.webhook.as_ref().and_then(|webhook| Delivery::of(&events, info, state, webhook));
            let (progress, shelved) = (&state.progress, delivery.as_ref().and_then(Delivery::shelved));
            let commit = Commit { info, setup: setup.as_ref(), at: self.position, events: &events, progress, shelved };
            self.position = self.runtime.store.commit(commit).await?;
            self.runtime.metrics.count(&events, state, started.elapsed());
            let before =
                self.port.publish.send_replace(Committed { progress: progress.clone(), position: self.position });
            if before.position == 0
                || (before.progress.status, before.progress.open_questions)
                    != (progress.status, progress.open_questions)
            {
                self.runtime.changes.send_replace(());
            }
            if let Some((delivery, webhook)) = delivery.zip(self.webhook.as_deref()) {
                self.last_webhook = Some(self.runtime.deliver(delivery, webhook.clone(), self.last_webhook.take()));
            }
        }
        self.acknowledgements.drain(..).for_each(|(reply, outcome)| _ = reply.send(outcome));
        Ok(())
    }

    fn receive(&mut self, message: Message, active: &mut Active) {
        let input = match message {
            Message::Input(input) => Some(*input),
            Message::SlotGranted => None,
            Message::Suspended(node) => {
                active.in_flight.remove(&node);
                None
            }
            Message::Command(command, reply) => {
                let input = self.input_for(*command, active);
                self.acknowledgements.push((reply, input.as_ref().map(drop).map_err(Error::clone)));
                input.ok().flatten()
            }
        };
        if let Some(Input::AttemptEnded(attempt, _)) = input
            && active.in_flight.get(&attempt.node).is_some_and(|(current, _)| *current == attempt)
        {
            active.in_flight.remove(&attempt.node);
        }
        input.into_iter().for_each(|input| active.machine.handle(input, Timestamp::now()));
    }

    fn input_for(&self, command: Command, active: &mut Active) -> Result<Option<Input>> {
        let state = active.machine.ledger().state();
        if state.progress.status.is_final() {
            return Err(super::already_ended(self.run.info(), state.progress.status));
        }
        Ok(match command {
            Command::Answer { question, .. } if !state.is_open(question) => {
                return Err(Error::conflict(format!("question {} is already answered", state.question_id(question))));
            }
            Command::Answer { question, answer, by } => {
                let answer = answer.map(|text| active.scope.secrets.seal_text(text, self.runtime.store.key()));
                Some(Input::Answered { question, answer, by })
            }
            Command::Cancel => Some(Input::Cancel),
            Command::Release => Some(Input::Release),
            Command::Supply(_) | Command::Adopt => None,
            Command::Inspect(read) => {
                read(state);
                None
            }
        })
    }

    fn carry_out(&self, effect: Effect, active: &mut Active) {
        while active.errands.try_join_next().is_some() {}
        let (runtime, run) = (self.runtime.clone(), self.run.clone());
        match effect {
            Effect::Execute(job) => {
                let (keep_going, dismissed) = oneshot::channel();
                active.in_flight.insert(job.attempt.node, (job.attempt, keep_going));
                let slot = active.slots.claim(job.attempt.node);
                Attempt::new(runtime, run, active.scope.clone(), &job, slot).launch(job, dismissed);
            }
            Effect::Recall(job) => Attempt::new(runtime, run, active.scope.clone(), &job, Arc::default()).recall(job),
            Effect::WatchQuestion(job, question) => {
                let attempt = Attempt::new(runtime, run, active.scope.clone(), &job, Arc::default());
                active.errands.spawn(attempt.watch_question(job, question));
            }
            Effect::Dismiss(node) => {
                active.in_flight.remove(&node);
                active.slots.release(node);
            }
            Effect::Fetch(node, payload) => {
                let scope = active.scope.clone();
                active.errands.spawn(async move {
                    let contents = Vault { runtime: &runtime, scope: &scope }.fetch_all(payload).await;
                    run.tell(Input::Fetched(node, contents.map_err(|failure| failure.hidden(&scope.secrets))));
                });
            }
            Effect::Later(wait, input) => {
                active.errands.spawn(async move {
                    tokio::time::sleep(wait).await;
                    run.tell(*input);
                });
            }
        }
    }
}
