//! What a worker prints, on its way to its node's log.

use crate::adapters::{Host, log};
use crate::secrets::StreamMask;

/// A longer line is cut into several.
const MAX_LINE: usize = 256 << 10;
const TAIL: usize = 2000;

pub(super) struct Printed {
    /// The attempt that the worker is serving.
    pub(super) audience: Option<Host>,
    decoder: encoding_rs::Decoder,
    /// A secret may span lines, so masking comes before splitting.
    mask: StreamMask,
    line: String,
    /// The latest lines, which say why a process died.
    tail: String,
}

impl Printed {
    pub(super) fn new(audience: Option<Host>) -> Self {
        let (mask, line, tail) = Default::default();
        Self { audience, decoder: encoding_rs::UTF_8.new_decoder_without_bom_handling(), mask, line, tail }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let mut text = String::with_capacity(3 * bytes.len() + 12);
        let _ = self.decoder.decode_to_string(bytes, &mut text, false);
        if let Some(audience) = &self.audience {
            text = self.mask.push(&text, &audience.resources.secrets);
        }
        for piece in text.split_inclusive('\n') {
            self.line.push_str(piece);
            if piece.ends_with('\n') || self.line.len() > MAX_LINE {
                self.end_line();
            }
        }
    }

    /// Passes on an unfinished last line, and returns the latest lines.
    pub(super) fn finish(&mut self) -> &str {
        if let Some(audience) = &self.audience {
            self.line.push_str(&std::mem::take(&mut self.mask).finish(&audience.resources.secrets));
        }
        if !self.line.is_empty() {
            self.end_line();
        }
        self.tail.trim()
    }

    fn end_line(&mut self) {
        let line = self.line.trim_end_matches(['\r', '\n']);
        self.audience.iter().for_each(|audience| log::note_line(audience, line));
        self.tail.extend([line, "\n"]);
        self.tail.drain(..self.tail.ceil_char_boundary(self.tail.len().saturating_sub(TAIL)));
        self.line.clear();
    }
}
