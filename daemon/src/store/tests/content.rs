//! Content is stored once, and no sweep takes what a run is about to name.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

/// The bytes of all records, without the zeros after them.
fn stored_bytes(home: &Path) -> usize {
    log_bytes(home).iter().filter(|&&byte| byte != 0).count()
}

#[test]
fn one_text_in_many_prompts_is_stored_once_even_across_restarts() {
    for text in [prose(1, 500_000), "word ".repeat(100_000)] {
        let home = tempfile::tempdir().unwrap();
        for _ in 0..2 {
            let store = Store::open(home.path()).unwrap();
            let mut run = WrittenRun::start(&store, "a", 0);
            run.prompt(&store, &text);
            for step in 0..15 {
                run.prompt(&store, &format!("Step {step} of {}: {text} Go on.", run.info.id));
            }
            let copy = copy_of(home.path(), CopiedIndex::Kept);
            run.check(&Store::open(copy.path()).unwrap()).unwrap();
        }
        assert!(stored_bytes(home.path()) < text.len() * 11 / 10, "{}", stored_bytes(home.path()));
    }
}

#[test]
fn a_growing_conversation_takes_little_more_than_its_last_request() {
    for (turns, turn_bytes) in [(100, 1000), (300, 1000), (100, 10_000)] {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).unwrap();
        let mut run = WrittenRun::start(&store, "a", 0);
        let mut conversation = String::new();
        for turn in 0..turns {
            conversation += &prose(turn, turn_bytes);
            run.prompt(&store, &format!("{conversation} Answer now."));
        }
        assert!(stored_bytes(home.path()) < 3 * conversation.len(), "{turns}: {}", stored_bytes(home.path()));
        let copy = copy_of(home.path(), CopiedIndex::Deleted);
        run.check(&Store::open(copy.path()).unwrap()).unwrap();
    }
}

#[test]
fn removing_the_run_that_others_copy_from_leaves_one_copy() {
    let home = tempfile::tempdir().unwrap();
    let store = Store::open(home.path()).unwrap();
    let manual = prose(0, 50_000);
    let mut runs = Vec::new();
    for customer in 1..=20 {
        let mut run = WrittenRun::start(&store, "a", 0);
        run.prompt(&store, &format!("{manual}{}", prose(customer, 300)));
        runs.push(run);
    }
    store.sweeper().remove_runs(&[runs.remove(0).info.id].into()).unwrap();
    sweep(&store);
    assert!(stored_bytes(home.path()) < 2 * manual.len());
    assert!(!String::from_utf8_lossy(&log_bytes(home.path())).contains(&prose(1, 300)));
    let copy = copy_of(home.path(), CopiedIndex::Kept);
    let store = Store::open(copy.path()).unwrap();
    for run in &runs {
        run.check(&store).unwrap();
    }
}

#[test]
fn content_is_safe_from_sweeps_until_its_lease_ends() {
    let home = tempfile::tempdir().unwrap();
    let store = Store::open(home.path()).unwrap();
    let text = prose(1, 10_000);
    let lease = store.contents().lease();
    let payload = keep(&lease, &text);
    sweep(&store);
    assert!(stored_bytes(home.path()) > text.len());
    drop(lease);
    sweep(&store);
    assert!(stored_bytes(home.path()) < text.len() && store.contents().fetch(&payload).is_err());
}

#[test]
fn runs_lose_nothing_to_the_sweeps_beside_them() {
    let home = tempfile::tempdir().unwrap();
    let store = Store::open(home.path()).unwrap();
    let is_done = AtomicBool::new(false);
    let work = |seed: u64| {
        let mut kept = Vec::new();
        for round in 0..150 {
            let mut run = WrittenRun::start(&store, "a", 0);
            // A text comes back just as the sweep finds it dead, alone and as a part of others.
            run.prompt(&store, &prose(round / 8, 5000));
            run.prompt(&store, &(prose(round / 8, 5000) + &prose(seed + round % 3, 2000)));
            if round % 11 == seed % 11 {
                kept.push(run);
            } else {
                store.sweeper().remove_runs(&[run.info.id].into()).unwrap();
            }
        }
        kept
    };
    let kept = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                sweep(&store);
            }
        });
        let kept = [1000, 2000].map(|seed| scope.spawn(move || work(seed))).map(|thread| thread.join());
        is_done.store(true, Ordering::Relaxed);
        kept.map(std::result::Result::unwrap)
    });
    for index in [CopiedIndex::Kept, CopiedIndex::Deleted] {
        let copy = copy_of(home.path(), index);
        let store = Store::open(copy.path()).unwrap();
        for run in kept.iter().flatten() {
            run.check(&store).unwrap();
        }
    }
}

#[test]
fn keeping_a_damaged_content_again_mends_it() {
    let home = tempfile::tempdir().unwrap();
    let store = Store::open(home.path()).unwrap();
    let text = prose(1, 10_000);
    let mut run = WrittenRun::start(&store, "a", 0);
    run.prompt(&store, &text);
    store.save_index().unwrap();

    let copy = copy_of(home.path(), CopiedIndex::Kept);
    let mut bytes = log_bytes(copy.path());
    bytes[5000] ^= 1;
    std::fs::write(segments_folder(copy.path()).join("00000001.log"), bytes).unwrap();
    let store = Store::open(copy.path()).unwrap();
    assert!(run.check(&store).unwrap_err().to_string().contains("00000001.log is damaged"));
    WrittenRun::start(&store, "a", 0).prompt(&store, &text);
    let copy = copy_of(copy.path(), CopiedIndex::Kept);
    run.check(&Store::open(copy.path()).unwrap()).unwrap();
}
