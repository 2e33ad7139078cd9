//! Opens the store of a home. The files beside this one add its operations.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicI64;
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::blobs::Blobs;
use super::error::{Result, StoreError};
#[cfg(test)]
use super::fuse::Fuse;
use super::generation::Generation;
use super::writer::Writer;
use super::{keys, migration};
use crate::files::{read_or_create_secret, sync_folder};
use crate::secrets::SealKey;

/// The folder in the home that holds the generations and the format's version.
pub(super) const STORE_FOLDER: &str = "store";
pub(super) const BLOBS_FOLDER: &str = "blobs";
/// The file in the home that holds the key for sealed secrets.
const SEAL_KEY_FILE: &str = "secret.key";

pub(crate) struct Store {
    pub(super) home: PathBuf,
    /// The generation in use. It is replaced only while the writer is paused.
    pub(super) generation: Arc<Mutex<Arc<Generation>>>,
    pub(super) writer: Writer,
    blobs: Blobs,
    fingerprint_key: [u8; 32],
    seal_key: SealKey,
    /// The list position of the newest run. It only grows, even if the clock goes back.
    pub(super) newest_position: AtomicI64,
    #[cfg(test)]
    pub(crate) fuse: Fuse,
}

impl Store {
    pub(crate) fn open(home: &Path) -> Result<Self> {
        let folder = home.join(STORE_FOLDER);
        std::fs::create_dir_all(&folder)?;
        // This comes before sled opens anything, so that a store from a newer Binex stays untouched.
        let declared_format = migration::declared_format(&folder)?;
        let blobs = Blobs::open(home.join(BLOBS_FOLDER))?;
        let seal_key = seal_key_of(home)?;
        let generation = migration::open_up_to_date(&folder, declared_format, &blobs, &seal_key)?;
        let fingerprint_secret = read_or_create_secret(&generation.fingerprint_key_file())?;
        sync_folder(&generation.folder)?;
        sync_folder(&folder)?;
        sync_folder(home)?;

        let newest_position = newest_position(&generation)?;
        let generation = Arc::new(Mutex::new(Arc::new(generation)));
        let writer = Writer::start(generation.clone())?;
        Ok(Self {
            home: home.to_owned(),
            generation,
            writer,
            blobs,
            fingerprint_key: blake3::hash(fingerprint_secret.as_bytes()).into(),
            seal_key,
            newest_position: AtomicI64::new(newest_position),
            #[cfg(test)]
            fuse: Fuse::default(),
        })
    }

    pub(super) fn generation(&self) -> Arc<Generation> {
        crate::lock(&self.generation).clone()
    }

    pub(crate) fn blobs(&self) -> &Blobs {
        &self.blobs
    }

    /// The key with which secrets are sealed.
    pub(crate) fn key(&self) -> &SealKey {
        &self.seal_key
    }

    /// A keyed hash, by which a value can be recognised again without being revealed.
    pub(crate) fn fingerprint(&self, value: &str) -> String {
        blake3::keyed_hash(&self.fingerprint_key, value.as_bytes()).to_hex()[..32].to_owned()
    }

    /// Watches for the error after which nothing more can be written.
    pub(crate) fn failure(&self) -> watch::Receiver<Option<StoreError>> {
        self.writer.failure()
    }
}

pub(super) fn seal_key_of(home: &Path) -> Result<SealKey> {
    let secret = read_or_create_secret(&home.join(SEAL_KEY_FILE))?;
    Ok(SealKey::derived_from(&secret))
}

fn newest_position(generation: &Generation) -> Result<i64> {
    match generation.db.scan_prefix(keys::list(None)).keys().next_back() {
        Some(key) => Ok(keys::list_position(&key?)),
        None => Ok(0),
    }
}
