//! The two kinds of stretch that a stored content is made of, and putting a content together from them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use crate::model::ContentId;
use crate::store::error::{Result, StoreError};
use crate::store::log::{ContentHead, CopiedPart, Kind, NewRecord, ReadRecord, new_record, split_body};

/// This much at each end of a shared stretch is stored again. So any text up to this long stands unbroken in some record,
/// where a search of the log finds it.
pub(in crate::store) const MARGIN: usize = 72;
/// A chain of copies that is longer than this leads in a circle.
const MAX_CHAIN: usize = 10_000;

#[derive(Clone, Copy)]
pub(in crate::store) enum Stretch {
    /// Bytes that are in the record itself.
    Own {
        at: usize,
        length: usize,
        at_in_record: usize,
    },
    Copied(CopiedPart),
}

impl Stretch {
    /// Where it stands in its content.
    fn range(self) -> Range<usize> {
        let (Self::Own { at, length, .. } | Self::Copied(CopiedPart { at, length, .. })) = self;
        at..at + length
    }
}

/// In order. Together they are the whole content.
pub(in crate::store) fn stretches_of(head: &ContentHead) -> Vec<Stretch> {
    let mut stretches = Vec::with_capacity(head.copies.len() * 2 + 1);
    let mut at = 0;
    let mut at_in_record = 0;
    for &copy in &head.copies {
        stretches.extend([Stretch::Own { at, length: copy.at - at, at_in_record }, Stretch::Copied(copy)]);
        at_in_record += copy.at - at;
        at = copy.at + copy.length;
    }
    stretches.push(Stretch::Own { at, length: head.size - at, at_in_record });
    stretches
}

pub(super) fn record_of(head: &ContentHead, content: &[u8]) -> Result<NewRecord> {
    new_record(Kind::Content, None, head, |body| {
        let copied: usize = head.copies.iter().map(|copy| copy.length).sum();
        // The record's trailer follows, and must not make all this move.
        body.reserve(content.len() - copied + 16);
        for stretch in stretches_of(head) {
            if let Stretch::Own { .. } = stretch {
                body.extend_from_slice(&content[stretch.range()]);
            }
        }
        Ok(())
    })
}

/// A content's record, taken apart.
struct Layout {
    record: ReadRecord,
    head: ContentHead,
    own_bytes: usize,
    stretches: Vec<Stretch>,
}

impl Layout {
    fn of(record: ReadRecord) -> Result<Self> {
        let (head, own) = split_body::<ContentHead>(record.as_record())?;
        Ok(Self { own_bytes: own.len(), stretches: stretches_of(&head), head, record })
    }

    fn own(&self) -> &[u8] {
        let body = self.record.as_record().body();
        &body[body.len() - self.own_bytes..]
    }
}

/// A part of one content that is still to be copied into the result.
struct Wanted {
    of: ContentId,
    range: Range<usize>,
    at_in_result: usize,
    chain: usize,
}

/// Returns a content with its depth. Each record that it needs is read once.
pub(super) fn assemble(id: ContentId, read: impl Fn(ContentId) -> Result<ReadRecord>) -> Result<(Vec<u8>, u32)> {
    let whole = Layout::of(read(id)?)?;
    let depth = whole.head.depth;
    let mut result = vec![0; whole.head.size];
    let mut layouts = HashMap::from([(id, whole)]);
    let mut to_do = vec![Wanted { of: id, range: 0..result.len(), at_in_result: 0, chain: 0 }];
    while let Some(Wanted { of, range, at_in_result, chain }) = to_do.pop() {
        if chain > MAX_CHAIN {
            return Err(StoreError::LostContent);
        }
        let layout = match layouts.entry(of) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Layout::of(read(of)?)?),
        };
        let first = layout.stretches.partition_point(|stretch| stretch.range().end <= range.start);
        for &stretch in layout.stretches[first..].iter().take_while(|stretch| stretch.range().start < range.end) {
            let start = stretch.range().start.max(range.start);
            let length = stretch.range().end.min(range.end) - start;
            let skipped = start - stretch.range().start;
            let at_in_result = at_in_result + (start - range.start);
            match stretch {
                Stretch::Own { at_in_record, .. } => {
                    let own = &layout.own()[at_in_record + skipped..][..length];
                    result[at_in_result..][..length].copy_from_slice(own);
                }
                Stretch::Copied(CopiedPart { base, at_in_base, .. }) => {
                    let range = at_in_base + skipped..at_in_base + skipped + length;
                    to_do.push(Wanted { of: base, range, at_in_result, chain: chain + 1 });
                }
            }
        }
    }
    if ContentId::of(&result) == id { Ok((result, depth)) } else { Err(StoreError::LostContent) }
}
