//! Warm workers, kept for a while after their last node.
//!
//! A caller waits for a free slot, and then leases the idle worker that suits it best, or else a new one. Dropping a
//! worker kills it: that is the end of one that is out of date, has been idle for too long, or is not given back.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::frames::Target;
use super::worker::Worker;
use crate::adapters::recorder::Recorder;
use crate::model::Failure;
use crate::python_site::Site;

pub(super) struct Pool {
    blobs: PathBuf,
    recorder: Arc<Recorder>,
    state: Mutex<State>,
    slot_freed: Notify,
}

#[derive(Default)]
struct State {
    /// The longest idle comes first.
    idle: VecDeque<IdleWorker>,
    slots_taken: usize,
    /// Whether the task that ends expired workers is running.
    is_reaping: bool,
}

struct IdleWorker {
    worker: Worker,
    expires_at: Instant,
}

/// A worker on loan. Unless it is given back, it is killed.
pub(super) struct Lease {
    worker: Box<Worker>,
    slot: Slot,
}

/// The right to use one worker, which counts against the limit until it is dropped.
struct Slot {
    pool: Arc<Pool>,
}

impl Pool {
    pub(super) fn new(blobs: PathBuf, recorder: Arc<Recorder>) -> Arc<Self> {
        Arc::new(Self { blobs, recorder, state: Mutex::default(), slot_freed: Notify::new() })
    }

    /// Leases a worker for this site, once fewer than `limit` are lent. A worker that has loaded a wanted target is
    /// preferred.
    pub(super) async fn lend(
        self: &Arc<Self>,
        site: &Site,
        is_wanted: impl Fn(&Target) -> bool,
        limit: usize,
    ) -> Result<Lease, Failure> {
        site.require_project()?;
        let slot = self.wait_for_slot(limit).await;
        while let Some(mut worker) = self.take_best_idle(site, &is_wanted) {
            if worker.is_fit_for(site) {
                return Ok(Lease { worker: Box::new(worker), slot });
            }
        }
        self.kill_idle_over(limit);
        Ok(Lease { worker: self.start_worker(site)?, slot })
    }

    async fn wait_for_slot(self: &Arc<Self>, limit: usize) -> Slot {
        loop {
            // Listening begins before the check, so that a slot which is freed in between is not missed.
            let slot_freed = self.slot_freed.notified();
            if let Some(slot) = self.try_take_slot(limit) {
                return slot;
            }
            slot_freed.await;
        }
    }

    fn try_take_slot(self: &Arc<Self>, limit: usize) -> Option<Slot> {
        let mut state = crate::lock(&self.state);
        if state.slots_taken >= limit {
            return None;
        }
        state.slots_taken += 1;
        Some(Slot { pool: self.clone() })
    }

    fn take_best_idle(&self, site: &Site, is_wanted: impl Fn(&Target) -> bool) -> Option<Worker> {
        let mut state = crate::lock(&self.state);
        let candidates = state.idle.iter().enumerate().filter(|(_, idle)| idle.worker.identity == site.identity);
        let (best, _) = candidates.max_by_key(|(_, idle)| {
            let has_wanted_target = idle.worker.loaded.iter().any(&is_wanted);
            // A worker that has served another run has its libraries loaded, but must import users' modules again.
            let has_served_this_run = idle.worker.used_by_run == Some(site.run);
            (has_wanted_target, has_served_this_run)
        })?;
        Some(state.idle.remove(best)?.worker)
    }

    /// Kills the longest idle workers, until the idle and the lent ones together are within the limit.
    fn kill_idle_over(&self, limit: usize) {
        let mut state = crate::lock(&self.state);
        let excess = (state.idle.len() + state.slots_taken).saturating_sub(limit);
        let count = excess.min(state.idle.len());
        let surplus: Vec<_> = state.idle.drain(..count).collect();
        // Killing takes a while, so the lock is released first.
        drop(state);
        drop(surplus);
    }

    fn start_worker(&self, site: &Site) -> Result<Box<Worker>, Failure> {
        Ok(Box::new(Worker::start(site, self.recorder.new_token()?, &self.blobs)?))
    }

    /// Kills each idle worker when it expires. This runs for as long as there are idle workers.
    async fn reap(self: Arc<Self>) {
        while let Some(next_expiry) = self.kill_expired() {
            tokio::time::sleep_until(next_expiry).await;
        }
    }

    /// Returns when the next of the remaining workers expires.
    fn kill_expired(&self) -> Option<Instant> {
        let now = Instant::now();
        let mut state = crate::lock(&self.state);
        let (expired, remaining) = state.idle.drain(..).partition(|idle| idle.expires_at <= now);
        state.idle = remaining;
        state.is_reaping = !state.idle.is_empty();
        let next_expiry = state.idle.iter().map(|idle| idle.expires_at).min();
        // Killing takes a while, so the lock is released first.
        drop(state);
        drop(expired);
        next_expiry
    }
}

impl Lease {
    pub(super) fn give_back(mut self, keep_for: Duration) {
        self.worker.detach();
        let pool = &self.slot.pool;
        let mut state = crate::lock(&pool.state);
        state.idle.push_back(IdleWorker { worker: *self.worker, expires_at: Instant::now() + keep_for });
        if !state.is_reaping {
            state.is_reaping = true;
            tokio::spawn(pool.clone().reap());
        }
    }

    /// Kills the worker, and has a new one serve the same attempt.
    pub(super) fn replace_worker(&mut self, site: &Site) -> Result<(), Failure> {
        let session = self.worker.session.clone();
        self.worker = self.slot.pool.start_worker(site)?;
        self.worker.attach(session.as_ref());
        Ok(())
    }

    pub(super) async fn stop(self, grace: Duration) {
        self.worker.stop(grace).await;
    }
}

impl Deref for Lease {
    type Target = Worker;

    fn deref(&self) -> &Worker {
        &self.worker
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Worker {
        &mut self.worker
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        crate::lock(&self.pool.state).slots_taken -= 1;
        self.pool.slot_freed.notify_waiters();
    }
}
