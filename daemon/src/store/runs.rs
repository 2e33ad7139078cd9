//! Reads runs: their records, their logs, the lists of them, and what they have spent.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::civil::Date;
use serde::de::DeserializeOwned;

use super::error::{Result, StoreError};
use super::handle::Store;
use super::index::{ListPosition, ListedRun, Row, Series, SpendingTotal, day_of};
use super::keys;
use super::log::{Address, EventsHead, InfoHead, LogPosition, split_body};
use crate::model::{Event, Progress, RunId, RunInfo, RunSetup, RunSource, RunState, RunStatus, Timestamp};

/// A list takes runs from the index a few at a time, and then more, so that it never keeps a commit waiting for long.
const FIRST_BATCH: usize = 32;
const LARGEST_BATCH: usize = 2048;

/// One run.
impl Store {
    pub(crate) fn info(&self, run: RunId) -> Result<RunInfo> {
        self.reading(run, |row| {
            let read = self.records.segments.read(row.info)?;
            let (_, json) = split_body::<InfoHead>(read.as_record())?;
            Ok(serde_json::from_slice(json)?)
        })
    }

    pub(crate) fn setup(&self, run: RunId) -> Result<RunSetup> {
        self.reading(run, |row| self.json_at(row.setup))
    }

    /// A run's `RunSetup::environment`. A run that has ended, or was started in format 1, has none.
    pub(crate) fn environment(&self, run: RunId) -> Result<Option<String>> {
        let has_ended = self.listed(run).is_none_or(|run| run.status.is_final());
        self.reading(run, |row| {
            if has_ended || row.environment == Address::NONE {
                return Ok(None);
            }
            let content = self.contents().fetch(&self.json_at(row.environment)?)?;
            Ok(Some(serde_json::from_str(content.raw())?))
        })
    }

    /// A run's progress, and the end of its log. For a run that is at work, the progress is that at its last change of
    /// status.
    pub(crate) fn progress(&self, run: RunId) -> Result<(Progress, LogPosition)> {
        self.reading(run, |row| Ok((self.json_at(row.progress)?, row.end)))
    }

    /// The events between two positions, and the position after them.
    pub(crate) fn events(&self, run: RunId, from: LogPosition, to: LogPosition) -> Result<(Vec<Event>, LogPosition)> {
        let mut events = Vec::new();
        let end = self.read_log(run, from, to, |event| events.push(event))?;
        Ok((events, end))
    }

    /// The sum of a run's events up to a position, and the position after the last of them.
    pub(crate) fn state(&self, run: RunId, to: LogPosition) -> Result<(RunState, LogPosition)> {
        let mut state = RunState::new(run);
        let end = self.read_log(run, 0, to, |event| state.apply(event))?;
        Ok((state, end))
    }

    fn read_log(
        &self,
        run: RunId,
        from: LogPosition,
        to: LogPosition,
        mut take: impl FnMut(Event),
    ) -> Result<LogPosition> {
        self.reading(run, |row| {
            let mut commits = Vec::new();
            let mut address = row.events;
            for position in (from + 1..=row.end).rev() {
                let read = self.records.segments.read(address)?;
                let (head, lines) = split_body::<EventsHead>(read.as_record())?;
                if position <= to {
                    commits.push(lines.to_vec());
                }
                address = head.previous;
            }
            while let Some(lines) = commits.pop() {
                for event in serde_json::Deserializer::from_slice(&lines).into_iter() {
                    take(event?);
                }
            }
            Ok(row.end.min(to).max(from))
        })
    }

    /// The run that resumed this one.
    pub(crate) fn successor(&self, run: RunId) -> Result<Option<RunId>> {
        self.value(&keys::successor(run))
    }

    /// Gives `read` the run's row, and names the run in any error.
    fn reading<T>(&self, run: RunId, read: impl FnOnce(Row) -> Result<T>) -> Result<T> {
        let row = *self.records.index.state().runs.row(run).ok_or(StoreError::NoSuchRun(run))?;
        let outcome = match row.damaged_segment {
            Some(number) => Err(StoreError::DamagedFile { path: self.records.segments.path_of(number) }),
            None => read(row),
        };
        outcome.map_err(|cause| StoreError::UnreadableRun { run, cause: Arc::new(cause) })
    }

    fn json_at<T: DeserializeOwned>(&self, address: Address) -> Result<T> {
        Ok(serde_json::from_slice(self.records.segments.read(address)?.as_record().body())?)
    }
}

/// Lists and sums. These read no run's records.
impl Store {
    pub(crate) fn listed(&self, run: RunId) -> Option<ListedRun> {
        self.records.index.state().runs.listed(run)
    }

    /// The runs whose series and status fit, newest first.
    pub(crate) fn runs(&self, fits: impl Fn(&Series, RunStatus) -> bool) -> impl Iterator<Item = ListedRun> {
        self.runs_before(ListPosition::at_time(Timestamp(i64::MAX)), fits)
    }

    pub(crate) fn runs_before(
        &self,
        mut before: ListPosition,
        fits: impl Fn(&Series, RunStatus) -> bool,
    ) -> impl Iterator<Item = ListedRun> {
        let mut count = FIRST_BATCH;
        let batches = std::iter::from_fn(move || {
            let batch = self.records.index.state().runs.newest(&fits, before, count);
            before = batch.last()?.position;
            count = (count * 4).min(LARGEST_BATCH);
            Some(batch)
        });
        batches.flatten()
    }

    /// The runs that have not ended, and whose series and status fit, newest first.
    pub(crate) fn unfinished_runs(&self, fits: impl Fn(&Series, RunStatus) -> bool) -> impl Iterator<Item = ListedRun> {
        self.runs(move |series, status| is_unfinished(series, status) && fits(series, status))
    }

    /// How many runs have not ended, for each status that any has.
    pub(crate) fn unfinished_counts(&self) -> Vec<(RunStatus, usize)> {
        let mut counts = [RunStatus::Running, RunStatus::Waiting, RunStatus::Interrupted].map(|status| (status, 0));
        for (series, status, count) in self.records.index.state().runs.counts() {
            if let Some((_, sum)) = counts.iter_mut().find(|(counted, _)| *counted == status)
                && is_unfinished(series, status)
            {
                *sum += count;
            }
        }
        counts.into_iter().filter(|&(_, count)| count > 0).collect()
    }

    /// The runs of a run's `workflow://` nodes, oldest first.
    pub(crate) fn children_of(&self, run: RunId) -> Vec<ListedRun> {
        self.records.index.state().runs.children_of(run)
    }

    /// The root of each project that has a run.
    pub(crate) fn projects(&self) -> BTreeSet<PathBuf> {
        let mut projects = BTreeSet::new();
        for (series, ..) in self.records.index.state().runs.counts() {
            projects.extend([series.project.clone(), series.started_from.clone()]);
        }
        // A run whose first record is damaged has none.
        projects.remove(&PathBuf::new());
        projects
    }

    /// The lowest run id in an inclusive range.
    pub(crate) fn first_run_in(&self, (first, last): (RunId, RunId)) -> Option<RunId> {
        self.records.index.state().runs.first_in(first..=last)
    }

    /// The day to which a call that is made now is counted.
    pub(crate) fn today(&self) -> Date {
        day_of(Timestamp::now(), &self.records.index.zone)
    }

    /// What has been spent on each day from one on, by series and model.
    pub(crate) fn spending_since(&self, first_day: Date) -> Result<Vec<(Arc<Series>, SpendingTotal)>> {
        let totals = self.records.index.spending_since(first_day)?;
        let state = self.records.index.state();
        Ok(totals.into_iter().map(|total| (state.runs.series(total.series), total)).collect())
    }
}

/// A run from the history of Python Binex may have any status, and is never taken up.
fn is_unfinished(series: &Series, status: RunStatus) -> bool {
    !status.is_final() && series.source != Some(RunSource::PythonBinex)
}
