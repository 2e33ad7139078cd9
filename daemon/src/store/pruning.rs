//! Dropping records and blobs, such that a crash at any point loses nothing that was to stay.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use super::{Result, Shelf, Store, keys};
use crate::model::RunId;

impl Store {
    /// Rewrites the store without these runs, and without the cache entries that `is_stale` picks. This blocks.
    pub(crate) fn compact(&self, runs: &HashSet<RunId>, is_stale: impl Fn(&[u8]) -> bool) -> Result<()> {
        let groups_of = |run: &RunId| Shelf::GROUPED_BY_RUN.map(|shelf| keys::on_shelf(shelf, &run.to_string()));
        let dropped_groups: HashSet<_> = runs.iter().flat_map(groups_of).collect();
        let keep = |key: &[u8], value: &[u8]| {
            if key.starts_with(&keys::shelf(Shelf::Cache)) {
                return !is_stale(value);
            }
            if Shelf::GROUPED_BY_RUN.iter().any(|&shelf| key.starts_with(&keys::shelf(shelf))) {
                return !dropped_groups.contains(keys::group_of(key));
            }
            keys::owner(key, value).is_none_or(|run| !runs.contains(&run))
        };
        self.writer.paused(|| {
            let next = self.generation().copy(keep)?.made_current();
            // Which of the two is in use is now unknown, so neither may be written to.
            let next = next.inspect_err(|error| self.writer.give_up(error))?;
            std::mem::replace(&mut *crate::lock(&self.generation), Arc::new(next)).retire();
            Ok(())
        })
    }

    pub(crate) fn record_bytes(&self) -> Result<u64> {
        Ok(self.generation().db.size_on_disk()?)
    }

    /// The blobs, with their sizes, that nothing has touched since `before`, and that nothing names but these runs.
    pub(crate) fn unused_blobs(&self, but: &HashSet<RunId>, before: SystemTime) -> Result<Vec<(String, u64)>> {
        let mut unused = self.blobs.untouched_since(before)?;
        let mut newly_used = Vec::new();
        // A hash anywhere in a record counts, so that no new kind of record can be overlooked.
        let mut mark = |text: &[u8], found: &mut Vec<String>| {
            let hashes = text.split(|byte| !byte.is_ascii_hexdigit()).filter(|word| word.len() == 64);
            found.extend(hashes.filter_map(|hash| Some(unused.remove_entry(str::from_utf8(hash).ok()?)?.0)));
        };
        let (generation, mut text) = (self.generation(), Vec::new());
        for entry in generation.db.iter() {
            let (key, value) = entry?;
            if keys::owner(&key, &value).is_none_or(|run| !but.contains(&run)) {
                // A hash may span two pieces.
                text.drain(..text.len().saturating_sub(if keys::is_later_piece(&key) { 65 } else { 0 }));
                text.extend_from_slice(&value);
                mark(&text, &mut newly_used);
            }
        }
        newly_used.extend(self.blobs.touched_since(before)?);
        while let Some(sha256) = newly_used.pop() {
            mark(&std::fs::read(self.blobs.path_of(&sha256))?, &mut newly_used);
        }
        Ok(unused.into_iter().collect())
    }
}
