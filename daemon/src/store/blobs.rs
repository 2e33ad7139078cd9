//! The bytes of binary artifacts, each stored once in a file that is named by its SHA-256.
//!
//! A blob is synced before its name is handed out, and checked against its name when it is read. Storing a blob that
//! exists already updates its time of modification. A clean-up spares the blobs that were touched lately, so it cannot
//! remove one that a commit is about to name.

use std::collections::{HashMap, HashSet};
use std::fs::{DirEntry, File, Metadata};
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::error::{Result, StoreError};
use crate::files::{sync_folder, write_durably};
use crate::model::sha256_hex;
use crate::secrets::SealedFile;

/// The length of a blob's name.
pub(super) const HASH_CHARS: usize = 64;
/// How many blobs are remembered as durable at most.
const MAX_REMEMBERED: usize = 4096;
/// The start of the blob of a binary artifact that holds a secret. Such a blob is named by the hash of the open bytes.
const SEALED_FILE_HEADER: &[u8] = b"binex sealed file\n";

pub(crate) struct Blobs {
    folder: PathBuf,
    /// The blobs that are known to be whole and synced. Its lock also keeps a touch and a removal apart.
    durable: Mutex<HashSet<String>>,
}

pub(crate) enum StoredFile {
    Plain(Vec<u8>),
    Sealed(SealedFile),
}

/// Writing.
impl Blobs {
    pub(super) fn open(folder: PathBuf) -> Result<Self> {
        std::fs::create_dir_all(&folder)?;
        Ok(Self { folder, durable: Mutex::default() })
    }

    pub(crate) fn path_of(&self, sha256: &str) -> PathBuf {
        self.folder.join(sha256)
    }

    /// Stores bytes durably, and returns their hash.
    pub(super) fn put(&self, bytes: &[u8]) -> Result<String> {
        let sha256 = sha256_hex(bytes);
        let path = self.path_of(&sha256);
        let exists = self.touch(&sha256);
        if exists && crate::lock(&self.durable).contains(&sha256) {
            return Ok(sha256);
        }
        if std::fs::read(&path).is_ok_and(|stored| stored == bytes) {
            // Whoever wrote the file may not have synced its name yet.
            sync_folder(&self.folder)?;
        } else {
            write_durably(&path, bytes)?;
        }
        self.remember_as_durable(sha256.clone());
        Ok(sha256)
    }

    /// Stores a binary artifact's bytes under their hash, sealed if `seal` finds a secret in them.
    pub(crate) fn put_file(&self, bytes: &[u8], seal: impl FnOnce(&[u8]) -> Option<SealedFile>) -> Result<String> {
        match seal(bytes) {
            Some(sealed) => self.put_sealed(bytes, &sealed),
            None => self.put(bytes),
        }
    }

    /// Makes durable the bytes that a worker has put in the folder, or seals them in their place.
    pub(crate) fn adopt(&self, sha256: &str, seal: impl FnOnce(&[u8]) -> Option<SealedFile>) -> Result<()> {
        self.touch(sha256);
        if let StoredFile::Plain(bytes) = self.file(sha256)?
            && let Some(sealed) = seal(&bytes)
        {
            self.put_sealed(&bytes, &sealed)?;
        } else {
            File::open(self.path_of(sha256))?.sync_all()?;
            sync_folder(&self.folder)?;
        }
        Ok(())
    }

    fn put_sealed(&self, open_bytes: &[u8], sealed: &SealedFile) -> Result<String> {
        let sha256 = sha256_hex(open_bytes);
        crate::lock(&self.durable).remove(&sha256);
        let content = [SEALED_FILE_HEADER, &serde_json::to_vec(sealed)?].concat();
        write_durably(&self.path_of(&sha256), &content)?;
        Ok(sha256)
    }

    fn remember_as_durable(&self, sha256: String) {
        let mut durable = crate::lock(&self.durable);
        if durable.len() == MAX_REMEMBERED {
            durable.clear();
        }
        durable.insert(sha256);
    }

    /// Marks a blob as about to be named, so that a clean-up spares it. Returns whether the blob exists.
    fn touch(&self, sha256: &str) -> bool {
        let _no_removal = crate::lock(&self.durable);
        let Ok(file) = File::open(self.path_of(sha256)) else { return false };
        file.set_modified(SystemTime::now()).is_ok()
    }
}

/// Reading.
impl Blobs {
    /// A blob's bytes. A sealed file comes with a marker in place of each secret.
    pub(crate) fn get(&self, sha256: &str) -> Result<Vec<u8>> {
        match self.file(sha256)? {
            StoredFile::Plain(bytes) => Ok(bytes),
            StoredFile::Sealed(sealed) => Ok(sealed.shown()),
        }
    }

    pub(crate) fn is_sealed(&self, sha256: &str) -> bool {
        let Ok(mut file) = File::open(self.path_of(sha256)) else { return false };
        let mut start = [0; SEALED_FILE_HEADER.len()];
        file.read_exact(&mut start).is_ok() && start == SEALED_FILE_HEADER
    }

    pub(crate) fn file(&self, sha256: &str) -> Result<StoredFile> {
        let file = self.read_and_check(sha256);
        if file.is_err() {
            // The next `put` of this content must write the file again.
            crate::lock(&self.durable).remove(sha256);
        }
        file
    }

    fn read_and_check(&self, sha256: &str) -> Result<StoredFile> {
        let path = self.path_of(sha256);
        let bytes = match std::fs::read(&path) {
            Ok(bytes) => bytes,
            Err(cause) => return Err(StoreError::UnreadableFile { path, cause: Arc::new(cause) }),
        };
        if sha256_hex(&bytes) == sha256 {
            return Ok(StoredFile::Plain(bytes));
        }
        if let Some(json) = bytes.strip_prefix(SEALED_FILE_HEADER)
            && let Ok(sealed) = serde_json::from_slice(json)
        {
            return Ok(StoredFile::Sealed(sealed));
        }
        Err(StoreError::DamagedFile { path })
    }
}

/// Cleaning up.
impl Blobs {
    /// The names and sizes of the files that are older than a time, among them the drafts that a crash has left.
    pub(super) fn untouched_since(&self, time: SystemTime) -> Result<HashMap<String, u64>> {
        let mut untouched = HashMap::new();
        for (name, file) in self.files()? {
            if is_older(&file, time) {
                untouched.insert(name, file.len());
            }
        }
        Ok(untouched)
    }

    /// The blobs that were written or touched since a time. Drafts are left out.
    pub(super) fn touched_since(&self, time: SystemTime) -> Result<Vec<String>> {
        let mut touched = Vec::new();
        for (name, file) in self.files()? {
            if name.len() == HASH_CHARS && !is_older(&file, time) {
                touched.push(name);
            }
        }
        Ok(touched)
    }

    pub(super) fn remove_if_untouched(&self, name: &str, since: SystemTime) -> Result<()> {
        let path = self.path_of(name);
        let mut durable = crate::lock(&self.durable);
        if is_older(&path.metadata()?, since) {
            durable.remove(name);
            std::fs::remove_file(path)?;
        }
        Ok(())
    }

    fn files(&self) -> Result<impl Iterator<Item = (String, Metadata)>> {
        Ok(std::fs::read_dir(&self.folder)?.flatten().filter_map(name_and_metadata))
    }
}

fn name_and_metadata(entry: DirEntry) -> Option<(String, Metadata)> {
    let name = entry.file_name().into_string().ok()?;
    Some((name, entry.metadata().ok()?))
}

fn is_older(file: &Metadata, time: SystemTime) -> bool {
    file.modified().is_ok_and(|modified| modified < time)
}
