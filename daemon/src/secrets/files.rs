//! The bytes of a binary artifact that holds a secret.

use serde::{Deserialize, Serialize};

use super::key::SealKey;
use super::known::Secrets;
use super::sealed::{SealedText, SpanKind};
use super::sealing::Unopened;
use super::text::marker;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SealedFile {
    Text(SealedText),
    /// A marker would break any format but text, so such a file is sealed whole.
    Whole {
        label: String,
        ciphertext: String,
    },
}

impl SealedFile {
    pub(crate) fn shown(&self) -> Vec<u8> {
        match self {
            Self::Text(text) => String::from(text.shown()).into_bytes(),
            Self::Whole { label, .. } => marker(label).into_bytes(),
        }
    }
}

impl Secrets {
    /// Returns `None` for bytes that hold no secret.
    pub(crate) fn seal_file(&self, bytes: &[u8], key: &SealKey) -> Option<SealedFile> {
        if let Ok(text) = str::from_utf8(bytes) {
            let sealed = self.seal_text(text, key);
            if sealed.if_plain().is_none() {
                return Some(SealedFile::Text(sealed));
            }
            // UTF-16 may be valid UTF-8 too.
            if !text.contains('\0') {
                return None;
            }
        }
        let label = self.found_in(bytes)?;
        Some(SealedFile::Whole { label, ciphertext: key.encrypt(bytes) })
    }

    pub(crate) fn open_file(&self, sealed: &SealedFile, key: &SealKey) -> Result<Vec<u8>, Unopened> {
        match sealed {
            SealedFile::Text(text) => self.open_text(text, key, &|_| None).map(String::into_bytes),
            SealedFile::Whole { label, ciphertext } => {
                key.decrypt(ciphertext).ok_or_else(|| Unopened { label: label.clone(), kind: SpanKind::Encrypted })
            }
        }
    }
}
