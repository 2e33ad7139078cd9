//! Runs on disk. Only this module names sled.
//!
//! All that is stored is a record in one append-only log (`log/`), and the log is the truth. A commit is one write and one
//! sync there, with any large content that it names (`content/`). The index (`index/`) says where each record is. It is
//! kept up in memory, saved to sled now and then, and rebuilt from the log if it is lost. Any thread may read at any time.
//!
//! Nothing is changed in place. A removal is a record too, and a sweep (`sweep/`) later rewrites the old segments without
//! what is dead, while runs go on. Binary artifacts are files of their own (`blobs.rs`), since programs read them by path.

mod backup;
mod blobs;
mod commit;
mod content;
mod error;
#[cfg(test)]
mod fuse;
mod generation;
mod handle;
mod index;
mod keys;
mod links;
mod log;
mod migration;
mod records;
mod restore;
mod runs;
mod saver;
mod search;
mod shelves;
mod sweep;
mod tasks;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use backup::WrittenBackup;
pub(crate) use blobs::{Blobs, StoredFile};
pub(crate) use commit::{Commit, SyncOn};
pub(crate) use content::{Contents, Lease};
pub(crate) use error::{Result, StoreError};
pub(crate) use handle::Store;
pub(crate) use index::{ListPosition, ListedRun, Series};
pub(crate) use keys::Shelf;
pub(crate) use links::TaskEntry;
pub(crate) use log::{LogPosition, Spent};
pub(crate) use restore::{Restored, restore};
pub(crate) use search::Sought;
pub(crate) use shelves::ShelfChange;
pub(crate) use sweep::Freed;
