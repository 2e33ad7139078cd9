//! Reads one run's status, and waits for it to change.

use binex_proto::{self as api, Result};

use crate::blocking::blocking;
use crate::model::{RunId, RunStatus};
use crate::project::Variables;
use crate::runtime::{LiveRun, RecoveryInputs, RunReader};
use crate::service::views::{self, Views};

/// The run as it stands, with its open questions.
pub(super) async fn describe(reader: &RunReader, id: RunId) -> Result<api::Run> {
    let (info, progress) = reader.summary(id)?;
    if progress.open_questions == 0 {
        return views::run_with_successor(reader.store(), &info, &progress);
    }
    let reader = reader.clone();
    blocking(move || Views::of(&reader, &info, &reader.state(id)?).run()).await
}

/// Returns when the run has ended, or needs a person. `env` is the environment of whoever waits.
pub(in crate::service) async fn wait_until_not_running(reader: &RunReader, id: RunId, env: Variables) -> Result<()> {
    if let Some(run) = join(reader, id, env).await {
        run.wait_until(|committed| committed.progress.status != RunStatus::Running).await?;
    }
    Ok(())
}

/// Returns the run if it is live, after offering it the caller's variables in case it was recovered without them.
pub(super) async fn join(reader: &RunReader, id: RunId, env: Variables) -> Option<LiveRun> {
    let run = reader.live_run(id)?;
    // If the variables do not fit, the run stays interrupted and says why.
    let _ = run.supply(RecoveryInputs::of_env(env)).await;
    Some(run)
}
