//! Runs on disk: sled for records, and content-addressed files for large content. Only this module names sled.
//!
//! All records are in one sled tree, whose layout is in `keys.rs`. That tree lives in a *generation*, a folder that
//! compaction, a migration or a restore replaces as a whole. Any thread reads from the current generation directly.
//! Every write is a batch that goes to one writer thread, which acknowledges it once it would survive a power cut.
//! Content that is too large for a record is a *blob*, a file that is synced before any record names it.

mod backup;
mod batch;
mod blobs;
mod commit;
mod error;
#[cfg(test)]
mod fuse;
mod generation;
mod handle;
mod keys;
mod migration;
mod pruning;
mod restore;
mod runs;
mod shelves;
mod tasks;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use blobs::{Blobs, StoredFile};
pub(crate) use commit::Commit;
pub(crate) use error::{Result, StoreError};
pub(crate) use handle::Store;
pub(crate) use keys::{LogPosition, Shelf};
pub(crate) use restore::{Restored, restore};
pub(crate) use shelves::ShelfChange;
pub(crate) use tasks::TaskEntry;
