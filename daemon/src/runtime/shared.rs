//! What the tasks of all runs share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use binex_proto::Error;

use super::caps::ProviderCaps;
use super::live_runs::LiveRuns;
use super::metrics::Metrics;
use super::named_locks::NamedLocks;
use super::reader::RunReader;
use super::shutdown::Shutdown;
use super::webhook::Webhooks;
use crate::adapters::Adapters;
use crate::model::RunId;
use crate::store::{Store, StoreError};

pub(super) struct Shared {
    pub(super) store: Arc<Store>,
    pub(super) live: Arc<LiveRuns>,
    pub(super) reader: RunReader,
    pub(super) adapters: Arc<Adapters>,
    pub(super) provider_caps: ProviderCaps,
    pub(super) thread_locks: NamedLocks,
    pub(super) webhooks: Webhooks,
    pub(super) metrics: Arc<Metrics>,
    pub(super) shutdown: Shutdown,
    home: PathBuf,
}

impl Shared {
    pub(super) fn new(home: &Path, store: Arc<Store>, adapters: Arc<Adapters>, live: Arc<LiveRuns>) -> Self {
        let shutdown = Shutdown::default();
        Self {
            reader: RunReader::new(store.clone(), live.clone()),
            webhooks: Webhooks::new(store.clone(), adapters.gateways.clone(), shutdown.clone()),
            metrics: Arc::new(Metrics::new(store.clone())),
            provider_caps: ProviderCaps::default(),
            thread_locks: NamedLocks::default(),
            store,
            live,
            adapters,
            shutdown,
            home: home.to_owned(),
        }
    }

    pub(super) fn workspace_of(&self, run: RunId) -> PathBuf {
        self.home.join("workspaces").join(run.to_string())
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::internal(error.to_string())
    }
}
