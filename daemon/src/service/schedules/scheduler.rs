//! The task that starts workflows at the times that they name.
//!
//! Such a time is called a tick. In each round the scheduler reads every schedule, fires the ticks that have passed
//! since the round before, and sleeps until the next tick or the next scan of the added folders. A tick is stored
//! before its run starts, so none fires twice. A tick is skipped if the schedule's previous run has not ended.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use binex_proto::Result;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::files::{ScheduledFiles, added_files, load_schedule};
use super::history::{history_of, save_history, unended_run};
use super::paths::resolved;
use crate::blocking::blocking;
use crate::model::{Timestamp, excerpt};
use crate::runtime::{Launcher, Origin, RunReader, RunSpec, Shutdown, Source, WorkflowLoader};
use crate::workflow::Schedule;

/// How often the added folders are searched for workflows.
const RESCAN_INTERVAL: Duration = Duration::from_secs(60);
/// A tick that is older than this, as after the machine was suspended, starts no run.
const MAX_LATENESS: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub(crate) struct Scheduler {
    reader: RunReader,
    loader: WorkflowLoader,
    launcher: Arc<Launcher>,
    shutdown: Shutdown,
    schedules_changed: Arc<Notify>,
}

struct LoadedSchedule {
    path: PathBuf,
    schedule: Schedule,
}

impl Scheduler {
    pub(in crate::service) fn new(
        reader: RunReader,
        loader: WorkflowLoader,
        launcher: Arc<Launcher>,
        shutdown: Shutdown,
    ) -> Self {
        Self { reader, loader, launcher, shutdown, schedules_changed: Arc::default() }
    }

    /// Wakes the scheduler, since a schedule has been added or removed.
    pub(super) fn rescan(&self) {
        self.schedules_changed.notify_one();
    }

    /// Runs until the daemon stops.
    pub(crate) async fn keep_schedules(self) {
        let mut files = ScheduledFiles::new();
        let mut last_scan: Option<Instant> = None;
        // Ticks up to this time have been dealt with.
        let mut handled_until = Timestamp::now();
        loop {
            if last_scan.is_none_or(|at| at.elapsed() >= RESCAN_INTERVAL) {
                if let Ok(found) = self.scan().await {
                    files = found;
                }
                last_scan = Some(Instant::now());
            }
            // Each file is read anew, so that an edit or a switched link counts from its next tick on.
            let schedules = self.load_schedules(files.clone()).await;
            let now = Timestamp::now();
            self.fire_due_ticks(&schedules, handled_until, now).await;
            handled_until = now;

            let next_tick = schedules.iter().filter_map(|loaded| loaded.schedule.next_after(now)).min();
            let wait = match next_tick {
                Some(tick) => tick.since(Timestamp::now()).min(RESCAN_INTERVAL),
                None => RESCAN_INTERVAL,
            };
            tokio::select! {
                () = self.shutdown.begun() => return,
                () = tokio::time::sleep(wait) => {}
                () = self.schedules_changed.notified() => {
                    last_scan = None;
                    // A new schedule must not fire for a time before it was added, but a due tick must not be lost.
                    let woken_at = Timestamp::now();
                    if next_tick.is_none_or(|tick| woken_at < tick) {
                        handled_until = woken_at;
                    }
                }
            }
        }
    }

    async fn scan(&self) -> Result<ScheduledFiles> {
        let Self { reader, loader, .. } = self.clone();
        blocking(move || added_files(&reader, &loader)).await
    }

    /// A file that cannot be loaded is left out.
    async fn load_schedules(&self, files: ScheduledFiles) -> Vec<LoadedSchedule> {
        let loader = self.loader.clone();
        blocking(move || {
            let mut schedules = Vec::new();
            let mut seen_targets = HashSet::new();
            for (path, settings) in files {
                // A link may have come to lead to another scheduled file since the last scan.
                let is_new_target = seen_targets.insert(resolved(&path));
                if is_new_target && let Ok(workflow) = load_schedule(&loader, &path, &settings) {
                    schedules.push(LoadedSchedule { path, schedule: workflow.schedule });
                }
            }
            schedules
        })
        .await
    }

    /// Fires each schedule's first tick after `handled_until`, if that tick has come and is not too old.
    async fn fire_due_ticks(&self, schedules: &[LoadedSchedule], handled_until: Timestamp, now: Timestamp) {
        let oldest_allowed = Timestamp(now.0 - MAX_LATENESS.as_micros() as i64);
        let from = handled_until.max(oldest_allowed);
        for LoadedSchedule { path, schedule } in schedules {
            if let Some(tick) = schedule.next_after(from)
                && tick <= now
                && let Err(error) = self.fire(path, schedule, tick).await
            {
                tracing::error!("the schedule of {} failed: {error}", path.display());
            }
        }
    }

    async fn fire(&self, path: &Path, schedule: &Schedule, tick: Timestamp) -> Result<()> {
        let mut history = history_of(&self.reader, path)?;
        // A tick comes round a second time if the clock has been set back.
        if history.last_tick.is_some_and(|last| tick <= last) {
            return Ok(());
        }
        history.last_tick = Some(tick);
        let file = resolved(path);
        if let Some(run) = unended_run(&self.reader, &file, &history) {
            history.skipped += 1;
            history.last_file = run.info().workflow_path.clone();
            return save_history(&self.reader, path, &history).await;
        }
        history.last_file = Some(file.clone());
        save_history(&self.reader, path, &history).await?;

        let mut spec = RunSpec::new(Source::File(file.to_string_lossy().into_owned()), Origin::Schedule);
        spec.inputs.vars.clone_from(&schedule.vars);
        let launched = self.launcher.launch(spec).await;
        match &launched {
            Ok(run) => {
                history.last_run = Some(run.id);
                history.problem = None;
            }
            Err(error) => history.problem = Some(excerpt(&error.message, 500)),
        }
        save_history(&self.reader, path, &history).await?;
        let run = launched?;
        tracing::info!("the schedule of {} started {}", path.display(), run.id);
        Ok(())
    }
}
