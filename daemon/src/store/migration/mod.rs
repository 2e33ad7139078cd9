//! The chain of migrations, each from one released format to the next.
//!
//! A migration copies the records into a new generation, which takes the old one's place only when it is whole and
//! synced. So a crash leaves the one or the other.
//!
//! The format is stored in two places. A file in each generation says which migrations it still needs, and format 1 has no
//! such file. The file `store/format` is what every Binex reads before it opens anything. That one is updated just before the
//! switch, so an older Binex never opens newer records, and can still open a store whose migration failed.

mod from_1;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::blobs::Blobs;
use super::error::{Result, StoreError};
use super::generation::{self, FINGERPRINT_KEY_FILE};
use super::records::{Records, SEGMENTS_FOLDER};
use super::sweep::Survey;
use crate::files::write_durably;
use crate::secrets::SealKey;

/// The format that this Binex writes.
pub(super) const FORMAT: u32 = 2;
pub(super) const FORMAT_FILE: &str = "format";

/// Fills an empty folder from an old generation. Returns the blobs whose content it has moved into the records.
type Migration = fn(old: &Path, new: &Path, &Blobs, &SealKey) -> Result<HashSet<String>>;

/// The migrations in order, starting with the one from format 1.
const MIGRATIONS: [Migration; FORMAT as usize - 1] = [from_1::migrate];

/// A generation in the newest format.
pub(super) struct Migrated {
    pub(super) folder: PathBuf,
    moved_blobs: HashSet<String>,
}

/// Gives the generation itself if it needs no migration.
pub(super) fn up_to_date(folder: &Path, blobs: &Blobs, seal_key: &SealKey) -> Result<Migrated> {
    let mut migrated = Migrated { folder: folder.to_owned(), moved_blobs: HashSet::new() };
    for old_format in format_of_generation(folder)?..FORMAT {
        tracing::info!("moving the store to format {}", old_format + 1);
        let new = generation::new_folder(&folder.with_file_name(""));
        match migrate(old_format, &migrated.folder, &new, blobs, seal_key) {
            Ok(moved_blobs) => migrated.moved_blobs.extend(moved_blobs),
            Err(error) => {
                let _ = std::fs::remove_dir_all(&new);
                return Err(error);
            }
        }
        migrated.folder = new;
    }
    Ok(migrated)
}

/// Removes the copies that killed migrations have left, since the next one needs their room.
pub(super) fn remove_unfinished(current: &Path) -> Result<()> {
    if format_of_generation(current)? < FORMAT { generation::remove_all_but(current) } else { Ok(()) }
}

fn format_of_generation(folder: &Path) -> Result<u32> {
    match format_in(folder)? {
        Some(format) if folder.join(SEGMENTS_FOLDER).is_dir() => Ok(format),
        Some(_) => Err(StoreError::MissingGeneration { name: folder.join(SEGMENTS_FOLDER).display().to_string() }),
        None if from_1::is_in(folder) => Ok(1),
        // The key is the last thing that a new generation gets, so this one has lost its records.
        None if folder.join(FINGERPRINT_KEY_FILE).exists() && !folder.join(SEGMENTS_FOLDER).is_dir() => {
            Err(StoreError::MissingGeneration { name: folder.display().to_string() })
        }
        None => {
            std::fs::create_dir_all(folder.join(SEGMENTS_FOLDER))?;
            write_format(folder, FORMAT)?;
            Ok(FORMAT)
        }
    }
}

fn migrate(old_format: u32, old: &Path, new: &Path, blobs: &Blobs, seal_key: &SealKey) -> Result<HashSet<String>> {
    std::fs::create_dir(new)?;
    // The same values must have the same fingerprints.
    if old.join(FINGERPRINT_KEY_FILE).exists() {
        std::fs::copy(old.join(FINGERPRINT_KEY_FILE), new.join(FINGERPRINT_KEY_FILE))?;
    }
    let moved_blobs = MIGRATIONS[old_format as usize - 1](old, new, blobs, seal_key)?;
    write_format(new, old_format + 1)?;
    Ok(moved_blobs)
}

/// Makes a generation of the newest format the one in use, unless it is already, and removes all others.
pub(super) fn switch_to(folder: &Path) -> Result<()> {
    let store = folder.with_file_name("");
    if format_in(&store)? != Some(FORMAT) {
        write_format(&store, FORMAT)?;
    }
    if generation::current(&store)? != folder {
        generation::make_current(folder)?;
    }
    generation::remove_all_but(folder)
}

impl Migrated {
    /// A binary artifact may have the very bytes of moved content, and then its blob stays. What a failure or a crash
    /// leaves behind here goes in the next clean-up.
    pub(super) fn remove_moved_blobs(&self, records: &Records, blobs: &Blobs) {
        if !self.moved_blobs.is_empty()
            && let Err(error) = self.try_to_remove_moved_blobs(records, blobs)
        {
            tracing::warn!("some old blobs are left for `binex clean blobs`: {}", error.into_cause());
        }
    }

    fn try_to_remove_moved_blobs(&self, records: &Records, blobs: &Blobs) -> Result<()> {
        let moved: HashMap<_, _> = self.moved_blobs.iter().map(|name| (name.clone(), 0)).collect();
        let mut survey = Survey::of(&records.segments, &records.segments.numbers()?, moved, &HashSet::new())?;
        survey.follow_names_of_blobs(blobs, Vec::new())?;
        for name in survey.unnamed_blobs.keys() {
            blobs.remove_if_untouched(name, SystemTime::now())?;
        }
        Ok(())
    }
}

/// The format that a store or a generation states, if it does. One that this Binex cannot open is an error.
pub(super) fn format_in(folder: &Path) -> Result<Option<u32>> {
    match std::fs::read_to_string(folder.join(FORMAT_FILE)) {
        Ok(text) => Ok(Some(parse_format(&text)?)),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(cause.into()),
    }
}

fn write_format(folder: &Path, format: u32) -> Result<()> {
    Ok(write_durably(&folder.join(FORMAT_FILE), format!("{format}\n").as_bytes())?)
}

pub(super) fn parse_format(text: &str) -> Result<u32> {
    let text = text.trim();
    match text.parse() {
        Ok(format @ 1..=FORMAT) => Ok(format),
        Ok(_) | Err(_) => Err(StoreError::NewerFormat { found: text.to_owned(), newest_known: FORMAT }),
    }
}
