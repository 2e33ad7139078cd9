//! Taking up the runs that had not ended when the last daemon stopped.
//!
//! Each gets its task again, in which it waits until three things hold. Its workflow loads, with the variables that it
//! started with (`reload.rs`). If it comes from a backup, a person has resumed it. And if it is nested, the node above it
//! has adopted it, so that it never works while that node is held, or while nobody counts its costs. Then it is driven
//! like any other run.

mod reload;
mod search;
mod waiting;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use binex_proto::{Error, Result};
use futures_util::FutureExt;

use self::reload::Reloader;
use super::driver::drive;
use super::launch::{Launcher, WorkflowLoader};
use super::live_run::{Committed, LiveRun};
use super::run_task::RunTask;
use super::shared::Shared;
use crate::engine::Ledger;
use crate::model::{RunId, Timestamp};
use crate::store::{self, LogPosition, Restored};

pub(super) fn take_up_unfinished(
    shared: &Arc<Shared>,
    loader: &WorkflowLoader,
    launcher: &Arc<Launcher>,
) -> Result<()> {
    let mut recovered = Vec::new();
    for id in shared.store.unfinished_runs()? {
        match read_run(shared, id) {
            Ok((task, ledger)) => {
                shared.live.add(&task.run);
                recovered.push((task, ledger));
            }
            // One run's damaged log must not keep the daemon from starting.
            Err(error) => tracing::error!("cannot recover {id}: {error}"),
        }
    }
    // A run must find its nested runs live from its first step, so no task starts before all are linked.
    for run in shared.live.all() {
        if let Some(parent) = shared.live.parent_of(&run) {
            parent.add_child(&run);
        } else if run.info().parent.is_some() {
            shared.shutdown.spawn(async move { run.cancel().await });
        }
    }
    let reloader = Arc::new(Reloader::new(shared.reader.clone(), loader.clone()));
    for (mut task, ledger) in recovered {
        let reloader = reloader.clone();
        let launcher = launcher.clone();
        shared.shutdown.spawn(async move {
            let outcome = AssertUnwindSafe(wait_and_drive(&mut task, ledger, &reloader, launcher)).catch_unwind().await;
            task.finish(outcome).await;
        });
    }
    shared.webhooks.resume(loader.environments())
}

fn read_run(shared: &Arc<Shared>, id: RunId) -> Result<(RunTask, Ledger)> {
    let read = catch_unwind(AssertUnwindSafe(|| shared.store.state(id, LogPosition::MAX)));
    let (state, position) = read.map_err(|_| Error::internal("its events do not add up"))??;
    let (run, port) = LiveRun::new(shared.store.info(id)?, Committed { progress: state.progress.clone(), position });
    Ok((RunTask::new(shared.clone(), run, port), Ledger::new(state)))
}

async fn wait_and_drive(
    task: &mut RunTask,
    mut ledger: Ledger,
    reloader: &Arc<Reloader>,
    launcher: Arc<Launcher>,
) -> Result<()> {
    match waiting::until_it_may_go_on(task, &mut ledger, reloader).await? {
        Some(scope) => drive(task, ledger, scope, launcher).await,
        None => Ok(()),
    }
}

/// Puts a backup in place of a home's store, with its unfinished runs interrupted.
pub(crate) fn restore_backup(home: &Path, backup: &Path) -> Result<Restored> {
    let interrupt = |state| {
        let mut ledger = Ledger::new(state);
        ledger.hold_after_restore(Timestamp::now());
        (ledger.take_unstored(), ledger.state().progress.clone())
    };
    store::restore(home, backup, &interrupt).map_err(|error| Error::invalid(error.into_cause()))
}
