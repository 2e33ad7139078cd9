//! The index of the runs that A2A callers have started, so that a caller's tasks are found without a look at any other run.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::batch::Batch;
use super::error::Result;
use super::handle::Store;
use super::keys;
use crate::model::RunId;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TaskEntry {
    pub(crate) run: RunId,
    /// The caller's own name for the conversation, or else the run's id.
    pub(crate) context: String,
}

impl Batch {
    pub(super) fn put_task(
        &mut self,
        workflow: &Path,
        caller: &str,
        run: RunId,
        context: Option<String>,
    ) -> Result<()> {
        let context = context.unwrap_or_else(|| run.to_string());
        self.put_json(keys::task(workflow, caller, run), &TaskEntry { run, context })
    }
}

impl Store {
    /// `None` unless this caller started the run, from this workflow file.
    pub(crate) fn task(&self, workflow: &Path, caller: &str, run: RunId) -> Result<Option<TaskEntry>> {
        self.generation().value(&keys::task(workflow, caller, run))
    }

    /// The runs that a caller has started from a workflow file, in no order.
    pub(crate) fn tasks(&self, workflow: &Path, caller: &str) -> Result<Vec<TaskEntry>> {
        self.generation().values_under(&keys::tasks(workflow, caller))
    }
}
