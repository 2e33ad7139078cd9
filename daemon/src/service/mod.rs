//! Each use case, once. gRPC and HTTP both call these functions.

mod answers;
mod children;
mod compare;
mod costs;
mod doctor;
mod eval;
mod freeze;
mod gateway;
mod history;
mod inspect;
mod judge;
mod lookup;
mod plugins;
mod published;
mod replay;
mod replay_form;
mod runs;
mod schedule_paths;
mod schedules;
mod sign_in;
mod start;
mod traces;
mod turns;
mod upkeep;
mod views;
mod watch;
mod workflows;

use std::sync::Arc;

use binex_proto::{self as api, Home, Result};
use tokio_util::sync::CancellationToken;

pub(crate) use self::gateway::{Standalone, status_of};
use crate::model::Timestamp;
use crate::project::GitProbe;
use crate::runtime::Runtime;

pub(crate) struct Service {
    runtime: Arc<Runtime>,
    git: GitProbe,
    turns: turns::Turns,
    /// Wakes the scheduler when a schedule is added or removed.
    schedules_changed: tokio::sync::Notify,
    evaluations: eval::Evaluations,
    links: sign_in::Links,
    daemon: api::Daemon,
    stop_requested: CancellationToken,
}

impl Service {
    pub(crate) fn new(
        runtime: Arc<Runtime>,
        home: &Home,
        http_url: String,
        stop_requested: CancellationToken,
    ) -> Arc<Self> {
        let daemon = api::Daemon {
            pid: std::process::id(),
            version: api::VERSION.into(),
            http_url,
            home: home.path().to_string_lossy().into_owned(),
            started_at: Some(Timestamp::now().into()),
            live_runs: 0,
        };
        let service = Arc::new(Self {
            runtime,
            git: GitProbe::default(),
            turns: Default::default(),
            schedules_changed: Default::default(),
            evaluations: Default::default(),
            links: Default::default(),
            daemon,
            stop_requested,
        });
        service.runtime.adapters.children.get_or_init(|| Box::new(children::ChildAdapter(service.clone())));
        service
    }

    pub(crate) async fn get_daemon(&self, _: api::Empty) -> Result<api::Daemon> {
        Ok(api::Daemon { live_runs: self.runtime.live_runs().len() as u32, ..self.daemon.clone() })
    }

    pub(crate) async fn stop_daemon(&self, request: api::Empty) -> Result<api::Daemon> {
        self.stop_requested.cancel();
        self.get_daemon(request).await
    }

    pub(crate) fn metrics(&self) -> String {
        self.runtime.metrics_text()
    }

    pub(crate) async fn stopping(&self) {
        self.runtime.stopping.cancelled().await;
    }

    pub(crate) async fn stopped(&self) {
        self.runtime.drained().await;
    }

    pub(crate) async fn set_base_environment(&self, caller: api::Caller) -> Result<api::Empty> {
        self.runtime.blocking(move |runtime| runtime.environments.set_base(&caller.env)).await.map(|()| api::Empty {})
    }
}
