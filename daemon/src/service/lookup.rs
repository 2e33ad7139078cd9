//! Which run is meant: by id, by a prefix of one, or as `latest`.

use std::path::PathBuf;

use binex_proto::{self as api, Error, Result};

use super::workflows::project_around;
use crate::model::{Progress, RunId};
use crate::project::is_outside_projects;
use crate::runtime::Runtime;

/// The project that lists cover from a directory, or `None` for every project.
pub(super) fn list_scope(cwd: &str) -> Option<PathBuf> {
    Some(project_around(cwd).root).filter(|root| !is_outside_projects(root))
}

pub(super) fn find_run(runtime: &Runtime, wanted: &api::RunRef) -> Result<RunId> {
    let name = wanted.run.trim();
    if name == "latest" {
        let is_by_hand = |&id: &RunId| runtime.store.info(id).map_or(true, |info| info.is_started_by_hand());
        let newest = runtime
            .store
            .runs(list_scope(cwd_of(wanted)).as_deref())
            .find(|id| id.as_ref().map_or(true, is_by_hand))
            .transpose()?;
        return newest.ok_or_else(|| {
            Error::not_found("this project has no runs yet").with_hint("`binex runs --all` lists every project's runs")
        });
    }
    let not_found = || Error::not_found(format!("Run '{name}' not found")).with_hint("`binex runs` lists the runs");
    let (first, last) = RunId::range_of(name).ok_or_else(not_found)?;
    let found = runtime.store.first_run_in((first, last))?.ok_or_else(not_found)?;
    let next = if found < last { runtime.store.first_run_in((found.successor(), last))? } else { None };
    match next {
        None => Ok(found),
        Some(other) => {
            Err(Error::invalid(format!("'{name}' could be {found} or {other}")).with_hint("give more of the id"))
        }
    }
}

/// Like `find_run`, for a command that changes a run: `latest` is refused if several runs could be meant.
pub(super) fn find_sole_run(runtime: &Runtime, wanted: &api::RunRef, fits: fn(&Progress) -> bool) -> Result<RunId> {
    if wanted.run.trim() == "latest" {
        let scope = list_scope(cwd_of(wanted));
        let mut candidates = runtime.live_runs();
        candidates.retain(|run| {
            run.info().is_in(scope.as_deref()) && run.info().is_started_by_hand() && fits(&run.committed().progress)
        });
        if candidates.len() > 1 {
            let ids: Vec<_> = candidates.iter().take(5).map(|run| run.info().id.to_string()).collect();
            return Err(Error::conflict(format!("`latest` could mean any of {} runs", candidates.len()))
                .with_hint(format!("name one: {}", ids.join(", "))));
        }
    }
    find_run(runtime, wanted)
}

pub(super) fn cwd_of(wanted: &api::RunRef) -> &str {
    wanted.caller.as_ref().map_or("/", |caller| &caller.cwd)
}
