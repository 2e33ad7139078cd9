//! The files that a worker has loaded, or that a hash was made from. Once one changes, that worker or hash is out of
//! date.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A file system's clock may lag this far behind ours.
const CLOCK_TICK: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct Sources {
    /// A file that is not there has no stamp.
    stamps: HashMap<PathBuf, Option<Stamp>>,
    /// Whether a file changed while it was being loaded, so that either version may be in use.
    is_doubtful: bool,
}

/// What tells one version of a file from another, without reading it.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed_at: SystemTime,
}

impl Sources {
    /// Adds files that have been read at some time since `since`.
    pub(crate) fn add(&mut self, paths: Vec<PathBuf>, since: SystemTime) {
        let time_of_reading = since - CLOCK_TICK..=SystemTime::now() + CLOCK_TICK;
        for path in paths {
            let stamp = *self.stamps.entry(path.clone()).or_insert_with(|| Stamp::of(&path));
            let changed_while_read = stamp.is_some_and(|stamp| time_of_reading.contains(&stamp.changed_at));
            // A folder does not count, since it changes when Python first caches bytecode in it.
            if changed_while_read && path.is_file() {
                self.is_doubtful = true;
            }
        }
    }

    /// This includes the files that are not there, and would be loaded if they were.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        self.stamps.keys().cloned().collect()
    }

    pub(crate) fn are_current(&self) -> bool {
        !self.is_doubtful && self.stamps.iter().all(|(path, stamp)| Stamp::of(path) == *stamp)
    }
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        let since_epoch = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
        Some(Self { inode: file.ino(), size: file.size(), changed_at: SystemTime::UNIX_EPOCH + since_epoch })
    }
}
