//! The layout of sled's one tree.
//!
//! ```text
//! r <run> <part> <piece>            a run's records, in pieces of JSON
//! a <position> <run>                every run, oldest first
//! p <project> <position> <run>      the runs of a project
//! t <workflow and caller> <run>     the runs that an A2A caller has started
//! n <name>                          small values by name
//! s <shelf> <hash of a name>        small values that can be listed
//! s <shelf> <hash of a name> <id>   the members of a group of such values
//! l <run>                           the runs that have not ended
//! f                                 the format of these records, from format 2 on
//! ```

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::model::RunId;

const RECORDS: &[u8] = b"r";
const ALL_RUNS: &[u8] = b"a";
pub(super) const PROJECTS: &[u8] = b"p";
const TASKS: &[u8] = b"t";
const NAMED: &[u8] = b"n";
pub(super) const LIVE: &[u8] = b"l";
pub(super) const FORMAT: &[u8] = b"f";

const RUN_ID_BYTES: usize = 6;
/// A longer name is hashed, so that a page of keys stays small.
const MAX_NAME_BYTES: usize = 64;

/// A position in a run's log, counted in pieces.
pub(crate) type LogPosition = u32;

/// One of the records of a run.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Part {
    Info = 0,
    Progress = 1,
    Setup = 2,
    /// Events, one on each line. A line may span pieces, but not commits.
    Log = 3,
    /// This record is deleted when its run ends.
    Environment = 4,
}

impl Part {
    const ALL: [Self; 5] = [Self::Info, Self::Progress, Self::Setup, Self::Log, Self::Environment];
}

/// A collection of small values by name, which can be listed.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Shelf {
    /// The run of each baseline.
    Baselines = b'b',
    Cache = b'c',
    Evals = b'e',
    /// The cost of each call that judged a run afterwards, grouped by that run.
    JudgeCalls = b'j',
    /// The messages with which remote callers have answered a run, grouped by that run.
    Messages = b'm',
    Schedules = b's',
    /// Webhook calls that are still to be made.
    Outbox = b'w',
}

impl Shelf {
    /// The shelves whose values are deleted with the run that names their group.
    pub(super) const GROUPED_BY_RUN: [Self; 2] = [Self::JudgeCalls, Self::Messages];
}

pub(super) fn piece(run: RunId, part: Part, number: u32) -> Vec<u8> {
    [RECORDS, &run.to_bytes(), &[part as u8], &number.to_be_bytes()].concat()
}

pub(super) fn pieces(run: RunId, part: Part, numbers: Range<u32>) -> Range<Vec<u8>> {
    piece(run, part, numbers.start)..piece(run, part, numbers.end)
}

/// Returns `None` for a key that is not a piece of a run's records.
pub(super) fn part_of(key: &[u8]) -> Option<Part> {
    let number = *key.strip_prefix(RECORDS)?.get(RUN_ID_BYTES)?;
    Part::ALL.into_iter().find(|&part| part as u8 == number)
}

pub(super) fn run_of_piece(key: &[u8]) -> RunId {
    trailing_run(&key[..RECORDS.len() + RUN_ID_BYTES])
}

/// Whether a key is that of a piece, other than a record's first. Its value continues the text of the entry before it.
pub(super) fn is_later_piece(key: &[u8]) -> bool {
    key.starts_with(RECORDS) && !key.ends_with(&0_u32.to_be_bytes())
}

pub(super) fn live(run: RunId) -> Vec<u8> {
    [LIVE, &run.to_bytes()].concat()
}

/// The prefix of the list of one project's runs, or of all runs.
pub(super) fn list(project: Option<&Path>) -> Vec<u8> {
    match project {
        None => ALL_RUNS.to_vec(),
        Some(root) => [PROJECTS, &blake3::hash(root.as_os_str().as_bytes()).as_bytes()[..12]].concat(),
    }
}

pub(super) fn list_entry(project: Option<&Path>, position: i64, run: RunId) -> Vec<u8> {
    [&list(project)[..], &position.to_be_bytes(), &run.to_bytes()].concat()
}

/// The entries of a list that come before a position.
pub(super) fn list_before(project: Option<&Path>, position: i64) -> Range<Vec<u8>> {
    let start = list(project);
    let end = [&start[..], &position.max(0).to_be_bytes()].concat();
    start..end
}

pub(super) fn list_position(key: &[u8]) -> i64 {
    let without_run = &key[..key.len() - RUN_ID_BYTES];
    without_run.last_chunk().map_or(0, |&bytes| i64::from_be_bytes(bytes))
}

/// The prefix of the runs that one A2A caller has started from one workflow file.
pub(super) fn tasks(workflow: &Path, caller: &str) -> Vec<u8> {
    let both = [workflow.as_os_str().as_bytes(), b"\0", caller.as_bytes()].concat();
    [TASKS, &blake3::hash(&both).as_bytes()[..16]].concat()
}

pub(super) fn task(workflow: &Path, caller: &str, run: RunId) -> Vec<u8> {
    [&tasks(workflow, caller)[..], &run.to_bytes()].concat()
}

/// The run with which a key ends.
pub(super) fn trailing_run(key: &[u8]) -> RunId {
    RunId::from_bytes(key.last_chunk().copied().unwrap_or_default())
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

pub(super) fn is_on_shelf(key: &[u8], shelf: Shelf) -> bool {
    key.starts_with(&shelf_prefix(shelf))
}

/// The key of a value on a shelf, or the prefix of a group of values.
pub(super) fn on_shelf(shelf: Shelf, name: &str) -> Vec<u8> {
    [&shelf_prefix(shelf), &blake3::hash(name.as_bytes()).as_bytes()[..16]].concat()
}

/// A key in a group that no other member has.
pub(super) fn new_group_member(shelf: Shelf, group: &str) -> Vec<u8> {
    [&on_shelf(shelf, group)[..], uuid::Uuid::new_v4().as_bytes()].concat()
}

/// The prefix of the group that a member is in.
pub(super) fn group_of(member: &[u8]) -> &[u8] {
    &member[..member.len() - size_of::<uuid::Uuid>()]
}

/// The run that an entry belongs to, and is deleted with. A named value belongs to a run if it is that run's id.
pub(super) fn owner(key: &[u8], value: &[u8]) -> Option<RunId> {
    match key.get(..1)? {
        RECORDS => Some(run_of_piece(key)),
        ALL_RUNS | PROJECTS | TASKS | LIVE => Some(trailing_run(key)),
        NAMED => serde_json::from_slice(value).ok(),
        _ => None,
    }
}
