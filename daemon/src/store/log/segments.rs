//! The files of the log: finding a record by its address, reading a whole segment, and putting another in its place.

use std::collections::{HashMap, VecDeque};
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use super::record::{Address, Found, Kind, Record, claim_of, scan};
use crate::files::SteadyWriter;
use crate::store::error::{Result, StoreError};

const EXTENSION: &str = "log";
const MAX_OPEN_SEALED: usize = 16;
/// Most records are shorter, and so take one read.
const FIRST_READ_BYTES: usize = 2048;

pub(in crate::store) struct Segments {
    path: PathBuf,
    /// Kept open, so that a shortage of descriptors cannot stop a sync.
    folder: File,
    open: Mutex<OpenSegments>,
}

#[derive(Default)]
struct OpenSegments {
    last: Option<Arc<Segment>>,
    /// The most recently opened comes last.
    sealed: VecDeque<Arc<Segment>>,
    /// By segment and inode. These outlast the descriptors, since making one takes a read of the whole segment.
    shifts: HashMap<(u32, u64), Arc<OnceLock<Vec<Shift>>>>,
}

/// From this address on, records stand this many bytes before the offset in their address.
struct Shift {
    from: Address,
    by: u64,
}

pub(super) struct Segment {
    pub(super) number: u32,
    pub(super) file: File,
    /// Only a segment that has been rewritten needs this.
    shifts: Arc<OnceLock<Vec<Shift>>>,
}

/// A record that has been read by itself.
pub(in crate::store) struct ReadRecord {
    kind: Kind,
    bytes: Vec<u8>,
}

impl ReadRecord {
    pub(in crate::store) fn as_record(&self) -> Record<'_> {
        Record { kind: self.kind, bytes: &self.bytes }
    }
}

impl Segments {
    /// Removes the drafts that a crash has left.
    pub(in crate::store) fn open(path: PathBuf) -> Result<Self> {
        std::fs::create_dir_all(&path)?;
        for entry in std::fs::read_dir(&path)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(b".tmp") {
                std::fs::remove_file(entry.path())?;
            }
        }
        Ok(Self { folder: File::open(&path)?, path, open: Mutex::default() })
    }

    pub(in crate::store) fn path_of(&self, number: u32) -> PathBuf {
        self.path.join(format!("{number:08}.{EXTENSION}"))
    }

    /// In order.
    pub(in crate::store) fn numbers(&self) -> Result<Vec<u32>> {
        let mut numbers = Vec::new();
        for entry in std::fs::read_dir(&self.path)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == EXTENSION) {
                numbers.extend(path.file_stem().and_then(|stem| stem.to_str()?.parse::<u32>().ok()));
            }
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub(in crate::store) fn bytes_on_disk(&self) -> Result<u64> {
        let files = self.numbers()?.into_iter().filter_map(|number| self.path_of(number).metadata().ok());
        Ok(files.map(|file| file.len()).sum())
    }

    pub(in crate::store) fn free_bytes(&self) -> u64 {
        rustix::fs::fstatvfs(&self.folder).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Puts all of a segment into `buffer`, which is left empty if a sweep has removed the segment.
    pub(in crate::store) fn read_whole(&self, number: u32, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.clear();
        match File::open(self.path_of(number)) {
            Ok(mut file) => drop(file.read_to_end(buffer)?),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            Err(cause) => return Err(cause.into()),
        }
        Ok(())
    }

    /// Shows `visit` all that is in these segments, in order.
    pub(in crate::store) fn visit(&self, numbers: &[u32], mut visit: impl FnMut(Found) -> Result<()>) -> Result<()> {
        let mut buffer = Vec::new();
        for &number in numbers {
            self.read_whole(number, &mut buffer)?;
            for found in scan(&buffer) {
                visit(found)?;
            }
        }
        Ok(())
    }

    pub(in crate::store) fn read(&self, address: Address) -> Result<ReadRecord> {
        let path = || self.path_of(address.segment());
        match self.find(address) {
            Ok(Some(record)) => Ok(record),
            Ok(None) => Err(StoreError::DamagedFile { path: path() }),
            Err(cause) => Err(StoreError::UnreadableFile { path: path(), cause: Arc::new(cause) }),
        }
    }

    fn find(&self, address: Address) -> io::Result<Option<ReadRecord>> {
        let segment = self.segment(address.segment())?;
        if let Some(record) = segment.read_at(address.offset(), address)? {
            return Ok(Some(record));
        }
        let shifts = segment.shifts()?;
        let Some(shift) = shifts[..shifts.partition_point(|shift| shift.from <= address)].last() else {
            return Ok(None);
        };
        segment.read_at(address.offset() - shift.by, address)
    }

    fn segment(&self, number: u32) -> io::Result<Arc<Segment>> {
        let mut open = crate::lock(&self.open);
        if let Some(segment) = open.last.iter().chain(&open.sealed).find(|segment| segment.number == number) {
            return Ok(segment.clone());
        }
        if open.sealed.len() == MAX_OPEN_SEALED {
            open.sealed.pop_front();
        }
        let file = File::open(self.path_of(number))?;
        let shifts = open.shifts.entry((number, file.metadata()?.ino())).or_default().clone();
        let segment = Arc::new(Segment { number, file, shifts });
        open.sealed.push_back(segment.clone());
        Ok(segment)
    }

    /// Opens the segment that is written to, or makes it.
    pub(super) fn open_last(&self, number: u32) -> io::Result<Arc<Segment>> {
        let mut options = OpenOptions::new();
        let file = options.read(true).write(true).create(true).mode(0o600).open(self.path_of(number))?;
        self.folder.sync_all()?;
        let segment = Arc::new(Segment { number, file, shifts: Arc::default() });
        crate::lock(&self.open).last = Some(segment.clone());
        Ok(segment)
    }

    /// Puts these bytes in place of a sealed segment, whole or not at all. A reader that has the old file reads on in it.
    pub(in crate::store) fn replace(&self, number: u32, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            std::fs::remove_file(self.path_of(number))?;
        } else {
            let draft = tempfile::NamedTempFile::new_in(&self.path)?;
            SteadyWriter::new(draft.as_file()).write_all(bytes)?;
            draft.as_file().sync_all()?;
            draft.persist(self.path_of(number)).map_err(io::Error::from)?;
        }
        self.folder.sync_all()?;
        // Closing the old file frees its space, which takes too long to do under the lock.
        let _old = {
            let mut open = crate::lock(&self.open);
            open.shifts.retain(|&(segment, _), _| segment != number);
            let position = open.sealed.iter().position(|segment| segment.number == number);
            position.and_then(|position| open.sealed.remove(position))
        };
        Ok(())
    }
}

impl Segment {
    /// `None` unless the record with this address stands whole at this offset.
    fn read_at(&self, offset: u64, address: Address) -> io::Result<Option<ReadRecord>> {
        let mut bytes = vec![0; FIRST_READ_BYTES];
        let read = self.file.read_at(&mut bytes, offset)?;
        let Some((_, length)) = claim_of(&bytes[..read]).filter(|&(claimed, _)| claimed == address) else {
            return Ok(None);
        };
        if length > read && offset + length as u64 > self.file.metadata()?.len() {
            return Ok(None);
        }
        bytes.resize(length, 0);
        if length > read {
            self.file.read_exact_at(&mut bytes[read..], offset + read as u64)?;
        }
        let kind = Record::at_start_of(&bytes).map(|record| record.kind);
        Ok(kind.map(|kind| ReadRecord { kind, bytes }))
    }

    fn shifts(&self) -> io::Result<&[Shift]> {
        if let Some(shifts) = self.shifts.get() {
            return Ok(shifts);
        }
        let mut bytes = vec![0; self.file.metadata()?.len() as usize];
        self.file.read_exact_at(&mut bytes, 0)?;
        let mut shifts = Vec::<Shift>::new();
        let mut offset = 0;
        for found in scan(&bytes) {
            if let Found::Record(record) = found {
                let by = record.address().offset().saturating_sub(offset);
                if shifts.last().is_none_or(|last| last.by != by) {
                    shifts.push(Shift { from: record.address(), by });
                }
            }
            offset += found.bytes().len() as u64;
        }
        Ok(self.shifts.get_or_init(|| shifts))
    }
}
