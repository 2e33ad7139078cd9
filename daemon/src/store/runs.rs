//! Reads runs: their records, their logs, and the lists of them.

use std::path::{Path, PathBuf};

use super::error::Result;
use super::handle::Store;
use super::keys::{self, LogPosition, Part};
use crate::model::{Event, Progress, RunId, RunInfo, RunSetup, RunState};

impl Store {
    pub(crate) fn info(&self, run: RunId) -> Result<RunInfo> {
        self.generation().record(run, Part::Info)
    }

    pub(crate) fn setup(&self, run: RunId) -> Result<RunSetup> {
        self.generation().record(run, Part::Setup)
    }

    /// A run's `RunSetup::environment`. A run that has ended, or was started in format 1, has none.
    pub(crate) fn environment(&self, run: RunId) -> Option<String> {
        self.generation().record(run, Part::Environment).ok()
    }

    /// A run's progress as of its last change of status.
    pub(crate) fn progress(&self, run: RunId) -> Result<Progress> {
        self.generation().record(run, Part::Progress)
    }

    /// The events between two positions, and the position after them. Each position must be where a commit ended.
    pub(crate) fn events(&self, run: RunId, from: LogPosition, to: LogPosition) -> Result<(Vec<Event>, LogPosition)> {
        self.generation().events(run, from, to)
    }

    /// The sum of a run's events up to a position, and the position after the last of them.
    pub(crate) fn state(&self, run: RunId, to: LogPosition) -> Result<(RunState, LogPosition)> {
        self.generation().state(run, to)
    }

    /// The run that resumed this one.
    pub(crate) fn successor(&self, run: RunId) -> Result<Option<RunId>> {
        self.generation().value(&keys::successor(run))
    }

    /// The runs of one project or of all, newest first.
    pub(crate) fn runs(&self, project: Option<&Path>) -> impl Iterator<Item = Result<RunId>> + use<> {
        self.runs_before(project, i64::MAX).map(|entry| entry.map(|(_, run)| run))
    }

    /// The runs that are listed before a position, newest first, each with its own position.
    pub(crate) fn runs_before(
        &self,
        project: Option<&Path>,
        position: i64,
    ) -> impl Iterator<Item = Result<(i64, RunId)>> + use<> {
        let generation = self.generation();
        let entries = generation.db.range(keys::list_before(project, position));
        entries.keys().rev().map(move |key| {
            // The iterator owns the generation, so that a compaction cannot remove its folder meanwhile.
            let _generation = &generation;
            let key = key?;
            Ok((keys::list_position(&key), keys::trailing_run(&key)))
        })
    }

    /// The root of each project that has a run. This costs one seek for each project.
    pub(crate) fn projects(&self) -> Result<Vec<PathBuf>> {
        let mut projects = Vec::new();
        let mut after = keys::PROJECTS.to_vec();
        while let Some((key, _)) = self.generation().db.get_gt(&after)?
            && key.starts_with(keys::PROJECTS)
        {
            // The key holds only a hash of the root, which is one of the two under which its run is listed.
            let RunInfo { project, started_from, .. } = self.info(keys::trailing_run(&key))?;
            let root = if key.starts_with(&keys::list(Some(&project))) { project } else { started_from };
            // This sorts after every entry in the project's list.
            after = [keys::list(Some(&root)), vec![u8::MAX; key.len()]].concat();
            projects.push(root);
        }
        Ok(projects)
    }

    pub(crate) fn unfinished_runs(&self) -> Result<Vec<RunId>> {
        self.generation().unfinished_runs()
    }

    /// The lowest run id in an inclusive range.
    pub(crate) fn first_run_in(&self, (first, last): (RunId, RunId)) -> Result<Option<RunId>> {
        let range = keys::piece(first, Part::Info, 0)..=keys::piece(last, Part::Info, 0);
        match self.generation().db.range(range).keys().next() {
            Some(key) => Ok(Some(keys::run_of_piece(&key?))),
            None => Ok(None),
        }
    }
}
