//! The values that lead to a run from something other than its id. They are written with its first commit.

use serde::{Deserialize, Serialize};

use super::error::Result;
use super::keys;
use super::log::{NewRecord, value_record};
use crate::model::{RunId, RunInfo, Starter};

/// A run that an A2A caller has started.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TaskEntry {
    pub(crate) run: RunId,
    /// The caller's own name for the conversation, or else the run's id.
    pub(crate) context: String,
}

pub(super) fn links_to(info: &RunInfo, starter: &Starter) -> Result<Vec<NewRecord>> {
    let run = info.id;
    let mut links = Vec::new();
    if let Some(request) = &starter.request {
        links.push(value_record(&keys::named(&request.key), Some(run), &run)?);
    }
    if let Some(earlier) = info.resumed_from {
        links.push(value_record(&keys::successor(earlier), Some(run), &run)?);
    }
    // A nested run has the starter of the run above it, and is no task of that caller's.
    if starter.who.is_a2a_caller()
        && info.parent.is_none()
        && let Some(workflow) = &info.workflow_path
    {
        let context = starter.a2a_context.clone().unwrap_or_else(|| run.to_string());
        links.push(value_record(
            &keys::task(workflow, &starter.who.user, run),
            Some(run),
            &TaskEntry { run, context },
        )?);
    }
    Ok(links)
}
