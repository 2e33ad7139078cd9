//! The chain of migrations, each from one released format to the next.
//!
//! A migration copies the records into a new generation, which takes the old one's place only when it is whole and
//! synced. So a crash leaves the one or the other.
//!
//! The format stands in two places. The records' own says which migrations they still need. The file `store/format` is
//! what every Binex reads before it opens anything. It is raised just before the switch, so an older Binex never opens
//! newer records, and can still open a store whose migration failed.

mod from_1;

use std::path::Path;

use super::{Blobs, FORMAT, Generation, Result, StoreError, keys, write_durably};
use crate::secrets::SealKey;

const FORMAT_FILE: &str = "format";

/// Fills an empty generation from an old one.
type Migration = fn(old: &Generation, new: &Generation, &Blobs, &SealKey) -> Result<()>;

/// The first is from format 1.
const MIGRATIONS: [Migration; FORMAT as usize - 1] = [from_1::migrate];

/// The format that a store's folder says it has, if this Binex can open that.
pub(super) fn declared_format(store: &Path) -> Result<Option<u32>> {
    match std::fs::read_to_string(store.join(FORMAT_FILE)) {
        Ok(found) => parse_format(&found).map(Some),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(cause.into()),
    }
}

pub(super) fn parse_format(found: &str) -> Result<u32> {
    match found.trim().parse() {
        Ok(format @ 1..=FORMAT) => Ok(format),
        _ => Err(StoreError(format!(
            "it has format {}, and this Binex reads formats up to {FORMAT}; upgrade Binex to open it",
            found.trim()
        ))),
    }
}

/// Opens the generation in use, after any migrations that it needs.
pub(super) fn bring_up_to_date(
    store: &Path,
    declared: Option<u32>,
    blobs: &Blobs,
    key: &SealKey,
) -> Result<Generation> {
    let current = Generation::current(store)?;
    let migrated = migrated(&current, blobs, key)?;
    if declared != Some(FORMAT) {
        declare_format(store)?;
    }
    let Some(next) = migrated else { return Ok(current) };
    let next = next.made_current()?;
    current.retire();
    Ok(next)
}

pub(super) fn declare_format(store: &Path) -> Result<()> {
    Ok(write_durably(&store.join(FORMAT_FILE), format!("{FORMAT}\n").as_bytes())?)
}

/// A copy in today's format, or `None` if the records are in it already.
pub(super) fn migrated(records: &Generation, blobs: &Blobs, key: &SealKey) -> Result<Option<Generation>> {
    let format = match records.db.get(keys::FORMAT)? {
        Some(format) => parse_format(str::from_utf8(&format)?)?,
        None if records.db.is_empty() => {
            // It reaches the disk before any record that follows it.
            records.db.insert(keys::FORMAT, FORMAT.to_string().as_bytes())?;
            FORMAT
        }
        None => 1,
    };
    let mut latest: Option<Generation> = None;
    for (migrate, to) in MIGRATIONS.iter().zip(2..).skip(format as usize - 1) {
        tracing::info!("moving the store to format {to}");
        let old = latest.as_ref().unwrap_or(records);
        let new = old.empty_successor()?;
        migrate(old, &new, blobs, key)?;
        new.db.insert(keys::FORMAT, u32::to_string(&to).as_bytes())?;
        latest = Some(new);
    }
    Ok(latest)
}
