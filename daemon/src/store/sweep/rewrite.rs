//! Removes runs, and carries out a sweep. All of this blocks, and only one of these may be under way at a time.

use std::collections::HashSet;
use std::time::SystemTime;

use super::survey::Survey;
use crate::model::{ContentId, RunId};
use crate::store::blobs::Blobs;
use crate::store::content::Recent;
use crate::store::error::Result;
use crate::store::log::{Found, Kind, new_record_of_json, scan};
use crate::store::records::Records;

/// Content that is stored again is written in steps of this size, so that no commit waits long behind it.
const MOVE_BYTES: usize = 1 << 20;

/// What a sweep has given back, or would.
#[derive(Default)]
pub(crate) struct Freed {
    /// Large contents and blobs.
    pub(crate) contents: u32,
    pub(crate) bytes: u64,
}

pub(crate) struct Sweeper<'a> {
    pub(in crate::store) records: &'a Records,
    pub(in crate::store) blobs: &'a Blobs,
}

impl Sweeper<'_> {
    /// The runs are gone when this returns, with the values that belong to them. Their space is freed by a sweep.
    pub(crate) fn remove_runs(&self, runs: &HashSet<RunId>) -> Result<()> {
        self.records.writer.write_here(vec![new_record_of_json(Kind::RunsRemoved, None, runs)?])
    }

    /// What a sweep would free if these runs were removed.
    pub(crate) fn try_sweep(&self, as_if_removed: &HashSet<RunId>, blobs_before: SystemTime) -> Result<Freed> {
        self.records.contents.begin_sweep();
        self.records.writer.flush()?;
        let segments = self.records.segments.numbers()?;
        let mut survey = self.survey(&segments, as_if_removed, blobs_before)?;
        self.records.contents.spare_leased(&mut survey.unnamed_contents);
        survey.follow_names_of_blobs(self.blobs, self.blobs.touched_since(blobs_before)?)?;
        let mut freed = freed_apart_from_records(&survey);
        self.records.segments.visit(&segments, |found| {
            if !survey.is_alive(found)? && !is_mark(found) {
                freed.bytes += found.bytes().len() as u64;
            }
            Ok(())
        })?;
        Ok(freed)
    }

    /// Only blobs that were last touched before a time are deleted, since a run writes one before the record that names it.
    pub(crate) fn sweep(&self, blobs_before: SystemTime) -> Result<Freed> {
        self.records.contents.begin_sweep();
        let sealed = self.seal()?;
        let mut survey = self.survey(&sealed, &HashSet::new(), blobs_before)?;
        self.records.contents.condemn(&mut survey.unnamed_contents);
        survey.follow_names_of_blobs(self.blobs, self.blobs.touched_since(blobs_before)?)?;
        let mut freed = freed_apart_from_records(&survey);

        let moved_bytes = self.move_off_dead_bases(&mut survey)?;
        let dropped_bytes = self.drop_dead_records(&sealed, &survey)?;
        freed.bytes += dropped_bytes.saturating_sub(moved_bytes);
        self.records.recount_spending_if_stale()?;
        self.records.index.save()?;
        self.records.contents.end_sweep();
        for name in survey.unnamed_blobs.keys() {
            self.blobs.remove_if_untouched(name, blobs_before)?;
        }
        Ok(freed)
    }

    /// Seals the open segment, and returns all that are sealed. The saved index is then past them.
    fn seal(&self) -> Result<Vec<u32>> {
        let open = self.records.writer.paused(|appender| {
            appender.seal()?;
            self.records.index.state().checkpoint.applied_until = appender.end();
            Ok(appender.end().segment())
        })?;
        self.records.index.save()?;
        let mut sealed = self.records.segments.numbers()?;
        sealed.retain(|&number| number < open);
        Ok(sealed)
    }

    fn survey(&self, segments: &[u32], as_if_removed: &HashSet<RunId>, blobs_before: SystemTime) -> Result<Survey> {
        Survey::of(&self.records.segments, segments, self.blobs.untouched_since(blobs_before)?, as_if_removed)
    }

    /// Returns how many bytes that has written. The old records are dead afterwards.
    fn move_off_dead_bases(&self, survey: &mut Survey) -> Result<u64> {
        let is_dead = |id: &ContentId| survey.unnamed_contents.contains(id);
        let mut to_move = Vec::new();
        for (id, content) in &survey.contents {
            if !is_dead(id) && content.bases.iter().any(is_dead) {
                to_move.push((content.address, *id));
            }
        }
        to_move.sort_by_key(|&(address, _)| address);

        let writer = &self.records.writer;
        let mut moved = Recent::default();
        let mut written = 0;
        for (_, id) in to_move {
            let record = match self.records.contents.store_again(id, &mut moved) {
                Ok(record) => record,
                Err(error) if error.is_damage() => continue,
                Err(error) => return Err(error),
            };
            written += record.len() as u64;
            writer.write_later(vec![record]);
            survey.contents.remove(&id);
            if writer.queued_bytes() > MOVE_BYTES {
                writer.flush()?;
            }
        }
        writer.flush()?;
        Ok(written)
    }

    /// Returns how many bytes it has dropped.
    fn drop_dead_records(&self, sealed: &[u32], survey: &Survey) -> Result<u64> {
        let segments = &self.records.segments;
        let mut dropped_bytes = 0;
        let mut buffer = Vec::new();
        for &number in sealed {
            segments.read_whole(number, &mut buffer)?;
            let mut alive = Vec::new();
            let mut dead = Vec::new();
            for found in scan(&buffer) {
                if survey.is_alive(found)? {
                    alive.push(found);
                } else if !is_mark(found) {
                    dead.push(found);
                }
            }
            // Marks alone are not worth a copy.
            if dead.is_empty() && !alive.is_empty() {
                continue;
            }
            segments.replace(number, &Vec::from_iter(alive.iter().map(|found| found.bytes())).concat())?;
            if !alive.iter().any(|found| matches!(found, Found::Damage(_))) {
                self.records.index.state().checkpoint.damaged_segments.retain(|&damaged| damaged != number);
            }
            for found in dead {
                dropped_bytes += found.bytes().len() as u64;
                if let Found::Record(record) = found {
                    self.records.index.forget(record)?;
                }
            }
        }
        Ok(dropped_bytes)
    }
}

fn freed_apart_from_records(survey: &Survey) -> Freed {
    let contents = survey.unnamed_contents.len() + survey.unnamed_blobs.len();
    Freed { contents: contents as u32, bytes: survey.unnamed_blobs.values().sum() }
}

fn is_mark(found: Found) -> bool {
    matches!(found, Found::Record(record) if record.kind == Kind::Mark)
}
