//! A generation is one whole copy of the records, in a folder of its own.
//!
//! A migration or a restore makes a new one. The file `current` names the one in use, and is replaced only once the new one
//! is whole and synced. So a crash leaves the old one in use or the new one, and the next start removes the other.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::error::{Result, StoreError};
use crate::files::{sync_folder, write_durably};
use crate::model::random_hex;

/// The name of the first generation's folder, and the start of every later one's.
const FOLDER_PREFIX: &str = "data";
const POINTER_FILE: &str = "current";
/// The file in a generation with the secret that keys `Store::fingerprint`.
pub(super) const FINGERPRINT_KEY_FILE: &str = "key";

/// The folder of the generation in use, which in a new store is empty.
pub(super) fn current(store: &Path) -> Result<PathBuf> {
    let pointer = match std::fs::read_to_string(store.join(POINTER_FILE)) {
        Ok(pointer) => pointer,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return adopt_or_create(store),
        Err(cause) => return Err(cause.into()),
    };
    let folder = store.join(pointer.trim());
    if pointer.trim().is_empty() || !folder.is_dir() {
        return Err(StoreError::MissingGeneration { name: pointer.trim().to_owned() });
    }
    Ok(folder)
}

/// A store without its pointer is new, or else has lost it.
fn adopt_or_create(store: &Path) -> Result<PathBuf> {
    let first = store.join(FOLDER_PREFIX);
    let folder = match all(store)?.as_slice() {
        [] => first,
        [only] => only.clone(),
        _ => return Err(StoreError::MissingPointer { path: store.join(POINTER_FILE) }),
    };
    std::fs::create_dir_all(&folder)?;
    make_current(&folder)?;
    Ok(folder)
}

/// The path for a new generation. Nothing is created yet.
pub(super) fn new_folder(store: &Path) -> PathBuf {
    store.join(format!("{FOLDER_PREFIX}-{}", &random_hex()[..12]))
}

/// Syncs a generation, and then names it as the one in use.
pub(super) fn make_current(folder: &Path) -> Result<()> {
    sync_tree(folder)?;
    let store = folder.with_file_name("");
    sync_folder(&store)?;
    Ok(write_durably(&store.join(POINTER_FILE), folder.file_name().unwrap_or_default().as_encoded_bytes())?)
}

pub(super) fn remove_all_but(current: &Path) -> Result<()> {
    for folder in all(&current.with_file_name(""))? {
        if folder != current {
            std::fs::remove_dir_all(folder)?;
        }
    }
    Ok(())
}

fn all(store: &Path) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for entry in std::fs::read_dir(store)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX) {
            folders.push(entry.path());
        }
    }
    Ok(folders)
}

/// Syncs a file, or a folder and all that is in it.
pub(super) fn sync_tree(root: &Path) -> Result<()> {
    for entry in WalkDir::new(root) {
        let entry = entry.map_err(io::Error::from)?;
        if !entry.path_is_symlink() {
            File::open(entry.path())?.sync_all()?;
        }
    }
    Ok(())
}
