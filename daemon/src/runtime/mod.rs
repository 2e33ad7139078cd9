//! Drives runs: one task each, which feeds the engine, commits its events and then carries out its effects.

mod attempt;
mod cache;
mod checks;
mod driver;
mod handle;
mod metrics;
mod pipeline;
mod recovery;
mod restore;
mod setup;
mod slots;
mod vault;
mod webhook;
mod workspace;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use binex_proto::{Error, Result};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::driver::Driver;
pub(crate) use self::handle::{Committed, LiveRun, Token, already_ended};
pub(crate) use self::recovery::restore_backup;
pub(crate) use self::restore::Brought;
pub(crate) use self::setup::{Draft, Prepared};
use crate::adapters::Adapters;
use crate::config::ConfigFile;
use crate::model::{Progress, RunId, RunInfo, Timestamp};
use crate::project::Environments;
use crate::store::{LogPosition, Store, StoreError};

/// Runs that start this close together get neighbouring ids, and so share the store's pages. Others get ids that a
/// short prefix tells apart.
const BURST: std::time::Duration = std::time::Duration::from_millis(10);

pub(crate) struct Runtime {
    pub(crate) store: Arc<Store>,
    pub(crate) config: ConfigFile,
    pub(crate) environments: Environments,
    pub(crate) adapters: Adapters,
    pub(crate) metrics: metrics::Metrics,
    /// A clean-up holds it alone. Whatever is about to name a run or a blob, and is not a live run, shares it.
    pub(crate) upkeep: Arc<tokio::sync::RwLock<()>>,
    /// Ticks whenever a run starts or changes its status.
    pub(crate) changes: tokio::sync::watch::Sender<()>,
    pub(crate) home: std::path::PathBuf,
    http: crate::http::Clients,
    /// Without it, thousands of recovered runs would each take a thread.
    restores: tokio::sync::Semaphore,
    slots: slots::ProviderSlots,
    live: Mutex<BTreeMap<RunId, LiveRun>>,
    latest: Mutex<Option<(RunId, Timestamp)>>,
    pub(crate) stopping: CancellationToken,
    drained: CancellationToken,
    tasks: TaskTracker,
}

impl Runtime {
    pub(crate) fn new(home: &std::path::Path, store: impl Into<Arc<Store>>, config: ConfigFile) -> Arc<Self> {
        let http = crate::http::Clients::default();
        Arc::new(Self {
            store: store.into(),
            config,
            environments: Environments::open(home),
            adapters: Adapters::new(home, http.clone()),
            metrics: metrics::Metrics::default(),
            upkeep: Default::default(),
            changes: Default::default(),
            home: home.to_owned(),
            http,
            restores: tokio::sync::Semaphore::new(4),
            slots: slots::ProviderSlots::default(),
            live: Mutex::default(),
            latest: Mutex::default(),
            stopping: CancellationToken::new(),
            drained: CancellationToken::new(),
            tasks: TaskTracker::new(),
        })
    }

    /// Returns once the run is on disk.
    pub(crate) async fn start(self: &Arc<Self>, prepared: Prepared) -> Result<LiveRun> {
        if self.stopping.is_cancelled() {
            return Err(stopping());
        }
        let Prepared { mut info, setup, scope, ledger, caller } = prepared;
        let (run, port) = {
            let mut live = crate::lock(&self.live);
            let mut latest = crate::lock(&self.latest);
            let neighbour =
                latest.filter(|(_, at)| info.started_at.since(*at) < BURST).map(|(id, _)| info.id.beside(id));
            info.id = self.id_free_of(neighbour.unwrap_or(info.id), &live)?;
            *latest = Some((info.id, info.started_at));
            let (run, port) = LiveRun::new(info, Committed::default(), scope.options.stream);
            run.set_caller(caller);
            if let Some(parent) = run.info().parent.and_then(|parent| live.get(&parent)) {
                parent.add_child(&run);
            }
            live.insert(run.info().id, run.clone());
            (run, port)
        };
        self.tasks.spawn(Driver::new(self.clone(), run.clone(), port, Some(setup)).start(ledger, scope));
        run.wait_until(|committed| committed.position > 0).await?;
        Ok(run)
    }

    /// `wanted`, unless another run has its slot.
    pub(crate) fn free_id(&self, wanted: RunId) -> Result<RunId> {
        self.id_free_of(wanted, &crate::lock(&self.live))
    }

    fn id_free_of(&self, wanted: RunId, live: &BTreeMap<RunId, LiveRun>) -> Result<RunId> {
        let (first, last) = wanted.slot_range();
        let is_taken = live.range(first..=last).next().is_some() || self.store.first_run_in((first, last))?.is_some();
        if is_taken { self.id_free_of(RunId::random(), live) } else { Ok(wanted) }
    }

    /// A run that has not ended.
    pub(crate) fn live_run(&self, id: RunId) -> Option<LiveRun> {
        crate::lock(&self.live).get(&id).cloned()
    }

    pub(crate) fn live_runs(&self) -> Vec<LiveRun> {
        crate::lock(&self.live).values().cloned().collect()
    }

    /// How far a run has come, counting only what is on disk.
    pub(crate) fn committed(&self, id: RunId) -> Result<Committed> {
        match self.live_run(id) {
            Some(run) => Ok(run.committed()),
            None => Ok(Committed { progress: self.store.progress(id)?, position: LogPosition::MAX }),
        }
    }

    pub(crate) fn summary(&self, id: RunId) -> Result<(RunInfo, Progress)> {
        Ok((self.store.info(id)?, self.committed(id)?.progress))
    }

    /// Starts nothing more, and gives the calls in flight time to finish. Those that do not are recovered later.
    pub(crate) async fn drain(&self) {
        self.stopping.cancel();
        self.tasks.close();
        let patience = self.config.last_good().drain;
        if tokio::time::timeout(patience, self.tasks.wait()).await.is_err() {
            tracing::warn!("calls still in flight after {patience:?} will run again at the next start");
        }
        self.drained.cancel();
    }

    /// Completes when a drain is over.
    pub(crate) async fn drained(&self) {
        self.drained.cancelled().await;
    }

    /// Runs blocking work, such as reading files, off the async threads.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let runtime = self.clone();
        match tokio::task::spawn_blocking(move || work(&runtime)).await {
            Ok(value) => value,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The process is exiting.
            Err(_) => std::future::pending().await,
        }
    }
}

pub(crate) fn stopping() -> Error {
    Error::unavailable("binexd is stopping").with_hint("unfinished runs carry on when it next starts; try again")
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::internal(error.to_string())
    }
}
