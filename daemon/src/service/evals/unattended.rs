//! A run at which nobody is there to answer.

use std::sync::Arc;

use binex_proto::Result;

use super::outcome::{Answered, Outcome};
use crate::blocking::blocking;
use crate::model::RunStatus;
use crate::project::Variables;
use crate::runtime::{Launched, Launcher, RunReader, RunSpec};
use crate::service::runs::wait_until_not_running;

pub(super) struct Ended {
    pub(super) outcome: Outcome,
    /// The inputs that nothing in the workflow reads.
    pub(super) unused_inputs: Vec<String>,
}

/// A run that stops to ask is cancelled.
pub(super) async fn run_to_end(reader: &RunReader, launcher: &Arc<Launcher>, spec: RunSpec) -> Result<Ended> {
    let answered = answered_by(&spec);
    let Launched { id, run, unused_vars, .. } = launcher.launch(spec).await?;
    if let Some(run) = run {
        run.wait_until(|committed| committed.progress.status != RunStatus::Running).await?;
    } else {
        wait_until_not_running(reader, id, Variables::new()).await?;
    }
    if let Some(run) = reader.live_run(id)
            && !run.status().is_final()
            && let Err(error) = run.cancel().await
            // A question's deadline may have ended it meanwhile.
            && !run.status().is_final()
    {
        return Err(error);
    }
    let reader = reader.clone();
    let outcome = blocking(move || Outcome::of(&reader, id, &answered)).await?;
    Ok(Ended { outcome, unused_inputs: unused_vars })
}

pub(super) fn answered_by(spec: &RunSpec) -> Answered {
    spec.inputs.by_name.keys().chain(spec.inputs.answers.keys()).cloned().collect()
}
