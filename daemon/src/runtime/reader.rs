//! Reading runs, live or ended. A reader sees only what is on disk.

use std::sync::Arc;

use binex_proto::{Error, Result};
use tokio::sync::watch;

use super::live_run::{LiveRun, already_ended};
use super::live_runs::LiveRuns;
use super::mailbox::Committed;
use crate::blocking::blocking;
use crate::model::{Json, Progress, RunId, RunInfo, RunSetup, RunState, Snapshot};
use crate::secrets::{ByName, Secrets, Unopened};
use crate::store::Store;

#[derive(Clone)]
pub(crate) struct RunReader {
    store: Arc<Store>,
    live: Arc<LiveRuns>,
}

impl RunReader {
    pub(super) fn new(store: Arc<Store>, live: Arc<LiveRuns>) -> Self {
        Self { store, live }
    }

    /// For reading, and for small records that are no part of a run. Runs and blobs are written by `Launcher` and `Upkeep`.
    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// `None` for a run that has ended.
    pub(crate) fn live_run(&self, id: RunId) -> Option<LiveRun> {
        self.live.get(id)
    }

    /// Whether the run has yet to end, and can be read.
    pub(crate) fn is_live(&self, id: RunId) -> bool {
        self.live.contains(id)
    }

    /// A run that can take a command, or the reason why it cannot.
    pub(crate) fn require_live(&self, id: RunId) -> Result<LiveRun> {
        if let Some(run) = self.live_run(id) {
            return Ok(run);
        }
        let status = self.committed(id)?.progress.status;
        if status.is_final() {
            return Err(already_ended(id, status));
        }
        Err(Error::conflict(format!("Run '{id}' is not running here"))
            .with_hint(format!("`binex resume {id}` finishes it")))
    }

    /// Ticks whenever a run is added or removed, or changes its status.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.live.changes()
    }

    pub(crate) fn committed(&self, id: RunId) -> Result<Committed> {
        if let Some(run) = self.live.get_if_awake(id) {
            return Ok(run.committed());
        }
        let (progress, position) = self.store.progress(id)?;
        Ok(Committed { progress, position })
    }

    pub(crate) fn summary(&self, id: RunId) -> Result<(RunInfo, Progress)> {
        Ok((self.store.info(id)?, self.committed(id)?.progress))
    }

    /// Adds up the run's log. This blocks.
    pub(crate) fn state(&self, id: RunId) -> Result<RunState> {
        let (state, _) = self.store.state(id, self.committed(id)?.position)?;
        Ok(state)
    }

    /// Answers a quick question about a run. A run that is awake is asked in place, which saves adding up its log.
    pub(crate) async fn inspect<T: Send + 'static>(
        &self,
        id: RunId,
        read: impl Fn(&RunState) -> T + Clone + Send + 'static,
    ) -> Result<T> {
        if let Some(run) = self.live.get_if_awake(id)
            && let Some(found) = run.inspect(read.clone()).await
        {
            return Ok(found);
        }
        let reader = self.clone();
        blocking(move || Ok(read(&reader.state(id)?))).await
    }

    /// A run's workflow as people see it. This blocks.
    pub(crate) fn shown_snapshot(&self, setup: &RunSetup) -> Result<Snapshot> {
        snapshot_in(&self.store.contents().shown(&setup.snapshot)?)
    }

    /// A run's workflow as it was written. `secrets` learns those that it holds. This blocks.
    pub(super) fn opened_snapshot(
        &self,
        setup: &RunSetup,
        secrets: &Secrets,
        by_name: ByName,
    ) -> Result<Opened<Snapshot>> {
        match secrets.open(&self.store.contents().fetch(&setup.snapshot)?, self.store.key(), by_name) {
            Ok(json) => Ok(Ok(snapshot_in(&json)?)),
            Err(unopened) => Ok(Err(unopened)),
        }
    }
}

/// Stored text with its secrets in it, or the secret that could not be put back.
pub(super) type Opened<T> = Result<T, Unopened>;

fn snapshot_in(json: &Json) -> Result<Snapshot> {
    serde_json::from_str(json.raw())
        .map_err(|cause| Error::internal(format!("the run's workflow cannot be read: {cause}")))
}
