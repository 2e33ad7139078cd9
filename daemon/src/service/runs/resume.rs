//! Resumes an interrupted run under its own id.

use binex_proto::{self as api, Error, Result};

use crate::runtime::{LiveRun, RecoveryInputs};

/// Gives the run the variables that it may be waiting for, and releases its held nodes.
pub(super) async fn carry_on(run: &LiveRun, inputs: RecoveryInputs) -> Result<()> {
    supply(run, inputs).await?;
    if let Err(error) = run.release().await
        && !run.status().is_final()
    {
        return Err(error);
    }
    Ok(())
}

/// Gives a recovered run its variables. Fails, and says that the run is interrupted, if it needs other ones.
pub(super) async fn supply(run: &LiveRun, inputs: RecoveryInputs) -> Result<()> {
    let Err(error) = run.supply(inputs).await else { return Ok(()) };
    if error.hint.is_some() && error.kind() == api::ErrorKind::Conflict {
        return Err(Error { message: format!("Run '{}' is interrupted: {}", run.info().id, error.message), ..error });
    }
    Err(error)
}
