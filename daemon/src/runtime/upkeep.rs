//! The writes that are no live run's own: imports, evaluations' results, backups and clean-ups.
//!
//! A clean-up deletes what no record names. So whoever is about to name a run or a blob, and is not a live run, must keep
//! clean-ups waiting until that record is on disk. Each operation here does so, and also tells the lists that they have
//! changed, so that no caller has to remember either.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use binex_proto::{Error, Result};
use tokio::sync::{Mutex, OwnedMutexGuard, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use super::live_runs::{LiveRuns, ReservedId};
use crate::blocking::blocking;
use crate::model::{CacheEntry, Event, Json, Payload, Progress, RunId, RunInfo, RunSetup};
use crate::secrets::Sealed;
use crate::store::{Commit, ShelfChange, Store};

#[derive(Clone)]
pub(crate) struct Upkeep {
    store: Arc<Store>,
    live: Arc<LiveRuns>,
    /// A clean-up holds it alone, and all that must not meet a clean-up shares it.
    clean_up_lock: Arc<RwLock<()>>,
    /// One import at a time, so that two of the same trace make one run.
    import_lock: Arc<Mutex<()>>,
}

/// No clean-up begins while this lives.
pub(super) struct NoCleanUp {
    _guard: OwnedRwLockReadGuard<()>,
}

impl Upkeep {
    pub(super) fn new(store: Arc<Store>, live: Arc<LiveRuns>) -> Self {
        Self { store, live, clean_up_lock: Arc::default(), import_lock: Arc::default() }
    }

    /// A task must not call this while it has a `NoCleanUp` already, since a waiting clean-up would stand between the two.
    pub(super) async fn hold_off_clean_ups(&self) -> NoCleanUp {
        NoCleanUp { _guard: self.clean_up_lock.clone().read_owned().await }
    }

    pub(crate) async fn begin_import(&self) -> Import {
        let one_at_a_time = self.import_lock.clone().lock_owned().await;
        Import { _one_at_a_time: one_at_a_time, _no_clean_up: self.hold_off_clean_ups().await, upkeep: self.clone() }
    }

    pub(crate) async fn begin_clean_up(&self) -> CleanUp {
        CleanUp { _alone: self.clean_up_lock.clone().write_owned().await, upkeep: self.clone() }
    }

    /// Stores a document of any size as a blob, with its hash under `name`, and then its entry in a list.
    pub(crate) async fn keep_listed(&self, name: &str, document: Json, entry: ShelfChange) -> Result<()> {
        let _no_clean_up = self.hold_off_clean_ups().await;
        let store = self.store.clone();
        let sha256 = blocking(move || store.blobs().put(document.raw().as_bytes())).await?;
        self.store.remember(name, &sha256).await?;
        self.store.write_shelves(vec![entry]).await?;
        self.live.announce_change();
        Ok(())
    }

    /// Returns the backup's size in bytes.
    pub(crate) async fn back_up(&self, path: PathBuf) -> Result<u64> {
        let no_clean_up = self.hold_off_clean_ups().await;
        let store = self.store.clone();
        blocking(move || {
            // The work goes on if its caller hangs up, so the guard must go with the work.
            let _no_clean_up = no_clean_up;
            let written = store.back_up(&path);
            written.map_err(|error| Error::conflict(format!("cannot write {}: {}", path.display(), error.into_cause())))
        })
        .await
    }
}

/// The right to add runs that were made elsewhere. Its methods block.
pub(crate) struct Import {
    upkeep: Upkeep,
    _one_at_a_time: OwnedMutexGuard<()>,
    _no_clean_up: NoCleanUp,
}

impl Import {
    /// `wanted`, unless another run has its slot.
    pub(crate) fn reserve_id(&self, wanted: RunId) -> Result<ReservedId> {
        self.upkeep.live.reserve_id(wanted, &self.upkeep.store)
    }

    /// Stores content that a run of this import will name.
    pub(crate) fn keep(&self, content: Sealed) -> Result<Payload, crate::store::StoreError> {
        self.upkeep.store.blobs().keep(content)
    }

    /// Stores a whole run in one commit. `progress` is what its events add up to.
    pub(crate) fn add_run(
        &self,
        info: &RunInfo,
        setup: &RunSetup,
        events: &[Event],
        progress: &Progress,
    ) -> Result<()> {
        let commit = Commit { info, setup: Some(setup), at: 0, events, progress, shelf_change: None };
        tokio::runtime::Handle::current().block_on(self.upkeep.store.commit(commit))?;
        self.upkeep.live.announce_change();
        Ok(())
    }
}

/// The right to delete. Its methods block.
pub(crate) struct CleanUp {
    upkeep: Upkeep,
    _alone: OwnedRwLockWriteGuard<()>,
}

impl CleanUp {
    /// Rewrites the store's records without these runs and these entries of the cache.
    pub(crate) fn remove(&self, runs: &HashSet<RunId>, is_stale: impl Fn(&CacheEntry) -> bool) -> Result<()> {
        let is_stale_record = |record: &[u8]| serde_json::from_slice(record).is_ok_and(|entry| is_stale(&entry));
        self.upkeep.store.compact(runs, is_stale_record)?;
        self.upkeep.live.announce_change();
        Ok(())
    }

    /// A live run may have come to need the blob since then, and it is spared if so.
    pub(crate) fn remove_blob(&self, name: &str, unused_since: SystemTime) -> Result<()> {
        Ok(self.upkeep.store.blobs().remove_if_untouched(name, unused_since)?)
    }
}
