//! Format 1 is one sled tree.
//!
//! ```text
//! r <run> <part> <piece>    a run's records, in pieces of JSON
//! a <position> <run>        every run, oldest first
//! l <run>                   the runs that have not ended
//! n…, s…                    values, under the keys that they have today
//! ```

use std::path::Path;

use crate::model::{RunId, Timestamp};
use crate::store::error::Result;
use crate::store::index::open_sled;

const CACHE_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Part {
    Info = 0,
    Progress = 1,
    Setup = 2,
    /// Events, one on each line.
    Log = 3,
}

pub(super) struct Database(sled::Db);

/// Whether a generation is of format 1.
pub(in crate::store::migration) fn is_in(folder: &Path) -> bool {
    folder.join("db").is_file()
}

impl Database {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        open_sled(folder, CACHE_BYTES).map(Self)
    }

    /// Oldest first, each with the time at which it is listed.
    pub(super) fn runs(&self) -> Result<Vec<(Timestamp, RunId)>> {
        let mut runs = Vec::new();
        for key in self.0.scan_prefix(b"a").keys() {
            let key = key?;
            if let (Some(&position), Some(&run)) = (key[1..].first_chunk(), key.last_chunk()) {
                runs.push((Timestamp(i64::from_be_bytes(position)), RunId::from_bytes(run)));
            }
        }
        Ok(runs)
    }

    pub(super) fn is_unfinished(&self, run: RunId) -> Result<bool> {
        Ok(self.0.contains_key([b"l", &run.to_bytes()[..]].concat())?)
    }

    /// All the pieces of a record, joined.
    pub(super) fn record(&self, run: RunId, part: Part) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for piece in self.0.scan_prefix([b"r", &run.to_bytes()[..], &[part as u8]].concat()).values() {
            bytes.extend_from_slice(&piece?);
        }
        Ok(bytes)
    }

    pub(super) fn values(&self) -> impl Iterator<Item = Result<(Vec<u8>, Vec<u8>)>> {
        let entries = self.0.scan_prefix(b"n").chain(self.0.scan_prefix(b"s"));
        entries.map(|entry| Ok(entry.map(|(key, value)| (key.to_vec(), value.to_vec()))?))
    }
}
