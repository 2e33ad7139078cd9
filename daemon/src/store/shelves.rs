//! Small values by name. Those on a shelf can also be listed.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::batch::{Batch, MAX_VALUE_BYTES, Write};
use super::error::{Result, StoreError};
use super::handle::Store;
use super::keys::{self, Shelf};

/// A change to a shelf, not yet written.
pub(crate) struct ShelfChange(pub(super) Write);

impl Shelf {
    pub(crate) fn put(self, name: &str, value: &impl Serialize) -> Result<ShelfChange> {
        put_at(keys::on_shelf(self, name), value)
    }

    /// Adds one more value to those that `Store::group` finds under a name.
    pub(crate) fn add(self, group: &str, value: &impl Serialize) -> Result<ShelfChange> {
        put_at(keys::new_group_member(self, group), value)
    }

    pub(crate) fn remove(self, name: &str) -> ShelfChange {
        ShelfChange(Write::Delete { key: keys::on_shelf(self, name) })
    }
}

fn put_at(key: Vec<u8>, value: &impl Serialize) -> Result<ShelfChange> {
    let value = serde_json::to_vec(value)?;
    if value.len() > MAX_VALUE_BYTES {
        return Err(StoreError::RecordTooLarge { max_bytes: MAX_VALUE_BYTES });
    }
    Ok(ShelfChange(Write::Put { key, value }))
}

impl Store {
    /// Writes changes to shelves. They are queued at once, whether or not the outcome is awaited.
    pub(crate) fn write_shelves(&self, changes: Vec<ShelfChange>) -> impl Future<Output = Result<()>> + use<> {
        let writes = changes.into_iter().map(|ShelfChange(write)| write).collect();
        self.writer.write(Batch { writes })
    }

    pub(crate) fn find<T: DeserializeOwned>(&self, shelf: Shelf, name: &str) -> Result<Option<T>> {
        self.generation().value(&keys::on_shelf(shelf, name))
    }

    pub(crate) fn all<T: DeserializeOwned>(&self, shelf: Shelf) -> Result<Vec<T>> {
        self.generation().values_under(&keys::shelf_prefix(shelf))
    }

    /// The values that `Shelf::add` has added under a name, in no order.
    pub(crate) fn group<T: DeserializeOwned>(&self, shelf: Shelf, group: &str) -> Result<Vec<T>> {
        self.generation().values_under(&keys::on_shelf(shelf, group))
    }

    /// Keeps a small value, such as an id, under a name that is on no shelf.
    pub(crate) async fn remember(&self, name: &str, value: &(impl Serialize + Sync)) -> Result<()> {
        let mut batch = Batch::default();
        batch.put_json(keys::named(name), value)?;
        self.writer.write(batch).await
    }

    /// Finds a value that `remember` has kept, or the run that was started with this request key.
    pub(crate) fn lookup<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.generation().value(&keys::named(name))
    }
}
