//! Hashes by which a secret is still recognised after a restart has taken its value out of memory.

use serde::{Deserialize, Serialize};

/// Enough of a secret to recognise it, and too little to use it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trace {
    pub(super) name: String,
    /// The secret's length in bytes.
    pub(super) length: usize,
    /// A cheap hash of the secret's first bytes, which rules out nearly every place in a text at once.
    lead: u16,
    hash: String,
}

impl Trace {
    pub(super) fn of(name: &str, value: &str) -> Self {
        let bytes = value.as_bytes();
        Self { name: name.to_owned(), length: bytes.len(), lead: hash_of_first_bytes(bytes), hash: hash_of(bytes) }
    }

    /// Whether these bytes are the secret.
    pub(super) fn matches(&self, bytes: &[u8]) -> bool {
        hash_of_first_bytes(bytes) == self.lead && hash_of(bytes) == self.hash
    }
}

fn hash_of_first_bytes(bytes: &[u8]) -> u16 {
    const MULTIPLIER: u32 = 0x9e37_79b1;
    let first_four = bytes.first_chunk().map_or(0, |&chunk| u32::from_le_bytes(chunk));
    (first_four.wrapping_mul(MULTIPLIER) >> 16) as u16
}

fn hash_of(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..24].to_owned()
}
