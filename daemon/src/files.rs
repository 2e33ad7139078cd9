//! Files that must survive a power cut.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::model::random_hex;

/// A file that is shorter than this holds no usable secret, and is written anew.
const SHORTEST_SECRET_BYTES: u64 = 16;

/// A random value that stays the same for the life of a home.
pub(crate) fn read_or_create_secret(path: &Path) -> io::Result<String> {
    let has_secret = path.metadata().is_ok_and(|file| file.len() >= SHORTEST_SECRET_BYTES);
    if !has_secret {
        write_durably(path, random_hex().as_bytes())?;
    }
    Ok(std::fs::read_to_string(path)?.trim().to_owned())
}

/// Replaces a file whole or not at all. Only its owner can read the new file.
pub(crate) fn write_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    sync_folder(folder)
}

/// Makes the names in a folder durable. Syncing a file does not do that for the file's name.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Syncs a long file as it is written. One large sync at its end would hold up every commit on the same disk.
pub(crate) struct SteadyWriter<'a> {
    file: &'a File,
    unsynced_bytes: usize,
}

impl<'a> SteadyWriter<'a> {
    const STEP_BYTES: usize = 2 << 20;

    pub(crate) fn new(file: &'a File) -> Self {
        Self { file, unsynced_bytes: 0 }
    }
}

impl Write for SteadyWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced_bytes >= Self::STEP_BYTES {
            self.file.sync_data()?;
            self.unsynced_bytes = 0;
        }
        let written = self.file.write(&bytes[..bytes.len().min(Self::STEP_BYTES)])?;
        self.unsynced_bytes += written;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
