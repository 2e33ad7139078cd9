//! How a record is framed, and how the records of a segment are found again.
//!
//! ```text
//! 0   START      2 bytes, which no UTF-8 text holds
//! 2   kind       1
//! 3   flags      1    whether it is the first, and the last, record of one write
//! 4   length     4    of the body
//! 8   address    8
//! 16  owner      8    the run that it belongs to, if any
//! 24  checksum   4    CRC-32 of all the rest
//! 28  body
//!     owner      8    again, so that damage to either end can be laid to its run
//!     END        1
//! ```

use serde::{Deserialize, Serialize};

use crate::model::RunId;
use crate::store::error::{Result, StoreError};

const START: [u8; 2] = [0xff, 0xb1];
const END: u8 = 0xfe;
const KIND_AT: usize = 2;
const FLAGS_AT: usize = 3;
const LENGTH_AT: usize = 4;
const ADDRESS_AT: usize = 8;
const OWNER_AT: usize = 16;
const CHECKSUM_AT: usize = 24;
const HEADER_BYTES: usize = 28;
const TRAILER_BYTES: usize = 9;
const OPENS_WRITE: u8 = 1;
const CLOSES_WRITE: u8 = 2;
const OFFSET_BITS: u32 = 40;

/// The segment in which a record was written, and where in it. A later record has a higher address.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(in crate::store) struct Address(u64);

impl Address {
    /// Segments are numbered from 1, so no record has this.
    pub(in crate::store) const NONE: Self = Self(0);

    pub(in crate::store) fn new(segment: u32, offset: u64) -> Self {
        Self(u64::from(segment) << OFFSET_BITS | offset)
    }

    pub(in crate::store) fn segment(self) -> u32 {
        (self.0 >> OFFSET_BITS) as u32
    }

    pub(in crate::store) fn offset(self) -> u64 {
        self.0 & ((1 << OFFSET_BITS) - 1)
    }
}

/// What a record holds. `bodies.rs` has the form of each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(in crate::store) enum Kind {
    Info = 1,
    Setup = 2,
    Environment = 3,
    Progress = 4,
    Events = 5,
    Spent = 6,
    Value = 7,
    Content = 8,
    RunsRemoved = 9,
    /// Holds nothing, and proves that the write before it was synced.
    Mark = 10,
}

impl Kind {
    const ALL: [Self; 10] = [
        Self::Info,
        Self::Setup,
        Self::Environment,
        Self::Progress,
        Self::Events,
        Self::Spent,
        Self::Value,
        Self::Content,
        Self::RunsRemoved,
        Self::Mark,
    ];

    /// Whether a run is made of such records. Others may belong to a run, and do not make one.
    pub(in crate::store) fn is_part_of_run(self) -> bool {
        matches!(self, Self::Info | Self::Setup | Self::Environment | Self::Progress | Self::Events)
    }
}

/// A record that has no address yet.
pub(in crate::store) struct NewRecord {
    kind: Kind,
    bytes: Vec<u8>,
    /// Of all that follows the header. It is made here so that the writer, whom all runs share, need not read the body.
    checksum: u32,
}

impl NewRecord {
    pub(in crate::store) fn new(
        kind: Kind,
        owner: Option<RunId>,
        write_body: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<Self> {
        let mut bytes = Vec::with_capacity(1024);
        bytes.resize(HEADER_BYTES, 0);
        write_body(&mut bytes)?;
        let length = u32::try_from(bytes.len() - HEADER_BYTES).map_err(|_| StoreError::RecordTooLarge)?;
        let owner = bytes_of_owner(owner);
        bytes[..KIND_AT].copy_from_slice(&START);
        bytes[KIND_AT] = kind as u8;
        bytes[LENGTH_AT..ADDRESS_AT].copy_from_slice(&length.to_le_bytes());
        bytes[OWNER_AT..CHECKSUM_AT].copy_from_slice(&owner);
        bytes.extend(owner);
        bytes.push(END);
        Ok(Self { kind, checksum: crc32fast::hash(&bytes[HEADER_BYTES..]), bytes })
    }

    pub(in crate::store) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Finishes the header, for the record at `position` among the `count` of one write.
    pub(super) fn place(&mut self, address: Address, position: usize, count: usize) {
        let opens = if position == 0 { OPENS_WRITE } else { 0 };
        let closes = if position + 1 == count { CLOSES_WRITE } else { 0 };
        self.bytes[FLAGS_AT] = opens | closes;
        self.bytes[ADDRESS_AT..OWNER_AT].copy_from_slice(&address.0.to_le_bytes());
        let checksum = with_header(self.checksum, &self.bytes);
        self.bytes[CHECKSUM_AT..HEADER_BYTES].copy_from_slice(&checksum.to_le_bytes());
    }

    pub(in crate::store) fn as_record(&self) -> Record<'_> {
        Record { kind: self.kind, bytes: &self.bytes }
    }
}

/// A record that is whole.
#[derive(Clone, Copy)]
pub(in crate::store) struct Record<'a> {
    pub(in crate::store) kind: Kind,
    /// With its header and its trailer.
    pub(in crate::store) bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// The record with which these bytes begin.
    pub(super) fn at_start_of(bytes: &'a [u8]) -> Option<Self> {
        let (_, length) = claim_of(bytes)?;
        let bytes = bytes.get(..length)?;
        let kind = Kind::ALL.into_iter().find(|&kind| kind as u8 == bytes[KIND_AT])?;
        let checksum = with_header(crc32fast::hash(&bytes[HEADER_BYTES..]), bytes);
        if bytes[CHECKSUM_AT..HEADER_BYTES] == checksum.to_le_bytes() { Some(Self { kind, bytes }) } else { None }
    }

    pub(in crate::store) fn address(self) -> Address {
        Address(u64::from_le_bytes(field(self.bytes, ADDRESS_AT)))
    }

    pub(in crate::store) fn owner(self) -> Option<RunId> {
        owner_in(field(self.bytes, OWNER_AT))
    }

    pub(in crate::store) fn body(self) -> &'a [u8] {
        &self.bytes[HEADER_BYTES..self.bytes.len() - TRAILER_BYTES]
    }

    pub(super) fn opens_write(self) -> bool {
        self.bytes[FLAGS_AT] & OPENS_WRITE != 0
    }

    pub(super) fn closes_write(self) -> bool {
        self.bytes[FLAGS_AT] & CLOSES_WRITE != 0
    }
}

/// The address and the whole length that a header states, before its record has been checked.
pub(super) fn claim_of(bytes: &[u8]) -> Option<(Address, usize)> {
    if bytes.len() < HEADER_BYTES || !bytes.starts_with(&START) {
        return None;
    }
    let body_bytes = u32::from_le_bytes(field(bytes, LENGTH_AT)) as usize;
    Some((Address(u64::from_le_bytes(field(bytes, ADDRESS_AT))), HEADER_BYTES + body_bytes + TRAILER_BYTES))
}

/// Bytes between records that are no record.
#[derive(Clone, Copy)]
pub(in crate::store) struct Damage<'a> {
    pub(in crate::store) bytes: &'a [u8],
}

impl Damage<'_> {
    /// Whether it is known to be a single record. Otherwise it may hide records of any run.
    pub(in crate::store) fn is_one_record(self) -> bool {
        let Some(length) = self.bytes.len().checked_sub(HEADER_BYTES + TRAILER_BYTES) else { return false };
        let length = (length as u32).to_le_bytes();
        if self.bytes[LENGTH_AT..ADDRESS_AT] == length {
            return true;
        }
        let mut mended = self.bytes.to_vec();
        mended[LENGTH_AT..ADDRESS_AT].copy_from_slice(&length);
        Record::at_start_of(&mended).is_some()
    }

    /// What stands where the owner of its first record should, and where that of its last should. Either may be garbled.
    pub(in crate::store) fn owners(self) -> [Option<RunId>; 2] {
        if self.bytes.len() < HEADER_BYTES + TRAILER_BYTES - 1 {
            return [None, None];
        }
        [OWNER_AT, self.bytes.len() - TRAILER_BYTES].map(|at| owner_in(field(self.bytes, at)))
    }
}

#[derive(Clone, Copy)]
pub(in crate::store) enum Found<'a> {
    Record(Record<'a>),
    Damage(Damage<'a>),
}

impl<'a> Found<'a> {
    pub(in crate::store) fn bytes(self) -> &'a [u8] {
        match self {
            Self::Record(Record { bytes, .. }) | Self::Damage(Damage { bytes }) => bytes,
        }
    }
}

/// All that is in a segment, in order and without gaps, up to the zeros with which it may end.
pub(in crate::store) fn scan(mut rest: &[u8]) -> impl Iterator<Item = Found<'_>> {
    std::iter::from_fn(move || {
        let found = match Record::at_start_of(rest) {
            Some(record) => Found::Record(record),
            None => Found::Damage(Damage { bytes: &rest[..length_of_damage(rest)?] }),
        };
        rest = &rest[found.bytes().len()..];
        Some(found)
    })
}

/// `None` if only zeros are left.
fn length_of_damage(bytes: &[u8]) -> Option<usize> {
    let next_record = memchr::memmem::find_iter(bytes, &START).find(|&at| Record::at_start_of(&bytes[at..]).is_some());
    next_record.or_else(|| Some(bytes.iter().rposition(|&byte| byte != 0)? + 1))
}

fn with_header(checksum_of_rest: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(checksum_of_rest);
    hasher.update(&bytes[..CHECKSUM_AT]);
    hasher.finalize()
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|position| bytes[at + position])
}

/// An id has six bytes. The two ones before it tell it from zeros and from most garbage.
fn bytes_of_owner(owner: Option<RunId>) -> [u8; 8] {
    let Some([a, b, c, d, e, f]) = owner.map(RunId::to_bytes) else { return [0; 8] };
    [1, 1, a, b, c, d, e, f]
}

fn owner_in(bytes: [u8; 8]) -> Option<RunId> {
    if let [1, 1, id @ ..] = bytes { Some(RunId::from_bytes(id)) } else { None }
}
