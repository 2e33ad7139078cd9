//! The index of the runs that A2A callers have started, so that a caller's tasks are found without a look at any other run.

use std::path::Path;

use super::error::Result;
use super::handle::Store;
use super::keys;
use super::links::TaskEntry;
use crate::model::RunId;

impl Store {
    /// `None` unless this caller started the run, from this workflow file.
    pub(crate) fn task(&self, workflow: &Path, caller: &str, run: RunId) -> Result<Option<TaskEntry>> {
        self.value(&keys::task(workflow, caller, run))
    }

    /// The runs that a caller has started from a workflow file, in no order.
    pub(crate) fn tasks(&self, workflow: &Path, caller: &str) -> Result<Vec<TaskEntry>> {
        self.values_under(&keys::tasks(workflow, caller))
    }
}
