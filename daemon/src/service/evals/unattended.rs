//! Runs a workflow while nobody is there to answer its questions.

use std::sync::Arc;

use binex_proto::Result;

use super::outcome::{AnsweredNodes, Outcome};
use crate::blocking::blocking;
use crate::model::RunStatus;
use crate::project::Variables;
use crate::runtime::{Launched, Launcher, LiveRun, RunReader, RunSpec};
use crate::service::runs::wait_until_not_running;

pub(super) struct EndedRun {
    pub(super) outcome: Outcome,
    /// The inputs that nothing in the workflow reads.
    pub(super) unused_inputs: Vec<String>,
}

/// Starts a run, and waits for its end. A run that stops to ask a question is cancelled.
pub(super) async fn run_to_end(reader: &RunReader, launcher: &Arc<Launcher>, spec: RunSpec) -> Result<EndedRun> {
    let answered = answered_by(&spec);
    let Launched { id, run, unused_vars, .. } = launcher.launch(spec).await?;
    if let Some(run) = run {
        run.wait_until(|committed| committed.progress.status != RunStatus::Running).await?;
    } else {
        wait_until_not_running(reader, id, Variables::new()).await?;
    }
    if let Some(run) = reader.live_run(id) {
        cancel_unless_ended(&run).await?;
    }
    let reader = reader.clone();
    let outcome = blocking(move || Outcome::of(&reader, id, &answered)).await?;
    Ok(EndedRun { outcome, unused_inputs: unused_vars })
}

async fn cancel_unless_ended(run: &LiveRun) -> Result<()> {
    if run.status().is_final() {
        return Ok(());
    }
    // A cancel also fails if a question's deadline has just ended the run, which is no error here.
    if let Err(error) = run.cancel().await
        && !run.status().is_final()
    {
        return Err(error);
    }
    run.wait_until(|committed| committed.progress.status != RunStatus::Running).await?;
    Ok(())
}

/// The names under which a run is given its inputs and answers.
pub(super) fn answered_by(spec: &RunSpec) -> AnsweredNodes {
    spec.inputs.by_name.keys().chain(spec.inputs.answers.keys()).cloned().collect()
}
