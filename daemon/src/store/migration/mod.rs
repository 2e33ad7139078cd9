//! The chain of migrations, each from one released format to the next.
//!
//! A migration copies the records into a new generation, which takes the old one's place only when it is whole and
//! synced. So a crash leaves the one or the other.
//!
//! The format is stored in two places. An entry among the records says which migrations they still need. The file
//! `store/format` is what every Binex reads before it opens anything. That file is updated just before the switch, so
//! an older Binex never opens newer records, and can still open a store whose migration failed.

mod from_1;

use std::path::Path;

use super::blobs::Blobs;
use super::error::{Result, StoreError};
use super::generation::Generation;
use super::keys;
use crate::files::write_durably;
use crate::secrets::SealKey;

/// The format that this Binex writes.
pub(super) const FORMAT: u32 = 2;
const FORMAT_FILE: &str = "format";

/// Fills an empty generation from an old one.
type Migration = fn(old: &Generation, new: &Generation, &Blobs, &SealKey) -> Result<()>;

/// The migrations in order, starting with the one from format 1.
const MIGRATIONS: [Migration; FORMAT as usize - 1] = [from_1::migrate];

/// Opens the generation in use, after any migrations that it needs.
pub(super) fn open_up_to_date(
    store: &Path,
    declared_format: Option<u32>,
    blobs: &Blobs,
    seal_key: &SealKey,
) -> Result<Generation> {
    let current = Generation::open_current(store)?;
    let migrated = migrated(&current, blobs, seal_key)?;
    if declared_format != Some(FORMAT) {
        declare_format(store)?;
    }
    let Some(next) = migrated else { return Ok(current) };
    let next = next.make_current()?;
    current.retire();
    Ok(next)
}

/// A copy of the records in the newest format, or `None` if they are in that format already.
pub(super) fn migrated(records: &Generation, blobs: &Blobs, seal_key: &SealKey) -> Result<Option<Generation>> {
    let format = match records.db.get(keys::FORMAT)? {
        Some(format) => parse_format(str::from_utf8(&format)?)?,
        None if records.db.is_empty() => {
            // This needs no sync, because it reaches the disk before any record that is written after it.
            put_format(records, FORMAT)?;
            FORMAT
        }
        None => 1,
    };
    let mut latest: Option<Generation> = None;
    for old_format in format..FORMAT {
        let new_format = old_format + 1;
        tracing::info!("moving the store to format {new_format}");
        let old = latest.as_ref().unwrap_or(records);
        let new = old.empty_successor()?;
        let migrate = MIGRATIONS[old_format as usize - 1];
        migrate(old, &new, blobs, seal_key)?;
        put_format(&new, new_format)?;
        latest = Some(new);
    }
    Ok(latest)
}

fn put_format(records: &Generation, format: u32) -> Result<()> {
    records.db.insert(keys::FORMAT, format.to_string().as_bytes())?;
    Ok(())
}

/// The format in the file `store/format`, if there is such a file. A format that this Binex cannot open is an error.
pub(super) fn declared_format(store: &Path) -> Result<Option<u32>> {
    match std::fs::read_to_string(store.join(FORMAT_FILE)) {
        Ok(text) => Ok(Some(parse_format(&text)?)),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(cause.into()),
    }
}

pub(super) fn declare_format(store: &Path) -> Result<()> {
    write_durably(&store.join(FORMAT_FILE), format!("{FORMAT}\n").as_bytes())?;
    Ok(())
}

pub(super) fn parse_format(text: &str) -> Result<u32> {
    let text = text.trim();
    match text.parse() {
        Ok(format @ 1..=FORMAT) => Ok(format),
        Ok(_) | Err(_) => Err(StoreError::NewerFormat { found: text.to_owned(), newest_known: FORMAT }),
    }
}
