//! The runs that have not ended, the ids of those about to start, and the signal that the list of runs has changed.
//!
//! A run that is awake has a task and a handle here. Of one that sleeps, only its credentials and the time of its first timer
//! are kept, and a handle is made from the store when someone asks for it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::live_run::{LiveRun, SleepRequest, WeakRun};
use super::mailbox::{Committed, Idleness, Port, RecoveryInputs};
use crate::model::{RunId, RunInfo};
use crate::store::{Store, StoreError};

/// When a run is read again after an error that may pass, such as a shortage of descriptors.
pub(super) const READ_RETRY: Duration = Duration::from_secs(1);

pub(super) struct LiveRuns {
    store: Arc<Store>,
    runs: Mutex<Runs>,
    /// The first id of each slot that is reserved.
    reserved_ids: Mutex<BTreeSet<RunId>>,
    changes: watch::Sender<()>,
    sleep_requests: mpsc::UnboundedSender<SleepRequest>,
}

#[derive(Default)]
struct Runs {
    awake: BTreeMap<RunId, LiveRun>,
    asleep: HashMap<RunId, Sleeper>,
    /// The sleepers' timers.
    alarms: BTreeSet<(Instant, RunId)>,
    /// Most sleepers have the same credentials, and share one copy of them.
    inputs: HashSet<Arc<RecoveryInputs>>,
    /// The handles of sleepers that someone may still hold.
    handles: HashMap<RunId, WeakRun>,
    /// The number of such handles at which those that nobody holds are dropped.
    prune_at: usize,
    is_stopped: bool,
}

struct Sleeper {
    inputs: Arc<RecoveryInputs>,
    due: Option<Instant>,
}

/// A run that has just been woken, and needs a task.
pub(super) struct Woken {
    pub(super) run: LiveRun,
    pub(super) port: Port,
    pub(super) inputs: RecoveryInputs,
}

/// An id that no other run has or will get. It must be kept until the run's first commit, after which the store knows it.
pub(crate) struct ReservedId {
    id: RunId,
    owner: Arc<LiveRuns>,
}

impl LiveRuns {
    pub(super) fn new(store: Arc<Store>, sleep_requests: mpsc::UnboundedSender<SleepRequest>) -> Self {
        let changes = watch::Sender::default();
        Self { store, runs: Mutex::default(), reserved_ids: Mutex::default(), changes, sleep_requests }
    }

    /// This does not wake the run. A message to it does.
    pub(super) fn get(&self, id: RunId) -> Option<LiveRun> {
        let mut runs = crate::lock(&self.runs);
        runs.awake.get(&id).cloned().or_else(|| self.handle_of_sleeper(&mut runs, id).ok())
    }

    pub(super) fn contains(&self, id: RunId) -> bool {
        let runs = crate::lock(&self.runs);
        runs.awake.contains_key(&id) || runs.asleep.contains_key(&id)
    }

    pub(super) fn get_if_awake(&self, id: RunId) -> Option<LiveRun> {
        crate::lock(&self.runs).awake.get(&id).cloned()
    }

    pub(super) fn awake(&self) -> Vec<LiveRun> {
        crate::lock(&self.runs).awake.values().cloned().collect()
    }

    pub(super) fn awake_count(&self) -> usize {
        crate::lock(&self.runs).awake.len()
    }

    /// A run and those above and below it are awake together.
    pub(super) fn parent_of(&self, run: &LiveRun) -> Option<LiveRun> {
        self.get_if_awake(run.info().parent?)
    }

    /// Adds a run that starts now.
    pub(super) fn add_new(&self, info: RunInfo) -> (LiveRun, Port) {
        let run = LiveRun::new(info, Committed::default(), self.sleep_requests.clone());
        let port = run.mailbox().wake().expect("a new handle sleeps");
        crate::lock(&self.runs).awake.insert(run.info().id, run.clone());
        (run, port)
    }

    pub(super) fn remove(&self, run: &LiveRun) {
        crate::lock(&self.runs).awake.remove(&run.info().id);
    }

    /// Tells the lists that a run has been added or removed, or has changed its status.
    pub(super) fn announce_change(&self) {
        self.changes.send_replace(());
    }

    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// `wanted`, or a random id if another run has its slot.
    pub(super) fn reserve_id(self: &Arc<Self>, mut wanted: RunId) -> ReservedId {
        loop {
            let slot = wanted.slot_range();
            let is_unreserved = crate::lock(&self.reserved_ids).insert(slot.0);
            // The store is asked second, since a run that had the slot reserved is in the store before it lets go.
            if is_unreserved {
                let reserved = ReservedId { id: wanted, owner: self.clone() };
                if self.store.first_run_in(slot).is_none() {
                    return reserved;
                }
            }
            wanted = RunId::random();
        }
    }
}

/// Sleeping and waking. One task calls all of these.
impl LiveRuns {
    /// Adds the runs that the last daemon left, whose credentials went with it.
    pub(super) fn add_sleepers(&self, ids: impl Iterator<Item = RunId>) {
        let inputs = Arc::new(RecoveryInputs::default());
        crate::lock(&self.runs).asleep.extend(ids.map(|id| (id, Sleeper { inputs: inputs.clone(), due: None })));
    }

    /// The run's mailbox has fallen asleep already.
    pub(super) fn put_to_sleep(&self, run: &LiveRun, Idleness { inputs, due, .. }: Idleness) {
        let id = run.info().id;
        let mut runs = crate::lock(&self.runs);
        let inputs = runs.inputs.get(&inputs).cloned().unwrap_or_else(|| Arc::new(inputs));
        runs.inputs.insert(inputs.clone());
        runs.alarms.extend(due.map(|due| (due, id)));
        runs.asleep.insert(id, Sleeper { inputs, due });
        runs.awake.remove(&id);
        runs.remember_handle(run);
    }

    /// `None` unless the run sleeps. One that is damaged is no live run from here on.
    pub(super) fn wake(&self, id: RunId) -> Option<Woken> {
        let mut runs = crate::lock(&self.runs);
        let handle = self.handle_of_sleeper(&mut runs, id);
        let Sleeper { inputs, due } = runs.asleep.remove(&id)?;
        if let Some(due) = due {
            runs.alarms.remove(&(due, id));
        }
        if handle.as_ref().is_err_and(|error| !error.is_damage()) {
            let due = Instant::now() + READ_RETRY;
            runs.alarms.insert((due, id));
            runs.asleep.insert(id, Sleeper { inputs, due: Some(due) });
            return None;
        }
        runs.handles.remove(&id);
        // The set has one reference and this function another, so any more are other sleepers'.
        let is_shared = Arc::strong_count(&inputs) > 2;
        if !is_shared {
            runs.inputs.remove(&inputs);
        }
        let run = handle.ok()?;
        let port = run.mailbox().wake()?;
        runs.awake.insert(id, run.clone());
        Some(Woken { run, port, inputs: Arc::unwrap_or_clone(inputs) })
    }

    pub(super) fn is_asleep(&self, id: RunId) -> bool {
        crate::lock(&self.runs).asleep.contains_key(&id)
    }

    pub(super) fn first_alarm(&self) -> Option<(Instant, RunId)> {
        crate::lock(&self.runs).alarms.first().copied()
    }

    /// Tells all who wait on a sleeper, now or later, that the daemon is stopping.
    pub(super) fn stop_sleepers(&self) {
        let mut runs = crate::lock(&self.runs);
        runs.is_stopped = true;
        for run in runs.handles.values().filter_map(WeakRun::upgrade) {
            run.mailbox().close();
        }
    }

    fn handle_of_sleeper(&self, runs: &mut Runs, id: RunId) -> Result<LiveRun, StoreError> {
        runs.asleep.get(&id).ok_or(StoreError::NoSuchRun(id))?;
        if let Some(run) = runs.handles.get(&id).and_then(WeakRun::upgrade) {
            return Ok(run);
        }
        let read = self.store.info(id).and_then(|info| Ok((info, self.store.progress(id)?)));
        let (info, (progress, position)) = read.inspect_err(|error| tracing::error!("{error}"))?;
        let run = LiveRun::new(info, Committed { progress, position }, self.sleep_requests.clone());
        if runs.is_stopped {
            run.mailbox().close();
        }
        runs.remember_handle(&run);
        Ok(run)
    }
}

impl Runs {
    fn remember_handle(&mut self, run: &LiveRun) {
        if self.handles.len() > self.prune_at {
            self.handles.retain(|_, handle| handle.upgrade().is_some());
            self.prune_at = self.handles.len() * 2;
        }
        self.handles.insert(run.info().id, run.downgrade());
    }
}

impl ReservedId {
    pub(crate) fn id(&self) -> RunId {
        self.id
    }
}

impl Drop for ReservedId {
    fn drop(&mut self) {
        crate::lock(&self.owner.reserved_ids).remove(&self.id.slot_range().0);
    }
}
