//! A row for every run, in memory, and the lists of runs.
//!
//! Runs that agree in all that a list can be filtered by, but for their status and time, are a *series*. Each series has one
//! ordered set for each status, and a list merges the sets that fit its filter. So it looks at no run that it does not show.
//!
//! Rows are saved in blocks. A burst of runs then costs sled few writes, and a start few reads.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::tables::{Table, Tables};
use crate::model::{RunId, RunInfo, RunSource, RunStatus, Timestamp};
use crate::secrets::Hidden;
use crate::store::error::Result;
use crate::store::log::{Address, LogPosition};

const ROWS_IN_BLOCK: usize = 32;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Series {
    pub(crate) workflow_name: Hidden,
    pub(crate) project: PathBuf,
    pub(crate) started_from: PathBuf,
    pub(crate) source: Option<RunSource>,
    pub(crate) is_nested: bool,
    pub(crate) is_of_evaluation: bool,
}

impl Series {
    pub(super) fn of(info: &RunInfo) -> Self {
        Self {
            workflow_name: info.workflow_name.clone(),
            project: info.project.clone(),
            started_from: info.started_from.clone(),
            source: info.source,
            is_nested: info.parent.is_some(),
            is_of_evaluation: info.eval.is_some(),
        }
    }

    /// `None` stands for every project.
    pub(crate) fn is_in(&self, project: Option<&Path>) -> bool {
        project.is_none_or(|root| self.project == root || self.started_from == root)
    }

    /// Whether `latest` may mean one of these runs.
    pub(crate) fn is_started_by_hand(&self) -> bool {
        !self.is_of_evaluation
            && !self.is_nested
            && !matches!(self.source, Some(RunSource::Schedule | RunSource::Webhook))
    }
}

/// A run's place in every list. Its time is the run's start, raised if need be to put it after every earlier run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ListPosition {
    pub(crate) at: Timestamp,
    pub(crate) run: RunId,
}

impl ListPosition {
    /// Comes after every run that is listed before this time, and before all others.
    pub(crate) fn at_time(at: Timestamp) -> Self {
        Self { at, run: RunId::from_bytes([0; 6]) }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::store) struct Row {
    pub(super) position: ListPosition,
    pub(super) started_at: Timestamp,
    pub(super) series: u32,
    pub(super) status: RunStatus,
    pub(super) parent: Option<RunId>,
    /// The run's first record. One of its id that comes earlier was of a run that has been removed.
    pub(in crate::store) info: Address,
    pub(in crate::store) setup: Address,
    pub(in crate::store) environment: Address,
    pub(in crate::store) progress: Address,
    /// Its last commit.
    pub(in crate::store) events: Address,
    pub(in crate::store) end: LogPosition,
    /// A segment in which one of its records was found damaged.
    pub(in crate::store) damaged_segment: Option<u32>,
}

/// What is known of a run without reading any of its records.
#[derive(Clone)]
pub(crate) struct ListedRun {
    pub(crate) id: RunId,
    pub(crate) position: ListPosition,
    pub(crate) started_at: Timestamp,
    pub(crate) status: RunStatus,
    pub(crate) parent: Option<RunId>,
    pub(crate) series: Arc<Series>,
    /// The number of its commits.
    pub(crate) end: LogPosition,
}

#[derive(Default)]
pub(in crate::store) struct Runs {
    /// A row keeps its slot, which says in which block it is saved.
    slots: Vec<Option<Row>>,
    free_slots: Vec<u32>,
    slot_of: BTreeMap<RunId, u32>,
    series: Vec<Arc<Series>>,
    number_of_series: HashMap<Arc<Series>, u32>,
    lists: HashMap<(u32, RunStatus), BTreeSet<ListPosition>>,
    /// Each nested run, after its parent.
    children: BTreeSet<(RunId, ListPosition)>,
    unsaved_blocks: BTreeSet<usize>,
    saved_series: usize,
}

/// Reading.
impl Runs {
    pub(in crate::store) fn row(&self, run: RunId) -> Option<&Row> {
        self.slots[*self.slot_of.get(&run)? as usize].as_ref()
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &Row> {
        self.slots.iter().flatten()
    }

    pub(in crate::store) fn listed(&self, run: RunId) -> Option<ListedRun> {
        let &Row { position, started_at, status, parent, series, end, .. } = self.row(run)?;
        Some(ListedRun { id: run, position, started_at, status, parent, series: self.series(series), end })
    }

    pub(in crate::store) fn series(&self, number: u32) -> Arc<Series> {
        self.series[number as usize].clone()
    }

    pub(in crate::store) fn first_in(&self, range: RangeInclusive<RunId>) -> Option<RunId> {
        self.slot_of.range(range).next().map(|(&run, _)| run)
    }

    pub(super) fn len(&self) -> usize {
        self.slot_of.len()
    }

    /// Each series and status that has runs, with how many.
    pub(in crate::store) fn counts(&self) -> impl Iterator<Item = (&Series, RunStatus, usize)> {
        self.lists.iter().map(|(&(series, status), list)| (&*self.series[series as usize], status, list.len()))
    }

    /// The newest runs before a position, of the series and statuses that fit.
    pub(in crate::store) fn newest(
        &self,
        fits: &dyn Fn(&Series, RunStatus) -> bool,
        before: ListPosition,
        count: usize,
    ) -> Vec<ListedRun> {
        let mut lists = Vec::new();
        for (&(series, status), list) in &self.lists {
            if fits(&self.series[series as usize], status) {
                lists.push(list.range(..before).rev());
            }
        }
        let mut heads = BinaryHeap::new();
        for (number, list) in lists.iter_mut().enumerate() {
            heads.extend(list.next().map(|position| (position, number)));
        }
        let mut newest = Vec::new();
        while newest.len() < count
            && let Some((position, number)) = heads.pop()
        {
            newest.extend(self.listed(position.run));
            heads.extend(lists[number].next().map(|position| (position, number)));
        }
        newest
    }

    /// Oldest first.
    pub(in crate::store) fn children_of(&self, parent: RunId) -> Vec<ListedRun> {
        let entries = self.children.range((parent, ListPosition::at_time(Timestamp(i64::MIN)))..);
        entries.take_while(|(of, _)| *of == parent).filter_map(|(_, child)| self.listed(child.run)).collect()
    }
}

/// Changing.
impl Runs {
    pub(super) fn add(&mut self, position: ListPosition, first_record: Address, info: Option<&RunInfo>) {
        self.remove(position.run);
        let row = Row {
            position,
            started_at: info.map_or(position.at, |info| info.started_at),
            series: self.number_for(info.map(Series::of).unwrap_or_default()),
            status: RunStatus::Running,
            parent: info.and_then(|info| info.parent),
            info: first_record,
            setup: Address::NONE,
            environment: Address::NONE,
            progress: Address::NONE,
            events: Address::NONE,
            end: 0,
            damaged_segment: None,
        };
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.enter(slot, row);
        self.unsaved_blocks.insert(slot as usize / ROWS_IN_BLOCK);
    }

    fn number_for(&mut self, series: Series) -> u32 {
        if let Some(&number) = self.number_of_series.get(&series) {
            return number;
        }
        let series = Arc::new(series);
        let number = self.series.len() as u32;
        self.series.push(series.clone());
        self.number_of_series.insert(series, number);
        number
    }

    fn enter(&mut self, slot: u32, row: Row) {
        self.slots[slot as usize] = Some(row);
        self.slot_of.insert(row.position.run, slot);
        self.lists.entry((row.series, row.status)).or_default().insert(row.position);
        self.children.extend(row.parent.map(|parent| (parent, row.position)));
    }

    /// For all but its status.
    pub(super) fn row_mut(&mut self, run: RunId) -> Option<&mut Row> {
        let slot = *self.slot_of.get(&run)? as usize;
        self.unsaved_blocks.insert(slot / ROWS_IN_BLOCK);
        self.slots[slot].as_mut()
    }

    pub(super) fn set_status(&mut self, run: RunId, status: RunStatus) {
        let Some(row) = self.row_mut(run).filter(|row| row.status != status) else { return };
        let before = *row;
        row.status = status;
        self.unlist(&before);
        self.lists.entry((before.series, status)).or_default().insert(before.position);
    }

    pub(super) fn remove(&mut self, run: RunId) {
        let Some(slot) = self.slot_of.remove(&run) else { return };
        let Some(row) = self.slots[slot as usize].take() else { return };
        self.unlist(&row);
        if let Some(parent) = row.parent {
            self.children.remove(&(parent, row.position));
        }
        self.free_slots.push(slot);
        self.unsaved_blocks.insert(slot as usize / ROWS_IN_BLOCK);
    }

    fn unlist(&mut self, row: &Row) {
        let key = (row.series, row.status);
        if let Some(list) = self.lists.get_mut(&key) {
            list.remove(&row.position);
            if list.is_empty() {
                self.lists.remove(&key);
            }
        }
    }
}

/// Saving and loading.
impl Runs {
    pub(super) fn put_changes(&mut self, tables: &Tables) -> Result<()> {
        for block in std::mem::take(&mut self.unsaved_blocks) {
            let rows = self.slots.chunks(ROWS_IN_BLOCK).nth(block).unwrap_or_default();
            tables.set(Table::Rows, &(block as u32).to_be_bytes(), Some(postcard::to_stdvec(rows)?));
        }
        for (number, series) in self.series.iter().enumerate().skip(self.saved_series) {
            tables.set(Table::Series, &(number as u32).to_be_bytes(), Some(serde_json::to_vec(series)?));
        }
        self.saved_series = self.series.len();
        Ok(())
    }

    pub(super) fn load(tables: &Tables) -> Result<Self> {
        let mut runs = Self::default();
        for (_, series) in tables.range(Table::Series, &[], &[])? {
            runs.number_for(serde_json::from_slice(&series)?);
        }
        runs.saved_series = runs.series.len();
        for (_, block) in tables.range(Table::Rows, &[], &[])? {
            for row in postcard::from_bytes::<Vec<Option<Row>>>(&block)? {
                let slot = runs.slots.len() as u32;
                runs.slots.push(None);
                match row {
                    Some(row) if (row.series as usize) < runs.series.len() => runs.enter(slot, row),
                    Some(_) | None => runs.free_slots.push(slot),
                }
            }
        }
        Ok(runs)
    }
}
