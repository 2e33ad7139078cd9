//! A small segment, torn or with a byte flipped at each of its offsets.

use std::ops::Range;

use super::*;
use crate::store::log::{Found, scan};

struct SmallLog {
    home: tempfile::TempDir,
    runs: [WrittenRun; 2],
    bytes: Vec<u8>,
    /// Where each commit ends, with the positions of both runs then.
    commits: Vec<(usize, [usize; 2])>,
}

impl SmallLog {
    fn write() -> Self {
        let original = tempfile::tempdir().unwrap();
        let store = Store::open(original.path()).unwrap();
        let end = || store.records.index.state().checkpoint.applied_until.offset() as usize;
        let mut commits = vec![(0, [0, 0])];
        let mut one = WrittenRun::start(&store, "a", 0);
        commits.push((end(), [1, 0]));
        let mut other = WrittenRun::start(&store, "a", 0);
        commits.push((end(), [1, 1]));
        one.note(&store, Note::Log(hidden("a line")));
        commits.push((end(), [2, 1]));
        other.end(&store);
        commits.push((end(), [2, 2]));
        store.save_index().unwrap();
        let bytes = log_bytes(original.path())[..end()].to_vec();
        Self { home: copy_of(original.path(), CopiedIndex::Kept), runs: [one, other], bytes, commits }
    }

    fn put(&self, bytes: &[u8]) {
        std::fs::write(segments_folder(self.home.path()).join("00000001.log"), bytes).unwrap();
    }

    fn open_without_index(&self, bytes: &[u8]) -> Store {
        std::fs::remove_dir_all(self.home.path().join("store/data").join(INDEX_FOLDER)).unwrap();
        self.put(bytes);
        Store::open(self.home.path()).unwrap()
    }

    fn owners(&self) -> Vec<(Range<usize>, Option<RunId>)> {
        let mut owners = Vec::new();
        let mut start = 0;
        for found in scan(&self.bytes) {
            let Found::Record(record) = found else { panic!("the log is damaged from the start") };
            owners.push((start..start + record.bytes.len(), record.owner()));
            start += record.bytes.len();
        }
        owners
    }

    fn flipped_at(&self, offset: usize) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        bytes[offset] ^= 1 << (offset % 8);
        bytes
    }

    #[track_caller]
    fn assert_only_damaged(&self, store: &Store, owner: Option<RunId>, offset: usize) {
        for run in &self.runs {
            match run.check(store) {
                Ok(()) => assert_ne!(owner, Some(run.info.id), "damage at {offset} goes unseen"),
                Err(error) => assert!(owner == Some(run.info.id) && error.is_damage(), "at {offset}: {error}"),
            }
        }
        assert_eq!(store.runs(|_, _| true).count(), 2, "at {offset}");
    }
}

#[test]
fn a_torn_write_is_dropped_whole_and_the_log_goes_on() {
    let log = SmallLog::write();
    for offset in 0..log.bytes.len() {
        // The rest of the write is missing, or zeros, or else its start is and its end has reached the disk.
        let &(start, positions) = log.commits.iter().rfind(|(end, _)| *end <= offset).unwrap();
        let end = log.commits.iter().map(|(end, _)| *end).find(|&end| end > offset).unwrap_or(log.bytes.len());
        let mut bytes = log.bytes[..end].to_vec();
        match offset % 3 {
            0 => bytes.truncate(offset),
            1 => bytes[offset..].fill(0),
            _ => bytes[start..=offset].fill(0),
        }
        let store = log.open_without_index(&bytes);
        for (run, position) in log.runs.iter().zip(positions) {
            let events = store.listed(run.info.id).map(|_| store.events(run.info.id, 0, 9).unwrap().0);
            assert_eq!(events.unwrap_or_default(), run.log[..position], "at {offset}");
        }
        WrittenRun::start(&store, "a", 0).check(&store).unwrap();
        assert!(scan(&log_bytes(log.home.path())).all(|found| matches!(found, Found::Record(_))), "at {offset}");
    }
}

#[test]
fn a_flipped_byte_is_reported_for_its_run_and_no_other() {
    let log = SmallLog::write();
    let store = Store::open(log.home.path()).unwrap();
    for (offsets, owner) in log.owners() {
        for offset in offsets {
            log.put(&log.flipped_at(offset));
            // The first progress of the run that has ended is never read again.
            let is_superseded = log.runs.iter().all(|run| run.check(&store).is_ok());
            if is_superseded && owner.is_some() {
                assert!((log.commits[1].0..log.commits[2].0).contains(&offset), "damage at {offset} goes unseen");
            } else {
                log.assert_only_damaged(&store, owner, offset);
            }
        }
    }
}

#[test]
fn a_rebuilt_index_reports_a_flipped_byte_for_its_run_and_no_other() {
    let log = SmallLog::write();
    for (offsets, owner) in log.owners() {
        for offset in offsets {
            let store = log.open_without_index(&log.flipped_at(offset));
            log.assert_only_damaged(&store, owner, offset);
            assert!(store.unfinished_runs(|_, _| true).all(|run| Some(run.id) != owner), "at {offset}");
        }
    }
}

#[test]
fn a_run_whose_last_commit_lies_inside_a_damaged_stretch_does_not_go_on_from_the_one_before() {
    let log = SmallLog::write();
    let mut bytes = log.bytes.clone();
    bytes[log.commits[2].0 - 20..log.commits[3].0 + 20].fill(0);
    let store = log.open_without_index(&bytes);
    assert!(log.runs[0].check(&store).unwrap_err().is_damage());
    assert_eq!(store.unfinished_runs(|_, _| true).count(), 0);
}

#[test]
fn a_damaged_run_can_be_removed_and_takes_its_damage_with_it() {
    let log = SmallLog::write();
    let store = log.open_without_index(&log.flipped_at(100));
    sweep(&store);
    assert_eq!(store.damaged_files().len(), 1);
    store.sweeper().remove_runs(&[log.runs[0].info.id].into()).unwrap();
    sweep(&store);
    assert_eq!(store.damaged_files(), Vec::<PathBuf>::new());
    log.runs[1].check(&store).unwrap();
}

#[test]
fn an_index_that_is_garbled_or_was_cut_off_by_a_power_cut_is_rebuilt() {
    for (file, content) in [("db", "no database"), ("conf", "garbage"), ("doubt", "another boot")] {
        let log = SmallLog::write();
        std::fs::write(log.home.path().join("store/data").join(INDEX_FOLDER).join(file), content).unwrap();
        log.assert_only_damaged(&Store::open(log.home.path()).unwrap(), None, 0);
    }
}

#[test]
fn a_log_that_has_lost_its_end_gives_no_address_twice() {
    let log = SmallLog::write();
    log.put(&log.bytes[..log.commits[3].0]);
    let store = Store::open(log.home.path()).unwrap();
    WrittenRun::start(&store, "a", 0).check(&store).unwrap();
    log.runs[0].check(&store).unwrap();
    assert!(log.runs[1].check(&store).unwrap_err().is_damage());
}
