//! Finds the names of contents and blobs in the bytes of a record, whatever its kind, so that none can be overlooked.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::model::ContentId;
use crate::store::blobs::HASH_CHARS;

/// How a `Payload::Stored` begins in JSON.
static BEFORE_CONTENT_ID: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#"{"stored":{"id":""#));

pub(in crate::store) fn contents_named_in(bytes: &[u8]) -> impl Iterator<Item = ContentId> {
    BEFORE_CONTENT_ID.find_iter(bytes).filter_map(|at| {
        let digits = bytes[at + BEFORE_CONTENT_ID.needle().len()..].get(..ContentId::HEX_DIGITS)?;
        ContentId::from_hex(digits)
    })
}

/// Each stretch of hex digits that is as long as a blob's name.
pub(super) fn hashes_in(bytes: &[u8]) -> impl Iterator<Item = &str> {
    let is_no_digit = |byte: &u8| !byte.is_ascii_hexdigit();
    let mut start = 0;
    std::iter::from_fn(move || {
        loop {
            // Looking from the end of a window skips most of a text unread.
            let window = bytes.get(start..start + HASH_CHARS)?;
            if let Some(last_other) = window.iter().rposition(is_no_digit) {
                start += last_other + 1;
                continue;
            }
            let length = bytes[start..].iter().position(is_no_digit).unwrap_or(bytes.len() - start);
            start += length;
            if length == HASH_CHARS {
                return str::from_utf8(window).ok();
            }
        }
    })
}
