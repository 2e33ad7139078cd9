//! What a run knows of the workflows below its `workflow://` nodes, before their own runs start.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::project::Variables;

/// One workflow, with all those below it.
#[derive(Default)]
pub(super) struct NestedSummary {
    /// A hash of its nodes, without their Python code.
    pub(super) fingerprint: String,
    pub(super) code: Option<String>,
    /// The environment variables that it and its providers name.
    pub(super) variables: BTreeSet<String>,
    pub(super) unpriced: Unpriced,
    pub(super) files: BTreeSet<PathBuf>,
}

impl NestedSummary {
    pub(super) fn fingerprint_with_code(&self) -> String {
        format!("{}{}", self.fingerprint, self.code.as_deref().unwrap_or_default())
    }
}

/// The first model without a price that a workflow may call.
#[derive(Default, Clone)]
pub(super) struct Unpriced {
    pub(super) any: Option<String>,
    /// The first that one of the workflow's own budgets would have to count.
    pub(super) under_a_budget: Option<String>,
}

/// A workflow's file, and the inputs that are known before the run.
pub(super) type FileWithInputs = (PathBuf, Variables);

/// Shared by all depths, so that a file which several nodes name is read once.
#[derive(Default, Clone)]
pub(super) struct NestedSummaries {
    pub(super) known: Arc<Mutex<HashMap<FileWithInputs, Arc<NestedSummary>>>>,
    /// The files that are being read, outermost first.
    pub(super) callers: Vec<PathBuf>,
}
