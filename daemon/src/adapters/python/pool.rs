//! Warm workers, kept for a while after their last node.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::frames::Target;
use super::sdk;
use super::worker::Worker;
use crate::model::{Failure, FailureKind};
use crate::python_site::Site;

pub(super) struct Pool {
    home: PathBuf,
    sdk: OnceLock<PathBuf>,
    state: Mutex<State>,
    returned: Notify,
}

#[derive(Default)]
struct State {
    /// With the time at which each is to exit, longest idle first.
    idle: VecDeque<(Instant, Worker)>,
    lent: usize,
    is_reaping: bool,
}

/// A worker on loan. Unless it is given back, it is killed.
pub(super) struct Lease {
    worker: Box<Worker>,
    place: Place,
}

/// One of the pool's bounded number of places.
struct Place(Arc<Pool>);

impl Pool {
    pub(super) fn new(home: PathBuf) -> Arc<Self> {
        Arc::new(Self { home, sdk: OnceLock::new(), state: Mutex::default(), returned: Notify::new() })
    }

    /// A worker for this site: one that has `wanted` loaded if there is one, and a new one if there is none at all.
    pub(super) async fn lend(
        self: &Arc<Self>,
        site: &Site,
        wanted: impl Fn(&Target) -> bool,
        limit: usize,
    ) -> Result<Lease, Failure> {
        site.require_project()?;
        let place = loop {
            let returned = self.returned.notified();
            if let Some(place) = self.take_place(limit) {
                break place;
            }
            returned.await;
        };
        while let Some(mut worker) = self.take_idle(site, &wanted) {
            if worker.is_fit_for(site) {
                return Ok(Lease { worker: Box::new(worker), place });
            }
        }
        let surplus: Vec<_> = {
            let mut state = crate::lock(&self.state);
            let count = (state.idle.len() + state.lent).saturating_sub(limit).min(state.idle.len());
            state.idle.drain(..count).collect()
        };
        drop(surplus);
        Ok(Lease { worker: self.start(site)?, place })
    }

    fn start(&self, site: &Site) -> Result<Box<Worker>, Failure> {
        Ok(Box::new(Worker::start(site, self.sdk()?, &self.home.join("blobs"))?))
    }

    fn take_place(self: &Arc<Self>, limit: usize) -> Option<Place> {
        let mut state = crate::lock(&self.state);
        (state.lent < limit).then(|| {
            state.lent += 1;
            Place(self.clone())
        })
    }

    fn take_idle(&self, site: &Site, wanted: impl Fn(&Target) -> bool) -> Option<Worker> {
        let idle = &mut crate::lock(&self.state).idle;
        let candidates = idle.iter().map(|(_, worker)| worker).enumerate();
        // One that has served another run has its libraries loaded, and must import users' modules again.
        let (best, _) = candidates
            .filter(|(_, worker)| worker.identity == site.identity)
            .max_by_key(|(_, worker)| (worker.loaded.iter().any(&wanted), worker.used_by == Some(site.run)))?;
        idle.remove(best).map(|(_, worker)| worker)
    }

    fn sdk(&self) -> Result<&PathBuf, Failure> {
        // Holding the lock keeps one worker from starting on files that another call is still writing.
        let _state = crate::lock(&self.state);
        if let Some(folder) = self.sdk.get() {
            return Ok(folder);
        }
        let folder = sdk::unpack(&self.home).map_err(|cause| {
            Failure::new(FailureKind::Internal, format!("cannot unpack the Python worker: {cause}"))
        })?;
        Ok(self.sdk.get_or_init(|| folder))
    }

    /// Runs for as long as there are idle workers.
    async fn reap(self: Arc<Self>) {
        loop {
            let next = {
                let mut state = crate::lock(&self.state);
                state.idle.retain(|&(exit_at, _)| exit_at > Instant::now());
                state.is_reaping = !state.idle.is_empty();
                state.idle.iter().map(|&(exit_at, _)| exit_at).min()
            };
            let Some(next) = next else { return };
            tokio::time::sleep_until(next).await;
        }
    }
}

impl Lease {
    pub(super) fn give_back(mut self, keep_for: Duration) {
        self.worker.rest();
        let pool = &self.place.0;
        let mut state = crate::lock(&pool.state);
        state.idle.push_back((Instant::now() + keep_for, *self.worker));
        if !std::mem::replace(&mut state.is_reaping, true) {
            tokio::spawn(pool.clone().reap());
        }
    }

    /// Kills the worker, and has a new one serve the same node.
    pub(super) fn replace_worker(&mut self, site: &Site) -> Result<(), Failure> {
        let audience = self.worker.audience();
        self.worker = self.place.0.start(site)?;
        self.worker.serve(audience);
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

impl Drop for Place {
    fn drop(&mut self) {
        crate::lock(&self.0.state).lent -= 1;
        self.0.returned.notify_waiters();
    }
}
