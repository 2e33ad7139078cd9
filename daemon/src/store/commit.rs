//! Adds to a run: its events, and the other records that must change with them, in one write.

use std::sync::atomic::Ordering;

use serde::Serialize;

use super::content::Lease;
use super::error::Result;
use super::handle::Store;
use super::links::links_to;
use super::log::{Address, EventsHead, InfoHead, Kind, LogPosition, NewRecord, Spent, new_record, new_record_of_json};
use super::shelves::ShelfChange;
use crate::model::{Change, Event, Progress, RunInfo, RunSetup, RunState, RunStatus, Timestamp};
use crate::secrets::{Sealed, SealedRecord};

/// One atomic addition to a run. A run's next commit may begin only when this one has returned.
pub(crate) struct Commit<'a> {
    pub(crate) info: &'a RunInfo,
    /// Given with a run's first commit, and again if it changes.
    pub(crate) setup: Option<&'a RunSetup>,
    pub(crate) events: &'a [Event],
    /// The run after these events.
    pub(crate) state: &'a RunState,
    /// A change to a shelf that is stored if, and only if, the events are.
    pub(crate) shelf_change: Option<ShelfChange>,
}

/// Which thread waits for the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SyncOn {
    WriterThread,
    /// The caller has no other work that a short wait could hold up. This is heeded only while the disk is quick.
    ThisThread,
}

/// `RunSetup::environment`.
#[derive(Serialize)]
struct Encrypted<'a>(&'a str);

impl SealedRecord for Encrypted<'_> {}

impl Store {
    /// Returns the log's new end once the commit would survive a power cut.
    pub(crate) async fn commit(&self, commit: Commit<'_>, sync_on: SyncOn) -> Result<LogPosition> {
        let lease = self.contents().lease();
        let (records, end) = self.records_of(commit, &lease)?;
        let writer = &self.records.writer;
        let written = async {
            if sync_on == SyncOn::ThisThread && writer.is_quick() {
                writer.write_here(records)
            } else {
                writer.write(records).await
            }
        };
        #[cfg(test)]
        let written = self.fuse.guard(written);
        written.await?;
        Ok(end)
    }

    /// The same for a caller that may block.
    pub(crate) fn commit_blocking(&self, commit: Commit) -> Result<LogPosition> {
        let lease = self.contents().lease();
        let (records, end) = self.records_of(commit, &lease)?;
        self.records.writer.write_here(records)?;
        Ok(end)
    }

    fn records_of(&self, commit: Commit, lease: &Lease) -> Result<(Vec<NewRecord>, LogPosition)> {
        let Commit { info, setup, events, state, shelf_change } = commit;
        let owner = Some(info.id);
        let last_commit = self.records.index.state().runs.row(info.id).map(|row| (row.events, row.end));
        let (previous, position) = last_commit.unwrap_or((Address::NONE, 0));
        let mut records = Vec::new();
        if last_commit.is_none() {
            let head = InfoHead { listed_at: self.take_listing_time(info) };
            records.push(new_record(Kind::Info, owner, &head, |body| Ok(serde_json::to_writer(body, info)?))?);
            if let Some(setup) = setup {
                records.extend(links_to(info, &setup.options.starter)?);
            }
        }
        if let Some(setup) = setup {
            records.push(new_record_of_json(Kind::Setup, owner, setup)?);
        }
        // Most runs have the same environment as the one before, so it is content, which is stored once.
        if let Some(environment) = setup.and_then(|setup| setup.environment.as_deref())
            && !state.progress.status.is_final()
        {
            let payload = lease.keep_apart(&Sealed::of_record(&Encrypted(environment)))?;
            records.push(new_record_of_json(Kind::Environment, owner, &payload)?);
        }
        if last_commit.is_none() || needs_progress(events, &state.progress) {
            records.push(new_record_of_json(Kind::Progress, owner, &state.progress)?);
        }
        let head = EventsHead { previous, position: position + 1 };
        records.push(new_record(Kind::Events, owner, &head, |body| write_lines(body, events))?);
        // A nested run's costs are also its parent's, and are counted there.
        if info.parent.is_none() {
            let spent = Spent::in_events(events, |node| &state.nodes[node].plan.agent);
            if !spent.is_empty() {
                records.push(new_record_of_json(Kind::Spent, owner, &spent)?);
            }
        }
        records.extend(shelf_change.map(|ShelfChange(record)| record));
        Ok((records, head.position))
    }

    /// A run from the history of Python Binex is listed at its start, among the older ones.
    fn take_listing_time(&self, info: &RunInfo) -> Timestamp {
        if info.is_from_python_binex() {
            return info.started_at;
        }
        let time_after = |newest: i64| info.started_at.0.max(newest + 1);
        Timestamp(time_after(self.newest_listed_at.update(Ordering::Relaxed, Ordering::Relaxed, time_after)))
    }
}

/// While a run is at work, its progress is in memory. One that waits for something may leave memory.
fn needs_progress(events: &[Event], progress: &Progress) -> bool {
    let is_at_work = progress.status == RunStatus::Running && progress.reason.is_none();
    !is_at_work || events.iter().any(|Event(_, change)| matches!(change, Change::StatusChanged { .. }))
}

fn write_lines(body: &mut Vec<u8>, events: &[Event]) -> Result<()> {
    for event in events {
        serde_json::to_writer(&mut *body, event)?;
        body.push(b'\n');
    }
    Ok(())
}
