//! Adds to a run: its events, and the records and indexes that must change with them, in one atomic batch.

use std::sync::atomic::Ordering;

use super::batch::Batch;
use super::error::Result;
use super::handle::Store;
use super::keys::{self, LogPosition, Part};
use super::shelves::ShelfChange;
use crate::model::{Change, Event, Progress, RunId, RunInfo, RunOptions, RunSetup};

/// One atomic addition to a run.
pub(crate) struct Commit<'a> {
    pub(crate) info: &'a RunInfo,
    /// Given with a run's first commit, and again if it changes.
    pub(crate) setup: Option<&'a RunSetup>,
    /// The end of the run's log so far, which is 0 for its first commit.
    pub(crate) at: LogPosition,
    pub(crate) events: &'a [Event],
    /// The progress after these events.
    pub(crate) progress: &'a Progress,
    /// A change to a shelf that is stored if, and only if, the events are.
    pub(crate) shelf_change: Option<ShelfChange>,
}

impl Store {
    /// Returns the log's new end once the commit would survive a power cut.
    pub(crate) async fn commit(&self, commit: Commit<'_>) -> Result<LogPosition> {
        let Commit { info, setup, at, events, progress, shelf_change } = commit;
        let run = info.id;
        let is_first = at == 0;
        let mut batch = Batch::default();

        if let Some(ShelfChange(write)) = shelf_change {
            batch.writes.push(write);
        }
        if let Some(setup) = setup {
            batch.put_record(run, Part::Setup, setup)?;
        }
        if progress.status.is_final() {
            self.delete_environment(&mut batch, run)?;
        } else if let Some(setup) = setup
            && let Some(environment) = &setup.environment
        {
            batch.put_record(run, Part::Environment, environment)?;
        }
        if is_first {
            self.put_new_run(&mut batch, info, setup)?;
        }
        // Between changes of status, a live run's progress is kept in memory.
        if is_first || events.iter().any(|Event(_, change)| matches!(change, Change::StatusChanged { .. })) {
            put_progress(&mut batch, info, progress)?;
        }
        let end = batch.append_events(run, at, events)?;

        // `write` queues the batch at once. The `async` block puts that off, so that a test's fuse can prevent it.
        let written = async { self.writer.write(batch).await };
        #[cfg(test)]
        let written = self.fuse.guard(written);
        written.await?;
        Ok(end)
    }

    fn delete_environment(&self, batch: &mut Batch, run: RunId) -> Result<()> {
        let generation = self.generation();
        for key in generation.db.range(keys::pieces(run, Part::Environment, 0..u32::MAX)).keys() {
            batch.delete(key?.to_vec());
        }
        Ok(())
    }

    /// Writes a run's info, and enters the run in every index that leads to it.
    fn put_new_run(&self, batch: &mut Batch, info: &RunInfo, setup: Option<&RunSetup>) -> Result<()> {
        let run = info.id;
        batch.put_record(run, Part::Info, info)?;
        if let Some(setup) = setup
            && let Some(request) = &setup.options.starter.request
        {
            batch.put_json(keys::named(&request.key), &run)?;
        }
        // A nested run has the starter of the run above it, and is no task of that caller's.
        if let Some(RunSetup { options: RunOptions { starter, .. }, .. }) = setup
            && starter.who.is_a2a_caller()
            && info.parent.is_none()
            && let Some(workflow) = &info.workflow_path
        {
            batch.put_task(workflow, &starter.who.user, run, starter.a2a_context.clone())?;
        }
        if let Some(earlier) = info.resumed_from {
            batch.put_json(keys::successor(earlier), &run)?;
        }
        let position = self.take_list_position(info);
        batch.put_key(keys::list_entry(None, position, run));
        batch.put_key(keys::list_entry(Some(&info.project), position, run));
        batch.put_key(keys::list_entry(Some(&info.started_from), position, run));
        Ok(())
    }

    /// A run's position is its start time, raised if need be to put it after every earlier run. A run from the history
    /// of Python Binex is listed at its start time, among the older ones.
    fn take_list_position(&self, info: &RunInfo) -> i64 {
        if info.is_from_python_binex() {
            return info.started_at.0.max(0);
        }
        let position_after = |newest: i64| info.started_at.0.max(newest + 1);
        let previous = self.newest_position.update(Ordering::Relaxed, Ordering::Relaxed, position_after);
        position_after(previous)
    }
}

/// Writes a run's progress, and whether a restart must recover the run.
fn put_progress(batch: &mut Batch, info: &RunInfo, progress: &Progress) -> Result<()> {
    batch.put_record(info.id, Part::Progress, progress)?;
    if progress.status.is_final() || info.is_from_python_binex() {
        batch.delete(keys::live(info.id));
    } else {
        batch.put_key(keys::live(info.id));
    }
    Ok(())
}
