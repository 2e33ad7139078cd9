//! Small files that must survive a power cut.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::model::random_hex;

/// A random value that stays the same for the life of a home.
pub(crate) fn read_or_create_secret(path: &Path) -> io::Result<String> {
    if path.metadata().map_or(true, |file| file.len() < 16) {
        write_durably(path, random_hex().as_bytes())?;
    }
    Ok(std::fs::read_to_string(path)?.trim().to_owned())
}

/// Replaces a file whole or not at all, readable by its owner only.
pub(crate) fn write_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    sync_folder(folder)
}

pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
