//! The index as a whole: opening it, applying records to it, and saving it.

use std::panic::catch_unwind;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::runs::{ListPosition, Runs};
use super::spending::{self, SpendingTotal, Totals};
use super::tables::{Table, Tables};
use crate::model::{ContentId, Progress, RunId, RunInfo, RunStatus, Timestamp};
use crate::store::error::{Result, StoreError};
use crate::store::log::{
    Address, ContentHead, Damage, EventsHead, InfoHead, Kind, Record, Spent, ValueHead, split_body,
};

/// Raising this has every index rebuilt.
const LAYOUT: u32 = 1;

pub(in crate::store) struct Index {
    tables: Tables,
    /// The zone in which the days of spending are counted.
    pub(in crate::store) zone: TimeZone,
    /// Held while the records of one write are applied, so that a reader sees all of them or none.
    state: Mutex<State>,
    one_save_at_a_time: Mutex<()>,
}

pub(in crate::store) struct State {
    pub(in crate::store) runs: Runs,
    pub(in crate::store) checkpoint: Checkpoint,
}

#[derive(Default, Serialize, Deserialize)]
pub(in crate::store) struct Checkpoint {
    layout: u32,
    zone_offsets: [i32; 2],
    run_count: usize,
    /// Every record before this has been applied.
    pub(in crate::store) applied_until: Address,
    /// The latest time at which a run is listed.
    pub(in crate::store) newest: Timestamp,
    /// Whether runs have been removed whose spending is still in the sums.
    pub(in crate::store) is_spending_stale: bool,
    /// The segments in which damage was found while they were applied.
    pub(in crate::store) damaged_segments: Vec<u32>,
}

/// Where a value is, and the run with which it is removed.
#[derive(Serialize, Deserialize)]
struct ValuePlace {
    address: Address,
    owner: Option<RunId>,
}

/// Opening and saving.
impl Index {
    pub(in crate::store) fn open(folder: &Path) -> Result<Self> {
        // sled may panic on a damaged file.
        match catch_unwind(|| Self::load(folder)).unwrap_or(Err(StoreError::IndexInDoubt)) {
            Ok(index) => Ok(index),
            Err(error) => {
                tracing::warn!("rebuilding the store's index: {}", error.into_cause());
                std::fs::remove_dir_all(folder)?;
                Self::load(folder)
            }
        }
    }

    fn load(folder: &Path) -> Result<Self> {
        std::fs::create_dir_all(folder)?;
        let tables = Tables::open(folder)?;
        let zone = TimeZone::system();
        let runs = Runs::load(&tables)?;
        let empty = Checkpoint { layout: LAYOUT, zone_offsets: spending::offsets_of(&zone), ..Checkpoint::default() };
        let expected = (empty.layout, empty.zone_offsets, runs.len());
        let checkpoint = match tables.get(Table::Checkpoint, &[])? {
            Some(json) => serde_json::from_slice(&json)?,
            None => empty,
        };
        if (checkpoint.layout, checkpoint.zone_offsets, checkpoint.run_count) != expected {
            return Err(StoreError::IndexInDoubt);
        }
        Ok(Self { tables, zone, state: Mutex::new(State { runs, checkpoint }), one_save_at_a_time: Mutex::default() })
    }

    pub(in crate::store) fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.state)
    }

    /// Commits and readers go on meanwhile.
    pub(in crate::store) fn save(&self) -> Result<()> {
        let _alone = crate::lock(&self.one_save_at_a_time);
        {
            let mut state = self.state();
            state.runs.put_changes(&self.tables)?;
            state.checkpoint.run_count = state.runs.len();
            self.tables.set(Table::Checkpoint, &[], Some(serde_json::to_vec(&state.checkpoint)?));
            self.tables.begin_save();
        }
        self.tables.save()
    }
}

/// Applying records.
impl Index {
    pub(in crate::store) fn apply(&self, state: &mut State, record: Record) -> Result<()> {
        let address = record.address();
        match (record.kind, record.owner()) {
            (Kind::Content, _) => {
                let (head, _) = split_body::<ContentHead>(record)?;
                if head.replaces || self.content(head.id)?.is_none() {
                    self.tables.set(Table::Contents, head.id.as_bytes(), Some(postcard::to_stdvec(&address)?));
                }
            }
            (Kind::Value, owner) => {
                let (ValueHead { key }, value) = split_body(record)?;
                let place = if value.is_empty() { None } else { Some(ValuePlace { address, owner }) };
                self.tables.set(Table::Values, key, place.as_ref().map(postcard::to_stdvec).transpose()?);
            }
            (Kind::Spent, _) => {
                let mut totals = Totals::default();
                self.count_spending(&state.runs, record, &mut totals)?;
                totals.add_to(&self.tables)?;
            }
            (Kind::RunsRemoved, _) => {
                for run in serde_json::from_slice::<Vec<RunId>>(record.body())? {
                    state.runs.remove(run);
                }
                state.checkpoint.is_spending_stale = true;
            }
            (Kind::Info | Kind::Setup | Kind::Environment | Kind::Progress | Kind::Events, Some(run)) => {
                // A record that a migration could not read was copied as it was, and must harm no other run.
                if state.apply_to_run(run, record).is_err() {
                    state.mark_damaged(run, address);
                }
            }
            (Kind::Mark, _) | (_, None) => {}
        }
        Ok(())
    }

    pub(in crate::store) fn count_spending(&self, runs: &Runs, record: Record, totals: &mut Totals) -> Result<()> {
        if let Some(row) = record.owner().and_then(|run| runs.row(run))
            && row.info <= record.address()
        {
            for spent in serde_json::from_slice::<Vec<Spent>>(record.body())? {
                totals.count(spent, row.series, &self.zone);
            }
        }
        Ok(())
    }

    pub(in crate::store) fn replace_spending(&self, totals: Totals) -> Result<()> {
        let mut state = self.state();
        totals.replace_all_in(&self.tables)?;
        state.checkpoint.is_spending_stale = false;
        Ok(())
    }

    /// Takes a record that a sweep has dropped out of the tables, unless a later one has taken its place there.
    pub(in crate::store) fn forget(&self, record: Record) -> Result<()> {
        let _no_write_meanwhile = self.state();
        if record.kind == Kind::Content {
            let (head, _) = split_body::<ContentHead>(record)?;
            if self.content(head.id)? == Some(record.address()) {
                self.tables.set(Table::Contents, head.id.as_bytes(), None);
            }
        } else if record.kind == Kind::Value {
            let (ValueHead { key }, _) = split_body(record)?;
            if self.value_place(key)?.is_some_and(|place| place.address == record.address()) {
                self.tables.set(Table::Values, key, None);
            }
        }
        Ok(())
    }
}

impl State {
    fn apply_to_run(&mut self, run: RunId, record: Record) -> Result<()> {
        let address = record.address();
        if record.kind == Kind::Info {
            let (InfoHead { listed_at }, json) = split_body(record)?;
            let info: RunInfo = serde_json::from_slice(json)?;
            self.runs.add(ListPosition { at: listed_at, run }, address, Some(&info));
            self.checkpoint.newest = self.checkpoint.newest.max(listed_at);
            return Ok(());
        }
        let row = self.runs.row_mut(run).ok_or(StoreError::NoSuchRun(run))?;
        if record.kind == Kind::Events {
            let (head, _) = split_body::<EventsHead>(record)?;
            (row.events, row.end) = (address, head.position);
        } else if record.kind == Kind::Setup {
            row.setup = address;
        } else if record.kind == Kind::Environment {
            row.environment = address;
        } else {
            row.progress = address;
            let Progress { status, .. } = serde_json::from_slice(record.body())?;
            if row.damaged_segment.is_none() {
                self.runs.set_status(run, status);
            }
        }
        Ok(())
    }

    /// `near` is an address in its segment.
    pub(in crate::store) fn apply_damage(&mut self, damage: Damage, near: Address) {
        if !self.checkpoint.damaged_segments.contains(&near.segment()) {
            self.checkpoint.damaged_segments.push(near.segment());
        }
        let [first, last] = damage.owners();
        for run in [first, last].into_iter().flatten() {
            // An id that no run has is garbage, unless both ends agree on it.
            if first == last || self.runs.row(run).is_some() {
                self.mark_damaged(run, near);
            }
        }
    }

    /// The runs that have not ended, each with its last commit.
    pub(in crate::store) fn last_commits_of_unfinished(&self) -> Vec<(RunId, Address)> {
        self.runs.rows().filter(|row| !row.status.is_final()).map(|row| (row.position.run, row.events)).collect()
    }

    /// Such a run counts as failed, since the lost record may be its last, and it must not go on from the one before.
    pub(in crate::store) fn mark_damaged(&mut self, run: RunId, at: Address) {
        if self.runs.row(run).is_none() {
            self.runs.add(ListPosition { at: self.checkpoint.newest, run }, at, None);
        }
        if let Some(row) = self.runs.row_mut(run) {
            row.damaged_segment.get_or_insert(at.segment());
        }
        self.runs.set_status(run, RunStatus::Failed);
    }
}

/// Looking up.
impl Index {
    pub(in crate::store) fn content(&self, id: ContentId) -> Result<Option<Address>> {
        let Some(address) = self.tables.get(Table::Contents, id.as_bytes())? else { return Ok(None) };
        Ok(Some(postcard::from_bytes(&address)?))
    }

    pub(in crate::store) fn value(&self, key: &[u8]) -> Result<Option<Address>> {
        Ok(self.value_place(key)?.and_then(|place| self.unless_removed(&place)))
    }

    pub(in crate::store) fn values_under(&self, prefix: &[u8]) -> Result<Vec<Address>> {
        let mut addresses = Vec::new();
        for (_, place) in self.tables.range(Table::Values, prefix, &[])? {
            addresses.extend(self.unless_removed(&postcard::from_bytes(&place)?));
        }
        Ok(addresses)
    }

    fn value_place(&self, key: &[u8]) -> Result<Option<ValuePlace>> {
        let Some(place) = self.tables.get(Table::Values, key)? else { return Ok(None) };
        Ok(Some(postcard::from_bytes(&place)?))
    }

    fn unless_removed(&self, place: &ValuePlace) -> Option<Address> {
        let Some(run) = place.owner else { return Some(place.address) };
        if self.state().runs.row(run)?.info <= place.address { Some(place.address) } else { None }
    }

    pub(in crate::store) fn spending_since(&self, first_day: Date) -> Result<Vec<SpendingTotal>> {
        spending::totals_since(first_day, &self.tables)
    }
}
