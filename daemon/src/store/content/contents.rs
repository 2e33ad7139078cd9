//! Keeps and reads content, and settles with a sweep which of it may go.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use super::layout::{assemble, record_of};
use super::recent::{Recent, Shared};
use crate::model::{ContentId, Json, Payload};
use crate::secrets::Sealed;
use crate::store::error::{Result, StoreError};
use crate::store::index::Index;
use crate::store::log::{ContentHead, NewRecord, Segments};
use crate::store::writer::Writer;

/// Content up to this size stays in its event.
const MAX_INLINE_BYTES: usize = 4 << 10;
/// Only content that is stored apart can be copied from, and a shorter one is not worth that.
const MIN_BASE_BYTES: usize = 1 << 10;
/// Content is refused unless this much of the disk stays free, for the commit that says so.
const RESERVE_BYTES: usize = 512 << 10;
const TURNS: usize = 64;

pub(crate) struct Contents {
    segments: Arc<Segments>,
    index: Arc<Index>,
    writer: Arc<Writer>,
    state: Mutex<State>,
    /// Of many who read or keep one content at once, the first does the work and the others find it among the recent.
    turns: [Mutex<()>; TURNS],
}

#[derive(Default)]
struct State {
    recent: Recent,
    /// How many leases hold each content.
    leased: HashMap<ContentId, u32>,
    /// From the start of a sweep until it knows what is dead: all that has been leased at any time.
    spared: Option<HashSet<ContentId>>,
    /// What a sweep is removing. It can still be read, and nothing new may lean on it.
    condemned: HashSet<ContentId>,
    /// How often a sweep has condemned content.
    condemnations: u64,
}

/// The right to keep content. All that was kept under it is safe from sweeps until it is dropped.
pub(crate) struct Lease {
    contents: Arc<Contents>,
    held: Mutex<Vec<ContentId>>,
}

impl Contents {
    pub(in crate::store) fn new(segments: Arc<Segments>, index: Arc<Index>, writer: Arc<Writer>) -> Self {
        Self { segments, index, writer, state: Mutex::default(), turns: std::array::from_fn(|_| Mutex::new(())) }
    }

    pub(crate) fn lease(self: &Arc<Self>) -> Lease {
        Lease { contents: self.clone(), held: Mutex::default() }
    }

    /// A payload's content, if it is in memory.
    pub(crate) fn at_hand(&self, payload: &Payload) -> Option<Sealed> {
        match payload {
            Payload::Inline(content) => Some(content.clone()),
            Payload::Stored { id, .. } => crate::lock(&self.state).recent.get(*id),
        }
    }

    /// A payload's content, with its secrets still sealed. This blocks.
    pub(crate) fn fetch(&self, payload: &Payload) -> Result<Sealed> {
        match (self.at_hand(payload), payload) {
            (Some(content), _) => Ok(content),
            (None, Payload::Inline(content)) => Ok(content.clone()),
            (None, Payload::Stored { id, .. }) => Ok(self.read(*id)?.0),
        }
    }

    /// The same for a node's input, which others may read too, and which the node's prompt is likely to repeat.
    pub(crate) fn fetch_and_remember(&self, payload: &Payload) -> Result<Sealed> {
        let &Payload::Stored { id, .. } = payload else { return self.fetch(payload) };
        let _turn = self.take_turn(id);
        let state = crate::lock(&self.state);
        if let Some(content) = state.recent.get(id) {
            return Ok(content);
        }
        let is_condemned = state.condemned.contains(&id);
        let condemnations = state.condemnations;
        drop(state);
        let (content, depth) = self.read(id)?;
        let mut state = crate::lock(&self.state);
        if !is_condemned && state.condemnations == condemnations {
            state.recent.add(id, &content, depth);
        }
        Ok(content)
    }

    /// A payload's content as people see it, with a marker in place of each secret. This blocks.
    pub(crate) fn shown(&self, payload: &Payload) -> Result<Json> {
        Ok(self.fetch(payload)?.shown())
    }

    fn take_turn(&self, id: ContentId) -> MutexGuard<'_, ()> {
        crate::lock(&self.turns[usize::from(id.as_bytes()[0]) % TURNS])
    }

    /// Returns a content with its depth.
    fn read(&self, id: ContentId) -> Result<(Sealed, u32)> {
        let read_record = |id| self.segments.read(self.index.content(id)?.ok_or(StoreError::LostContent)?);
        let (bytes, depth) = assemble(id, read_record).or_else(|_| {
            // Its record may still be queued, or a sweep may just have put another in its place.
            self.writer.flush()?;
            assemble(id, read_record)
        })?;
        let text = String::from_utf8(bytes).map_err(|cause| cause.utf8_error())?;
        Ok((Sealed::from_stored(text)?, depth))
    }
}

impl Lease {
    /// Turns content into a payload that a commit may name. It takes time in step with the content's size, and does not
    /// wait for the disk. It fails if the disk has no room.
    pub(crate) fn keep(&self, content: Sealed) -> Result<Payload> {
        if content.raw().len() <= MAX_INLINE_BYTES { Ok(Payload::Inline(content)) } else { self.keep_apart(&content) }
    }

    /// The same for content that a later one is likely to repeat, such as a turn of a conversation.
    pub(crate) fn keep_to_be_repeated(&self, content: Sealed) -> Result<Payload> {
        if content.raw().len() < MIN_BASE_BYTES { Ok(Payload::Inline(content)) } else { self.keep_apart(&content) }
    }

    /// The same for content of any size.
    pub(in crate::store) fn keep_apart(&self, content: &Sealed) -> Result<Payload> {
        let Contents { index, writer, segments, state, .. } = &*self.contents;
        let bytes = content.raw().as_bytes();
        let id = ContentId::of(bytes);
        let payload = Payload::Stored { id, size: bytes.len() as u64 };
        let _turn = self.contents.take_turn(id);
        let mut replaces = {
            let mut state = crate::lock(state);
            self.hold(id, &mut state);
            if state.recent.get(id).is_some() {
                return Ok(payload);
            }
            state.condemned.contains(&id)
        };
        if !replaces && index.content(id)?.is_some() {
            if let Ok((_, depth)) = self.contents.read(id) {
                crate::lock(state).recent.add(id, content, depth);
                return Ok(payload);
            }
            replaces = true;
        }

        // Other content may copy from a record that is replaced, so the new one must copy from none.
        let shared = if replaces { Shared::default() } else { self.find_and_hold_shared(bytes) };
        let depth = shared.depth;
        let record = record_for(id, bytes, shared, replaces)?;
        if segments.free_bytes() < (writer.queued_bytes() + record.len() + RESERVE_BYTES) as u64 {
            return Err(io::Error::from(rustix::io::Errno::NOSPC).into());
        }
        writer.write_later(vec![record]);
        let mut state = crate::lock(state);
        state.condemned.remove(&id);
        state.recent.add(id, content, depth);
        Ok(payload)
    }

    fn find_and_hold_shared(&self, bytes: &[u8]) -> Shared {
        let mut state = crate::lock(&self.contents.state);
        let shared = state.recent.shared_with(bytes);
        for copy in &shared.copies {
            self.hold(copy.base, &mut state);
        }
        shared
    }

    fn hold(&self, id: ContentId, state: &mut State) {
        *state.leased.entry(id).or_default() += 1;
        if let Some(spared) = &mut state.spared {
            spared.insert(id);
        }
        crate::lock(&self.held).push(id);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let held = std::mem::take(&mut *crate::lock(&self.held));
        if held.is_empty() {
            return;
        }
        let mut state = crate::lock(&self.contents.state);
        for id in held {
            if let Entry::Occupied(mut leases) = state.leased.entry(id) {
                *leases.get_mut() -= 1;
                if *leases.get() == 0 {
                    leases.remove();
                }
            }
        }
    }
}

/// The steps of a sweep, in order.
impl Contents {
    pub(in crate::store) fn begin_sweep(&self) {
        let mut state = crate::lock(&self.state);
        state.spared = Some(state.leased.keys().copied().collect());
    }

    /// Takes out of `unnamed` all that has been leased since the sweep began.
    pub(in crate::store) fn spare_leased(&self, unnamed: &mut HashSet<ContentId>) {
        crate::lock(&self.state).spare_leased(unnamed);
    }

    /// Does the same, and lets nothing new lean on the rest.
    pub(in crate::store) fn condemn(&self, unnamed: &mut HashSet<ContentId>) {
        let mut state = crate::lock(&self.state);
        state.spare_leased(unnamed);
        for &id in &*unnamed {
            state.recent.remove(id);
        }
        state.condemned.extend(&*unnamed);
        state.condemnations += 1;
    }

    /// Stores a content again, since it copies from one that is condemned. It now copies only from those in `moved`, which
    /// were stored again before it, and so cannot lead back to it.
    pub(in crate::store) fn store_again(&self, id: ContentId, moved: &mut Recent) -> Result<NewRecord> {
        let content = self.fetch(&Payload::Stored { id, size: 0 })?;
        let bytes = content.raw().as_bytes();
        let shared = moved.shared_with(bytes);
        moved.add(id, &content, shared.depth);
        record_for(id, bytes, shared, true)
    }

    /// The index must have been saved without the condemned content.
    pub(in crate::store) fn end_sweep(&self) {
        let mut state = crate::lock(&self.state);
        state.spared = None;
        state.condemned = HashSet::new();
    }
}

impl State {
    fn spare_leased(&mut self, unnamed: &mut HashSet<ContentId>) {
        for id in self.spared.take().unwrap_or_default() {
            unnamed.remove(&id);
        }
    }
}

fn record_for(id: ContentId, bytes: &[u8], Shared { copies, depth }: Shared, replaces: bool) -> Result<NewRecord> {
    record_of(&ContentHead { id, size: bytes.len(), replaces, depth, copies }, bytes)
}
