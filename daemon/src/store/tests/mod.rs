//! The store, through its own interface and on a real disk.

mod content;
mod damage;
mod runs;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::records::{INDEX_FOLDER, SEGMENTS_FOLDER};
use super::{Commit, Lease, LogPosition, Result, Store};
use crate::model::{Change, Cost, Event, Note, Payload, RunId, RunInfo, RunSetup, RunState, RunStatus, Timestamp};
use crate::testing::{hidden, sealed};

/// A run, and what has been committed to it.
struct WrittenRun {
    info: RunInfo,
    state: RunState,
    log: Vec<Event>,
    prompts: Vec<(Payload, String)>,
}

impl WrittenRun {
    fn start(store: &Store, project: &str, started_at: i64) -> Self {
        let info = RunInfo::new(RunId::random(), hidden("w"), project.into(), Timestamp(started_at));
        let mut run = Self { state: RunState::new(info.id), info, log: Vec::new(), prompts: Vec::new() };
        let node = serde_json::from_str(r#"{"id": "a", "agent": "local://echo"}"#).unwrap();
        run.commit(store, Change::Planned(vec![node]));
        run
    }

    fn commit(&mut self, store: &Store, change: Change) -> LogPosition {
        let setup = RunSetup::new(Payload::Inline(sealed(&())), PathBuf::new());
        let setup = if self.log.is_empty() { Some(&setup) } else { None };
        let events = [Event(Timestamp::now(), change)];
        self.state.apply(events[0].clone());
        self.log.extend_from_slice(&events);
        let commit = Commit { info: &self.info, setup, events: &events, state: &self.state, shelf_change: None };
        store.commit_blocking(commit).unwrap()
    }

    fn note(&mut self, store: &Store, note: Note) -> LogPosition {
        self.commit(store, Change::Noted { node: 0.into(), note })
    }

    fn prompt(&mut self, store: &Store, text: &str) {
        let lease = store.contents().lease();
        let payload = keep(&lease, text);
        self.name_prompt(store, payload, text);
    }

    fn name_prompt(&mut self, store: &Store, payload: Payload, text: &str) {
        self.note(store, Note::Prompt(payload.clone()));
        self.prompts.push((payload, text.to_owned()));
    }

    fn spend(&mut self, store: &Store, dollars: f64) {
        self.note(store, Note::Cost(Cost { amount: Some(dollars), ..Cost::default() }));
    }

    fn end(&mut self, store: &Store) {
        self.commit(store, Change::StatusChanged { status: RunStatus::Completed, reason: None });
    }

    /// Reads all of the run, and panics if anything that can be read is not what was written.
    fn check(&self, store: &Store) -> Result<()> {
        let id = self.info.id;
        assert_eq!(store.info(id)?, self.info);
        assert_eq!(store.setup(id)?.snapshot, Payload::Inline(sealed(&())));
        assert_eq!(store.events(id, 0, LogPosition::MAX)?, (self.log.clone(), self.log.len() as u32));
        assert_eq!(store.progress(id)?.0.status, self.state.progress.status);
        for (payload, text) in &self.prompts {
            assert!(store.contents().shown(payload)?.text() == *text);
        }
        Ok(())
    }
}

fn keep(lease: &Lease, text: &str) -> Payload {
    lease.keep(sealed(text)).unwrap()
}

fn sweep(store: &Store) {
    store.sweeper().sweep(SystemTime::now()).unwrap();
}

/// Words that no other seed gives.
fn prose(seed: u64, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    String::from_iter((0..bytes).map(|at| if at % 7 == 6 { ' ' } else { random.lowercase() }))
}

fn segments_folder(home: &Path) -> PathBuf {
    home.join("store/data").join(SEGMENTS_FOLDER)
}

fn log_bytes(home: &Path) -> Vec<u8> {
    let mut paths: Vec<_> = std::fs::read_dir(segments_folder(home)).unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    Vec::from_iter(paths.iter().map(|path| std::fs::read(path).unwrap())).concat()
}

/// Whether a copy of a home has the index as it was last saved.
#[derive(Debug, Clone, Copy, PartialEq)]
enum CopiedIndex {
    Kept,
    Deleted,
}

/// A home as a kill would leave it now.
fn copy_of(home: &Path, index: CopiedIndex) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    // The index comes first, since it must not be ahead of the log.
    let entries = walkdir::WalkDir::new(home).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| index == CopiedIndex::Kept || entry.file_name() != INDEX_FOLDER) {
        let entry = entry.unwrap();
        let destination = copy.path().join(entry.path().strip_prefix(home).unwrap());
        if entry.file_type().is_dir() {
            std::fs::create_dir_all(destination).unwrap();
        } else {
            std::fs::copy(entry.path(), destination).unwrap();
        }
    }
    copy
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join("store")).unwrap();
    std::fs::write(home.path().join("store/format"), "3\n").unwrap();
    assert!(Store::open(home.path()).err().unwrap().to_string().contains("it has format 3"));
    assert_eq!(std::fs::read_dir(home.path().join("store")).unwrap().count(), 1);
}

#[test]
fn a_store_that_has_lost_its_records_is_not_taken_for_a_new_one() {
    let home = tempfile::tempdir().unwrap();
    drop(Store::open(home.path()).unwrap());
    std::fs::remove_dir_all(segments_folder(home.path())).unwrap();
    assert!(Store::open(home.path()).err().unwrap().to_string().contains("is gone"));
}
