//! The writes that are no live run's own: imports, evaluations' results, backups and clean-ups.
//!
//! None of them holds up a run. Only for the moment in which a clean-up makes its last choice of what to remove must all wait
//! who are about to name an earlier run. Each operation here takes the locks that it needs, and tells the lists that they have
//! changed, so that no caller has to remember either.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use binex_proto::{Error, Result};
use tokio::sync::{Mutex, OwnedMutexGuard, OwnedRwLockReadGuard, RwLock};

use super::live_runs::{LiveRuns, ReservedId};
use crate::blocking::blocking;
use crate::model::{Event, Payload, RunId, RunInfo, RunSetup, RunState, RunStatus, Timestamp};
use crate::secrets::Sealed;
use crate::store::{Commit, Freed, Lease, ShelfChange, Store, WrittenBackup};

/// A file system's clock may lag this far behind ours.
const CLOCK_TICK: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(crate) struct Upkeep {
    store: Arc<Store>,
    live: Arc<LiveRuns>,
    /// A clean-up holds it alone while it chooses, and all that must not meet that choice shares it.
    removal_lock: Arc<RwLock<()>>,
    /// One clean-up or backup at a time.
    sweep_lock: Arc<Mutex<()>>,
    /// One import at a time, so that two of the same trace make one run.
    import_lock: Arc<Mutex<()>>,
}

/// No run or workspace is removed while this lives.
pub(super) struct NoRemoval {
    _guard: OwnedRwLockReadGuard<()>,
}

impl Upkeep {
    pub(super) fn new(store: Arc<Store>, live: Arc<LiveRuns>) -> Self {
        Self { store, live, removal_lock: Arc::default(), sweep_lock: Arc::default(), import_lock: Arc::default() }
    }

    /// A task must not call this while it has a `NoRemoval` already, since a waiting clean-up would stand between the two.
    pub(super) async fn hold_off_removals(&self) -> NoRemoval {
        NoRemoval { _guard: self.removal_lock.clone().read_owned().await }
    }

    pub(crate) async fn begin_import(&self) -> Import {
        let one_at_a_time = self.import_lock.clone().lock_owned().await;
        Import {
            _one_at_a_time: one_at_a_time,
            _no_removal: self.hold_off_removals().await,
            lease: self.store.contents().lease(),
            upkeep: self.clone(),
        }
    }

    pub(crate) async fn begin_clean_up(&self) -> CleanUp {
        CleanUp { _one_at_a_time: self.sweep_lock.clone().lock_owned().await, upkeep: self.clone() }
    }

    /// Stores what a list shows, such as an evaluation's report.
    pub(crate) async fn keep_listed(&self, changes: Vec<ShelfChange>) -> Result<()> {
        self.store.write_shelves(changes).await?;
        self.live.announce_change();
        Ok(())
    }

    pub(crate) async fn back_up(&self, path: PathBuf) -> Result<WrittenBackup> {
        let no_sweep = self.sweep_lock.clone().lock_owned().await;
        let store = self.store.clone();
        blocking(move || {
            // The work goes on if its caller hangs up, so the guard must go with the work.
            let _no_sweep = no_sweep;
            let written = store.back_up(&path);
            written.map_err(|error| Error::conflict(format!("cannot write {}: {}", path.display(), error.into_cause())))
        })
        .await
    }
}

/// The right to add runs that were made elsewhere. Its methods block.
pub(crate) struct Import {
    upkeep: Upkeep,
    lease: Lease,
    _one_at_a_time: OwnedMutexGuard<()>,
    _no_removal: NoRemoval,
}

impl Import {
    /// `wanted`, unless another run has its slot.
    pub(crate) fn reserve_id(&self, wanted: RunId) -> ReservedId {
        self.upkeep.live.reserve_id(wanted)
    }

    /// Stores content that a run of this import will name.
    pub(crate) fn keep(&self, content: Sealed) -> Result<Payload, crate::store::StoreError> {
        self.lease.keep(content)
    }

    /// Stores a whole run in one commit. `state` is what its events add up to.
    pub(crate) fn add_run(&self, info: &RunInfo, setup: &RunSetup, events: &[Event], state: &RunState) -> Result<()> {
        self.upkeep.store.commit_blocking(Commit { info, setup: Some(setup), events, state, shelf_change: None })?;
        self.upkeep.live.announce_change();
        Ok(())
    }
}

/// The right to delete. Its methods block.
pub(crate) struct CleanUp {
    upkeep: Upkeep,
    _one_at_a_time: OwnedMutexGuard<()>,
}

impl CleanUp {
    /// No replay, resume or import is half begun while `work` runs, and none begins. So it should be short.
    pub(crate) fn with_nothing_starting<T>(&self, work: impl FnOnce() -> T) -> T {
        let _alone = self.upkeep.removal_lock.blocking_write();
        work()
    }

    pub(crate) fn remove_runs(&self, runs: &HashSet<RunId>) -> Result<()> {
        self.upkeep.store.sweeper().remove_runs(runs)?;
        self.upkeep.live.announce_change();
        Ok(())
    }

    pub(crate) fn sweep(&self) -> Result<Freed> {
        Ok(self.upkeep.store.sweeper().sweep(self.blob_cutoff())?)
    }

    /// What a sweep would free if these runs were removed.
    pub(crate) fn try_sweep(&self, as_if_removed: &HashSet<RunId>) -> Result<Freed> {
        Ok(self.upkeep.store.sweeper().try_sweep(as_if_removed, self.blob_cutoff())?)
    }

    /// A run or an import writes a blob before the record that names it. So only a blob that is older than all of those in
    /// progress can be known to be unused.
    fn blob_cutoff(&self) -> SystemTime {
        let mut oldest_start = self.with_nothing_starting(Timestamp::now);
        for run in self.upkeep.live.awake() {
            if run.status() == RunStatus::Running {
                oldest_start = oldest_start.min(run.info().started_at);
            }
        }
        SystemTime::UNIX_EPOCH + oldest_start.since(Timestamp(0)).saturating_sub(CLOCK_TICK)
    }
}
