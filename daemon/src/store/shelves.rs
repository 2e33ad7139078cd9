//! Values by name. Those on a shelf can also be listed.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::Result;
use super::handle::Store;
use super::keys::{self, Shelf};
use super::log::{
    Address, Kind, NewRecord, Spent, ValueHead, new_record_of_json, removal_record, split_body, value_record,
};
use crate::model::RunId;

/// A change that is no part of a run's log, not yet written.
pub(crate) struct ShelfChange(pub(super) NewRecord);

impl Shelf {
    pub(crate) fn put(self, name: &str, value: &impl Serialize) -> Result<ShelfChange> {
        value_record(&keys::on_shelf(self, name), None, value).map(ShelfChange)
    }

    /// The same for a value that is removed with a run.
    pub(crate) fn put_for(self, run: RunId, name: &str, value: &impl Serialize) -> Result<ShelfChange> {
        value_record(&keys::on_shelf(self, name), Some(run), value).map(ShelfChange)
    }

    /// Adds one more value to those that `Store::group` finds under a run.
    pub(crate) fn add(self, run: RunId, value: &impl Serialize) -> Result<ShelfChange> {
        value_record(&keys::new_group_member(self, run), Some(run), value).map(ShelfChange)
    }

    pub(crate) fn remove(self, name: &str) -> Result<ShelfChange> {
        removal_record(&keys::on_shelf(self, name)).map(ShelfChange)
    }
}

impl ShelfChange {
    /// Keeps a value under a name that is on no shelf.
    pub(crate) fn named(name: &str, value: &impl Serialize) -> Result<Self> {
        value_record(&keys::named(name), None, value).map(Self)
    }

    /// Adds a call that no run's log holds to the sums of spending, as one of this run's.
    pub(crate) fn spent(run: RunId, spent: Spent) -> Result<Self> {
        new_record_of_json(Kind::Spent, Some(run), &[spent]).map(Self)
    }
}

impl Store {
    /// Writes all the changes or none. They are queued at once, whether or not the outcome is awaited.
    pub(crate) fn write_shelves(&self, changes: Vec<ShelfChange>) -> impl Future<Output = Result<()>> + use<> {
        self.records.writer.write(changes.into_iter().map(|ShelfChange(record)| record).collect())
    }

    /// Keeps a run's id under a name that is on no shelf, for as long as the run is there.
    pub(crate) async fn remember_run(&self, name: &str, run: RunId) -> Result<()> {
        self.records.writer.write(vec![value_record(&keys::named(name), Some(run), &run)?]).await
    }

    /// Has a change share the sync of the next commit.
    pub(crate) fn write_with_next_commit(&self, ShelfChange(record): ShelfChange) {
        self.records.writer.write_later(vec![record]);
    }

    pub(crate) fn find<T: DeserializeOwned>(&self, shelf: Shelf, name: &str) -> Result<Option<T>> {
        self.value(&keys::on_shelf(shelf, name))
    }

    pub(crate) fn all<T: DeserializeOwned>(&self, shelf: Shelf) -> Result<Vec<T>> {
        self.values_under(&keys::shelf_prefix(shelf))
    }

    /// The values that `Shelf::add` has added under a run, in no order.
    pub(crate) fn group<T: DeserializeOwned>(&self, shelf: Shelf, run: RunId) -> Result<Vec<T>> {
        self.values_under(&keys::group(shelf, run))
    }

    /// Finds a value that was kept under a name, or the run that was started with this request key.
    pub(crate) fn lookup<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.value(&keys::named(name))
    }

    /// The changes that would remove the values on a shelf that `is_stale` picks. This blocks.
    pub(crate) fn removals<T: DeserializeOwned>(
        &self,
        shelf: Shelf,
        is_stale: impl Fn(&T) -> bool,
    ) -> Result<Vec<ShelfChange>> {
        let mut removals = Vec::new();
        for address in self.records.index.values_under(&keys::shelf_prefix(shelf))? {
            let Ok(read) = self.records.segments.read(address) else { continue };
            let (ValueHead { key }, json) = split_body(read.as_record())?;
            if is_stale(&serde_json::from_slice(json)?) {
                removals.push(ShelfChange(removal_record(key)?));
            }
        }
        Ok(removals)
    }

    pub(super) fn value<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.records.index.value(key)?.map(|address| self.value_at(address)).transpose()
    }

    /// A value that is damaged must not take the rest of its shelf with it, and is left out.
    pub(super) fn values_under<T: DeserializeOwned>(&self, prefix: &[u8]) -> Result<Vec<T>> {
        let mut values = Vec::new();
        for address in self.records.index.values_under(prefix)? {
            match self.value_at(address) {
                Ok(value) => values.push(value),
                Err(error) if error.is_damage() => tracing::error!("{error}"),
                Err(error) => return Err(error),
            }
        }
        Ok(values)
    }

    fn value_at<T: DeserializeOwned>(&self, address: Address) -> Result<T> {
        let read = self.records.segments.read(address)?;
        let (_, json) = split_body::<ValueHead>(read.as_record())?;
        Ok(serde_json::from_slice(json)?)
    }
}
