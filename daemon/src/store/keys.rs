//! The layout of sled's one tree.
//!
//! ```text
//! r <run> <part> <piece>            a run's records, in pieces of JSON
//! a <position> <run>                every run, oldest first
//! p <project> <position> <run>      the runs of a project
//! n <name>                          small values by name
//! s <shelf> <hash of a name>        small values that can be listed
//! l <run>                           the runs that have not ended
//! f                                 the format of these records, from format 2 on
//! ```

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::model::RunId;

pub(super) const FORMAT: &[u8] = b"f";
pub(super) const LIVE: &[u8] = b"l";
pub(super) const PROJECTS: &[u8] = b"p";

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Part {
    Info = 0,
    Progress = 1,
    Setup = 2,
    /// Events, one on each line. A line may span pieces, but not commits.
    Log = 3,
    /// Only a run that has not ended has it.
    Environment = 4,
}

pub(super) fn piece(run: RunId, part: Part, number: u32) -> Vec<u8> {
    [b"r", &run.to_bytes()[..], &[part as u8], &number.to_be_bytes()].concat()
}

/// `None` for a key that is not a piece of a run's records.
pub(super) fn part_of(key: &[u8]) -> Option<Part> {
    let number = *key.strip_prefix(b"r")?.get(6)?;
    [Part::Info, Part::Progress, Part::Setup, Part::Log, Part::Environment]
        .into_iter()
        .find(|&part| part as u8 == number)
}

pub(super) fn run_of_piece(key: &[u8]) -> RunId {
    trailing_run(&key[..7])
}

pub(super) fn live(run: RunId) -> Vec<u8> {
    [LIVE, &run.to_bytes()].concat()
}

pub(super) fn list(project: Option<&Path>) -> Vec<u8> {
    match project {
        None => b"a".to_vec(),
        Some(root) => [PROJECTS, &blake3::hash(root.as_os_str().as_bytes()).as_bytes()[..12]].concat(),
    }
}

pub(super) fn list_entry(project: Option<&Path>, position: i64, run: RunId) -> Vec<u8> {
    [&list(project)[..], &position.to_be_bytes(), &run.to_bytes()].concat()
}

pub(super) fn list_position(key: &[u8]) -> i64 {
    key[..key.len() - 6].last_chunk().map_or(0, |&bytes| i64::from_be_bytes(bytes))
}

pub(super) fn trailing_run(key: &[u8]) -> RunId {
    RunId::from_bytes(key.last_chunk().copied().unwrap_or_default())
}

/// A long name is hashed, so that a page of keys stays small.
pub(super) fn named(name: &str) -> Vec<u8> {
    if name.len() <= 64 {
        [b"n", name.as_bytes()].concat()
    } else {
        [&b"n#"[..], blake3::hash(name.as_bytes()).as_bytes()].concat()
    }
}

pub(super) fn successor(run: RunId) -> Vec<u8> {
    named(&format!("successor\0{run}"))
}

pub(super) fn shelf(shelf: super::Shelf) -> [u8; 2] {
    [b's', shelf as u8]
}

pub(super) fn on_shelf(on: super::Shelf, name: &str) -> Vec<u8> {
    [&shelf(on), &blake3::hash(name.as_bytes()).as_bytes()[..16]].concat()
}

/// What `on_shelf` gave, from the key of a group's member.
pub(super) fn group_of(member: &[u8]) -> &[u8] {
    &member[..member.len() - size_of::<uuid::Uuid>()]
}

/// The run without which an entry means nothing.
pub(super) fn owner(key: &[u8], value: &[u8]) -> Option<RunId> {
    match key.first()? {
        b'r' => Some(run_of_piece(key)),
        b'a' | b'p' | b'l' => Some(trailing_run(key)),
        b'n' => serde_json::from_slice(value).ok(),
        _ => None,
    }
}

/// Whether an entry goes on with the text of the one before it.
pub(super) fn is_later_piece(key: &[u8]) -> bool {
    key.starts_with(b"r") && !key.ends_with(&[0; 4])
}
