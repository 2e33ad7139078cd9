//! Small values by name, in collections that can be listed.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{MAX_VALUE, Result, Store, StoreError, keys};

#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Shelf {
    /// The run of each baseline.
    Baselines = b'b',
    Cache = b'c',
    Evals = b'e',
    /// The cost of each call that judged a run afterwards, grouped by that run.
    JudgeCalls = b'j',
    /// The messages with which remote callers have answered a run, grouped by that run.
    Messages = b'm',
    Schedules = b's',
    /// Webhook calls that are still to be made.
    Outbox = b'w',
}

/// A change to a shelf, not yet written.
pub(crate) struct Shelved(pub(super) (Vec<u8>, Option<Vec<u8>>));

impl Shelf {
    /// Their values go when their run does.
    pub(super) const GROUPED_BY_RUN: [Self; 2] = [Self::JudgeCalls, Self::Messages];

    pub(crate) fn put(self, name: &str, value: &impl Serialize) -> Result<Shelved> {
        match serde_json::to_vec(value)? {
            value if value.len() > MAX_VALUE => Err(StoreError(format!("a record is over {MAX_VALUE} bytes"))),
            value => Ok(Shelved((keys::on_shelf(self, name), Some(value)))),
        }
    }

    /// Adds one more value to those that `Store::group` finds under a name.
    pub(crate) fn add(self, group: &str, value: &impl Serialize) -> Result<Shelved> {
        let Shelved((mut key, value)) = self.put(group, value)?;
        key.extend(uuid::Uuid::new_v4().as_bytes());
        Ok(Shelved((key, value)))
    }

    pub(crate) fn remove(self, name: &str) -> Shelved {
        Shelved((keys::on_shelf(self, name), None))
    }
}

impl Store {
    /// The changes take their place in the order of writes at once, awaited or not.
    pub(crate) fn shelve(&self, changes: Vec<Shelved>) -> impl Future<Output = Result<()>> + use<> {
        self.writer.write(changes.into_iter().map(|change| change.0).collect())
    }

    pub(crate) fn find<T: DeserializeOwned>(&self, shelf: Shelf, name: &str) -> Result<Option<T>> {
        let found = self.generation().db.get(keys::on_shelf(shelf, name))?;
        Ok(found.map(|value| serde_json::from_slice(&value)).transpose()?)
    }

    pub(crate) fn all<T: DeserializeOwned>(&self, shelf: Shelf) -> Result<Vec<T>> {
        self.values_under(&keys::shelf(shelf))
    }

    /// In no order.
    pub(crate) fn group<T: DeserializeOwned>(&self, shelf: Shelf, group: &str) -> Result<Vec<T>> {
        self.values_under(&keys::on_shelf(shelf, group))
    }

    fn values_under<T: DeserializeOwned>(&self, prefix: &[u8]) -> Result<Vec<T>> {
        let generation = self.generation();
        generation.db.scan_prefix(prefix).values().map(|value| Ok(serde_json::from_slice(&value?)?)).collect()
    }
}
