//! The runs that have not ended, the ids of those about to start, and the signal that the list of runs has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use binex_proto::Result;
use tokio::sync::watch;

use super::live_run::LiveRun;
use crate::model::RunId;
use crate::store::Store;

/// Runs that start this close together get neighbouring ids, and so share the store's pages. Others get ids that a
/// short prefix tells apart.
const BURST: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct LiveRuns {
    runs: Mutex<BTreeMap<RunId, LiveRun>>,
    ids: Mutex<Ids>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct Ids {
    /// The first id of each slot that is reserved.
    reserved: BTreeSet<RunId>,
    latest: Option<(RunId, Instant)>,
}

/// An id that no other run has or will get. It must be kept until the run's first commit, after which the store knows it.
pub(crate) struct ReservedId {
    id: RunId,
    owner: Arc<LiveRuns>,
}

impl LiveRuns {
    pub(super) fn get(&self, id: RunId) -> Option<LiveRun> {
        crate::lock(&self.runs).get(&id).cloned()
    }

    pub(super) fn all(&self) -> Vec<LiveRun> {
        crate::lock(&self.runs).values().cloned().collect()
    }

    pub(super) fn parent_of(&self, run: &LiveRun) -> Option<LiveRun> {
        self.get(run.info().parent?)
    }

    pub(super) fn add(&self, run: &LiveRun) {
        crate::lock(&self.runs).insert(run.info().id, run.clone());
    }

    pub(super) fn remove(&self, run: &LiveRun) {
        crate::lock(&self.runs).remove(&run.info().id);
    }

    /// Tells the lists that a run has been added or removed, or has changed its status.
    pub(super) fn announce_change(&self) {
        self.changes.send_replace(());
    }

    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// An id for a run that starts now. This blocks.
    pub(super) fn reserve_new_id(self: &Arc<Self>, store: &Store) -> Result<ReservedId> {
        let mut wanted = RunId::random();
        {
            let mut ids = crate::lock(&self.ids);
            if let Some((latest, at)) = ids.latest
                && at.elapsed() < BURST
            {
                wanted = wanted.beside(latest);
            }
            ids.latest = Some((wanted, Instant::now()));
        }
        self.reserve_id(wanted, store)
    }

    /// `wanted`, or a random id if another run has its slot. This blocks.
    pub(super) fn reserve_id(self: &Arc<Self>, mut wanted: RunId, store: &Store) -> Result<ReservedId> {
        loop {
            let slot = wanted.slot_range();
            let is_unreserved = crate::lock(&self.ids).reserved.insert(slot.0);
            // The store is asked second, since a run that had the slot reserved is in the store before it lets go.
            if is_unreserved {
                let reserved = ReservedId { id: wanted, owner: self.clone() };
                if store.first_run_in(slot)?.is_none() {
                    return Ok(reserved);
                }
            }
            wanted = RunId::random();
        }
    }
}

impl ReservedId {
    pub(crate) fn id(&self) -> RunId {
        self.id
    }
}

impl Drop for ReservedId {
    fn drop(&mut self) {
        crate::lock(&self.owner.ids).reserved.remove(&self.id.slot_range().0);
    }
}
