//! Taking up a run from its log: one that has slept, or one that had not ended when the last daemon stopped.
//!
//! It gets a task again, in which it waits until three things hold. Its workflow loads, with the variables that it
//! started with (`reload.rs`). If it comes from a backup, a person has resumed it. And if it is nested, the node above it
//! has adopted it, so that it never works while that node is held, or while nobody counts its costs. Then it is driven
//! like any other run.
//!
//! At the daemon's start, the runs that were at work are woken at once. The others are then woken one by one, and fall asleep
//! again: that sets their timers, and shows which of them lack a credential now.

mod reload;
mod search;
mod sleep;
mod waiting;
mod waking;

use std::path::Path;
use std::sync::Arc;

use binex_proto::{Error, Result};
use tokio::sync::mpsc;

use self::reload::Reloader;
use self::waking::Waker;
use super::launch::{Launcher, WorkflowLoader};
use super::live_run::SleepRequest;
use super::shared::Shared;
use crate::engine::Ledger;
use crate::model::{RunId, RunStatus, Timestamp};
use crate::store::{self, Restored};

pub(super) fn take_up_unfinished(
    shared: &Arc<Shared>,
    loader: &WorkflowLoader,
    launcher: &Arc<Launcher>,
    sleep_requests: mpsc::UnboundedReceiver<SleepRequest>,
) -> Result<()> {
    let unfinished = Vec::from_iter(shared.store.unfinished_runs(|_, _| true).map(|run| (run.id, run.status)));
    shared.live.add_sleepers(unfinished.iter().map(|&(id, _)| id));
    let reloader = Arc::new(Reloader::new(shared.reader.clone(), loader.clone()));
    let waker = Waker { shared: shared.clone(), reloader, launcher: launcher.clone() };
    let mut waiting = Vec::new();
    for (id, status) in unfinished.into_iter().rev() {
        // A run that waits out a usage limit is running too, and has a reason.
        if status == RunStatus::Running && shared.store.progress(id).is_ok_and(|(it, _)| it.reason.is_none()) {
            waker.wake(id);
        } else {
            waiting.push(id);
        }
    }
    shared.shutdown.spawn(sleep::keep_sleepers(waker, sleep_requests));
    shared.shutdown.spawn(visit_in_turn(shared.clone(), waiting));
    shared.webhooks.resume(loader.environments())
}

async fn visit_in_turn(shared: Arc<Shared>, runs: Vec<RunId>) {
    for id in runs {
        if shared.shutdown.has_begun() {
            return;
        }
        if shared.live.is_asleep(id)
            && let Some(run) = shared.live.get(id)
        {
            // Any command wakes it, and this one is answered once it has been taken up.
            let _ = run.flush().await;
        }
    }
}

/// Puts a backup in place of a home's store, with its unfinished runs interrupted.
pub(crate) fn restore_backup(home: &Path, backup: &Path) -> Result<Restored> {
    let interrupt = |state| {
        let mut ledger = Ledger::new(state);
        ledger.hold_after_restore(Timestamp::now());
        (ledger.take_unstored(), ledger.into_state())
    };
    store::restore(home, backup, &interrupt).map_err(|error| Error::invalid(error.into_cause()))
}
