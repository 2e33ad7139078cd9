//! The files that a worker has loaded. Once one changes, the worker is out of date.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A file system's clock may lag this far behind ours.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// A file's inode, size and time of change; `None` for one that is not there.
type Stamp = Option<(u64, u64, SystemTime)>;

#[derive(Default)]
pub(crate) struct Sources {
    stamps: HashMap<PathBuf, Stamp>,
    /// Whether a file changed while it was being loaded, so that either version may be in use.
    is_doubtful: bool,
}

impl Sources {
    /// Adds files that the worker has read at some time since `since`.
    pub(crate) fn add(&mut self, paths: Vec<PathBuf>, since: SystemTime) {
        let recent = since - CLOCK_TICK..=SystemTime::now() + CLOCK_TICK;
        for path in paths {
            let stamp = *self.stamps.entry(path.clone()).or_insert_with_key(|path| stamp_of(path));
            // A folder changes when Python first caches bytecode in it.
            self.is_doubtful |= stamp.is_some_and(|(.., changed)| recent.contains(&changed)) && path.is_file();
        }
    }

    /// With those that are not there, and would be loaded if they were.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        self.stamps.keys().cloned().collect()
    }

    pub(crate) fn are_current(&self) -> bool {
        !self.is_doubtful && self.stamps.iter().all(|(path, stamp)| stamp_of(path) == *stamp)
    }
}

fn stamp_of(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    Some((file.ino(), file.size(), SystemTime::UNIX_EPOCH + changed))
}
