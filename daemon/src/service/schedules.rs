//! Starts workflows at the times that they name. A tick is stored before its run starts, so none fires twice.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use binex_proto::{self as api, Error, Result};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Service;
use super::schedule_paths::{as_named, is_under, resolved};
use super::start::Extras;
use super::workflows::{self, Opening};
use crate::model::{RunId, RunSource, RunStatus, Timestamp, excerpt};
use crate::project::Variables;
use crate::runtime::{LiveRun, Runtime};
use crate::store::Shelf;
use crate::workflow::{self, Loaded, Purpose, Schedule};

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
    /// The file of the last run, to which the schedule's path may no longer lead.
    #[serde(default)]
    last_file: Option<PathBuf>,
    skipped: u32,
    problem: Option<String>,
}

/// Each scheduled file, with the time zone that was given for it.
type Files = BTreeMap<PathBuf, Option<String>>;

impl Service {
    pub(crate) async fn add_schedule(&self, request: api::ScheduleRequest) -> Result<api::ScheduleList> {
        let (path, asked) = (as_named(&request), request.clone());
        if resolved(&path).parent().is_none() {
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
            // It takes the place of any other path to the same file or folder.
            let mut changes = Vec::new();
            for earlier in runtime.store.all::<Added>(Shelf::Schedules)? {
                if earlier.path != path && resolved(&earlier.path) == resolved(&path) {
                    changes.push(Shelf::Schedules.remove(&earlier.path.to_string_lossy()));
                }
            }
            changes.push(Shelf::Schedules.put(&path.to_string_lossy(), &Added { path: path.clone(), timezone: zone })?);
            Ok::<_, Error>(changes)
        };
        self.runtime.store.shelve(self.runtime.blocking(check).await?).await?;
        self.schedules_changed.notify_one();
        self.list_schedules(request).await
    }

    pub(crate) async fn remove_schedule(&self, request: api::ScheduleRequest) -> Result<api::ScheduleList> {
        let (path, added) = (as_named(&request), self.runtime.store.all::<Added>(Shelf::Schedules)?);
        let by_name = added.iter().find(|added| added.path == path);
        let Some(found) = by_name.or_else(|| added.iter().find(|added| resolved(&added.path) == resolved(&path)))
        else {
            let hint = match added.iter().find(|added| is_under(&path, &added.path)) {
                Some(folder) => format!("remove its folder {}, or its `schedule`", folder.path.display()),
                None => "`binex scheduler list` shows what has been".to_owned(),
            };
            return Err(Error::not_found(format!("{} has not been added", path.display())).with_hint(hint));
        };
        self.runtime.store.shelve(vec![Shelf::Schedules.remove(&found.path.to_string_lossy())]).await?;
        self.schedules_changed.notify_one();
        self.list_schedules(api::ScheduleRequest::default()).await
    }

    /// Under a path, workflows that have not been added are listed too.
    pub(crate) async fn list_schedules(&self, request: api::ScheduleRequest) -> Result<api::ScheduleList> {
        let under = (!request.path.is_empty()).then(|| as_named(&request));
        let list = move |runtime: &Runtime| {
            let mut active = added_files(runtime)?;
            active.retain(|path, _| under.as_ref().is_none_or(|under| is_under(path, under)));
            let mut all = active.clone();
            let mut listed: HashSet<_> = active.keys().map(|path| resolved(path)).collect();
            for path in under.iter().flat_map(|under| files_in(runtime, under)) {
                if listed.insert(resolved(&path)) {
                    all.insert(path, None);
                }
            }
            let describe = |(path, zone): (PathBuf, Option<String>)| {
                let (history, is_active) = (history_of(runtime, &path)?, active.contains_key(&path));
                let (found, from) = (
                    read(runtime, &path, zone.as_deref()),
                    Timestamp::now().max(history.last_tick.unwrap_or_default()),
                );
                let schedule = found.as_ref().ok().map(|(_, schedule)| schedule);
                let stopped = unended_run(runtime, &resolved(&path), &history).filter(|run| {
                    matches!(run.committed().progress.status, RunStatus::Waiting | RunStatus::Interrupted)
                });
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
            // Each file is read anew, so that an edit or a switched link counts from its next tick on.
            let listed = files.clone();
            let read_all = move |runtime: &Runtime| {
                let (mut schedules, mut seen) = (Vec::new(), HashSet::new());
                for (path, zone) in listed {
                    // A link may have come to lead to another scheduled file since the last scan.
                    if seen.insert(resolved(&path))
                        && let Ok((_, schedule)) = read(runtime, &path, zone.as_deref())
                    {
                        schedules.push((schedule, path));
                    }
                }
                schedules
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
        history.last_tick = Some(tick);
        let file = resolved(path);
        if let Some(run) = unended_run(&self.runtime, &file, &history) {
            history.skipped += 1;
            history.last_file = run.info().workflow_path.clone();
            return Ok(store.remember(&history_key(path), &history).await?);
        }
        history.last_file = Some(file.clone());
        store.remember(&history_key(path), &history).await?;
        let request = api::StartRunRequest { path: file.to_string_lossy().into_owned(), ..Default::default() };
        let outcome = self.launch(request, Extras { source: Some(RunSource::Schedule), ..Extras::default() }).await;
        history.last_run = outcome.as_ref().map_or(history.last_run, |run| Some(run.info().id));
        history.problem = outcome.as_ref().err().map(|error| excerpt(&error.message, 500));
        store.remember(&history_key(path), &history).await?;
        outcome.map(|run| tracing::info!("the schedule of {} started {}", path.display(), run.info().id))
    }
}

/// The scheduled run that has to end before the next one may start. `file` is where the schedule's path leads now.
fn unended_run(runtime: &Runtime, file: &Path, history: &History) -> Option<LiveRun> {
    runtime.live_runs().into_iter().find(|run| {
        let Some(its_file) = &run.info().workflow_path else { return false };
        run.info().is_scheduled()
            && (its_file == file || Some(its_file) == history.last_file.as_ref())
            && !run.committed().progress.status.is_final()
    })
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

/// A file that several paths lead to is there once.
fn added_files(runtime: &Runtime) -> Result<Files> {
    let mut added: Vec<Added> = runtime.store.all(Shelf::Schedules)?;
    // A file's own time zone wins over its folder's, and an inner folder's over an outer one's.
    added.sort_by_cached_key(|added| resolved(&added.path));
    let mut by_target = BTreeMap::new();
    for Added { path, timezone } in added {
        for file in files_in(runtime, &path) {
            by_target.insert(resolved(&file), (file, timezone.clone()));
        }
    }
    Ok(by_target.into_values().collect())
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
    let opened =
        workflows::open(runtime, Some(&path.to_string_lossy()), &api::Caller::default(), &Variables::new(), opening)?;
    refuse_user_variables(&opened.loaded)?;
    let (scope, _) = opened.into_scope()?;
    let mut schedule = scope.workflow.schedule.clone().ok_or_else(|| {
        Error::invalid(format!("{} has no `schedule`", path.display()))
            .with_hint("add one, such as `schedule: \"0 9 * * *\"`")
    })?;
    schedule.zone = zone.map_or(Ok(schedule.zone.clone()), zone_named)?;
    Ok((scope.quote(&scope.workflow.name), schedule))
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
