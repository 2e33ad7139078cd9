use proptest::prelude::*;

use super::*;
use crate::model::{Payload, RunStatus, Timestamp};
use crate::testing::{hidden, sealed, seeded};

fn creation(project: &str, started_at: i64) -> (RunInfo, RunSetup) {
    let info = RunInfo::new(RunId::random(), hidden(&"n".repeat(2 * MAX_VALUE)), project.into(), Timestamp(started_at));
    (info, RunSetup::new(Payload::Inline(sealed(&())), project.into()))
}

fn commit(store: &Store, (info, setup): &(RunInfo, RunSetup), at: u32, events: &[Event], status: RunStatus) -> u32 {
    let progress = &Progress { status, ..Progress::default() };
    let commit = Commit { info, setup: (at == 0).then_some(setup), at, events, progress, shelved: None };
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(store.commit(commit)).unwrap()
}

/// sled's own threads may hold its file lock for a moment after it is dropped.
fn reopen(home: &Path) -> Store {
    let attempt = |_| Store::open(home).inspect_err(|_| std::thread::sleep(std::time::Duration::from_millis(10))).ok();
    (0..500).find_map(attempt).unwrap()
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
    let (store, content) = (Store::open(home.path()).unwrap(), sealed(&"x".repeat(100_000)));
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

    /// Each run is a project, a start time, whether it ends, and the sizes of the events of each commit.
    #[test]
    fn what_was_committed_comes_back_in_order(
        runs in prop::collection::vec(
            ("[ab]", 0..100_i64, any::<bool>(), prop::collection::vec(prop::collection::vec(0..6000_usize, 1..3), 1..5)),
            1..6,
        ),
        compacts in any::<bool>(),
    ) {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).unwrap();
        let mut written = Vec::new();
        for (project, started_at, ends, commits) in &runs {
            let (run, mut log, mut at) = (creation(project, *started_at), Vec::new(), 0);
            for sizes in commits {
                let events: Vec<_> = sizes.iter().map(|&n| Event(Timestamp(1), Change::Warned(hidden(&"é".repeat(n))))).collect();
                let end = commit(&store, &run, at, &events, RunStatus::Running);
                prop_assert_eq!(store.events(run.0.id, at, end).unwrap(), (events.clone(), end));
                (at, log) = (end, [log, events].concat());
            }
            if *ends {
                log.push(Event(Timestamp(2), Change::StatusChanged { status: RunStatus::Failed, reason: None }));
                commit(&store, &run, at, &log[log.len() - 1..], RunStatus::Failed);
            }
            written.push((run.0, log, *ends));
        }
        prop_assert!(store.generation().db.iter().values().all(|value| value.unwrap().len() <= MAX_VALUE));
        if compacts {
let (gone, ..) = written.remove(0);
store.compact(&[gone.id].into(), |_| false).unwrap();
prop_assert!(store.info(gone.id).is_err() && !store.unfinished_runs().unwrap().contains(&gone.id));
}
drop(store); let store = reopen(home.path());
        for (info, log, ends) in &written {
            prop_assert_eq!(&store.info(info.id).unwrap(), info);
            prop_assert_eq!(&store.events(info.id, 0, u32::MAX).unwrap().0, log);
            prop_assert_eq!(store.progress(info.id).unwrap().status.is_final(), *ends);
            prop_assert_eq!(store.unfinished_runs().unwrap().contains(&info.id), !ends);
            prop_assert_eq!(store.first_run_in(RunId::range_of(&info.id.to_string()[..11]).unwrap()).unwrap(), Some(info.id));
        }
        // Newest first, whatever the clock said.
        for project in [None, Some(Path::new("a"))] {
            let expected = written.iter().rev().filter(|(info, ..)| project.is_none_or(|root| info.project == root));
            let listed: Vec<_> = store.runs(project).map(Result::unwrap).collect();
            prop_assert_eq!(listed, expected.map(|(info, ..)| info.id).collect::<Vec<_>>());
        }
    }
}
