//! Adds records to the end of the log.
//!
//! The file is filled with zeros ahead of its records. A sync then has only their bytes to write, and nothing about the
//! file itself, which halves its time.
//!
//! A write counts whole or not at all. One that a crash has torn is the last, since the next begins only after its sync, and
//! it is cut off at the next start. Whatever is wrong before it is damage, which stays for the index to report.

use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::record::{Address, Found, NewRecord, scan};
use super::segments::{Segment, Segments};
use crate::store::error::Result;

/// A segment is sealed once it is this long. Tests have short ones, so that they meet many.
const SEGMENT_BYTES: u64 = if cfg!(test) { 64 << 10 } else { 16 << 20 };
/// The zeros ahead grow with the segment, so that a small store stays small.
const LEAST_ZEROS: u64 = 64 << 10;
const MOST_ZEROS: u64 = 1 << 20;
/// A longer write gains less from zeros than they cost.
const LONG_WRITE: usize = 256 << 10;

pub(in crate::store) struct Appender {
    segments: Arc<Segments>,
    last: Arc<Segment>,
    /// Where the records end in the last segment.
    end: u64,
    zeros_end: u64,
    buffer: Vec<u8>,
}

impl Appender {
    /// All before `synced_until` is known to have been synced.
    pub(in crate::store) fn open(segments: Arc<Segments>, synced_until: Address) -> Result<Self> {
        let last_number = segments.numbers()?.last().copied().unwrap_or(1);
        let mut last = segments.open_last(last_number)?;
        let length = last.file.metadata()?.len();
        let end;
        if Address::new(last_number, length) < synced_until {
            // The end of the log has been lost, and its addresses must not be given to other records.
            last = segments.open_last(synced_until.segment() + 1)?;
            end = 0;
        } else {
            let start = if synced_until.segment() == last_number { synced_until.offset() } else { 0 };
            let mut tail = vec![0; (length - start) as usize];
            last.file.read_exact_at(&mut tail, start)?;
            end = start + length_without_torn_write(&tail) as u64;
        }
        last.file.set_len(end)?;
        // After a kill, the last write may be whole in memory and not yet on the disk.
        last.file.sync_all()?;
        Ok(Self { segments, last, end, zeros_end: end, buffer: Vec::new() })
    }

    /// The address that the next record gets, unless it opens a segment.
    pub(in crate::store) fn end(&self) -> Address {
        Address::new(self.last.number, self.end)
    }

    /// Gives the records their addresses, and returns once they would survive a power cut.
    pub(in crate::store) fn append(&mut self, records: &mut [NewRecord]) -> io::Result<()> {
        if self.end >= SEGMENT_BYTES
            && let Err(cause) = self.seal()
            && self.segments.path_of(self.last.number + 1).exists()
        {
            // Without a new file, as when descriptors are short, the old one may grow on. With one it may not.
            return Err(cause);
        }
        let count = records.len();
        self.buffer.clear();
        for (position, record) in records.iter_mut().enumerate() {
            record.place(Address::new(self.last.number, self.end + self.buffer.len() as u64), position, count);
            self.buffer.extend_from_slice(record.as_record().bytes);
        }
        self.last.file.write_all_at(&self.buffer, self.end)?;
        self.end += self.buffer.len() as u64;
        if self.end > self.zeros_end && self.buffer.len() < LONG_WRITE {
            self.write_zeros();
        }
        self.buffer.clear();
        self.buffer.shrink_to(LONG_WRITE * 8);
        self.last.file.sync_data()
    }

    /// They only make syncs quicker, so a disk with no room for them is no error.
    fn write_zeros(&mut self) {
        let zeros = vec![0; (self.end / 4).clamp(LEAST_ZEROS, MOST_ZEROS) as usize];
        let _ = self.last.file.write_all_at(&zeros, self.end);
        self.zeros_end = self.end + zeros.len() as u64;
    }

    /// Goes on in a new segment, unless the last one is empty.
    pub(in crate::store) fn seal(&mut self) -> io::Result<()> {
        if self.end > 0 {
            let next = self.segments.open_last(self.last.number + 1)?;
            let _ = self.last.file.set_len(self.end);
            (self.last, self.end, self.zeros_end) = (next, 0, 0);
        }
        Ok(())
    }
}

fn length_without_torn_write(tail: &[u8]) -> usize {
    let mut sound_until = 0;
    let mut offset = 0;
    let mut is_write_whole = false;
    for found in scan(tail) {
        match found {
            Found::Record(record) => {
                if record.opens_write() {
                    sound_until = offset;
                    is_write_whole = true;
                }
                if record.closes_write() && is_write_whole {
                    sound_until = offset + record.bytes.len();
                }
            }
            Found::Damage(_) => is_write_whole = false,
        }
        offset += found.bytes().len();
    }
    sound_until
}
