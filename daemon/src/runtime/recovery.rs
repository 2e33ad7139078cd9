//! Taking up the runs that had not ended when the last daemon stopped.
//!
//! A recovered run waits until three things hold. Its workflow loads, with the variables that it started with. If it
//! comes from a backup, a person has resumed it. And if it is nested, the node above it has adopted it, so that it never
//! works while that node is held, or while nobody counts its costs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use binex_proto::{Error, Result};

use super::driver::Driver;
use super::handle::{Command, Message};
use super::restore::PlannedStep;
use super::{Brought, Committed, LiveRun, Runtime};
use crate::adapters::Scope;
use crate::engine::{Ledger, RESTORED};
use crate::model::{RunId, RunInfo, RunState, RunStatus, Timestamp};
use crate::secrets::Secrets;
use crate::store::{self, LogPosition, Restored};

/// Puts a backup in place of a home's store, with its unfinished runs interrupted.
pub(crate) fn restore_backup(home: &Path, backup: &Path) -> Result<Restored> {
    let interrupt = |state| {
        let mut ledger = Ledger::new(state);
        ledger.hold_after_restore(Timestamp::now());
        (ledger.take_unstored(), ledger.state().progress.clone())
    };
    store::restore(home, backup, &interrupt).map_err(|error| Error::invalid(error.into_cause()))
}

impl Runtime {
    pub(crate) fn recover(self: &Arc<Self>) -> Result<()> {
        let mut drivers = Vec::new();
        for id in self.store.unfinished_runs()? {
            let (info, state, position) = match self.read_unfinished(id) {
                Ok(stored) => stored,
                Err(error) => {
                    tracing::error!("cannot recover {id}: {error}");
                    continue;
                }
            };
            let (run, port) = LiveRun::new(info, Committed { progress: state.progress.clone(), position }, false);
            crate::lock(&self.live).insert(id, run.clone());
            drivers.push((Driver::new(self.clone(), run, port, None), Ledger::new(state)));
        }
        // A run must find its nested runs live from its first step.
        for run in self.live_runs() {
            match run.info().parent.map(|parent| self.live_run(parent)) {
                Some(Some(parent)) => parent.add_child(&run),
                Some(None) => self.cancel_later(run),
                None => {}
            }
        }
        for (driver, ledger) in drivers {
            self.tasks.spawn(driver.recover(ledger));
        }
        self.resume_webhooks()
    }

    /// One run's damaged log must not keep the daemon from starting.
    fn read_unfinished(&self, id: RunId) -> Result<(RunInfo, RunState, LogPosition)> {
        let read = catch_unwind(AssertUnwindSafe(|| self.store.state(id, LogPosition::MAX)));
        let (state, position) = read.map_err(|_| Error::internal("its events do not add up"))??;
        Ok((self.store.info(id)?, state, position))
    }

    /// Drops a run that has ended, and cancels the nested runs that it leaves behind.
    pub(super) fn forget(&self, run: &LiveRun) {
        crate::lock(&self.live).remove(&run.info().id);
        run.set_caller(None);
        if let Some(parent) = run.info().parent.and_then(|parent| self.live_run(parent)) {
            parent.remove_child(run.info().id);
        }
        for child in run.children() {
            self.cancel_later(child);
        }
    }

    fn cancel_later(&self, run: LiveRun) {
        self.tasks.spawn(async move { run.cancel().await });
    }
}

impl Driver {
    /// Returns the run's scope once it may go on, or `None` if it was cancelled or the daemon is stopping.
    pub(super) async fn await_resumption(&mut self, ledger: &mut Ledger) -> Result<Option<Scope>> {
        let mut scope = self.load_scope(Brought::default(), ledger).await;
        let mut needs_adoption = self.run.info().parent.is_some();
        loop {
            let obstacle = match &scope {
                Err(obstacle) => Some(obstacle.clone()),
                Ok(_) if ledger.state().is_restored => Some(restored(self.run.info().id)),
                Ok(_) if needs_adoption => None,
                Ok(_) => return Ok(scope.ok()),
            };
            if let Some(obstacle) = &obstacle {
                if self.webhook.is_none() {
                    self.webhook = self.runtime.stored_webhook(self.run.info().id).map(Box::new);
                }
                // Loading has hidden the run's own secrets in it.
                ledger.set_status(
                    Timestamp::now(),
                    RunStatus::Interrupted,
                    Some(Secrets::default().hide(&obstacle.message)),
                );
            }
            self.commit(ledger).await?;
            let message = self.runtime.stopping.run_until_cancelled(self.port.inbox.recv()).await.flatten();
            let Some(Message::Command(command, reply)) = message else { return Ok(None) };
            let outcome = match *command {
                Command::Cancel => {
                    ledger.cancel(Timestamp::now());
                    self.acknowledgements.push((reply, Ok(())));
                    return self.commit(ledger).await.map(|()| None);
                }
                Command::Supply(brought) => {
                    if scope.is_err() {
                        scope = self.load_scope(brought, ledger).await;
                    }
                    scope.as_ref().map(drop).map_err(Error::clone)
                }
                Command::Adopt => {
                    needs_adoption = false;
                    ledger.resume_after_restore(Timestamp::now());
                    Ok(())
                }
                Command::Release if scope.is_ok() && !needs_adoption => {
                    ledger.resume_after_restore(Timestamp::now());
                    // It is also meant for the nodes that are about to be held.
                    self.run.send(Message::Command(Box::new(Command::Release), reply));
                    continue;
                }
                Command::Inspect(read) => {
                    read(ledger.state());
                    Ok(())
                }
                Command::Answer { .. } | Command::Release => {
                    Err(obstacle.unwrap_or_else(|| Error::conflict("it waits for the run that it is a node of")))
                }
            };
            self.acknowledgements.push((reply, outcome));
        }
    }

    async fn load_scope(&mut self, brought: Brought, ledger: &Ledger) -> Result<Scope> {
        let (run, plan) = (self.run.clone(), PlannedStep::all_of(ledger.state()));
        let _turn = self.runtime.restores.acquire().await;
        let (scope, renewed) =
            self.runtime.blocking(move |runtime| runtime.restore(run.info(), &plan, &brought)).await?;
        self.setup = renewed;
        Ok(scope)
    }
}

fn restored(run: RunId) -> Error {
    Error::conflict(RESTORED).with_hint(format!("`binex resume {run}` carries on, and `binex cancel {run}` ends it"))
}
