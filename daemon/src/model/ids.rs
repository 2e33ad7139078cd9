//! Ids are a prefix and 12 hex digits.
//!
//! The first seven digits of a run id are its *slot*, which no other run in the store has. The id of each part of
//! the run is that slot and a serial number, so it is unique and leads back to its run without an index.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

const SERIAL_BITS: u32 = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct RunId(u64);

impl RunId {
    pub(crate) fn random() -> Self {
        let bytes = uuid::Uuid::new_v4().into_bytes();
        Self::from_bytes([bytes[0], bytes[1], bytes[2], bytes[3], bytes[4], bytes[5]])
    }

    pub(crate) fn from_bytes([a, b, c, d, e, f]: [u8; 6]) -> Self {
        Self(u64::from_be_bytes([0, 0, a, b, c, d, e, f]))
    }

    pub(crate) fn to_bytes(self) -> [u8; 6] {
        let [_, _, rest @ ..] = self.0.to_be_bytes();
        rest
    }

    /// The first and last id that start with a prefix, written with or without `run_`.
    pub(crate) fn range_of(prefix: &str) -> Option<(Self, Self)> {
        let digits = prefix.strip_prefix("run_").or(prefix.strip_prefix("otel-")).unwrap_or(prefix);
        if !(1..=12).contains(&digits.len()) || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return None;
        }
        let free_bits = 4 * (12 - digits.len());
        let first = u64::from_str_radix(digits, 16).ok()? << free_bits;
        Some((Self(first), Self(first | ((1 << free_bits) - 1))))
    }

    /// The first and last id that share this run's slot.
    pub(crate) fn slot_range(self) -> (Self, Self) {
        let serials = (1 << SERIAL_BITS) - 1;
        (Self(self.0 & !serials), Self(self.0 | serials))
    }

    pub(crate) fn successor(self) -> Self {
        Self(self.0 + 1)
    }

    fn slot(self) -> u32 {
        (self.0 >> SERIAL_BITS) as u32
    }

    /// The id of a record, cost or question of this run.
    pub(crate) fn part(self, prefix: &str, serial: usize) -> String {
        format!("{prefix}_{:07x}{serial:05x}", self.slot())
    }

    pub(crate) fn artifact(self, serial: u32) -> ArtifactId {
        ArtifactId(self.slot(), serial)
    }

    pub(crate) fn trace_id(self) -> String {
        format!("trace_{:012x}", self.0)
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "run_{:012x}", self.0)
    }
}

/// A run's slot, and a serial number within the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ArtifactId(u32, u32);

impl ArtifactId {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (slot, serial) = text.strip_prefix("art_")?.split_at_checked(7)?;
        let id = Self(u32::from_str_radix(slot, 16).ok()?, u32::from_str_radix(serial, 16).ok()?);
        // Numbers can be written in more ways than ids can, as with a `+` or in capitals.
        if id.to_string() == text { Some(id) } else { None }
    }

    /// The first and last id that the artifact's run may have. Only one id in that range is in the store.
    pub(crate) fn run_range(self) -> (RunId, RunId) {
        RunId(u64::from(self.0) << SERIAL_BITS).slot_range()
    }
}

impl fmt::Display for ArtifactId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "art_{:07x}{:05x}", self.0, self.1)
    }
}

/// The BLAKE3 hash of a content. JSON has it in hex.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ContentId([u8; 32]);

impl ContentId {
    pub(crate) const HEX_DIGITS: usize = 64;

    pub(crate) fn of(content: &[u8]) -> Self {
        Self(blake3::hash(content).into())
    }

    pub(crate) fn from_hex(digits: &[u8]) -> Option<Self> {
        Some(Self(blake3::Hash::from_hex(digits).ok()?.into()))
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl Serialize for ContentId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_str(&blake3::Hash::from(self.0).to_hex())
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for ContentId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Deserialize::deserialize(deserializer).map(Self);
        }
        let digits = String::deserialize(deserializer)?;
        Self::from_hex(digits.as_bytes()).ok_or_else(|| serde::de::Error::custom("not the id of a content"))
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// 64 unguessable hex digits.
pub(crate) fn random_hex() -> String {
    hex(&[uuid::Uuid::new_v4().into_bytes(), uuid::Uuid::new_v4().into_bytes()].concat())
}

pub(crate) fn sha256_hex(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}
