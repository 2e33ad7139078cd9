//! Reads the sealed segments twice: first for what has been removed or replaced, and then for what the rest names.

use std::collections::{HashMap, HashSet};

use super::names::{contents_named_in, hashes_in};
use crate::model::{ContentId, Progress, RunId};
use crate::store::blobs::Blobs;
use crate::store::error::Result;
use crate::store::log::{Address, ContentHead, Damage, Found, Kind, Record, Segments, ValueHead, split_body};

#[derive(Default)]
pub(in crate::store) struct Survey {
    runs: HashMap<RunId, SurveyedRun>,
    removed_runs: HashSet<RunId>,
    /// The record that holds each key's value.
    values: HashMap<Vec<u8>, Address>,
    pub(super) contents: HashMap<ContentId, SurveyedContent>,
    /// The contents that no living record names.
    pub(super) unnamed_contents: HashSet<ContentId>,
    /// The blobs that may be deleted and that no living record names, with their sizes.
    pub(in crate::store) unnamed_blobs: HashMap<String, u64>,
    /// The blobs that were found to be named, and have yet to be read for the names of others.
    named_blobs: Vec<String>,
}

struct SurveyedRun {
    first_record: Address,
    has_ended: bool,
}

pub(super) struct SurveyedContent {
    pub(super) address: Address,
    pub(super) bases: Vec<ContentId>,
    /// The blobs that its own bytes name, among those that may be deleted.
    blobs: Vec<String>,
}

impl Survey {
    /// `old_blobs` are those that may be deleted. The runs in `as_if_removed` are taken for dead.
    pub(in crate::store) fn of(
        segments: &Segments,
        sealed: &[u32],
        old_blobs: HashMap<String, u64>,
        as_if_removed: &HashSet<RunId>,
    ) -> Result<Self> {
        let mut survey = Self { unnamed_blobs: old_blobs, ..Self::default() };
        segments
            .visit(sealed, |found| if let Found::Record(record) = found { survey.take_in(record) } else { Ok(()) })?;
        for &run in as_if_removed {
            survey.remove_run(run);
        }
        survey.unnamed_contents = survey.contents.keys().copied().collect();
        segments.visit(sealed, |found| survey.follow_names(found))?;
        Ok(survey)
    }

    fn take_in(&mut self, record: Record) -> Result<()> {
        let address = record.address();
        if let Some(id) = record.owner()
            && record.kind.is_part_of_run()
        {
            let run = self.runs.entry(id).or_insert(SurveyedRun { first_record: address, has_ended: false });
            if record.kind == Kind::Progress {
                run.has_ended = serde_json::from_slice(record.body()).is_ok_and(|it: Progress| it.status.is_final());
            }
        } else if record.kind == Kind::RunsRemoved {
            for run in serde_json::from_slice::<Vec<RunId>>(record.body())? {
                self.remove_run(run);
            }
        } else if record.kind == Kind::Value {
            let (ValueHead { key }, value) = split_body(record)?;
            if value.is_empty() {
                self.values.remove(key);
            } else {
                self.values.insert(key.to_vec(), address);
            }
        } else if record.kind == Kind::Content {
            let (head, own) = split_body::<ContentHead>(record)?;
            if head.replaces || !self.contents.contains_key(&head.id) {
                let bases = head.copies.iter().map(|copy| copy.base).collect();
                self.contents.insert(head.id, SurveyedContent { address, bases, blobs: self.old_blobs_in(own) });
            }
        }
        Ok(())
    }

    fn remove_run(&mut self, run: RunId) {
        self.runs.remove(&run);
        self.removed_runs.insert(run);
    }

    fn follow_names(&mut self, found: Found) -> Result<()> {
        let names_count = match found {
            Found::Record(record) if record.kind == Kind::Content => false,
            Found::Record(record) if record.kind == Kind::Environment => {
                self.is_alive(found)? && self.run_of(record).is_some_and(|run| !run.has_ended)
            }
            Found::Record(_) | Found::Damage(_) => self.is_alive(found)?,
        };
        if names_count {
            for id in contents_named_in(found.bytes()) {
                self.unnamed_contents.remove(&id);
            }
            self.mark_blobs(self.old_blobs_in(found.bytes()));
        }
        Ok(())
    }

    fn old_blobs_in(&self, bytes: &[u8]) -> Vec<String> {
        if self.unnamed_blobs.is_empty() {
            return Vec::new();
        }
        hashes_in(bytes).filter(|hash| self.unnamed_blobs.contains_key(*hash)).map(String::from).collect()
    }

    fn mark_blobs(&mut self, names: Vec<String>) {
        for name in names {
            if self.unnamed_blobs.remove(&name).is_some() {
                self.named_blobs.push(name);
            }
        }
    }

    /// Marks the blobs that living content names, also in what it copies, and those that other blobs name.
    /// `young_blobs` stay in any case.
    pub(in crate::store) fn follow_names_of_blobs(&mut self, blobs: &Blobs, young_blobs: Vec<String>) -> Result<()> {
        let mut seen: HashSet<_> =
            self.contents.keys().filter(|id| !self.unnamed_contents.contains(id)).copied().collect();
        let mut to_visit = Vec::from_iter(seen.iter().copied());
        while let Some(id) = to_visit.pop() {
            let Some(content) = self.contents.get_mut(&id) else { continue };
            to_visit.extend(content.bases.iter().filter(|&&base| seen.insert(base)));
            let names = std::mem::take(&mut content.blobs);
            self.mark_blobs(names);
        }
        self.named_blobs.extend(young_blobs);
        while !self.unnamed_blobs.is_empty()
            && let Some(name) = self.named_blobs.pop()
        {
            self.mark_blobs(self.old_blobs_in(&std::fs::read(blobs.path_of(&name))?));
        }
        Ok(())
    }

    pub(super) fn is_alive(&self, found: Found) -> Result<bool> {
        let record = match found {
            Found::Record(record) => record,
            Found::Damage(damage) => return Ok(!self.is_of_removed_runs(damage)),
        };
        if record.owner().is_some() && self.run_of(record).is_none() {
            return Ok(false);
        }
        Ok(match record.kind {
            Kind::Info | Kind::Setup | Kind::Environment | Kind::Progress | Kind::Events | Kind::Spent => true,
            Kind::Value => {
                let (ValueHead { key }, _) = split_body(record)?;
                self.values.get(key) == Some(&record.address())
            }
            Kind::Content => {
                let (ContentHead { id, .. }, _) = split_body(record)?;
                let is_the_one = self.contents.get(&id).is_some_and(|content| content.address == record.address());
                is_the_one && !self.unnamed_contents.contains(&id)
            }
            Kind::RunsRemoved | Kind::Mark => false,
        })
    }

    fn run_of(&self, record: Record) -> Option<&SurveyedRun> {
        self.runs.get(&record.owner()?).filter(|run| run.first_record <= record.address())
    }

    /// Damage stays for as long as it may be a run's, so that a rebuild of the index finds that run damaged again.
    fn is_of_removed_runs(&self, damage: Damage) -> bool {
        if !damage.is_one_record() && self.runs.values().any(|run| !run.has_ended) {
            return false;
        }
        let owners = || damage.owners().into_iter().flatten();
        owners().any(|run| self.removed_runs.contains(&run)) && !owners().any(|run| self.runs.contains_key(&run))
    }
}
