//! Notices that the daemon's files are no longer at their paths.
//!
//! A daemon whose home has been deleted, moved or replaced cannot be reached or stopped by any client, and would
//! carry on with its schedules for ever. It would also write into whatever home is made at that path next.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(500);

/// A path, and the very file that was there. The daemon keeps that file open, so no other can get its number.
pub(crate) struct OwnFile {
    path: PathBuf,
    identity: (u64, u64),
    _open: Option<File>,
}

impl OwnFile {
    pub(crate) fn open(path: PathBuf) -> io::Result<Self> {
        let file = File::open(&path)?;
        Ok(Self { identity: identity_of(&file.metadata()?), path, _open: Some(file) })
    }

    /// For a socket, which its listener keeps open.
    pub(crate) fn bound(path: PathBuf) -> io::Result<Self> {
        Ok(Self { identity: identity_of(&path.metadata()?), path, _open: None })
    }

    pub(crate) fn is_gone(&self) -> bool {
        match self.path.metadata() {
            Ok(found) => identity_of(&found) != self.identity,
            // Other errors, as of a network disk, may pass.
            Err(cause) => matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        }
    }
}

fn identity_of(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

/// Completes when one of the files is gone.
pub(crate) async fn until_one_is_gone(files: &[&OwnFile]) {
    while !files.iter().any(|file| file.is_gone()) {
        tokio::time::sleep(INTERVAL).await;
    }
}
