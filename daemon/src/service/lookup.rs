//! Which run is meant: by id, by a prefix of one, or as `latest`. And which of its nodes.

use std::path::PathBuf;

use binex_proto::{self as api, Error, Result};

use crate::blocking::blocking;
use crate::model::{NodeIndex, Progress, RunId, RunInfo, RunState};
use crate::project::is_outside_projects;
use crate::runtime::{RunReader, project_around};

const NODES_IN_HINT: usize = 20;

/// The project that lists cover from a directory, or `None` for every project.
pub(super) fn list_scope(cwd: &str) -> Option<PathBuf> {
    Some(project_around(cwd).root).filter(|root| !is_outside_projects(root))
}

pub(super) fn find_run(reader: &RunReader, wanted: &api::RunRef) -> Result<RunId> {
    let name = wanted.run.trim();
    if name == "latest" {
        let is_by_hand = |&id: &RunId| reader.store().info(id).map_or(true, |info| info.is_started_by_hand());
        let newest = reader
            .store()
            .runs(list_scope(cwd_of(wanted)).as_deref())
            .find(|id| id.as_ref().map_or(true, is_by_hand))
            .transpose()?;
        return newest.ok_or_else(|| {
            Error::not_found("this project has no runs yet").with_hint("`binex runs --all` lists every project's runs")
        });
    }
    let not_found = || Error::not_found(format!("Run '{name}' not found")).with_hint("`binex runs` lists the runs");
    let (first, last) = RunId::range_of(name).ok_or_else(not_found)?;
    let found = reader.store().first_run_in((first, last))?.ok_or_else(not_found)?;
    let next = if found < last { reader.store().first_run_in((found.successor(), last))? } else { None };
    match next {
        None => Ok(found),
        Some(other) => {
            Err(Error::invalid(format!("'{name}' could be {found} or {other}")).with_hint("give more of the id"))
        }
    }
}

/// Like `find_run`, for a command that changes a run: `latest` is refused if several runs could be meant.
pub(super) fn find_sole_run(reader: &RunReader, wanted: &api::RunRef, fits: fn(&Progress) -> bool) -> Result<RunId> {
    if wanted.run.trim() == "latest" {
        let scope = list_scope(cwd_of(wanted));
        let mut candidates = reader.live_runs();
        candidates.retain(|run| {
            run.info().is_in(scope.as_deref()) && run.info().is_started_by_hand() && fits(&run.committed().progress)
        });
        if candidates.len() > 1 {
            let ids: Vec<_> = candidates.iter().take(5).map(|run| run.info().id.to_string()).collect();
            return Err(Error::conflict(format!("`latest` could mean any of {} runs", candidates.len()))
                .with_hint(format!("name one: {}", ids.join(", "))));
        }
    }
    find_run(reader, wanted)
}

pub(super) fn cwd_of(wanted: &api::RunRef) -> &str {
    wanted.caller.as_ref().map_or("/", |caller| &caller.cwd)
}

/// Finds a run and adds up its log. This blocks.
pub(super) fn load_wanted(reader: &RunReader, wanted: Option<&api::RunRef>) -> Result<(RunInfo, RunState)> {
    let id = find_run(reader, wanted.unwrap_or(&api::RunRef::default()))?;
    Ok((reader.store().info(id)?, reader.state(id)?))
}

/// Loads one run and answers a question about it, off the async threads.
pub(super) async fn query<T: Send + 'static>(
    reader: &RunReader,
    wanted: Option<api::RunRef>,
    answer: impl FnOnce(&RunReader, &RunInfo, &RunState) -> Result<T> + Send + 'static,
) -> Result<T> {
    let reader = reader.clone();
    blocking(move || {
        let (info, state) = load_wanted(&reader, wanted.as_ref())?;
        answer(&reader, &info, &state)
    })
    .await
}

pub(super) fn find_node(state: &RunState, id: &str) -> Result<NodeIndex> {
    state.node_named(id).ok_or_else(|| {
        let hint = match crate::document::nearest(id, state.nodes.iter().map(|node| node.plan.id.as_str())) {
            Some(near) => format!("did you mean `{near}`?"),
            None => {
                let names: Vec<_> = state.nodes.iter().take(NODES_IN_HINT).map(|node| node.plan.id.as_str()).collect();
                let more = if state.nodes.len() > NODES_IN_HINT { ", …" } else { "" };
                format!("its nodes: {}{more}", names.join(", "))
            }
        };
        Error::not_found(format!("Node '{id}' not found in run '{}'", state.id)).with_hint(hint)
    })
}
