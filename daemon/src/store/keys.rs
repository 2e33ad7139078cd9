//! The keys of the values that are no part of a run's log.
//!
//! ```text
//! n <name>                          values by name
//! s <shelf> <hash of a name>        values that can be listed
//! s <shelf> <run> <id>              the members of a group of such values
//! t <workflow and caller> <run>     the runs that an A2A caller has started
//! ```

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::model::RunId;

const TASKS: &[u8] = b"t";
pub(super) const NAMED: &[u8] = b"n";

/// A longer name is hashed, so that a page of keys stays small.
const MAX_NAME_BYTES: usize = 64;

/// A collection of values by name, which can be listed.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Shelf {
    /// The run of each baseline.
    Baselines = b'b',
    Cache = b'c',
    Evals = b'e',
    /// The gateways that the daemon keeps running.
    Gateways = b'g',
    /// The cost of each call that judged a run afterwards, grouped by that run.
    JudgeCalls = b'j',
    /// The messages with which remote callers have answered a run, grouped by that run.
    Messages = b'm',
    Schedules = b's',
    /// The state of each graph's thread that outlasts its runs.
    Threads = b't',
    /// Webhook calls that are still to be made.
    Outbox = b'w',
}

/// The prefix of the runs that one A2A caller has started from one workflow file.
pub(super) fn tasks(workflow: &Path, caller: &str) -> Vec<u8> {
    let both = [workflow.as_os_str().as_bytes(), b"\0", caller.as_bytes()].concat();
    [TASKS, &blake3::hash(&both).as_bytes()[..16]].concat()
}

pub(super) fn task(workflow: &Path, caller: &str, run: RunId) -> Vec<u8> {
    [&tasks(workflow, caller)[..], &run.to_bytes()].concat()
}

pub(super) fn named(name: &str) -> Vec<u8> {
    if name.len() <= MAX_NAME_BYTES {
        [NAMED, name.as_bytes()].concat()
    } else {
        [NAMED, b"#", blake3::hash(name.as_bytes()).as_bytes()].concat()
    }
}

/// The key of the id of the run that resumed this one.
pub(super) fn successor(run: RunId) -> Vec<u8> {
    named(&format!("successor\0{run}"))
}

pub(super) fn shelf_prefix(shelf: Shelf) -> [u8; 2] {
    [b's', shelf as u8]
}

pub(super) fn on_shelf(shelf: Shelf, name: &str) -> Vec<u8> {
    [&shelf_prefix(shelf), &blake3::hash(name.as_bytes()).as_bytes()[..16]].concat()
}

/// The prefix of the values that are grouped under a run.
pub(super) fn group(shelf: Shelf, run: RunId) -> Vec<u8> {
    [&shelf_prefix(shelf)[..], &run.to_bytes()].concat()
}

/// A key in a group that no other member has.
pub(super) fn new_group_member(shelf: Shelf, run: RunId) -> Vec<u8> {
    [&group(shelf, run)[..], uuid::Uuid::new_v4().as_bytes()].concat()
}
