//! The key under which a home's secrets are encrypted.
//!
//! The encryption is AES-SIV without a nonce, so equal content stays equal and is still stored once.

use aes_siv::KeyInit;
use aes_siv::siv::Aes256Siv;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

const NO_HEADERS: [&[u8]; 0] = [];

/// The home's key, which no backup or export holds.
pub(crate) struct SealKey([u8; 64]);

impl SealKey {
    pub(crate) fn derived_from(random: &str) -> Self {
        let mut key = [0; 64];
        blake3::Hasher::new_derive_key("binex sealed spans").update(random.as_bytes()).finalize_xof().fill(&mut key);
        Self(key)
    }

    pub(crate) fn encrypt(&self, plaintext: &[u8]) -> String {
        let encrypted = self.cipher().encrypt(NO_HEADERS, plaintext).expect("it fails only for too many headers");
        URL_SAFE_NO_PAD.encode(encrypted)
    }

    /// Returns `None` for what another key has encrypted.
    pub(crate) fn decrypt(&self, ciphertext: &str) -> Option<Vec<u8>> {
        let encrypted = URL_SAFE_NO_PAD.decode(ciphertext).ok()?;
        self.cipher().decrypt(NO_HEADERS, &encrypted).ok()
    }

    fn cipher(&self) -> Aes256Siv {
        Aes256Siv::new(&self.0.into())
    }
}
