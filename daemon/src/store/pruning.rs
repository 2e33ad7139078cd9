//! Drops records and finds unused blobs, such that a crash at any point loses nothing that was to stay.
//!
//! Records are dropped by switching to a generation without them. Unused blobs are found by marking: every blob that is
//! old enough starts as unused, and is marked as used when its hash turns up in a record that stays, or in a used blob.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use super::blobs::HASH_CHARS;
use super::error::Result;
use super::handle::Store;
use super::keys::{self, Shelf};
use crate::model::RunId;

/// How much of a piece is scanned again with the next one: a whole hash, and the byte before it.
const OVERLAP_BYTES: usize = HASH_CHARS + 1;

impl Store {
    /// Rewrites the store without these runs, and without the cache entries that `is_stale` picks. This blocks.
    pub(crate) fn compact(&self, runs: &HashSet<RunId>, is_stale: impl Fn(&[u8]) -> bool) -> Result<()> {
        let dropped = DroppedRuns::new(runs);
        self.rewrite(|key, value| {
            if keys::is_on_shelf(key, Shelf::Cache) { !is_stale(value) } else { !dropped.includes(key, value) }
        })
    }

    /// Switches to a new generation that has the entries whose key and value `should_keep` accepts.
    fn rewrite(&self, should_keep: impl Fn(&[u8], &[u8]) -> bool) -> Result<()> {
        let retired = self.writer.paused(|| {
            let copy = self.generation().copy(should_keep)?;
            let next = match copy.make_current() {
                Ok(next) => next,
                Err(error) => {
                    // Which of the two generations is in use is unknown, so neither may be written to.
                    self.writer.fail_with(&error);
                    return Err(error);
                }
            };
            let mut current = crate::lock(&self.generation);
            current.retire();
            Ok(std::mem::replace(&mut *current, Arc::new(next)))
        })?;
        // Closing a generation and removing its folder is slow, so it is done while no read or write waits for a lock.
        drop(retired);
        Ok(())
    }

    pub(crate) fn record_bytes(&self) -> Result<u64> {
        Ok(self.generation().db.size_on_disk()?)
    }

    /// The names and sizes of the blobs that were last touched `before` a time, and that nothing names except the
    /// `ignored_runs`.
    pub(crate) fn unused_blobs(&self, ignored_runs: &HashSet<RunId>, before: SystemTime) -> Result<Vec<(String, u64)>> {
        let mut marking = Marking { unused: self.blobs().untouched_since(before)?, to_scan: Vec::new() };
        let generation = self.generation();
        let mut text = Vec::new();
        for entry in generation.db.iter() {
            let (key, value) = entry?;
            if belongs_to_any(&key, &value, ignored_runs) {
                continue;
            }
            if keys::is_later_piece(&key) {
                // A hash may span two pieces.
                text.drain(..text.len().saturating_sub(OVERLAP_BYTES));
            } else {
                text.clear();
            }
            text.extend_from_slice(&value);
            marking.mark_named_in(&text);
        }
        marking.to_scan.extend(self.blobs().touched_since(before)?);
        while let Some(sha256) = marking.to_scan.pop() {
            marking.mark_named_in(&std::fs::read(self.blobs().path_of(&sha256))?);
        }
        Ok(marking.unused.into_iter().collect())
    }
}

/// The runs that a compaction drops.
struct DroppedRuns<'a> {
    runs: &'a HashSet<RunId>,
    /// The key prefixes of their groups on the shelves.
    groups: HashSet<Vec<u8>>,
}

impl<'a> DroppedRuns<'a> {
    fn new(runs: &'a HashSet<RunId>) -> Self {
        let mut groups = HashSet::new();
        for run in runs {
            for shelf in Shelf::GROUPED_BY_RUN {
                groups.insert(keys::on_shelf(shelf, &run.to_string()));
            }
        }
        Self { runs, groups }
    }

    /// Whether an entry is dropped with one of the runs.
    fn includes(&self, key: &[u8], value: &[u8]) -> bool {
        if Shelf::GROUPED_BY_RUN.iter().any(|&shelf| keys::is_on_shelf(key, shelf)) {
            self.groups.contains(keys::group_of(key))
        } else {
            belongs_to_any(key, value, self.runs)
        }
    }
}

fn belongs_to_any(key: &[u8], value: &[u8], runs: &HashSet<RunId>) -> bool {
    keys::owner(key, value).is_some_and(|run| runs.contains(&run))
}

/// The state of a search for unused blobs.
struct Marking {
    /// The blobs that nothing has named so far, with their sizes.
    unused: HashMap<String, u64>,
    /// The used blobs that have yet to be scanned for the names of others.
    to_scan: Vec<String>,
}

impl Marking {
    /// A hash anywhere in the text counts, so that no new kind of record can be overlooked.
    fn mark_named_in(&mut self, text: &[u8]) {
        for word in text.split(|byte| !byte.is_ascii_hexdigit()) {
            if word.len() == HASH_CHARS
                && let Ok(hash) = str::from_utf8(word)
                && let Some((name, _)) = self.unused.remove_entry(hash)
            {
                self.to_scan.push(name);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_do_not_wait_while_the_old_generation_is_removed() {
        const FILES: usize = 2000;
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).unwrap();
        // These files make the removal last long enough to be seen.
        let ballast = store.generation().folder.join("ballast");
        std::fs::create_dir(&ballast).unwrap();
        for number in 0..FILES {
            std::fs::write(ballast.join(number.to_string()), "").unwrap();
        }
        std::thread::scope(|scope| {
            let compaction = scope.spawn(|| store.compact(&HashSet::new(), |_| false).unwrap());
            let is_whole = || std::fs::read_dir(&ballast).is_ok_and(|files| files.count() == FILES);
            while is_whole() && !compaction.is_finished() {
                std::thread::yield_now();
            }
            assert!(store.generation.try_lock().is_ok());
        });
        assert!(!ballast.exists());
    }
}
