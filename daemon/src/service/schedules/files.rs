//! The workflow files that are scheduled, and the schedule that each of them names. All of this blocks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use binex_proto::{self as api, Error, Result};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::paths::resolved;
use crate::project::Variables;
use crate::runtime::{LoadFor, LoadRequest, RunReader, ValidWorkflow, WorkflowLoader};
use crate::store::Shelf;
use crate::workflow::{self, Loaded, Schedule};

/// A file or a folder that has been added.
#[derive(Serialize, Deserialize)]
pub(super) struct Added {
    pub(super) path: PathBuf,
    pub(super) timezone: Option<String>,
}

/// Each scheduled file, with the time zone that was given for it.
pub(super) type Files = BTreeMap<PathBuf, Option<String>>;

pub(super) fn zone_named(name: &str) -> Result<TimeZone> {
    TimeZone::get(name)
        .map_err(|_| Error::invalid(format!("`{name}` is not a time zone")).with_hint("write it as Europe/Paris"))
}

/// A file that several paths lead to is there once.
pub(super) fn added_files(reader: &RunReader, loader: &WorkflowLoader) -> Result<Files> {
    let mut added: Vec<Added> = reader.store().all(Shelf::Schedules)?;
    // A file's own time zone wins over its folder's, and an inner folder's over an outer one's.
    added.sort_by_cached_key(|added| resolved(&added.path));
    let mut by_target = BTreeMap::new();
    for Added { path, timezone } in added {
        for file in files_in(loader, &path) {
            by_target.insert(resolved(&file), (file, timezone.clone()));
        }
    }
    Ok(by_target.into_values().collect())
}

pub(super) fn files_in(loader: &WorkflowLoader, path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.to_owned()];
    }
    let found = workflow::discover(&[path.to_owned()], loader.config().last_good().limits);
    found
        .local
        .into_iter()
        .chain(found.examples)
        .filter(|entry| entry.schedule.is_some())
        .map(|entry| entry.path.into())
        .collect()
}

/// The workflow's name and schedule, as a run without a client would load them.
pub(super) fn read(loader: &WorkflowLoader, path: &Path, zone: Option<&str>) -> Result<(String, Schedule)> {
    let caller = api::Caller::default();
    let file =
        loader.load(LoadRequest::of_path(&path.to_string_lossy(), LoadFor::Schedule, &caller, &Variables::new()))?;
    refuse_user_variables(&file.loaded)?;
    let ValidWorkflow { workflow, resources, .. } = file.into_valid()?;
    let mut schedule = workflow.schedule.clone().ok_or_else(|| {
        Error::invalid(format!("{} has no `schedule`", path.display()))
            .with_hint("add one, such as `schedule: \"0 9 * * *\"`")
    })?;
    schedule.zone = zone.map_or(Ok(schedule.zone.clone()), zone_named)?;
    Ok((resources.quote(&workflow.name), schedule))
}

/// The loader's own advice is to pass `--var`, which a schedule cannot have.
fn refuse_user_variables(loaded: &Loaded) -> Result<()> {
    let needed: Vec<_> = loaded.unset_vars.iter().map(|name| format!("`${{user.{name}}}`")).collect();
    if needed.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(format!("the workflow needs {}, which a scheduled run is not given", needed.join(", ")))
        .with_hint("write the value in the workflow, or use `${env.NAME}` and put NAME in the project's .env"))
}

pub(super) fn refuse_shell_variables(loader: &WorkflowLoader, path: &Path, env: Variables) -> Result<()> {
    let caller = api::Caller { env, ..Default::default() };
    let file =
        loader.load(LoadRequest::of_path(&path.to_string_lossy(), LoadFor::Validation, &caller, &Variables::new()))?;
    let without_shell = loader.environments().assemble(&file.project, &Variables::new())?;
    let is_shell_only = |name: &&str| caller.env.contains_key(*name) && !without_shell.0.contains_key(*name);
    match Vec::from_iter(file.loaded.variables.iter().map(String::as_str).filter(is_shell_only)).join(", ") {
        names if names.is_empty() => Ok(()),
        names => Err(Error::invalid(format!("the workflow needs {names}, which only this shell has"))
            .with_hint("a scheduled run has no shell; put that in the project's .env")),
    }
}
