//! Workflows that start by themselves, at the times that they name.
//!
//! [`Schedules`] adds, removes and lists files and folders. The [`Scheduler`] is the task that starts their runs.

mod files;
mod history;
mod paths;
mod scheduler;

use std::collections::HashSet;
use std::path::PathBuf;

use binex_proto::{self as api, Error, Result};

use self::files::{Added, added_files, files_in, read, refuse_shell_variables, zone_named};
use self::history::{history_of, unended_run};
use self::paths::{as_named, is_under, resolved};
pub(super) use self::scheduler::Scheduler;
use crate::blocking::blocking;
use crate::model::{RunStatus, Timestamp};
use crate::runtime::{RunReader, WorkflowLoader};
use crate::store::{Shelf, Shelved};

#[derive(Clone)]
pub(crate) struct Schedules {
    reader: RunReader,
    loader: WorkflowLoader,
    scheduler: Scheduler,
}

impl Schedules {
    pub(super) fn new(reader: RunReader, loader: WorkflowLoader, scheduler: Scheduler) -> Self {
        Self { reader, loader, scheduler }
    }

    pub(crate) async fn add_schedule(&self, request: api::ScheduleRequest) -> Result<api::ScheduleList> {
        let schedules = self.clone();
        let asked = request.clone();
        let changes = blocking(move || schedules.changes_to_add(asked)).await?;
        self.reader.store().shelve(changes).await?;
        self.scheduler.rescan();
        self.list_schedules(request).await
    }

    pub(crate) async fn remove_schedule(&self, request: api::ScheduleRequest) -> Result<api::ScheduleList> {
        let schedules = self.clone();
        let change = blocking(move || schedules.change_to_remove(&request)).await?;
        self.reader.store().shelve(vec![change]).await?;
        self.scheduler.rescan();
        self.list_schedules(api::ScheduleRequest::default()).await
    }

    /// Under a path, workflows that have not been added are listed too.
    pub(crate) async fn list_schedules(&self, request: api::ScheduleRequest) -> Result<api::ScheduleList> {
        let schedules = self.clone();
        blocking(move || schedules.list(&request)).await
    }

    /// This blocks.
    fn changes_to_add(&self, asked: api::ScheduleRequest) -> Result<Vec<Shelved>> {
        let Self { reader, loader, .. } = self;
        let path = as_named(&asked);
        if resolved(&path).parent().is_none() {
            return Err(
                Error::invalid("`path` must name a workflow or a folder of them").with_hint("give an absolute path")
            );
        }
        let zone = asked.timezone.as_deref().map(zone_named).transpose()?.and(asked.timezone);
        if !path.is_dir() {
            let shell = asked.caller.unwrap_or_default().env;
            refuse_shell_variables(loader, &path, shell)?;
            read(loader, &path, None)?;
        }
        // It takes the place of any other path to the same file or folder.
        let mut changes = Vec::new();
        for earlier in reader.store().all::<Added>(Shelf::Schedules)? {
            if earlier.path != path && resolved(&earlier.path) == resolved(&path) {
                changes.push(Shelf::Schedules.remove(&earlier.path.to_string_lossy()));
            }
        }
        changes.push(Shelf::Schedules.put(&path.to_string_lossy(), &Added { path: path.clone(), timezone: zone })?);
        Ok(changes)
    }

    /// This blocks.
    fn change_to_remove(&self, request: &api::ScheduleRequest) -> Result<Shelved> {
        let (path, added) = (as_named(request), self.reader.store().all::<Added>(Shelf::Schedules)?);
        let by_name = added.iter().find(|added| added.path == path);
        let Some(found) = by_name.or_else(|| added.iter().find(|added| resolved(&added.path) == resolved(&path)))
        else {
            let hint = match added.iter().find(|added| is_under(&path, &added.path)) {
                Some(folder) => format!("remove its folder {}, or its `schedule`", folder.path.display()),
                None => "`binex scheduler list` shows what has been".to_owned(),
            };
            return Err(Error::not_found(format!("{} has not been added", path.display())).with_hint(hint));
        };
        Ok(Shelf::Schedules.remove(&found.path.to_string_lossy()))
    }

    /// This blocks.
    fn list(&self, request: &api::ScheduleRequest) -> Result<api::ScheduleList> {
        let Self { reader, loader, .. } = self;
        let under = (!request.path.is_empty()).then(|| as_named(request));
        let mut active = added_files(reader, loader)?;
        active.retain(|path, _| under.as_ref().is_none_or(|under| is_under(path, under)));
        let mut all = active.clone();
        let mut listed: HashSet<_> = active.keys().map(|path| resolved(path)).collect();
        for path in under.iter().flat_map(|under| files_in(loader, under)) {
            if listed.insert(resolved(&path)) {
                all.insert(path, None);
            }
        }
        let describe = |(path, zone): (PathBuf, Option<String>)| {
            let (history, is_active) = (history_of(reader, &path)?, active.contains_key(&path));
            let (found, from) =
                (read(loader, &path, zone.as_deref()), Timestamp::now().max(history.last_tick.unwrap_or_default()));
            let schedule = found.as_ref().ok().map(|(_, schedule)| schedule);
            let stopped = unended_run(reader, &resolved(&path), &history)
                .filter(|run| matches!(run.committed().progress.status, RunStatus::Waiting | RunStatus::Interrupted));
            Ok(api::ScheduledWorkflow {
                name: found.as_ref().map(|(name, _)| name.clone()).unwrap_or_default(),
                schedule: schedule.map(|it| it.written.clone()).unwrap_or_default(),
                timezone: schedule.and_then(|it| it.zone.iana_name()).unwrap_or("UTC").to_owned(),
                next_run: schedule.filter(|_| is_active).and_then(|it| it.next_after(from)).map(Into::into),
                path: path.to_string_lossy().into_owned(),
                active: is_active,
                last_run_id: history.last_run.map(|run| run.to_string()),
                last_tick: history.last_tick.map(Into::into),
                skipped_ticks: history.skipped,
                blocked_by: stopped.filter(|_| is_active).map(|run| run.info().id.to_string()),
                problem: found.err().map(|error| error.message).or(history.problem),
            })
        };
        Ok(api::ScheduleList { schedules: all.into_iter().map(describe).collect::<Result<_>>()? })
    }
}
