//! Changes to records, gathered to be written together.

use serde::Serialize;

use super::error::Result;
use super::keys::{self, LogPosition, Part};
use crate::model::{Event, RunId};

/// sled writes larger pages to files that it never syncs, so no value may be longer than this.
pub(super) const MAX_VALUE_BYTES: usize = 4096;

pub(super) enum Write {
    Put { key: Vec<u8>, value: Vec<u8> },
    Delete { key: Vec<u8> },
}

#[derive(Default)]
pub(super) struct Batch {
    pub(super) writes: Vec<Write>,
}

impl Batch {
    pub(super) fn put_json(&mut self, key: Vec<u8>, value: &impl Serialize) -> Result<()> {
        self.writes.push(Write::Put { key, value: serde_json::to_vec(value)? });
        Ok(())
    }

    /// Adds an entry of an index, whose key says all there is to say.
    pub(super) fn put_key(&mut self, key: Vec<u8>) {
        self.writes.push(Write::Put { key, value: Vec::new() });
    }

    pub(super) fn delete(&mut self, key: Vec<u8>) {
        self.writes.push(Write::Delete { key });
    }

    /// Writes one of a run's records from its start.
    pub(super) fn put_record(&mut self, run: RunId, part: Part, record: &impl Serialize) -> Result<()> {
        self.put_pieces(run, part, 0, &serde_json::to_vec(record)?);
        Ok(())
    }

    /// Adds events to a run's log, which ends `at` this position. Returns the log's new end.
    pub(super) fn append_events(&mut self, run: RunId, at: LogPosition, events: &[Event]) -> Result<LogPosition> {
        let mut lines = Vec::new();
        for event in events {
            serde_json::to_writer(&mut lines, event)?;
            lines.push(b'\n');
        }
        Ok(self.put_pieces(run, Part::Log, at, &lines))
    }

    /// Cuts bytes into numbered pieces that are short enough to store. Returns the number after the last piece.
    pub(super) fn put_pieces(&mut self, run: RunId, part: Part, first_number: u32, bytes: &[u8]) -> u32 {
        let mut number = first_number;
        for piece in bytes.chunks(MAX_VALUE_BYTES) {
            self.writes.push(Write::Put { key: keys::piece(run, part, number), value: piece.to_vec() });
            number += 1;
        }
        number
    }
}
