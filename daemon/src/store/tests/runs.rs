//! Any mix of commits, values, removals, sweeps and crashes, held to a model in memory.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use regex::bytes::Regex;

use super::*;
use crate::store::{Shelf, Sought};
use crate::testing::seeded;

#[derive(Debug, Clone)]
enum Step {
    Start {
        project: String,
        at: i64,
    },
    /// A text made of these passages, each of which other texts may have too.
    Prompt {
        run: usize,
        passages: Vec<u64>,
    },
    Spend {
        run: usize,
    },
    End {
        run: usize,
    },
    Put {
        name: String,
        run: Option<usize>,
    },
    Unput {
        name: String,
    },
    Remove {
        run: usize,
    },
    Sweep,
    SaveIndex,
    Crash(CopiedIndex),
}

fn any_step() -> impl Strategy<Value = Step> {
    let run = || 0..100_usize;
    prop_oneof![
        4 => ("[ab]", 0..100_i64).prop_map(|(project, at)| Step::Start { project, at }),
        10 => (run(), vec(0..8_u64, 1..5)).prop_map(|(run, passages)| Step::Prompt { run, passages }),
        3 => run().prop_map(|run| Step::Spend { run }),
        2 => run().prop_map(|run| Step::End { run }),
        3 => ("[xyz]", proptest::option::of(run())).prop_map(|(name, run)| Step::Put { name, run }),
        1 => "[xyz]".prop_map(|name| Step::Unput { name }),
        3 => run().prop_map(|run| Step::Remove { run }),
        2 => Just(Step::Sweep),
        1 => Just(Step::SaveIndex),
        1 => Just(Step::Crash(CopiedIndex::Kept)),
        1 => Just(Step::Crash(CopiedIndex::Deleted)),
    ]
}

fn passage(seed: u64) -> String {
    prose(seed, 700 << (seed % 5))
}

/// The store comes before its home, so that it is dropped first.
struct Model {
    store: Store,
    home: tempfile::TempDir,
    runs: Vec<WrittenRun>,
    /// Each value is the number of the step that put it.
    values: BTreeMap<String, (usize, Option<RunId>)>,
}

impl Model {
    fn take(&mut self, number: usize, step: Step) {
        let Self { store, runs, values, .. } = self;
        if runs.is_empty() {
            runs.push(WrittenRun::start(store, "a", 50));
        }
        let count = runs.len();
        match step {
            Step::Start { project, at } => runs.push(WrittenRun::start(store, &project, at)),
            Step::Prompt { run, passages } => {
                runs[run % count].prompt(store, &String::from_iter(passages.into_iter().map(passage)));
            }
            Step::Spend { run } => runs[run % count].spend(store, 0.25),
            Step::End { run } => runs[run % count].end(store),
            Step::Put { name, run } => {
                let owner = run.map(|run| runs[run % count].info.id);
                let change = match owner {
                    Some(run) => Shelf::Cache.put_for(run, &name, &number),
                    None => Shelf::Cache.put(&name, &number),
                };
                store.records.writer.write_here(vec![change.unwrap().0]).unwrap();
                values.insert(name, (number, owner));
            }
            Step::Unput { name } => {
                store.records.writer.write_here(vec![Shelf::Cache.remove(&name).unwrap().0]).unwrap();
                values.remove(&name);
            }
            Step::Remove { run } => {
                let id = runs.remove(run % count).info.id;
                store.sweeper().remove_runs(&[id].into()).unwrap();
                values.retain(|_, (_, owner)| *owner != Some(id));
            }
            Step::Sweep => sweep(store),
            Step::SaveIndex => store.save_index().unwrap(),
            Step::Crash(index) => self.crash(index),
        }
    }

    fn crash(&mut self, index: CopiedIndex) {
        let copy = copy_of(self.home.path(), index);
        self.store = Store::open(copy.path()).unwrap();
        self.home = copy;
    }

    fn check(&self) {
        let store = &self.store;
        for run in &self.runs {
            run.check(store).unwrap();
        }
        // The lists have the newest run first, whatever the clock said.
        for project in [None, Some(Path::new("a"))] {
            for status in [RunStatus::Running, RunStatus::Completed] {
                let fits = |run: &&WrittenRun| {
                    project.is_none_or(|root| run.info.project == root) && run.state.progress.status == status
                };
                let listed = store.runs(|series, its_status| series.is_in(project) && its_status == status);
                assert!(listed.map(|run| run.id).eq(self.runs.iter().rev().filter(fits).map(|run| run.info.id)));
            }
        }
        for name in ["x", "y", "z"] {
            assert_eq!(store.find(Shelf::Cache, name).unwrap(), self.values.get(name).map(|(value, _)| *value));
        }
        assert_eq!(store.all::<usize>(Shelf::Cache).unwrap().len(), self.values.len());
    }

    /// Each text spans the joint of two passages, or lies within one.
    fn check_search(&self) {
        for (one, other) in [(0, 1), (1, 0), (2, 2), (3, 4), (4, 3), (7, 2)] {
            let joined = passage(one) + &passage(other);
            for start in [passage(one).len() - 30, 50, 120] {
                let text = &joined[start..][..Store::LONGEST_PART];
                let holders = self.runs.iter().filter(|run| run.prompts.iter().any(|(_, it)| it.contains(text)));
                let holders: HashSet<_> = holders.map(|run| run.info.id).collect();
                let found = self.store.runs_that_may_hold(&Text(Regex::new(text).unwrap())).unwrap();
                assert!(found.is_superset(&holders), "{one} {other} {start}");
            }
        }
    }
}

struct Text(Regex);

impl Sought for Text {
    fn stored_part(&self) -> &Regex {
        &self.0
    }

    fn is_in_event(&self, _: &Event) -> bool {
        true
    }

    fn is_in_setup(&self, _: &RunSetup) -> bool {
        false
    }
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn all_that_was_stored_and_not_removed_is_there_and_nothing_else(steps in vec(any_step(), 1..80)) {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).unwrap();
        let mut model = Model { store, home, runs: Vec::new(), values: BTreeMap::new() };
        for (number, step) in steps.into_iter().enumerate() {
            let is_upheaval = matches!(step, Step::Sweep | Step::Crash(_));
            model.take(number, step);
            if is_upheaval {
                model.check();
            }
        }
        model.check_search();
        sweep(&model.store);
        for index in [CopiedIndex::Kept, CopiedIndex::Deleted] {
            model.crash(index);
            model.check();
            let summed: f64 = model.store.spending_since(jiff::civil::Date::ZERO).unwrap().iter().map(|(_, it)| it.spend.known).sum();
            prop_assert_eq!(summed, model.runs.iter().map(|run| run.state.progress.spend.known).sum::<f64>());
        }
        model.check_search();
        // What only removed runs had is gone from the disk.
        let on_disk = String::from_utf8_lossy(&log_bytes(model.home.path())).into_owned();
        for middle in (0..8).map(|seed| passage(seed)[300..340].to_owned()) {
            let is_kept = model.runs.iter().flat_map(|run| &run.prompts).any(|(_, text)| text.contains(&middle));
            prop_assert_eq!(on_disk.contains(&middle), is_kept);
        }
    }
}

#[test]
fn a_text_in_one_run_makes_no_candidates_of_those_that_share_the_rest() {
    let home = tempfile::tempdir().unwrap();
    let store = Store::open(home.path()).unwrap();
    let mut runs = Vec::new();
    for number in 0..5 {
        let mut run = WrittenRun::start(&store, "a", 0);
        run.prompt(&store, &format!("ticket {number}. {} {}", prose(number, 200), prose(99, 10_000)));
        runs.push(run.info.id);
    }
    assert_eq!(store.runs_that_may_hold(&Text(Regex::new("ticket 0").unwrap())).unwrap(), [runs[0]].into());
}

#[test]
fn a_log_is_read_between_any_two_positions() {
    let home = tempfile::tempdir().unwrap();
    let store = Store::open(home.path()).unwrap();
    let mut run = WrittenRun::start(&store, "a", 0);
    for line in ["one", "two", "three"] {
        run.note(&store, Note::Log(hidden(line)));
    }
    for from in 0..=4 {
        for to in from..=4 {
            let expected = run.log[from as usize..to as usize].to_vec();
            assert_eq!(store.events(run.info.id, from, to).unwrap(), (expected, to));
        }
    }
}
