//! The workflow files that are scheduled, and the schedule that each of them names. Everything in this file blocks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use binex_proto::{self as api, Error, Result};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::paths::resolved;
use crate::project::Variables;
use crate::runtime::{LoadFor, LoadRequest, RunReader, ValidWorkflow, WorkflowLoader};
use crate::secrets::{is_credential, is_secret_var};
use crate::store::Shelf;
use crate::workflow::{self, Loaded, Schedule};

/// A file or a folder that has been added, as the store keeps it.
#[derive(Serialize, Deserialize)]
pub(super) struct AddedPath {
    pub(super) path: PathBuf,
    #[serde(flatten)]
    pub(super) settings: Settings,
}

/// What was given with an added path, in place of what its workflows say.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Settings {
    pub(super) timezone: Option<String>,
    #[serde(default)]
    pub(super) vars: Variables,
}

pub(super) type ScheduledFiles = BTreeMap<PathBuf, Settings>;

pub(super) struct ScheduledWorkflow {
    pub(super) name: String,
    pub(super) schedule: Schedule,
}

pub(super) fn zone_named(name: &str) -> Result<TimeZone> {
    TimeZone::get(name)
        .map_err(|_| Error::invalid(format!("`{name}` is not a time zone")).with_hint("write it as Europe/Paris"))
}

/// The files under all added paths. A file that several paths lead to is included once.
pub(super) fn added_files(reader: &RunReader, loader: &WorkflowLoader) -> Result<ScheduledFiles> {
    let mut added: Vec<AddedPath> = reader.store().all(Shelf::Schedules)?;
    // A file's own time zone wins over its folder's, and an inner folder's over an outer one's.
    added.sort_by_cached_key(|added| resolved(&added.path));
    let mut by_target = BTreeMap::new();
    for AddedPath { path, settings } in added {
        for file in files_in(loader, &path) {
            by_target.insert(resolved(&file), (file, settings.clone()));
        }
    }
    Ok(by_target.into_values().collect())
}

/// The workflows in a folder that name a schedule. A path that is no folder is returned as it is.
pub(super) fn files_in(loader: &WorkflowLoader, path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.to_owned()];
    }
    let found = workflow::discover(&[path.to_owned()], loader.config().last_good().limits);
    let workflows = found.local.into_iter().chain(found.examples);
    workflows.filter(|entry| entry.schedule.is_some()).map(|entry| entry.path.into()).collect()
}

/// Loads a workflow as a scheduled run would, without a client.
pub(super) fn load_schedule(loader: &WorkflowLoader, path: &Path, settings: &Settings) -> Result<ScheduledWorkflow> {
    let caller = api::Caller::default();
    let load =
        |purpose, vars: &Variables| loader.load(LoadRequest::of_path(&path.to_string_lossy(), purpose, &caller, vars));
    // The workflow needs its variables to load, and they are in the workflow.
    let outline = load(LoadFor::Lockfile, &settings.vars)?.loaded.workflow;
    let mut vars = outline.and_then(|workflow| Some(workflow.schedule.as_ref()?.vars.clone())).unwrap_or_default();
    vars.extend(settings.vars.clone());
    let file = load(LoadFor::Schedule, &vars)?;
    refuse_user_variables(&file.loaded)?;
    let ValidWorkflow { workflow, resources, .. } = file.into_valid()?;
    let Some(mut schedule) = workflow.schedule.clone() else {
        return Err(Error::invalid(format!("{} has no `schedule`", path.display()))
            .with_hint("add one, such as `schedule: \"0 9 * * *\"`"));
    };
    schedule.vars = vars;
    if let Some(name) = &settings.timezone {
        schedule.zone = zone_named(name)?;
    }
    Ok(ScheduledWorkflow { name: resources.quote(&workflow.name), schedule })
}

/// Refuses a workflow that needs `${user.NAME}`. The loader's own error would advise `binex run`'s `--var`.
fn refuse_user_variables(loaded: &Loaded) -> Result<()> {
    let needed: Vec<_> = loaded.unset_vars.iter().map(|name| format!("`${{user.{name}}}`")).collect();
    if needed.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(format!("the workflow needs {}, which a scheduled run is not given", needed.join(", ")))
        .with_hint("give it in the `vars` of its `schedule`, or use `${env.NAME}` and put NAME in the project's .env"))
}

/// The `--var`s as they are stored. A path starts at the caller's folder, and its file is read anew for each run.
pub(super) fn vars_to_keep(
    loader: &WorkflowLoader,
    path: &Path,
    caller: &api::Caller,
    mut vars: Variables,
) -> Result<Variables> {
    if let Some(name) =
        vars.iter().find(|(name, value)| is_secret_var(name) || is_credential("", value)).map(|(name, _)| name)
    {
        return Err(Error::invalid(format!("`--var {name}` is a secret, which a schedule does not store"))
            .with_hint("put it in the project's .env, and read it as `${env.NAME}`"));
    }
    if !path.is_dir() && !vars.is_empty() {
        let file =
            loader.load(LoadRequest::of_path(&path.to_string_lossy(), LoadFor::Lockfile, caller, &Variables::new()))?;
        for input in file.loaded.inputs.declared.iter().filter(|input| input.is_read_from_a_file()) {
            if let Some(value) = vars.get_mut(&input.name).filter(|value| !value.starts_with(['[', '{'])) {
                *value = Path::new(&caller.cwd).join(&value).to_string_lossy().into_owned();
            }
        }
    }
    Ok(vars)
}

/// Refuses a workflow that needs a variable which only the caller's shell has.
pub(super) fn refuse_shell_variables(loader: &WorkflowLoader, path: &Path, env: Variables) -> Result<()> {
    let caller = api::Caller { env, ..Default::default() };
    let file =
        loader.load(LoadRequest::of_path(&path.to_string_lossy(), LoadFor::Validation, &caller, &Variables::new()))?;
    let without_shell = loader.environments().assemble(&file.project, &Variables::new())?;
    let is_shell_only = |name: &&str| caller.env.contains_key(*name) && !without_shell.0.contains_key(*name);
    let shell_only: Vec<_> = file.loaded.variables.iter().map(String::as_str).filter(is_shell_only).collect();
    if shell_only.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(format!("the workflow needs {}, which only this shell has", shell_only.join(", ")))
        .with_hint("a scheduled run has no shell; put that in the project's .env"))
}
