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

/// A path, and the very file that was there. The daemon keeps that file open, so no other can get its inode number.
pub(crate) struct OwnFile {
    path: PathBuf,
    identity: FileIdentity,
    _open: Option<File>,
}

#[derive(PartialEq, Eq)]
struct FileIdentity {
    device: u64,
    inode: u64,
}

impl OwnFile {
    pub(crate) fn open(path: PathBuf) -> io::Result<Self> {
        let file = File::open(&path)?;
        Ok(Self { identity: FileIdentity::of(&file.metadata()?), path, _open: Some(file) })
    }

    /// Notes which socket is at a path. Its listener keeps it open.
    pub(crate) fn bound(path: PathBuf) -> io::Result<Self> {
        Ok(Self { identity: FileIdentity::of(&path.metadata()?), path, _open: None })
    }

    pub(crate) fn is_gone(&self) -> bool {
        match self.path.metadata() {
            Ok(found) => FileIdentity::of(&found) != self.identity,
            // Any other error, such as one of a network disk, may be temporary.
            Err(cause) => matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        }
    }
}

impl FileIdentity {
    fn of(file: &Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino() }
    }
}

/// Completes when one of the files is gone.
pub(crate) async fn until_one_is_gone(files: &[&OwnFile]) {
    while !files.iter().any(|file| file.is_gone()) {
        tokio::time::sleep(INTERVAL).await;
    }
}
