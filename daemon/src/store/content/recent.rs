//! The content that was written or read lately, and the search in it for what a new content shares.
//!
//! The latest few megabytes are kept. Beyond those, a content stays known for as long as anyone else holds it, so the
//! workers of a fan-out share one copy of what they read, however large.
//!
//! Each known content has an *anchor* every `STRIDE` bytes: a hash of the bytes there, in a table that newer anchors
//! overwrite. A new content is looked up at `STRIDE` offsets in a row, of which one meets an anchor if that part is shared.
//! The match is then extended both ways, byte by byte. After each miss the search skips further ahead, so that content which
//! shares nothing costs little.

use std::collections::{HashMap, VecDeque};

use super::layout::MARGIN;
use crate::model::ContentId;
use crate::secrets::{Sealed, WeakSealed};
use crate::store::log::CopiedPart;

const KEPT_BYTES: usize = 16 << 20;
const STRIDE: usize = 256;
const ANCHOR_BYTES: usize = 32;
const TABLE_BITS: u32 = 16;
/// A shorter match saves less than its reference costs in reading.
const SHORTEST_MATCH: usize = 512;
const SHORTEST_SKIP: usize = 512;
const LONGEST_SKIP: usize = 16 << 10;
/// Reading a content takes one read for each link of its chain, so a content this deep is no base for another.
const MAX_DEPTH: u32 = 128;

#[derive(Default)]
pub(in crate::store) struct Recent {
    /// By serial number, from 1.
    known: HashMap<u32, Known>,
    serial_of: HashMap<ContentId, u32>,
    last_serial: u32,
    kept: VecDeque<Sealed>,
    kept_bytes: usize,
    /// The number of known contents at which those that nobody holds are forgotten.
    prune_at: usize,
    anchors: Vec<Anchor>,
}

struct Known {
    id: ContentId,
    content: WeakSealed,
    depth: u32,
}

#[derive(Clone, Copy, Default)]
struct Anchor {
    /// More of the hash than its place in the table says.
    check: u32,
    serial: u32,
    at: u32,
}

/// What a content shares with earlier ones.
#[derive(Default)]
pub(super) struct Shared {
    pub(super) copies: Vec<CopiedPart>,
    pub(super) depth: u32,
}

impl Recent {
    pub(super) fn get(&self, id: ContentId) -> Option<Sealed> {
        self.known.get(self.serial_of.get(&id)?)?.content.upgrade()
    }

    pub(super) fn add(&mut self, id: ContentId, content: &Sealed, depth: u32) {
        self.remove(id);
        self.last_serial = self.last_serial.wrapping_add(1);
        self.serial_of.insert(id, self.last_serial);
        self.known.insert(self.last_serial, Known { id, content: content.downgrade(), depth });
        self.add_anchors(content.raw().as_bytes());

        if content.raw().len() <= KEPT_BYTES / 2 {
            self.kept_bytes += content.raw().len();
            self.kept.push_back(content.clone());
        }
        while self.kept_bytes > KEPT_BYTES
            && let Some(oldest) = self.kept.pop_front()
        {
            self.kept_bytes -= oldest.raw().len();
        }
        if self.known.len() > self.prune_at {
            self.known.retain(|_, known| known.content.upgrade().is_some());
            self.serial_of.retain(|_, serial| self.known.contains_key(serial));
            self.prune_at = self.known.len() * 2;
        }
    }

    pub(super) fn remove(&mut self, id: ContentId) {
        if let Some(serial) = self.serial_of.remove(&id) {
            self.known.remove(&serial);
        }
    }

    /// The first of equal anchors is added last and so stays, since it leads to the longest match.
    fn add_anchors(&mut self, bytes: &[u8]) {
        self.anchors.resize(1 << TABLE_BITS, Anchor::default());
        for at in (0..bytes.len().min(u32::MAX as usize)).step_by(STRIDE).rev() {
            if let Some((place, check)) = hash_at(bytes, at) {
                self.anchors[place] = Anchor { check, serial: self.last_serial, at: at as u32 };
            }
        }
    }

    pub(super) fn shared_with(&self, bytes: &[u8]) -> Shared {
        let mut shared = Shared::default();
        let mut matched_until = 0;
        let mut at = 0;
        let mut skip = SHORTEST_SKIP;
        while at < bytes.len() && !self.known.is_empty() {
            let Some((found, depth)) = (at..at + STRIDE).find_map(|at| self.match_at(bytes, at, matched_until)) else {
                at += STRIDE + skip;
                skip = (skip * 2).min(LONGEST_SKIP);
                continue;
            };
            shared.depth = shared.depth.max(depth + 1);
            shared.copies.push(CopiedPart {
                at: found.at + MARGIN,
                length: found.length - 2 * MARGIN,
                at_in_base: found.at_in_base + MARGIN,
                base: found.base,
            });
            matched_until = found.at + found.length;
            at = matched_until;
            skip = SHORTEST_SKIP;
        }
        shared
    }

    /// The stretch around `at` that a known content has too, back to `not_before`, with that content's depth.
    fn match_at(&self, bytes: &[u8], at: usize, not_before: usize) -> Option<(CopiedPart, u32)> {
        let (place, check) = hash_at(bytes, at)?;
        let anchor = self.anchors[place];
        if anchor.check != check {
            return None;
        }
        let known = self.known.get(&anchor.serial).filter(|known| known.depth < MAX_DEPTH)?;
        let base = known.content.upgrade()?;
        let (base_before, base_after) = base.raw().as_bytes().split_at_checked(anchor.at as usize)?;
        let forward = common_start(&bytes[at..], base_after);
        let pairs_backward = bytes[not_before..at].iter().rev().zip(base_before.iter().rev());
        let backward = pairs_backward.take_while(|(ours, theirs)| ours == theirs).count();
        if forward < ANCHOR_BYTES || backward + forward < SHORTEST_MATCH {
            return None;
        }
        let length = backward + forward;
        Some((
            CopiedPart { at: at - backward, length, base: known.id, at_in_base: base_before.len() - backward },
            known.depth,
        ))
    }
}

/// A place in the table of anchors, and a check. `None` too near the end.
fn hash_at(bytes: &[u8], at: usize) -> Option<(usize, u32)> {
    const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    let (words, _) = bytes.get(at..at + ANCHOR_BYTES)?.as_chunks();
    let mut hash = 0_u64;
    for &word in words {
        hash = (hash.rotate_left(29) ^ u64::from_le_bytes(word)).wrapping_mul(MULTIPLIER);
    }
    Some(((hash >> (64 - TABLE_BITS)) as usize, (hash >> 16) as u32))
}

/// How many bytes are alike at the start. Whole blocks are compared first, which is many times quicker.
fn common_start(one: &[u8], other: &[u8]) -> usize {
    const BLOCK: usize = 256;
    let blocks = one.as_chunks::<BLOCK>().0.iter().zip(other.as_chunks::<BLOCK>().0);
    let in_blocks = blocks.take_while(|(one, other)| one == other).count() * BLOCK;
    let bytes = one[in_blocks..].iter().zip(&other[in_blocks..]);
    in_blocks + bytes.take_while(|(one, other)| one == other).count()
}
