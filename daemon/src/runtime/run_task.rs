//! The task that owns one run: its inbox, its commits, and its end.
//!
//! Nothing that a commit holds is told to anyone before it is on disk: not to watchers, not to a webhook, and not to the
//! sender of a command.

use std::sync::Arc;
use std::time::{Duration, Instant};

use binex_proto::{Error, Result};
use tokio::task::JoinHandle;

use super::live_run::LiveRun;
use super::mailbox::{Acknowledge, Committed, Idleness, Message, Port, RecoveryInputs};
use super::shared::Shared;
use super::webhook::{Delivery, Webhook};
use crate::blocking::blocking;
use crate::engine::Ledger;
use crate::model::{RunSetup, RunState, RunStatus, Timestamp};
use crate::store::{Commit, LogPosition, SyncOn};

/// How long a run stays awake with nothing to do. Waking a run costs time in step with its size, so a large one stays longer.
/// In tests every run sleeps at once, so that the four laws hold sleeping to account too.
const LEAST_LINGER: Duration = if cfg!(test) { Duration::ZERO } else { Duration::from_millis(200) };
const LINGER_FOR_EACH_NODE: Duration = if cfg!(test) { Duration::ZERO } else { Duration::from_millis(10) };

/// Why a run's task ends.
pub(super) enum Exit {
    /// The run has ended, or the daemon is stopping.
    Done,
    Asleep,
}

/// For a run that has nothing to do, and no timer.
pub(super) fn idleness_of(state: &RunState, inputs: RecoveryInputs) -> Idleness {
    let linger = LEAST_LINGER + LINGER_FOR_EACH_NODE * state.progress.total;
    Idleness { inputs, due: None, asking_children: Vec::new(), linger }
}

pub(super) struct RunTask {
    pub(super) shared: Arc<Shared>,
    pub(super) run: LiveRun,
    pub(super) port: Port,
    /// To be stored with the next commit.
    pub(super) setup: Option<Box<RunSetup>>,
    /// The guards of a new run's start, such as that of its id, which are dropped once the run is in the store.
    pub(super) until_first_commit: Option<Box<dyn Send + Sync>>,
    pub(super) webhook: Option<Arc<Webhook>>,
    last_delivery: Option<JoinHandle<()>>,
    position: LogPosition,
    /// The replies to commands, which wait for the next commit.
    replies: Vec<(Acknowledge, Result<()>)>,
}

impl RunTask {
    pub(super) fn new(shared: Arc<Shared>, run: LiveRun, port: Port) -> Self {
        Self {
            position: run.committed().position,
            shared,
            run,
            port,
            setup: None,
            until_first_commit: None,
            webhook: None,
            last_delivery: None,
            replies: Vec::new(),
        }
    }

    pub(super) fn reply_after_commit(&mut self, acknowledge: Acknowledge, outcome: Result<()>) {
        self.replies.push((acknowledge, outcome));
    }

    pub(super) fn has_waiting_replies(&self) -> bool {
        !self.replies.is_empty()
    }

    /// With `idleness`, the run may be put to sleep meanwhile, and then there is no message.
    pub(super) async fn next_message(&mut self, idleness: Option<Idleness>) -> Option<Message> {
        if let Some(idleness) = idleness
            && self.setup.is_none()
        {
            // The next task could not keep its webhook's calls behind this one.
            if let Some(delivery) = &mut self.last_delivery {
                tokio::select! {
                    message = self.port.inbox.recv() => return message,
                    _ = delivery => self.last_delivery = None,
                }
            }
            self.run.become_idle(&self.port, idleness);
        }
        self.port.inbox.recv().await
    }

    pub(super) async fn commit(&mut self, ledger: &mut Ledger, sync_on: SyncOn) -> Result<()> {
        if ledger.has_unstored() {
            self.store_events(ledger, sync_on).await?;
        }
        for (acknowledge, outcome) in self.replies.drain(..) {
            let _ = acknowledge.send(outcome);
        }
        Ok(())
    }

    async fn store_events(&mut self, ledger: &mut Ledger, sync_on: SyncOn) -> Result<()> {
        let events = ledger.take_unstored();
        let setup = self.setup.take();
        let state = ledger.state();
        let info = self.run.info();
        let delivery = self.webhook.as_ref().and_then(|webhook| Delivery::of(&events, info, state, webhook));
        let commit = Commit {
            info,
            setup: setup.as_deref(),
            events: &events,
            state,
            shelf_change: delivery.as_ref().and_then(Delivery::to_store),
        };
        let started = Instant::now();
        self.position = self.shared.store.commit(commit, sync_on).await?;
        self.until_first_commit = None;
        self.shared.metrics.count(&events, state, started.elapsed());

        let before =
            self.port.committed.send_replace(Committed { progress: state.progress.clone(), position: self.position });
        let is_new = before.position == 0;
        if is_new
            || before.progress.status != state.progress.status
            || before.progress.open_questions != state.progress.open_questions
        {
            self.shared.live.announce_change();
        }
        if let (Some(delivery), Some(webhook)) = (delivery, &self.webhook) {
            self.last_delivery =
                Some(self.shared.webhooks.deliver(delivery, webhook.clone(), self.last_delivery.take()));
        }
        Ok(())
    }

    /// Ends the task, whatever its work came to. The outer error is a panic.
    pub(super) async fn finish(mut self, outcome: std::thread::Result<Result<Exit>>) {
        let outcome = match outcome {
            Ok(Ok(Exit::Asleep)) => return,
            Ok(Ok(Exit::Done)) => Ok(()),
            Ok(Err(error)) => Err(error),
            Err(_) => self.fail_after_panic().await,
        };
        if let Err(error) = outcome {
            tracing::error!("{} stopped: {error}", self.run.info().id);
            self.fail_waiting_replies(&error);
        }
        self.run.mailbox().close();
        // An unfinished run stays listed while the daemon stops, so that readers still see what is committed.
        if self.position == 0 || self.run.status().is_final() {
            self.leave_live_runs();
        }
    }

    /// Ends the task of a run whose log cannot be read. Those who have woken it are told why.
    pub(super) fn give_up(mut self, error: &Error) {
        tracing::error!("cannot recover {}: {error}", self.run.info().id);
        self.shared.live.remove(&self.run);
        self.run.mailbox().close();
        self.refuse_commands(error);
    }

    pub(super) fn refuse_commands(&mut self, error: &Error) {
        while let Ok(message) = self.port.inbox.try_recv() {
            if let Message::Command(_, acknowledge) = message {
                let _ = acknowledge.send(Err(error.clone()));
            }
        }
    }

    /// What was in memory cannot be trusted, so the run ends from where its log stands.
    async fn fail_after_panic(&mut self) -> Result<()> {
        // The panic's own message may quote data, and the run's secrets are gone with its driver.
        const REASON: &str = "a fault in Binex ended it; binexd.log says where";
        self.fail_waiting_replies(&Error::internal(REASON));
        if self.position == 0 {
            return Err(Error::internal(REASON));
        }
        let reader = self.shared.reader.clone();
        let id = self.run.info().id;
        let mut ledger = Ledger::new(blocking(move || reader.state(id)).await?);
        ledger.abandon(Timestamp::now(), RunStatus::Failed, Some(REASON.into()));
        self.commit(&mut ledger, SyncOn::WriterThread).await
    }

    fn fail_waiting_replies(&mut self, error: &Error) {
        for (acknowledge, _) in self.replies.drain(..) {
            let _ = acknowledge.send(Err(error.clone()));
        }
    }

    /// The nested runs that the run leaves behind are cancelled.
    fn leave_live_runs(&self) {
        self.shared.live.remove(&self.run);
        self.run.set_parent_node(None);
        if let Some(parent) = self.shared.live.parent_of(&self.run) {
            parent.remove_child(self.run.info().id);
        }
        for child in self.run.children() {
            self.shared.shutdown.spawn(async move { child.cancel().await });
        }
    }
}
