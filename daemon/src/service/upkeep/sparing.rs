//! Which of the old runs must stay: the live ones, the baselines, and all that a run which stays refers to. This blocks.

use std::collections::{HashMap, HashSet};

use binex_proto::Result;

use crate::model::{RunId, RunInfo};
use crate::runtime::RunReader;
use crate::store::{LogPosition, Shelf};

pub(super) struct Sparing<'a> {
    reader: &'a RunReader,
    unneeded: HashSet<RunId>,
    /// How long the log of each run was when its needs were read.
    read_until: HashMap<RunId, LogPosition>,
}

impl<'a> Sparing<'a> {
    pub(super) fn new(reader: &'a RunReader, old: HashSet<RunId>) -> Self {
        Self { reader, unneeded: old, read_until: HashMap::new() }
    }

    pub(super) fn into_unneeded(self) -> HashSet<RunId> {
        self.unneeded
    }

    /// Spares what is needed now, by a run of any project.
    pub(super) fn look(&mut self) -> Result<()> {
        let store = self.reader.store();
        self.unneeded.retain(|&run| !self.reader.is_live(run));
        for baseline in store.all::<RunId>(Shelf::Baselines)? {
            self.unneeded.remove(&baseline);
        }
        let mut to_read = Vec::new();
        for run in store.runs(|_, _| true) {
            if !self.unneeded.contains(&run.id) && self.read_until.get(&run.id) != Some(&run.end) {
                to_read.push(run.id);
            }
        }
        while !self.unneeded.is_empty()
            && let Some(id) = to_read.pop()
        {
            for needed in self.needs_of(id)? {
                if self.unneeded.remove(&needed) {
                    to_read.push(needed);
                }
            }
        }
        Ok(())
    }

    /// Of a damaged run, only its place among nested runs is known.
    fn needs_of(&mut self, id: RunId) -> Result<Vec<RunId>> {
        let store = self.reader.store();
        let Some(run) = store.listed(id) else { return Ok(Vec::new()) };
        self.read_until.insert(id, run.end);
        let mut needed = Vec::from_iter(run.parent);
        needed.extend(store.children_of(id).iter().map(|child| child.id));
        match store.info(id).and_then(|info| Ok((info, store.state(id, run.end)?))) {
            Ok((info, (state, _))) => needed.extend(runs_that_it_follows(&info).chain(state.related_runs())),
            Err(error) if error.is_damage() => {}
            Err(error) => return Err(error.into()),
        }
        Ok(needed)
    }
}

/// The run that it replays, and the one that it resumes.
pub(super) fn runs_that_it_follows(info: &RunInfo) -> impl Iterator<Item = RunId> + use<> {
    info.forked_from.as_ref().map(|(run, _)| *run).into_iter().chain(info.resumed_from)
}
