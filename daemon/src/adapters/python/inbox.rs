//! Cuts the bytes that come from a worker into frames, one for each line.

use super::frames::Frame;
use crate::http::too_large;
use crate::model::{Failure, FailureKind};

/// The least room that there is for each read.
const READ_SIZE: usize = 16 << 10;
/// How far a line may go over the limit on an artifact, since the frame around the artifact takes room too.
const FRAME_OVERHEAD: usize = 16 << 10;

/// The bytes that have been received, and not yet taken as frames.
#[derive(Default)]
pub(super) struct Inbox {
    bytes: Vec<u8>,
    /// How many of the bytes are known to hold no line break, so that a long line is searched only once.
    searched: usize,
}

impl Inbox {
    /// The buffer to append the next read to.
    pub(super) fn buffer_to_fill(&mut self) -> &mut Vec<u8> {
        self.bytes.reserve(READ_SIZE);
        &mut self.bytes
    }

    /// Takes the next frame, if all of its line has come.
    pub(super) fn next_frame(&mut self, max_artifact_bytes: usize) -> Result<Option<Frame>, Failure> {
        let Some(offset) = self.bytes[self.searched..].iter().position(|&byte| byte == b'\n') else {
            self.searched = self.bytes.len();
            if self.bytes.len() > max_artifact_bytes + FRAME_OVERHEAD {
                return Err(too_large(max_artifact_bytes));
            }
            return Ok(None);
        };
        let line_end = self.searched + offset;
        self.searched = 0;
        let frame = serde_json::from_slice(&self.bytes[..line_end]).map_err(|cause| {
            Failure::new(FailureKind::BadReply, format!("the Python process sent something unreadable: {cause}"))
        })?;
        self.bytes.drain(..=line_end);
        Ok(Some(frame))
    }

    /// Frees the memory that a large frame took.
    pub(super) fn shrink(&mut self) {
        self.bytes.shrink_to(READ_SIZE);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{any_json, seeded};

    const LIMIT: usize = 1 << 20;

    fn any_frame() -> impl Strategy<Value = Value> {
        let text = "[a-f é😀\n\"]{0,8}";
        prop_oneof![
            any_json().prop_map(|value| json!({"returned": value})),
            text.prop_map(|hash| json!({"blob": hash})),
            prop::collection::vec(text, 0..3).prop_map(|paths| json!({"sources": paths})),
        ]
    }

    fn json_of(frame: Frame) -> Value {
        match frame {
            Frame::Returned(value) => json!({"returned": value}),
            Frame::Blob(hash) => json!({"blob": hash}),
            Frame::Sources(paths) => json!({"sources": paths}),
            Frame::Cost(_) | Frame::Usage { .. } | Frame::Raised(_) => unreachable!("no such frame is generated"),
        }
    }

    fn inbox_with(bytes: &[u8]) -> Inbox {
        let mut inbox = Inbox::default();
        inbox.buffer_to_fill().extend(bytes);
        inbox
    }

    #[test]
    fn a_line_that_is_no_frame_is_a_bad_reply() {
        let failure = inbox_with(b"hello\n").next_frame(LIMIT).err().unwrap();
        assert_eq!(failure.kind, FailureKind::BadReply);
    }

    #[test]
    fn a_line_that_is_too_long_fails_before_it_ends() {
        let mut inbox = inbox_with(&vec![b' '; LIMIT + FRAME_OVERHEAD]);
        assert!(matches!(inbox.next_frame(LIMIT), Ok(None)));
        inbox.buffer_to_fill().push(b' ');
        assert!(inbox.next_frame(LIMIT).is_err());
    }

    proptest! {
        #![proptest_config(seeded(256))]

        /// However the bytes are cut, each frame is read unchanged, as soon as its line has ended and no sooner.
        #[test]
        fn fuzz_frames(
            sent in prop::collection::vec(any_frame(), 0..6),
            chunk_sizes in prop::collection::vec(prop_oneof![1..4_usize, 1..200_usize], 1..8),
        ) {
            let stream: String = sent.iter().map(|frame| format!("{frame}\n")).collect();
            let mut inbox = Inbox::default();
            let mut read = Vec::new();
            let mut lines_ended = 0;
            let mut rest = stream.as_bytes();
            for &size in chunk_sizes.iter().cycle() {
                let (chunk, after) = rest.split_at(size.min(rest.len()));
                inbox.buffer_to_fill().extend(chunk);
                while let Some(frame) = inbox.next_frame(LIMIT).unwrap() {
                    read.push(json_of(frame));
                }
                lines_ended += chunk.iter().filter(|&&byte| byte == b'\n').count();
                prop_assert_eq!(&read[..], &sent[..lines_ended]);
                if after.is_empty() {
                    break;
                }
                rest = after;
            }
            prop_assert_eq!(read, sent);
        }
    }
}
