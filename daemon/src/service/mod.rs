//! Each use case, once. gRPC, HTTP and the browser's pages all call these.
//!
//! [`Service`] is only a bundle. Each use case belongs to a small owner, which keeps the handles of the runtime that it
//! needs and no others, and is cheap to clone. There is a folder for each concept, and three modules that they share:
//! `lookup` finds the run that is meant, `views` turns stored runs into API types, and `judge` asks a model to judge.

mod daemon;
mod debugging;
mod evals;
mod gateway;
mod judge;
mod lookup;
mod recording;
mod runs;
mod schedules;
mod upkeep;
mod views;
mod workflows;

use binex_proto::Home;
use tokio_util::sync::CancellationToken;

use self::daemon::{Daemon, Doctor, SignInLinks};
use self::debugging::{Comparisons, Costs, Debugging, Resending};
pub(crate) use self::debugging::{NodeDetails, RunOverview};
use self::evals::Evals;
use self::gateway::ProjectGateways;
use self::gateway::published::PublishedWorkflows;
pub(crate) use self::gateway::{Delivery, Relay, RelayRefusal, Relayed, published};
use self::gateway::{KeptGateways, Triggers};
use self::judge::Judges;
use self::recording::Recording;
pub(crate) use self::runs::ReplayFields;
use self::runs::Runs;
use self::schedules::{Scheduler, Schedules};
pub(crate) use self::upkeep::{Collection, Receipt, TraceInbox};
use self::upkeep::{Collector, HistoryImports, Housekeeping, TraceImports};
use self::workflows::{Plugins, Workflows};
use crate::runtime::Runtime;

pub(crate) struct Service {
    pub(crate) daemon: Daemon,
    pub(crate) doctor: Doctor,
    pub(crate) sign_in: SignInLinks,
    pub(crate) workflows: Workflows,
    pub(crate) plugins: Plugins,
    pub(crate) runs: Runs,
    pub(crate) recording: Recording,
    pub(crate) resending: Resending,
    pub(crate) debugging: Debugging,
    pub(crate) costs: Costs,
    pub(crate) comparisons: Comparisons,
    pub(crate) evals: Evals,
    pub(crate) schedules: Schedules,
    pub(crate) scheduler: Scheduler,
    pub(crate) housekeeping: Housekeeping,
    pub(crate) traces: TraceImports,
    pub(crate) history: HistoryImports,
    pub(crate) collector: Collector,
    pub(crate) gateways: ProjectGateways,
    pub(crate) kept_gateways: KeptGateways,
    pub(crate) triggers: Triggers,
    pub(crate) published: PublishedWorkflows,
}

impl Service {
    /// `stop_requested` is cancelled when a client asks the daemon to stop.
    pub(crate) fn new(runtime: &Runtime, home: &Home, http_url: String, stop_requested: CancellationToken) -> Self {
        let Runtime { loader, launcher, reader, upkeep, adapters, shutdown, .. } = runtime;
        let judges = Judges::new(reader.clone(), loader.clone(), adapters.models.clone());
        let workflows = Workflows::new(reader.clone(), loader.clone(), adapters.clone());
        let runs = Runs::new(reader.clone(), loader.clone(), launcher.clone(), adapters.terminals.clone());
        let scheduler = Scheduler::new(reader.clone(), loader.clone(), launcher.clone(), shutdown.clone());
        let schedules = Schedules::new(reader.clone(), loader.clone(), scheduler.clone());
        let traces = TraceImports::new(reader.clone(), loader.clone(), upkeep.clone());
        let gateways = ProjectGateways::new(loader.clone(), adapters.gateways.clone());
        Self {
            sign_in: SignInLinks::new(http_url.clone()),
            daemon: Daemon::new(runtime, home, http_url, stop_requested),
            doctor: Doctor::new(runtime, home, workflows.clone(), schedules.clone(), gateways.clone()),
            plugins: Plugins::new(loader.clone(), adapters.python.clone()),
            recording: Recording::new(reader.clone(), launcher.clone(), adapters.terminals.clone()),
            resending: Resending::new(reader.clone(), loader.clone(), judges.clone()),
            debugging: Debugging::new(reader.clone()),
            costs: Costs::new(reader.clone(), loader.clone()),
            comparisons: Comparisons::new(reader.clone(), loader.clone(), judges.clone()),
            evals: Evals::new(reader.clone(), loader.clone(), launcher.clone(), upkeep.clone(), judges),
            housekeeping: Housekeeping::new(reader.clone(), upkeep.clone(), home.path()),
            history: HistoryImports::new(reader.clone(), loader.clone(), upkeep.clone()),
            collector: Collector::new(traces.clone(), shutdown.clone()),
            published: PublishedWorkflows::new(reader.clone(), loader.clone(), launcher.clone()),
            kept_gateways: KeptGateways::new(reader.clone()),
            triggers: Triggers::new(loader.clone(), launcher.clone()),
            workflows,
            runs,
            schedules,
            scheduler,
            traces,
            gateways,
        }
    }
}
