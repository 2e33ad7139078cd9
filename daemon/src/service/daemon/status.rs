//! The daemon's status, metrics and base environment, and its stop.

use std::sync::Arc;

use binex_proto::{self as api, Home, Result};
use tokio_util::sync::CancellationToken;

use crate::blocking::blocking;
use crate::model::Timestamp;
use crate::runtime::{Metrics, RunReader, Runtime, Shutdown, WorkflowLoader};

pub(crate) struct Daemon {
    reader: RunReader,
    loader: WorkflowLoader,
    metrics: Arc<Metrics>,
    shutdown: Shutdown,
    stop_requested: CancellationToken,
    /// The part of the status that never changes.
    description: api::Daemon,
}

impl Daemon {
    pub(in crate::service) fn new(
        runtime: &Runtime,
        home: &Home,
        http_url: String,
        stop_requested: CancellationToken,
    ) -> Self {
        let description = api::Daemon {
            pid: std::process::id(),
            version: api::VERSION.into(),
            http_url,
            home: home.path().to_string_lossy().into_owned(),
            started_at: Some(Timestamp::now().into()),
            live_runs: 0,
        };
        Self {
            reader: runtime.reader.clone(),
            loader: runtime.loader.clone(),
            metrics: runtime.metrics.clone(),
            shutdown: runtime.shutdown.clone(),
            stop_requested,
            description,
        }
    }

    pub(crate) async fn get_daemon(&self, _: api::Empty) -> Result<api::Daemon> {
        let live_runs: usize = self.reader.store().unfinished_counts().iter().map(|(_, count)| count).sum();
        Ok(api::Daemon { live_runs: live_runs as u32, ..self.description.clone() })
    }

    pub(crate) async fn stop_daemon(&self, request: api::Empty) -> Result<api::Daemon> {
        self.stop_requested.cancel();
        self.get_daemon(request).await
    }

    pub(crate) async fn set_base_environment(&self, caller: api::Caller) -> Result<api::Empty> {
        let loader = self.loader.clone();
        blocking(move || loader.environments().set_base(&caller.env)).await?;
        Ok(api::Empty {})
    }

    pub(crate) fn metrics(&self) -> String {
        self.metrics.text()
    }

    /// Completes when the daemon begins to drain.
    pub(crate) async fn stopping(&self) {
        self.shutdown.begun().await;
    }

    /// Completes when the drain is over.
    pub(crate) async fn stopped(&self) {
        self.shutdown.drained().await;
    }
}
