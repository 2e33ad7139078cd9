//! Lists scheduled workflows, each with its next tick and its history. Everything in this file blocks.

use std::collections::HashSet;
use std::path::Path;

use binex_proto::{self as api, Result};

use super::files::{ScheduledWorkflow, Settings, added_files, files_in, load_schedule};
use super::history::{History, history_of, unended_run};
use super::paths::{is_under, requested_path, resolved};
use crate::model::{RunId, RunStatus, Timestamp};
use crate::runtime::{RunReader, WorkflowLoader};

/// Whether a workflow that names a schedule has been added, so that the scheduler starts it.
#[derive(Clone, Copy, PartialEq)]
enum Activation {
    Active,
    NotAdded,
}

/// If the request has a path, only workflows under it are listed, also those that have not been added.
pub(super) fn list(
    reader: &RunReader,
    loader: &WorkflowLoader,
    request: &api::ScheduleRequest,
) -> Result<api::ScheduleList> {
    let mut active = added_files(reader, loader)?;
    let mut not_added = Vec::new();
    if !request.path.is_empty() {
        let folder = requested_path(request);
        active.retain(|path, _| is_under(path, &folder));
        let mut seen_targets: HashSet<_> = active.keys().map(|path| resolved(path)).collect();
        for path in files_in(loader, &folder) {
            if seen_targets.insert(resolved(&path)) {
                not_added.push(path);
            }
        }
    }
    let mut listed = active.clone();
    for path in not_added {
        listed.insert(path, Settings::default());
    }
    let mut schedules = Vec::new();
    for (path, settings) in listed {
        let activation = if active.contains_key(&path) { Activation::Active } else { Activation::NotAdded };
        schedules.push(describe(reader, loader, &path, &settings, activation)?);
    }
    Ok(api::ScheduleList { schedules })
}

fn describe(
    reader: &RunReader,
    loader: &WorkflowLoader,
    path: &Path,
    settings: &Settings,
    activation: Activation,
) -> Result<api::ScheduledWorkflow> {
    let history = history_of(reader, path)?;
    let is_active = activation == Activation::Active;
    let mut entry = api::ScheduledWorkflow {
        path: path.to_string_lossy().into_owned(),
        active: is_active,
        timezone: "UTC".to_owned(),
        last_run_id: history.last_run.map(|run| run.to_string()),
        last_tick: history.last_tick.map(Into::into),
        skipped_ticks: history.skipped,
        problem: history.problem.clone(),
        ..Default::default()
    };
    match load_schedule(loader, path, settings) {
        Ok(ScheduledWorkflow { name, schedule }) => {
            entry.name = name;
            entry.schedule = schedule.written.clone();
            if let Some(zone_name) = schedule.zone.iana_name() {
                entry.timezone = zone_name.to_owned();
            }
            if is_active {
                // The last tick lies in the future if the clock has been set back.
                let from = Timestamp::now().max(history.last_tick.unwrap_or_default());
                entry.next_run = schedule.next_after(from).map(Into::into);
            }
        }
        Err(error) => entry.problem = Some(error.message),
    }
    if is_active {
        entry.blocked_by = blocking_run(reader, path, &history).map(|run| run.to_string());
    }
    Ok(entry)
}

/// The schedule's unended run, if that run needs a person in order to go on.
fn blocking_run(reader: &RunReader, path: &Path, history: &History) -> Option<RunId> {
    let run = unended_run(reader, &resolved(path), history)?;
    let needs_a_person = matches!(run.committed().progress.status, RunStatus::Waiting | RunStatus::Interrupted);
    if needs_a_person { Some(run.info().id) } else { None }
}
