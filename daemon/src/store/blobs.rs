//! Large content, stored once under its SHA-256.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Mutex;

use super::{Result, StoreError, sync_folder, write_durably};
use crate::model::{Json, Payload, sha256_hex};

/// Content up to this size stays in the run's log, which saves two syncs.
const MAX_INLINE: usize = 8 << 10;
const MAX_REMEMBERED: usize = 4096;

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
    pub(crate) fn is_small(json: &Json) -> bool {
        json.raw().len() <= MAX_INLINE
    }

    /// Returns once the content is safe to name in a commit.
    pub(crate) fn keep(&self, json: Json) -> Result<Payload> {
        if Self::is_small(&json) {
            return Ok(Payload::Inline(json));
        }
        Ok(Payload::Blob { sha256: self.put(json.raw().as_bytes())?, size: json.raw().len() as u64 })
    }

    pub(crate) fn fetch(&self, payload: &Payload) -> Result<Json> {
        match payload {
            Payload::Inline(json) => Ok(json.clone()),
            Payload::Blob { sha256, .. } => Ok(Json::parse(String::from_utf8(self.get(sha256)?)?)?),
        }
    }

    /// Makes durable the bytes that a worker has put in the folder.
    pub(crate) fn adopt(&self, sha256: &str) -> Result<()> {
        self.get(sha256)?;
        std::fs::File::open(self.path_of(sha256))?.sync_all()?;
        Ok(sync_folder(&self.folder)?)
    }

    pub(crate) fn path_of(&self, sha256: &str) -> PathBuf {
        self.folder.join(sha256)
    }

    pub(crate) fn put(&self, bytes: &[u8]) -> Result<String> {
        let sha256 = sha256_hex(bytes);
        let path = self.path_of(&sha256);
        if crate::lock(&self.durable).contains(&sha256) && path.exists() {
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

    pub(crate) fn get(&self, sha256: &str) -> Result<Vec<u8>> {
        let path = self.path_of(sha256);
        let problem = match std::fs::read(&path) {
            Ok(bytes) if sha256_hex(&bytes) == sha256 => return Ok(bytes),
            Ok(_) => "is damaged".to_owned(),
            Err(cause) => format!("cannot be read ({cause})"),
        };
        crate::lock(&self.durable).remove(sha256);
        Err(StoreError(format!("{} {problem}; restore it from a backup, or run its node again", path.display())))
    }
}
