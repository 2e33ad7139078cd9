//! The index's ordered tables: sled, with the changes since the last save in memory before it.
//!
//! sled is written only in a save, which ends with a sync of its file, since its own `flush` does not survive a power cut.
//! It never syncs the files in which it keeps large pages, so every value here is short. If the machine has gone down in
//! the middle of a save, nothing in sled is trusted.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Bound;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::store::error::{Result, StoreError};

/// The size of sled's cache. The process holds about three times as much for it.
const CACHE_BYTES: u64 = 8 << 20;
/// Empty, but for the machine's boot id during a save, or `BROKEN`.
const DOUBT_FILE: &str = "doubt";
const BROKEN: &str = "broken";

/// The first byte of each key.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Table {
    Checkpoint = b'!',
    Contents = b'c',
    Spending = b'm',
    Rows = b'r',
    Series = b's',
    Values = b'v',
}

/// `None` stands for a removal.
type Changes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

pub(super) struct Tables {
    db: sled::Db,
    data_file: File,
    doubt_file: File,
    recent: Mutex<Recent>,
}

#[derive(Default)]
struct Recent {
    unsaved: Changes,
    being_saved: Arc<Changes>,
    is_broken: bool,
}

impl Tables {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let doubt = std::fs::read_to_string(folder.join(DOUBT_FILE)).unwrap_or_default();
        // sled gets over the death of its process by itself.
        if !doubt.is_empty() && Some(doubt) != boot_id() {
            return Err(StoreError::IndexInDoubt);
        }
        let db = open_sled(folder, CACHE_BYTES)?;
        let doubt_file = File::options().write(true).create(true).truncate(false).open(folder.join(DOUBT_FILE))?;
        crate::files::sync_folder(folder)?;
        Ok(Self { db, data_file: File::open(folder.join("db"))?, doubt_file, recent: Mutex::default() })
    }

    pub(super) fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let key = in_table(table, key);
        {
            let recent = crate::lock(&self.recent);
            if let Some(value) = recent.unsaved.get(&key).or_else(|| recent.being_saved.get(&key)) {
                return Ok(value.clone());
            }
        }
        Ok(self.or_broken(self.db.get(key))?.map(|value| value.to_vec()))
    }

    pub(super) fn set(&self, table: Table, key: &[u8], value: Option<Vec<u8>>) {
        crate::lock(&self.recent).unsaved.insert(in_table(table, key), value);
    }

    /// The entries whose keys begin with `prefix` and are not below `from`.
    pub(super) fn range(&self, table: Table, prefix: &[u8], from: &[u8]) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let start = in_table(table, from.max(prefix));
        let prefix = in_table(table, prefix);
        let mut changes = Changes::new();
        {
            let recent = crate::lock(&self.recent);
            for layer in [&*recent.being_saved, &recent.unsaved] {
                let entries = layer.range::<[u8], _>((Bound::Included(&*start), Bound::Unbounded));
                let entries = entries.take_while(|(key, _)| key.starts_with(&prefix));
                changes.extend(entries.map(|(key, value)| (key.clone(), value.clone())));
            }
        }
        for entry in self.db.range(start..) {
            let (key, value) = self.or_broken(entry)?;
            if !key.starts_with(&prefix) {
                break;
            }
            changes.entry(key.to_vec()).or_insert_with(|| Some(value.to_vec()));
        }
        Ok(changes.into_iter().filter_map(|(key, value)| Some((key[1..].to_vec(), value?))).collect())
    }

    /// Sets the changes so far aside, for `save`, together with those of a save that has failed.
    pub(super) fn begin_save(&self) {
        let mut recent = crate::lock(&self.recent);
        let mut changes = Arc::unwrap_or_clone(std::mem::take(&mut recent.being_saved));
        changes.append(&mut recent.unsaved);
        recent.being_saved = Arc::new(changes);
    }

    pub(super) fn save(&self) -> Result<()> {
        let changes = crate::lock(&self.recent).being_saved.clone();
        self.set_doubt(&boot_id().unwrap_or_else(|| BROKEN.to_owned()))?;
        self.doubt_file.sync_data()?;
        // A batch holds up every reader, so it has only what would be wrong if its records were applied a second time.
        let mut atomic = sled::Batch::default();
        for (key, value) in &*changes {
            let may_be_applied_twice = key[0] == Table::Contents as u8 || key[0] == Table::Values as u8;
            match value {
                Some(value) if may_be_applied_twice => drop(self.db.insert(&**key, &**value)?),
                None if may_be_applied_twice => drop(self.db.remove(key)?),
                Some(value) => atomic.insert(&**key, &**value),
                None => atomic.remove(&**key),
            }
        }
        self.db.apply_batch(atomic)?;
        self.db.flush()?;
        self.data_file.sync_data()?;
        crate::lock(&self.recent).being_saved = Arc::default();
        self.set_doubt("")
    }

    fn set_doubt(&self, doubt: &str) -> Result<()> {
        let doubt = if crate::lock(&self.recent).is_broken { BROKEN } else { doubt };
        self.doubt_file.write_all_at(doubt.as_bytes(), 0)?;
        Ok(self.doubt_file.set_len(doubt.len() as u64)?)
    }

    /// After an error in reading, the next start rebuilds the index.
    fn or_broken<T>(&self, outcome: sled::Result<T>) -> Result<T> {
        if outcome.is_err() {
            crate::lock(&self.recent).is_broken = true;
            self.set_doubt(BROKEN)?;
        }
        Ok(outcome?)
    }
}

pub(in crate::store) fn open_sled(folder: &Path, cache_bytes: u64) -> Result<sled::Db> {
    // sled would take a snapshot that a crash has cut short for a whole one.
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.path().extension().is_some_and(|extension| extension == "generating") {
            std::fs::remove_file(entry.path())?;
        }
    }
    Ok(sled::Config::new().path(folder).cache_capacity(cache_bytes).flush_every_ms(None).open()?)
}

fn in_table(table: Table, key: &[u8]) -> Vec<u8> {
    [&[table as u8], key].concat()
}

/// Changes when the machine starts. Only Linux tells it.
fn boot_id() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

#[test]
fn the_changes_of_a_save_that_did_not_finish_are_in_the_next() {
    let folder = tempfile::tempdir().unwrap();
    let tables = Tables::open(folder.path()).unwrap();
    for key in [b"a", b"b"] {
        tables.set(Table::Values, key, Some(vec![1]));
        tables.begin_save();
    }
    tables.save().unwrap();
    assert_eq!(tables.range(Table::Values, &[], &[]).unwrap().len(), 2);
}
