//! Finds the run that a request names, and a node in it.
//!
//! A run is named by its id, by a prefix of its id, or as `latest`. An id or a prefix is looked up in memory,
//! which is quick enough for an async thread. `latest` is the newest run in the caller's project that a person started, and
//! finding that project reads the disk.

use std::path::PathBuf;

use binex_proto::{self as api, Error, Result};

use crate::blocking::blocking;
use crate::document::nearest;
use crate::model::{NodeIndex, Progress, RunId, RunInfo, RunState};
use crate::project::is_outside_projects;
use crate::runtime::{RunReader, project_around};

const LATEST: &str = "latest";
const RUNS_IN_HINT: usize = 5;
const NODES_IN_HINT: usize = 20;

/// A run with its log added up.
pub(super) struct LoadedRun {
    pub(super) info: RunInfo,
    pub(super) state: RunState,
}

/// This blocks if the run is named as `latest`. Async code calls [`resolve_run`].
pub(super) fn find_run(reader: &RunReader, wanted: &api::RunRef) -> Result<RunId> {
    if is_latest(wanted) { find_latest(reader, cwd_of(wanted)) } else { find_by_id(reader, &wanted.run) }
}

/// Like [`find_run`], for async code. Only the search for `latest` leaves the calling thread.
pub(super) async fn resolve_run(reader: &RunReader, wanted: &api::RunRef) -> Result<RunId> {
    if !is_latest(wanted) {
        return find_by_id(reader, &wanted.run);
    }
    let reader = reader.clone();
    let cwd = cwd_of(wanted).to_owned();
    blocking(move || find_latest(&reader, &cwd)).await
}

/// Like [`resolve_run`], for a command that changes a run: `latest` is refused if the command applies to several of
/// the live runs.
pub(super) async fn resolve_sole_run(
    reader: &RunReader,
    wanted: &api::RunRef,
    applies_to: fn(&Progress) -> bool,
) -> Result<RunId> {
    if !is_latest(wanted) {
        return find_by_id(reader, &wanted.run);
    }
    let reader = reader.clone();
    let cwd = cwd_of(wanted).to_owned();
    blocking(move || {
        refuse_ambiguous_latest(&reader, &cwd, applies_to)?;
        find_latest(&reader, &cwd)
    })
    .await
}

/// Finds the one run whose id is `name` or starts with it.
pub(super) fn find_by_id(reader: &RunReader, name: &str) -> Result<RunId> {
    let name = name.trim();
    let not_found = || Error::not_found(format!("Run '{name}' not found")).with_hint("`binex runs` lists the runs");
    let (first, last) = RunId::range_of(name).ok_or_else(not_found)?;
    let found = reader.store().first_run_in((first, last)).ok_or_else(not_found)?;
    if found < last
        && let Some(other) = reader.store().first_run_in((found.successor(), last))
    {
        return Err(Error::invalid(format!("'{name}' could be {found} or {other}")).with_hint("give more of the id"));
    }
    Ok(found)
}

fn is_latest(wanted: &api::RunRef) -> bool {
    wanted.run.trim() == LATEST
}

/// This blocks.
fn find_latest(reader: &RunReader, cwd: &str) -> Result<RunId> {
    let project = list_scope(cwd);
    if let Some(run) =
        reader.store().runs(|series, _| series.is_in(project.as_deref()) && series.is_started_by_hand()).next()
    {
        return Ok(run.id);
    }
    Err(Error::not_found("this project has no runs yet").with_hint("`binex runs --all` lists every project's runs"))
}

/// This blocks.
fn refuse_ambiguous_latest(reader: &RunReader, cwd: &str, applies_to: fn(&Progress) -> bool) -> Result<()> {
    let project = list_scope(cwd);
    let mut candidates = Vec::new();
    for run in
        reader.store().unfinished_runs(|series, _| series.is_in(project.as_deref()) && series.is_started_by_hand())
    {
        if reader.committed(run.id).is_ok_and(|committed| applies_to(&committed.progress)) {
            candidates.push(run.id);
        }
    }
    if candidates.len() <= 1 {
        return Ok(());
    }
    let ids: Vec<_> = candidates.iter().take(RUNS_IN_HINT).map(ToString::to_string).collect();
    Err(Error::conflict(format!("`latest` could mean any of {} runs", candidates.len()))
        .with_hint(format!("name one: {}", ids.join(", "))))
}

/// The project that a list covers when it is asked for from this directory, or `None` for every project.
pub(super) fn list_scope(cwd: &str) -> Option<PathBuf> {
    let root = project_around(cwd).root;
    if is_outside_projects(&root) { None } else { Some(root) }
}

pub(super) fn cwd_of(wanted: &api::RunRef) -> &str {
    wanted.caller.as_ref().map_or("/", |caller| &caller.cwd)
}

/// Finds a run and adds up its log. This blocks.
pub(super) fn load_run(reader: &RunReader, wanted: Option<&api::RunRef>) -> Result<LoadedRun> {
    let id = find_run(reader, wanted.unwrap_or(&api::RunRef::default()))?;
    Ok(LoadedRun { info: reader.store().info(id)?, state: reader.state(id)? })
}

/// Loads one run and answers a question about it, off the async threads.
pub(super) async fn query<T: Send + 'static>(
    reader: &RunReader,
    wanted: Option<api::RunRef>,
    answer: impl FnOnce(&RunReader, &RunInfo, &RunState) -> Result<T> + Send + 'static,
) -> Result<T> {
    let reader = reader.clone();
    blocking(move || {
        let run = load_run(&reader, wanted.as_ref())?;
        answer(&reader, &run.info, &run.state)
    })
    .await
}

pub(super) fn find_node(state: &RunState, id: &str) -> Result<NodeIndex> {
    state.node_named(id).ok_or_else(|| {
        Error::not_found(format!("Node '{id}' not found in run '{}'", state.id))
            .with_hint(hint_for_unknown_node(state, id))
    })
}

fn hint_for_unknown_node(state: &RunState, id: &str) -> String {
    let ids = || state.nodes.iter().map(|node| node.plan.id.as_str());
    if let Some(similar) = nearest(id, ids()) {
        return format!("did you mean `{similar}`?");
    }
    let listed: Vec<_> = ids().take(NODES_IN_HINT).collect();
    let more = if state.nodes.len() > NODES_IN_HINT { ", …" } else { "" };
    format!("its nodes: {}{more}", listed.join(", "))
}

/// The node that is named, or else the only one that has called a model.
pub(super) fn find_caller(state: &RunState, id: Option<&str>) -> Result<NodeIndex> {
    if let Some(id) = id {
        return find_node(state, id);
    }
    let callers = Vec::from_iter(state.nodes.keys().filter(|&node| state.nodes[node].call_count > 0));
    match callers[..] {
        [only] => Ok(only),
        [] => Err(Error::not_found(format!("Run '{}' has no recorded calls", state.id))),
        _ => {
            let ids =
                Vec::from_iter(callers.iter().take(NODES_IN_HINT).map(|&node| state.nodes[node].plan.id.as_str()));
            Err(Error::invalid("several nodes of this run have calls")
                .with_hint(format!("name one: {}", ids.join(", "))))
        }
    }
}
