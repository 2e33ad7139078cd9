//! Starts runs and drives them.
//!
//! A start is one [`RunSpec`], given to the [`Launcher`]. The launcher loads the workflow, plans the run, and gives it a
//! task of its own. That task's driver feeds the engine, commits its events, and then carries out its effects, of which
//! the main one is an attempt at a node. A run that only waits gives up its task and sleeps. `recovery` gives it
//! another when it is needed, and does the same for the runs that the last daemon left.
//!
//! The rest of the daemon sees runs through the owners in [`Runtime`], and steers one through its [`LiveRun`].

mod attempt;
mod callbacks;
mod caps;
mod definitions;
mod driver;
mod launch;
mod live_run;
mod live_runs;
mod mailbox;
mod metrics;
mod named_locks;
mod nested_summary;
mod reader;
mod recovery;
mod run_slots;
mod run_task;
mod scope;
mod shared;
mod shutdown;
mod spec;
mod stored_environment;
#[cfg(test)]
mod tests;
mod upkeep;
mod webhook;

use std::path::Path;
use std::sync::Arc;

use binex_proto::Result;

pub(crate) use self::callbacks::Callback;
pub(crate) use self::launch::{
    Launcher, LoadFor, LoadRequest, LoadedFile, Lock, ValidWorkflow, WorkflowFile, WorkflowLoader, answerer,
    gateway_url, lockfile_path, parse_answer, project_around,
};
pub(crate) use self::live_run::{LiveRun, Token};
use self::live_runs::LiveRuns;
pub(crate) use self::mailbox::RecoveryInputs;
pub(crate) use self::metrics::Metrics;
pub(crate) use self::named_locks::NamedLocks;
pub(crate) use self::reader::RunReader;
pub(crate) use self::recovery::restore_backup;
pub(crate) use self::scope::Scope;
use self::shared::Shared;
pub(crate) use self::shutdown::Shutdown;
pub(crate) use self::spec::{
    AtCall, Idempotency, Inputs, Launched, Origin, Rerun, RerunKind, RunSpec, Settings, Source,
};
pub(crate) use self::upkeep::{CleanUp, Import, Upkeep};
use crate::adapters::Adapters;
use crate::config::ConfigFile;
use crate::store::Store;

/// The owners of all that the daemon does with runs. Each is cheap to clone, and whoever needs one keeps that one alone.
pub(crate) struct Runtime {
    pub(crate) loader: WorkflowLoader,
    pub(crate) launcher: Arc<Launcher>,
    pub(crate) reader: RunReader,
    pub(crate) upkeep: Upkeep,
    pub(crate) adapters: Arc<Adapters>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) shutdown: Shutdown,
}

impl Runtime {
    /// Takes up the runs that the last daemon left unfinished.
    pub(crate) fn start(home: &Path, store: Arc<Store>, config: ConfigFile, adapters: Adapters) -> Result<Self> {
        let adapters = Arc::new(adapters);
        let loader = WorkflowLoader::new(home, config, adapters.clone());
        let (to_sleep_keeper, sleep_requests) = tokio::sync::mpsc::unbounded_channel();
        let live = Arc::new(LiveRuns::new(store.clone(), to_sleep_keeper));
        let shared = Arc::new(Shared::new(home, store, adapters.clone(), live));
        let upkeep = Upkeep::new(shared.store.clone(), shared.live.clone());
        let launcher = Arc::new(Launcher::new(shared.clone(), loader.clone(), upkeep.clone()));
        recovery::take_up_unfinished(&shared, &loader, &launcher, sleep_requests)?;
        Ok(Self {
            loader,
            launcher,
            reader: shared.reader.clone(),
            upkeep,
            adapters,
            metrics: shared.metrics.clone(),
            shutdown: shared.shutdown.clone(),
        })
    }
}
