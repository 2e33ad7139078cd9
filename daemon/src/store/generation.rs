//! A generation is one copy of the records: a sled database in a folder of its own.
//!
//! sled never gives disk space back, so records are dropped by copying the rest to a new generation. The file `current`
//! names the generation in use. A switch syncs the new generation and then replaces that file, so a crash leaves either
//! the old generation in use or the new one. A generation that is not in use removes its folder when its last reader
//! drops it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::de::DeserializeOwned;
use walkdir::WalkDir;

use super::batch::{Batch, Write};
use super::error::{Result, StoreError};
use super::keys::{self, LogPosition, Part};
use crate::files::{sync_folder, write_durably};
use crate::model::{Event, RunId, RunState, random_hex};

/// The name of the first generation's folder, and the start of every later one's.
const FOLDER_PREFIX: &str = "data";
/// The file that names the generation in use.
const POINTER_FILE: &str = "current";
const SLED_DATA_FILE: &str = "db";
/// The size of sled's cache. The process holds about three times as much for it.
const CACHE_BYTES: u64 = 16 << 20;

pub(super) struct Generation {
    pub(super) db: sled::Db,
    /// sled's data file, which the writer syncs.
    pub(super) data_file: File,
    pub(super) folder: PathBuf,
    /// Unless this is set, dropping the generation removes its folder.
    is_current: AtomicBool,
}

/// Some consecutive pieces of a record, joined.
struct Pieces {
    bytes: Vec<u8>,
    count: u32,
}

/// Opening and switching.
impl Generation {
    /// Opens the generation in use, and removes what an interrupted switch has left.
    pub(super) fn open_current(store: &Path) -> Result<Self> {
        let pointer = match std::fs::read_to_string(store.join(POINTER_FILE)) {
            Ok(pointer) => pointer,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                return Self::open(store.join(FOLDER_PREFIX))?.make_current();
            }
            Err(cause) => return Err(cause.into()),
        };
        let name = pointer.trim();
        let folder = store.join(name);
        if !folder.join(SLED_DATA_FILE).is_file() {
            return Err(StoreError::MissingGeneration { name: name.to_owned() });
        }
        let current = Self::open(folder)?;
        current.is_current.store(true, Ordering::Relaxed);
        for entry in std::fs::read_dir(store)?.flatten() {
            let is_generation = entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX);
            if is_generation && entry.path() != current.folder {
                std::fs::remove_dir_all(entry.path())?;
            }
        }
        Ok(current)
    }

    /// The path for a new generation. Nothing is created yet.
    pub(super) fn new_folder(store: &Path) -> PathBuf {
        store.join(format!("{FOLDER_PREFIX}-{}", &random_hex()[..12]))
    }

    pub(super) fn open(folder: PathBuf) -> Result<Self> {
        remove_unfinished_snapshots(&folder)?;
        let db = sled::Config::new().path(&folder).cache_capacity(CACHE_BYTES).flush_every_ms(None).open()?;
        let data_file = File::open(folder.join(SLED_DATA_FILE))?;
        // The first generation is in use even before the pointer names it.
        let is_first = folder.ends_with(FOLDER_PREFIX);
        Ok(Self { db, data_file, folder, is_current: AtomicBool::new(is_first) })
    }

    /// The file with the secret that keys `Store::fingerprint`.
    pub(super) fn fingerprint_key_file(&self) -> PathBuf {
        self.folder.join("key")
    }

    fn store_folder(&self) -> PathBuf {
        self.folder.with_file_name("")
    }

    /// A new generation with no records, in which the same values have the same fingerprints.
    pub(super) fn empty_successor(&self) -> Result<Self> {
        let next = Self::open(Self::new_folder(&self.store_folder()))?;
        if self.fingerprint_key_file().exists() {
            std::fs::copy(self.fingerprint_key_file(), next.fingerprint_key_file())?;
        }
        Ok(next)
    }

    /// A new generation with the entries whose key and value `should_keep` accepts. Nothing may write meanwhile.
    pub(super) fn copy(&self, should_keep: impl Fn(&[u8], &[u8]) -> bool) -> Result<Self> {
        let copy = self.empty_successor()?;
        for entry in self.db.iter() {
            let (key, value) = entry?;
            if should_keep(&key, &value) {
                copy.db.insert(key, value)?;
            }
        }
        copy.db.flush()?;
        Ok(copy)
    }

    /// Fills a generation that is not in use yet. The writes are not atomic, and `make_current` syncs them.
    pub(super) fn write_unsynced(&self, batch: Batch) -> Result<()> {
        for write in batch.writes {
            match write {
                Write::Put { key, value } => self.db.insert(key, value)?,
                Write::Delete { key } => self.db.remove(key)?,
            };
        }
        Ok(())
    }

    /// Syncs this generation, and then names it as the one in use.
    pub(super) fn make_current(self) -> Result<Self> {
        self.db.flush()?;
        for entry in WalkDir::new(&self.folder) {
            let entry = entry.map_err(io::Error::from)?;
            File::open(entry.path())?.sync_all()?;
        }
        let store = self.store_folder();
        sync_folder(&store)?;
        // If the next step fails halfway, the pointer may name this folder all the same.
        self.is_current.store(true, Ordering::Relaxed);
        let name = self.folder.file_name().unwrap_or_default();
        write_durably(&store.join(POINTER_FILE), name.as_encoded_bytes())?;
        Ok(self)
    }

    /// Has the folder removed once the last reader is done with it.
    pub(super) fn retire(&self) {
        self.is_current.store(false, Ordering::Relaxed);
    }
}

/// Reading.
impl Generation {
    pub(super) fn record<T: DeserializeOwned>(&self, run: RunId, part: Part) -> Result<T> {
        let bytes = self.bytes_of(run, part)?;
        // A record that was rewritten shorter is followed by pieces of the old one, so only the first value is read.
        T::deserialize(&mut serde_json::Deserializer::from_slice(&bytes)).map_err(|cause| damaged(run, cause))
    }

    pub(super) fn events(&self, run: RunId, from: LogPosition, to: LogPosition) -> Result<(Vec<Event>, LogPosition)> {
        let lines = self.pieces(run, Part::Log, from..to)?;
        let mut events = Vec::new();
        for event in serde_json::Deserializer::from_slice(&lines.bytes).into_iter() {
            events.push(event.map_err(|cause| damaged(run, cause))?);
        }
        Ok((events, from + lines.count))
    }

    pub(super) fn state(&self, run: RunId, to: LogPosition) -> Result<(RunState, LogPosition)> {
        let (events, end) = self.events(run, 0, to)?;
        let mut state = RunState::new(run);
        for event in events {
            state.apply(event);
        }
        Ok((state, end))
    }

    pub(super) fn unfinished_runs(&self) -> Result<Vec<RunId>> {
        self.db.scan_prefix(keys::LIVE).keys().map(|key| Ok(keys::trailing_run(&key?))).collect()
    }

    /// A small value, which is not cut into pieces.
    pub(super) fn value<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        let Some(bytes) = self.db.get(key)? else { return Ok(None) };
        Ok(Some(serde_json::from_slice(&bytes)?))
    }

    pub(super) fn values_under<T: DeserializeOwned>(&self, prefix: &[u8]) -> Result<Vec<T>> {
        let mut values = Vec::new();
        for bytes in self.db.scan_prefix(prefix).values() {
            values.push(serde_json::from_slice(&bytes?)?);
        }
        Ok(values)
    }

    /// All the pieces of a record, joined.
    pub(super) fn bytes_of(&self, run: RunId, part: Part) -> Result<Vec<u8>> {
        Ok(self.pieces(run, part, 0..u32::MAX)?.bytes)
    }

    fn pieces(&self, run: RunId, part: Part, numbers: Range<u32>) -> Result<Pieces> {
        let mut pieces = Pieces { bytes: Vec::new(), count: 0 };
        for piece in self.db.range(keys::pieces(run, part, numbers)).values() {
            pieces.bytes.extend_from_slice(&piece?);
            pieces.count += 1;
        }
        Ok(pieces)
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        if !*self.is_current.get_mut() {
            let _ = std::fs::remove_dir_all(&self.folder);
        }
    }
}

/// sled would take a snapshot that a crash has cut short for a whole one.
fn remove_unfinished_snapshots(folder: &Path) -> io::Result<()> {
    let Ok(entries) = std::fs::read_dir(folder) else { return Ok(()) };
    for entry in entries.flatten() {
        let path = entry.path();
        if path.extension().is_some_and(|extension| extension == "generating") {
            std::fs::remove_file(path)?;
        }
    }
    Ok(())
}

fn damaged(run: RunId, cause: serde_json::Error) -> StoreError {
    StoreError::DamagedRun { run, cause: Arc::new(cause) }
}
