//! What a program prints, on its way to its node's log: decoded, with secrets masked, and cut into lines.

use crate::adapters::{Host, log};
use crate::secrets::StreamMask;

/// A longer line is cut into several.
const MAX_LINE_BYTES: usize = 256 << 10;
const MAX_TAIL_BYTES: usize = 2000;

pub(super) struct PrintedOutput {
    /// The host of the attempt that the program is serving. Without one, only the tail is kept.
    host: Option<Host>,
    decoder: encoding_rs::Decoder,
    /// A secret may span lines, so masking comes before splitting.
    mask: StreamMask,
    unfinished_line: String,
    /// The latest lines, which say why a process died.
    tail: String,
}

impl PrintedOutput {
    pub(super) fn new(host: Option<Host>) -> Self {
        Self {
            host,
            decoder: encoding_rs::UTF_8.new_decoder_without_bom_handling(),
            mask: StreamMask::default(),
            unfinished_line: String::new(),
            tail: String::new(),
        }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        // The decoder writes only into spare capacity. An invalid byte becomes three, and the last push may have left
        // part of a character.
        let mut text = String::with_capacity(3 * bytes.len() + 12);
        let _ = self.decoder.decode_to_string(bytes, &mut text, false);
        if let Some(host) = &self.host {
            text = self.mask.push(&text, &host.resources.secrets);
        }
        for piece in text.split_inclusive('\n') {
            self.unfinished_line.push_str(piece);
            if piece.ends_with('\n') || self.unfinished_line.len() > MAX_LINE_BYTES {
                self.end_line();
            }
        }
    }

    /// Passes on an unfinished last line.
    pub(super) fn flush(&mut self) {
        if let Some(host) = &self.host {
            let held_back = std::mem::take(&mut self.mask).finish(&host.resources.secrets);
            self.unfinished_line.push_str(&held_back);
        }
        if !self.unfinished_line.is_empty() {
            self.end_line();
        }
    }

    pub(super) fn tail(&self) -> &str {
        self.tail.trim()
    }

    fn end_line(&mut self) {
        let line = self.unfinished_line.trim_end_matches(['\r', '\n']);
        if let Some(host) = &self.host {
            log::note_line(host, line);
        }
        self.tail.push_str(line);
        self.tail.push('\n');
        let excess = self.tail.len().saturating_sub(MAX_TAIL_BYTES);
        self.tail.drain(..self.tail.ceil_char_boundary(excess));
        self.unfinished_line.clear();
    }
}
