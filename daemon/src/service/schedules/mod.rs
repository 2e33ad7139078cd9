//! Workflows that start by themselves, at the times that they name.
//!
//! [`Schedules`] adds, removes and lists files and folders. The store keeps only their paths: the times are read from
//! the `schedule` key of each workflow, whenever they are needed. The [`Scheduler`] is the task that starts the runs.

mod files;
mod history;
mod listing;
mod paths;
mod scheduler;

use binex_proto::{self as api, Error, Result};

use self::files::{AddedPath, Settings, load_schedule, refuse_shell_variables, vars_to_keep, zone_named};
use self::paths::{is_under, requested_path, resolved};
pub(super) use self::scheduler::Scheduler;
use crate::blocking::blocking;
use crate::runtime::{RunReader, WorkflowLoader};
use crate::store::{Shelf, ShelfChange};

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
        let to_add = request.clone();
        let changes = blocking(move || schedules.changes_to_add(to_add)).await?;
        self.reader.store().write_shelves(changes).await?;
        self.scheduler.rescan();
        self.list_schedules(request).await
    }

    pub(crate) async fn remove_schedule(&self, request: api::ScheduleRequest) -> Result<api::ScheduleList> {
        let schedules = self.clone();
        let change = blocking(move || schedules.change_to_remove(&request)).await?;
        self.reader.store().write_shelves(vec![change]).await?;
        self.scheduler.rescan();
        self.list_schedules(api::ScheduleRequest::default()).await
    }

    pub(crate) async fn list_schedules(&self, request: api::ScheduleRequest) -> Result<api::ScheduleList> {
        let Self { reader, loader, .. } = self.clone();
        blocking(move || listing::list(&reader, &loader, &request)).await
    }

    /// Checks a request to add a path, and returns the changes to the store that carry it out. This blocks.
    fn changes_to_add(&self, request: api::ScheduleRequest) -> Result<Vec<ShelfChange>> {
        let path = requested_path(&request);
        if resolved(&path).parent().is_none() {
            return Err(
                Error::invalid("`path` must name a workflow or a folder of them").with_hint("give an absolute path")
            );
        }
        if let Some(name) = &request.timezone {
            zone_named(name)?;
        }
        let caller = request.caller.unwrap_or_default();
        let vars = vars_to_keep(&self.loader, &path, &caller, request.vars)?;
        let settings = Settings { timezone: request.timezone, vars };
        if !path.is_dir() {
            refuse_shell_variables(&self.loader, &path, caller.env)?;
            load_schedule(&self.loader, &path, &settings)?;
        }
        // The new path replaces any other path to the same file or folder.
        let mut changes = Vec::new();
        for earlier in self.reader.store().all::<AddedPath>(Shelf::Schedules)? {
            if earlier.path != path && resolved(&earlier.path) == resolved(&path) {
                changes.push(Shelf::Schedules.remove(&earlier.path.to_string_lossy())?);
            }
        }
        let added = AddedPath { path, settings };
        changes.push(Shelf::Schedules.put(&added.path.to_string_lossy(), &added)?);
        Ok(changes)
    }

    /// Finds the added path that a request means, and returns the change to the store that removes it. This blocks.
    fn change_to_remove(&self, request: &api::ScheduleRequest) -> Result<ShelfChange> {
        let path = requested_path(request);
        let all_added: Vec<AddedPath> = self.reader.store().all(Shelf::Schedules)?;
        let mut found = all_added.iter().find(|added| added.path == path);
        if found.is_none() {
            found = all_added.iter().find(|added| resolved(&added.path) == resolved(&path));
        }
        if let Some(added) = found {
            return Ok(Shelf::Schedules.remove(&added.path.to_string_lossy())?);
        }
        let hint = match all_added.iter().find(|added| is_under(&path, &added.path)) {
            Some(folder) => format!("remove its folder {}, or its `schedule`", folder.path.display()),
            None => "`binex scheduler list` shows what has been".to_owned(),
        };
        Err(Error::not_found(format!("{} has not been added", path.display())).with_hint(hint))
    }
}
