//! Large content, stored once under its SHA-256.

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io::Read;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::SystemTime;

use super::{Result, StoreError, sync_folder, write_durably};
use crate::model::{Json, Payload, sha256_hex};
use crate::secrets::{Sealed, SealedFile};

/// Content up to this size stays in the run's log, which saves two syncs.
const MAX_INLINE: usize = 8 << 10;
const MAX_REMEMBERED: usize = 4096;

/// How the blob of a binary artifact that holds a secret starts. Its name is the hash of the bytes that it stands for.
const SEALED_FILE: &[u8] = b"binex sealed file\n";

pub(crate) enum StoredFile {
    Plain(Vec<u8>),
    Sealed(SealedFile),
}

pub(crate) struct Blobs {
    folder: PathBuf,
    /// Blobs known to be whole and synced.
    durable: Mutex<HashSet<String>>,
}

impl Blobs {
    pub(super) fn open(folder: PathBuf) -> Result<Self> {
        std::fs::create_dir_all(&folder)?;
        Ok(Self { folder, durable: Mutex::default() })
    }

    /// Whether `keep` returns at once, without touching the disk.
    pub(crate) fn is_small(raw: &str) -> bool {
        raw.len() <= MAX_INLINE
    }

    /// Returns once the content is safe to name in a commit.
    pub(crate) fn keep(&self, json: Sealed) -> Result<Payload> {
        if Self::is_small(json.raw()) {
            return Ok(Payload::Inline(json));
        }
        Ok(Payload::Blob { sha256: self.put(json.raw().as_bytes())?, size: json.raw().len() as u64 })
    }

    pub(crate) fn fetch(&self, payload: &Payload) -> Result<Sealed> {
        match payload {
            Payload::Inline(json) => Ok(json.clone()),
            Payload::Blob { sha256, .. } => Ok(Sealed::from_stored(String::from_utf8(self.get(sha256)?)?)?),
        }
    }

    /// Content as people see it.
    pub(crate) fn shown(&self, payload: &Payload) -> Result<Json> {
        Ok(self.fetch(payload)?.shown())
    }

    /// Stores a binary artifact's bytes under their hash, sealed if `seal` finds a secret in them.
    pub(crate) fn put_file(&self, bytes: &[u8], seal: impl FnOnce(&[u8]) -> Option<SealedFile>) -> Result<String> {
        let Some(sealed) = seal(bytes) else { return self.put(bytes) };
        let sha256 = sha256_hex(bytes);
        crate::lock(&self.durable).remove(&sha256);
        write_durably(&self.path_of(&sha256), &[SEALED_FILE, &serde_json::to_vec(&sealed)?].concat())?;
        Ok(sha256)
    }

    /// Makes durable the bytes that a worker has put in the folder, or seals them in their place.
    pub(crate) fn adopt(&self, sha256: &str, seal: impl FnOnce(&[u8]) -> Option<SealedFile>) -> Result<()> {
        self.touch(sha256);
        if let StoredFile::Plain(bytes) = self.file(sha256)?
            && let Some(sealed) = seal(&bytes)
        {
            return self.put_file(&bytes, |_| Some(sealed)).map(drop);
        }
        File::open(self.path_of(sha256))?.sync_all()?;
        Ok(sync_folder(&self.folder)?)
    }

    pub(crate) fn path_of(&self, sha256: &str) -> PathBuf {
        self.folder.join(sha256)
    }

    pub(crate) fn put(&self, bytes: &[u8]) -> Result<String> {
        let sha256 = sha256_hex(bytes);
        let path = self.path_of(&sha256);
        if self.touch(&sha256) && crate::lock(&self.durable).contains(&sha256) {
            return Ok(sha256);
        }
        if std::fs::read(&path).is_ok_and(|stored| stored == bytes) {
            // Whoever wrote it may not have synced its name yet.
            sync_folder(&self.folder)?;
        } else {
            write_durably(&path, bytes)?;
        }
        let mut durable = crate::lock(&self.durable);
        if durable.len() == MAX_REMEMBERED {
            durable.clear();
        }
        durable.insert(sha256.clone());
        Ok(sha256)
    }

    /// Marks a blob as about to be named, so that a clean-up spares it. Returns whether it is there.
    fn touch(&self, sha256: &str) -> bool {
        let _no_removal = crate::lock(&self.durable);
        File::open(self.path_of(sha256)).and_then(|file| file.set_modified(SystemTime::now())).is_ok()
    }

    /// Also the drafts that a crash has left.
    fn files(&self) -> Result<impl Iterator<Item = (String, Metadata)>> {
        let entries = std::fs::read_dir(&self.folder)?.flatten();
        Ok(entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.metadata().ok()?))))
    }

    pub(super) fn untouched_since(&self, time: SystemTime) -> Result<HashMap<String, u64>> {
        Ok(self.files()?.filter(|(_, file)| is_older(file, time)).map(|(name, file)| (name, file.len())).collect())
    }

    pub(super) fn touched_since(&self, time: SystemTime) -> Result<Vec<String>> {
        Ok(self
            .files()?
            .filter(|(name, file)| name.len() == 64 && !is_older(file, time))
            .map(|(name, _)| name)
            .collect())
    }

    pub(crate) fn remove_if_untouched(&self, name: &str, since: SystemTime) -> Result<()> {
        let (path, mut durable) = (self.path_of(name), crate::lock(&self.durable));
        if is_older(&path.metadata()?, since) {
            durable.remove(name);
            std::fs::remove_file(path)?;
        }
        Ok(())
    }

    /// A blob's bytes, with a marker in place of each secret.
    pub(crate) fn get(&self, sha256: &str) -> Result<Vec<u8>> {
        Ok(match self.file(sha256)? {
            StoredFile::Plain(bytes) => bytes,
            StoredFile::Sealed(sealed) => sealed.shown(),
        })
    }

    pub(crate) fn is_sealed(&self, sha256: &str) -> bool {
        let mut start = [0; SEALED_FILE.len()];
        File::open(self.path_of(sha256)).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == SEALED_FILE
    }

    pub(crate) fn file(&self, sha256: &str) -> Result<StoredFile> {
        let path = self.path_of(sha256);
        let problem = match std::fs::read(&path) {
            Ok(bytes) if sha256_hex(&bytes) == sha256 => return Ok(StoredFile::Plain(bytes)),
            Ok(bytes) if let Some(Ok(sealed)) = bytes.strip_prefix(SEALED_FILE).map(serde_json::from_slice) => {
                return Ok(StoredFile::Sealed(sealed));
            }
            Ok(_) => "is damaged".to_owned(),
            Err(cause) => format!("cannot be read ({cause})"),
        };
        crate::lock(&self.durable).remove(sha256);
        Err(StoreError(format!("{} {problem}; restore it from a backup, or run its node again", path.display())))
    }
}

fn is_older(file: &Metadata, time: SystemTime) -> bool {
    file.modified().is_ok_and(|modified| modified < time)
}
