//! Starts workflows at the times that they name. A tick is stored before its run starts, so none fires twice.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use binex_proto::{self as api, Error, Result};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Service;
use super::start::Extras;
use super::workflows::{self, Opening};
use crate::model::{RunId, RunInfo, Timestamp, excerpt};
use crate::project::Variables;
use crate::runtime::Runtime;
use crate::store::Shelf;
use crate::workflow::{self, Purpose, Schedule};

const RESCAN: Duration = Duration::from_secs(60);
/// A tick that is older, as after a suspend, is missed and not made up.
const MAX_LATENESS: Duration = Duration::from_secs(90);

/// A file or a folder that has been added.
#[derive(Serialize, Deserialize)]
struct Added {
    path: PathBuf,
    timezone: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct History {
    last_tick: Option<Timestamp>,
    last_run: Option<RunId>,
    skipped: u32,
    problem: Option<String>,
}

/// Each scheduled file, with the time zone that was given for it.
type Files = BTreeMap<PathBuf, Option<String>>;

impl Service {
    pub(crate) async fn add_schedule(&self, request: api::ScheduleRequest) -> Result<api::ScheduleList> {
        let (path, asked) = (path_of(&request), request.clone());
        if path.parent().is_none() {
            return Err(
                Error::invalid("`path` must name a workflow or a folder of them").with_hint("give an absolute path")
            );
        }
        let check = move |runtime: &Runtime| {
            let zone = asked.timezone.as_deref().map(zone_named).transpose()?.and(asked.timezone);
            if !path.is_dir() {
                let shell = asked.caller.unwrap_or_default().env;
                refuse_shell_variables(runtime, &path, shell)?;
                read(runtime, &path, None)?;
            }
            Ok::<_, Error>(
                Shelf::Schedules.put(&path.to_string_lossy(), &Added { path: path.clone(), timezone: zone })?,
            )
        };
        self.runtime.store.shelve(vec![self.runtime.blocking(check).await?]).await?;
        self.schedules_changed.notify_one();
        self.list_schedules(request).await
    }

    pub(crate) async fn remove_schedule(&self, request: api::ScheduleRequest) -> Result<api::ScheduleList> {
        let (path, added) = (path_of(&request), self.runtime.store.all::<Added>(Shelf::Schedules)?);
        if !added.iter().any(|added| added.path == path) {
            let hint = match added.iter().find(|added| path.starts_with(&added.path)) {
                Some(folder) => format!("remove its folder {}, or its `schedule`", folder.path.display()),
                None => "`binex scheduler list` shows what has been".to_owned(),
            };
            return Err(Error::not_found(format!("{} has not been added", path.display())).with_hint(hint));
        }
        self.runtime.store.shelve(vec![Shelf::Schedules.remove(&path.to_string_lossy())]).await?;
        self.schedules_changed.notify_one();
        self.list_schedules(api::ScheduleRequest::default()).await
    }

    /// Under a path, workflows that have not been added are listed too.
    pub(crate) async fn list_schedules(&self, request: api::ScheduleRequest) -> Result<api::ScheduleList> {
        let under = (!request.path.is_empty()).then(|| path_of(&request));
        let list = move |runtime: &Runtime| {
            let mut active = added_files(runtime)?;
            active.retain(|path, _| under.as_ref().is_none_or(|under| path.starts_with(under)));
            let mut all: Files =
                under.iter().flat_map(|under| files_in(runtime, under)).map(|path| (path, None)).collect();
            all.extend(active.clone());
            let describe = |(path, zone): (PathBuf, Option<String>)| {
                let (history, is_active) = (history_of(runtime, &path)?, active.contains_key(&path));
                let (found, from) = (
                    read(runtime, &path, zone.as_deref()),
                    Timestamp::now().max(history.last_tick.unwrap_or_default()),
                );
                let schedule = found.as_ref().ok().map(|(_, schedule)| schedule);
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
                    blocked_by: None,
                    problem: found.err().map(|error| error.message).or(history.problem),
                })
            };
            Ok(api::ScheduleList { schedules: all.into_iter().map(describe).collect::<Result<_>>()? })
        };
        self.runtime.blocking(list).await
    }

    /// Runs until the daemon stops.
    pub(crate) async fn keep_schedules(self: Arc<Self>) {
        let (mut files, mut scanned, mut since) = (Files::new(), None::<Instant>, Timestamp::now());
        loop {
            if scanned.is_none_or(|at| at.elapsed() >= RESCAN) {
                files = self.runtime.blocking(added_files).await.unwrap_or(files);
                scanned = Some(Instant::now());
            }
            // Each file is read anew, so that an edit counts from its next tick on.
            let listed = files.clone();
            let read_all = move |runtime: &Runtime| {
                Vec::from_iter(
                    listed
                        .into_iter()
                        .filter_map(|(path, zone)| Some((read(runtime, &path, zone.as_deref()).ok()?.1, path))),
                )
            };
            let schedules = self.runtime.blocking(read_all).await;
            let now = Timestamp::now();
            let from = since.max(Timestamp(now.0 - MAX_LATENESS.as_micros() as i64));
            for (schedule, path) in &schedules {
                if let Some(tick) = schedule.next_after(from).filter(|&tick| tick <= now)
                    && let Err(error) = self.fire(path, tick).await
                {
                    tracing::error!("the schedule of {} failed: {error}", path.display());
                }
            }
            let next = schedules.iter().filter_map(|(schedule, _)| schedule.next_after(now)).min();
            let wait = next.map_or(RESCAN, |next| next.since(Timestamp::now()).min(RESCAN));
            since = now;
            tokio::select! {
                () = self.stopping() => return,
                () = tokio::time::sleep(wait) => {}
                () = self.schedules_changed.notified() => {
                    scanned = None;
                    // A new schedule has no ticks in the past.
                    since = Some(Timestamp::now()).filter(|&now| next.is_none_or(|next| now < next)).unwrap_or(since);
                }
            }
        }
    }

    async fn fire(&self, path: &Path, tick: Timestamp) -> Result<()> {
        let (store, mut history) = (&self.runtime.store, history_of(&self.runtime, path)?);
        // The clock has been set back.
        if history.last_tick.is_some_and(|last| tick <= last) {
            return Ok(());
        }
        let is_busy = self.runtime.live_runs().iter().any(|run| {
            let is_scheduled = run.info().source.as_deref() == Some(RunInfo::FROM_SCHEDULE);
            is_scheduled
                && run.info().workflow_path.as_deref() == Some(path)
                && !run.committed().progress.status.is_final()
        });
        (history.last_tick, history.skipped) = (Some(tick), history.skipped + u32::from(is_busy));
        store.remember(&history_key(path), &history).await?;
        if is_busy {
            return Ok(());
        }
        let request = api::StartRunRequest { path: path.to_string_lossy().into_owned(), ..Default::default() };
        let outcome =
            self.launch(request, Extras { source: Some(RunInfo::FROM_SCHEDULE.into()), ..Extras::default() }).await;
        history.last_run = outcome.as_ref().map_or(history.last_run, |run| Some(run.info().id));
        history.problem = outcome.as_ref().err().map(|error| excerpt(&error.message, 500));
        store.remember(&history_key(path), &history).await?;
        outcome.map(|run| tracing::info!("the schedule of {} started {}", path.display(), run.info().id))
    }
}

fn path_of(request: &api::ScheduleRequest) -> PathBuf {
    let path = Path::new("/").join(request.caller.as_ref().map_or("", |caller| &caller.cwd)).join(&request.path);
    path.canonicalize().unwrap_or_else(|_| path.components().collect())
}

fn history_key(path: &Path) -> String {
    format!("schedule\0{}", path.display())
}

fn history_of(runtime: &Runtime, path: &Path) -> Result<History> {
    Ok(runtime.store.lookup(&history_key(path))?.unwrap_or_default())
}

fn zone_named(name: &str) -> Result<TimeZone> {
    TimeZone::get(name)
        .map_err(|_| Error::invalid(format!("`{name}` is not a time zone")).with_hint("write it as Europe/Paris"))
}

fn added_files(runtime: &Runtime) -> Result<Files> {
    let mut added: Vec<Added> = runtime.store.all(Shelf::Schedules)?;
    // A file's own time zone wins over its folder's.
    added.sort_by(|a, b| a.path.cmp(&b.path));
    let files =
        |Added { path, timezone }| files_in(runtime, &path).into_iter().map(move |file| (file, timezone.clone()));
    Ok(added.into_iter().flat_map(files).collect())
}

fn files_in(runtime: &Runtime, path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.to_owned()];
    }
    let found = workflow::discover(&[path.to_owned()], runtime.config.last_good().limits);
    found
        .local
        .into_iter()
        .chain(found.examples)
        .filter(|entry| entry.schedule.is_some())
        .map(|entry| entry.path.into())
        .collect()
}

/// The workflow's name and schedule, as a run without a client would load them.
fn read(runtime: &Runtime, path: &Path, zone: Option<&str>) -> Result<(String, Schedule)> {
    let opening = Opening { needs_plugins: false, ..Opening::new(Purpose::Run) };
    let (scope, _) =
        workflows::open(runtime, Some(&path.to_string_lossy()), &api::Caller::default(), &Variables::new(), opening)?
            .into_scope()?;
    let mut schedule = scope.workflow.schedule.clone().ok_or_else(|| {
        Error::invalid(format!("{} has no `schedule`", path.display()))
            .with_hint("add one, such as `schedule: \"0 9 * * *\"`")
    })?;
    schedule.zone = zone.map_or(Ok(schedule.zone.clone()), zone_named)?;
    Ok((scope.quote(&scope.workflow.name), schedule))
}

fn refuse_shell_variables(runtime: &Runtime, path: &Path, env: Variables) -> Result<()> {
    let caller = api::Caller { env, ..Default::default() };
    let opened = workflows::open(
        runtime,
        Some(&path.to_string_lossy()),
        &caller,
        &Variables::new(),
        Opening::new(Purpose::Check),
    )?;
    let without_shell = runtime.environments.assemble(&opened.project, &Variables::new())?;
    let is_shell_only = |name: &&str| caller.env.contains_key(*name) && !without_shell.0.contains_key(*name);
    match Vec::from_iter(opened.loaded.variables.iter().map(String::as_str).filter(is_shell_only)).join(", ") {
        names if names.is_empty() => Ok(()),
        names => Err(Error::invalid(format!("the workflow needs {names}, which only this shell has"))
            .with_hint("a scheduled run has no shell; put that in the project's .env")),
    }
}
