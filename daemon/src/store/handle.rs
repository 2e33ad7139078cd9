//! The store of a home. The files beside this one add its operations.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use tokio::sync::watch;

use super::blobs::Blobs;
use super::content::Contents;
use super::error::{Result, StoreError};
#[cfg(test)]
use super::fuse::Fuse;
use super::generation::{self, FINGERPRINT_KEY_FILE};
use super::migration;
use super::records::Records;
use super::sweep::Sweeper;
use crate::files::{read_or_create_secret, sync_folder};
use crate::secrets::SealKey;

/// The folder in the home that holds the generations and the format's version.
pub(super) const STORE_FOLDER: &str = "store";
pub(super) const BLOBS_FOLDER: &str = "blobs";
/// The file in the home that holds the key for sealed secrets.
const SEAL_KEY_FILE: &str = "secret.key";

pub(crate) struct Store {
    pub(super) home: PathBuf,
    pub(super) records: Records,
    blobs: Blobs,
    fingerprint_key: [u8; 32],
    seal_key: SealKey,
    /// The time at which the newest run is listed. It only grows, even if the clock goes back.
    pub(super) newest_listed_at: AtomicI64,
    #[cfg(test)]
    pub(crate) fuse: Fuse,
}

impl Store {
    pub(crate) fn open(home: &Path) -> Result<Self> {
        let store = home.join(STORE_FOLDER);
        std::fs::create_dir_all(&store)?;
        // This comes first, so that a store from a newer Binex stays untouched.
        migration::format_in(&store)?;
        let current = generation::current(&store)?;
        migration::remove_unfinished(&current)?;
        Self::open_generation(home, &current, |_| Ok(()))
    }

    /// Opens a generation, after any migrations that it needs. It becomes the one in use once `prepare` is done with it.
    pub(super) fn open_generation(
        home: &Path,
        folder: &Path,
        prepare: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<Self> {
        let blobs = Blobs::open(home.join(BLOBS_FOLDER))?;
        let seal_key = SealKey::derived_from(&read_or_create_secret(&home.join(SEAL_KEY_FILE))?);
        let migrated = migration::up_to_date(folder, &blobs, &seal_key)?;
        let records = Records::open(&migrated.folder)?;
        let fingerprint_secret = read_or_create_secret(&migrated.folder.join(FINGERPRINT_KEY_FILE))?;
        let newest = records.index.state().checkpoint.newest;
        let store = Self {
            home: home.to_owned(),
            records,
            blobs,
            fingerprint_key: blake3::hash(fingerprint_secret.as_bytes()).into(),
            seal_key,
            newest_listed_at: AtomicI64::new(newest.0),
            #[cfg(test)]
            fuse: Fuse::default(),
        };
        prepare(&store)?;
        migration::switch_to(&migrated.folder)?;
        sync_folder(&migrated.folder)?;
        sync_folder(home)?;
        migrated.remove_moved_blobs(&store.records, &store.blobs);
        Ok(store)
    }

    /// Binary artifacts.
    pub(crate) fn blobs(&self) -> &Blobs {
        &self.blobs
    }

    pub(crate) fn contents(&self) -> &Arc<Contents> {
        &self.records.contents
    }

    pub(crate) fn sweeper(&self) -> Sweeper<'_> {
        Sweeper { records: &self.records, blobs: &self.blobs }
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
        self.records.writer.failure()
    }

    /// Saves the index, which spares the next start some reading. This blocks.
    pub(crate) fn save_index(&self) -> Result<()> {
        self.records.save()
    }

    pub(crate) fn record_bytes(&self) -> Result<u64> {
        self.records.segments.bytes_on_disk()
    }

    /// The segments that were found damaged while the index was being brought up to date.
    pub(crate) fn damaged_files(&self) -> Vec<PathBuf> {
        let numbers = self.records.index.state().checkpoint.damaged_segments.clone();
        numbers.into_iter().map(|number| self.records.segments.path_of(number)).collect()
    }
}
