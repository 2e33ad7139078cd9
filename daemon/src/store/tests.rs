//! The store, through its own interface and on a real disk.

use std::path::Path;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;

use super::batch::MAX_VALUE_BYTES;
use super::{Commit, LogPosition, Store};
use crate::model::{Change, Event, Payload, Progress, RunId, RunInfo, RunSetup, RunStatus, Timestamp};
use crate::testing::{hidden, sealed, seeded};

#[derive(Debug)]
struct PlannedRun {
    project: String,
    started_at: i64,
    ends: bool,
    /// For each commit, the sizes of its events.
    commits: Vec<Vec<usize>>,
}

fn any_run() -> impl Strategy<Value = PlannedRun> {
    ("[ab]", 0..100_i64, any::<bool>(), vec(vec(0..6000_usize, 1..3), 1..5))
        .prop_map(|(project, started_at, ends, commits)| PlannedRun { project, started_at, ends, commits })
}

/// A run, and what has been committed to it.
struct WrittenRun {
    info: RunInfo,
    setup: RunSetup,
    log: Vec<Event>,
    end: LogPosition,
    has_ended: bool,
}

impl WrittenRun {
    fn new(project: &str, started_at: i64) -> Self {
        let long_name = hidden(&"n".repeat(2 * MAX_VALUE_BYTES));
        Self {
            info: RunInfo::new(RunId::random(), long_name, project.into(), Timestamp(started_at)),
            setup: RunSetup::new(Payload::Inline(sealed(&())), project.into()),
            log: Vec::new(),
            end: 0,
            has_ended: false,
        }
    }

    fn commit(&mut self, store: &Store, events: &[Event], status: RunStatus) {
        let progress = &Progress { status, ..Progress::default() };
        let setup = if self.end == 0 { Some(&self.setup) } else { None };
        let commit = Commit { info: &self.info, setup, at: self.end, events, progress, shelf_change: None };
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        self.end = runtime.block_on(store.commit(commit)).unwrap();
        self.log.extend_from_slice(events);
        self.has_ended = status.is_final();
    }
}

/// Commits a run, and checks that each commit can be read at once.
fn write(store: &Store, planned: &PlannedRun) -> WrittenRun {
    let mut run = WrittenRun::new(&planned.project, planned.started_at);
    for sizes in &planned.commits {
        let warning = |&size: &usize| Event(Timestamp(1), Change::Warned(hidden(&"é".repeat(size))));
        let events: Vec<_> = sizes.iter().map(warning).collect();
        let start = run.end;
        run.commit(store, &events, RunStatus::Running);
        assert_eq!(store.events(run.info.id, start, run.end).unwrap(), (events, run.end));
    }
    if planned.ends {
        let status = RunStatus::Failed;
        run.commit(store, &[Event(Timestamp(2), Change::StatusChanged { status, reason: None })], status);
    }
    run
}

/// sled's own threads may hold its file lock for a moment after it is dropped.
fn reopen(home: &Path) -> Store {
    for _ in 0..500 {
        if let Ok(store) = Store::open(home) {
            return store;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("the store cannot be opened again")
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
fn large_content_is_stored_once_and_checked_when_read() {
    let home = tempfile::tempdir().unwrap();
    let store = Store::open(home.path()).unwrap();
    let content = sealed(&"x".repeat(100_000));
    let payload = store.blobs().keep(content.clone()).unwrap();
    assert_eq!(store.blobs().keep(content.clone()).unwrap(), payload);
    let files: Vec<_> =
        std::fs::read_dir(home.path().join("blobs")).unwrap().map(|file| file.unwrap().path()).collect();
    assert_eq!(files.len(), 1);

    std::fs::write(&files[0], "\"tampered\"").unwrap();
    assert!(store.blobs().fetch(&payload).unwrap_err().to_string().contains("is damaged"));
    store.blobs().keep(content.clone()).unwrap();
    assert_eq!(store.blobs().fetch(&payload).unwrap(), content);
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn what_was_committed_comes_back_in_order(runs in vec(any_run(), 1..6), compacts in any::<bool>()) {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).unwrap();
        let mut written = Vec::new();
        for run in &runs {
            written.push(write(&store, run));
        }
        prop_assert!(store.generation().db.iter().values().all(|value| value.unwrap().len() <= MAX_VALUE_BYTES));
        if compacts {
            let gone = written.remove(0).info.id;
            store.compact(&[gone].into(), |_| false).unwrap();
            prop_assert!(store.info(gone).is_err() && !store.unfinished_runs().unwrap().contains(&gone));
        }
        drop(store);

        let store = reopen(home.path());
        for WrittenRun { info, log, has_ended, .. } in &written {
            prop_assert_eq!(&store.info(info.id).unwrap(), info);
            prop_assert_eq!(&store.events(info.id, 0, u32::MAX).unwrap().0, log);
            prop_assert_eq!(store.progress(info.id).unwrap().status.is_final(), *has_ended);
            prop_assert_eq!(store.unfinished_runs().unwrap().contains(&info.id), !has_ended);
            let ids_with_its_prefix = RunId::range_of(&info.id.to_string()[..11]).unwrap();
            prop_assert_eq!(store.first_run_in(ids_with_its_prefix).unwrap(), Some(info.id));
        }
        // The lists have the newest run first, whatever the clock said.
        for project in [None, Some(Path::new("a"))] {
            let expected = written.iter().rev().filter(|run| project.is_none_or(|root| run.info.project == root));
            let listed: Vec<_> = store.runs(project).map(Result::unwrap).collect();
            prop_assert_eq!(listed, expected.map(|run| run.info.id).collect::<Vec<_>>());
        }
    }
}
