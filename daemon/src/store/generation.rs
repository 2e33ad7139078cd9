//! One copy of the records. sled never gives disk back, so records are dropped by copying the rest to a new one.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::de::DeserializeOwned;
use walkdir::WalkDir;

use super::keys::{self, Part};
use super::{LogPosition, Result, sync_folder, write_durably};
use crate::model::{Event, RunId, RunState, random_hex};

const PREFIX: &str = "data";
/// The file that names the generation in use. Replacing it is the one step of a switch.
const POINTER: &str = "current";
/// The process holds about three times this.
const CACHE_BYTES: u64 = 16 << 20;

pub(super) struct Generation {
    pub(super) db: sled::Db,
    /// sled's data file.
    pub(super) file: File,
    pub(super) folder: PathBuf,
    /// Otherwise its folder goes with its last reader.
    is_current: AtomicBool,
}

impl Generation {
    /// Opens the one in use, and removes what an interrupted switch has left.
    pub(super) fn current(store: &Path) -> Result<Self> {
        let name = match std::fs::read_to_string(store.join(POINTER)) {
            Ok(name) if store.join(name.trim()).join("db").is_file() => name,
            Ok(name) => {
                return Err(super::StoreError(format!(
                    "its folder `{}` is gone; `binex restore` a backup",
                    name.trim()
                )));
            }
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
                return Self::open(store.join(PREFIX))?.made_current();
            }
            Err(cause) => return Err(cause.into()),
        };
        let current = Self::open(store.join(name.trim()))?;
        current.is_current.store(true, Ordering::Relaxed);
        for entry in std::fs::read_dir(store)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(PREFIX) && entry.path() != current.folder {
                std::fs::remove_dir_all(entry.path())?;
            }
        }
        Ok(current)
    }

    pub(super) fn new_folder(store: &Path) -> PathBuf {
        store.join(format!("{PREFIX}-{}", &random_hex()[..12]))
    }

    pub(super) fn open(folder: PathBuf) -> Result<Self> {
        // sled would take a snapshot that a crash has cut short for a whole one.
        let files = std::fs::read_dir(&folder).into_iter().flatten().flatten().map(|file| file.path());
        files
            .filter(|path| path.extension().is_some_and(|it| it == "generating"))
            .try_for_each(std::fs::remove_file)?;
        let db = sled::Config::new().path(&folder).cache_capacity(CACHE_BYTES).flush_every_ms(None).open()?;
        let is_first = folder.ends_with(PREFIX);
        Ok(Self { db, file: File::open(folder.join("db"))?, folder, is_current: is_first.into() })
    }

    pub(super) fn record<T: DeserializeOwned>(&self, run: RunId, part: Part) -> Result<T> {
        // A record that was rewritten shorter is followed by pieces of the old one.
        let (bytes, _) = self.pieces(run, part, 0, u32::MAX)?;
        T::deserialize(&mut serde_json::Deserializer::from_slice(&bytes)).map_err(|cause| super::damaged(run, &cause))
    }

    pub(super) fn events(&self, run: RunId, from: LogPosition, to: LogPosition) -> Result<(Vec<Event>, LogPosition)> {
        let (lines, pieces) = self.pieces(run, Part::Log, from, to)?;
        let events = serde_json::Deserializer::from_slice(&lines).into_iter().collect::<serde_json::Result<_>>();
        Ok((events.map_err(|cause| super::damaged(run, &cause))?, from + pieces))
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

    /// The bytes of some of a record's pieces, and how many those are.
    pub(super) fn pieces(&self, run: RunId, part: Part, from: u32, to: u32) -> Result<(Vec<u8>, u32)> {
        let (mut bytes, mut count) = (Vec::new(), 0);
        for piece in self.db.range(keys::piece(run, part, from)..keys::piece(run, part, to)).values() {
            bytes.extend_from_slice(&piece?);
            count += 1;
        }
        Ok((bytes, count))
    }

    /// A new generation with no records, in which the same values have the same fingerprints.
    pub(super) fn empty_successor(&self) -> Result<Self> {
        let next = Self::open(Self::new_folder(&self.folder.with_file_name("")))?;
        if self.folder.join("key").exists() {
            std::fs::copy(self.folder.join("key"), next.folder.join("key"))?;
        }
        Ok(next)
    }

    /// Nothing may write meanwhile.
    pub(super) fn copy(&self, keep: impl Fn(&[u8], &[u8]) -> bool) -> Result<Self> {
        let copy = self.empty_successor()?;
        for entry in self.db.iter() {
            let (key, value) = entry?;
            if keep(&key, &value) {
                copy.db.insert(key, value)?;
            }
        }
        copy.db.flush()?;
        Ok(copy)
    }

    pub(super) fn made_current(self) -> Result<Self> {
        self.db.flush()?;
        for entry in WalkDir::new(&self.folder) {
            File::open(entry?.path())?.sync_all()?;
        }
        let store = self.folder.with_file_name("");
        sync_folder(&store)?;
        // If the next step fails halfway, the pointer may name this folder all the same.
        self.is_current.store(true, Ordering::Relaxed);
        write_durably(&store.join(POINTER), self.folder.file_name().unwrap_or_default().as_encoded_bytes())?;
        Ok(self)
    }

    pub(super) fn retire(&self) {
        self.is_current.store(false, Ordering::Relaxed);
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        if !*self.is_current.get_mut() {
            let _ = std::fs::remove_dir_all(&self.folder);
        }
    }
}
