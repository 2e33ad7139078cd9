//! Starts workflows at the times that they name. A tick is stored before its run starts, so none fires twice.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use binex_proto::Result;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::files::{Files, added_files, read};
use super::history::{history_key, history_of, unended_run};
use super::paths::resolved;
use crate::blocking::blocking;
use crate::model::{Timestamp, excerpt};
use crate::runtime::{Launcher, Origin, RunReader, RunSpec, Shutdown, Source, WorkflowLoader};

const RESCAN: Duration = Duration::from_secs(60);
/// A tick that is older, as after a suspend, is missed and not made up.
const MAX_LATENESS: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub(crate) struct Scheduler {
    reader: RunReader,
    loader: WorkflowLoader,
    launcher: Arc<Launcher>,
    shutdown: Shutdown,
    schedules_changed: Arc<Notify>,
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
        let (mut files, mut scanned, mut since) = (Files::new(), None::<Instant>, Timestamp::now());
        loop {
            if scanned.is_none_or(|at| at.elapsed() >= RESCAN) {
                let Self { reader, loader, .. } = self.clone();
                files = blocking(move || added_files(&reader, &loader)).await.unwrap_or(files);
                scanned = Some(Instant::now());
            }
            // Each file is read anew, so that an edit or a switched link counts from its next tick on.
            let listed = files.clone();
            let loader = self.loader.clone();
            let read_all = move || {
                let (mut schedules, mut seen) = (Vec::new(), HashSet::new());
                for (path, zone) in listed {
                    // A link may have come to lead to another scheduled file since the last scan.
                    if seen.insert(resolved(&path))
                        && let Ok((_, schedule)) = read(&loader, &path, zone.as_deref())
                    {
                        schedules.push((schedule, path));
                    }
                }
                schedules
            };
            let schedules = blocking(read_all).await;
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
                () = self.shutdown.begun() => return,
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
        let (store, mut history) = (self.reader.store(), history_of(&self.reader, path)?);
        // The clock has been set back.
        if history.last_tick.is_some_and(|last| tick <= last) {
            return Ok(());
        }
        history.last_tick = Some(tick);
        let file = resolved(path);
        if let Some(run) = unended_run(&self.reader, &file, &history) {
            history.skipped += 1;
            history.last_file = run.info().workflow_path.clone();
            return Ok(store.remember(&history_key(path), &history).await?);
        }
        history.last_file = Some(file.clone());
        store.remember(&history_key(path), &history).await?;
        let spec = RunSpec::new(Source::File(file.to_string_lossy().into_owned()), Origin::Schedule);
        let outcome = self.launcher.launch(spec).await;
        history.last_run = outcome.as_ref().map_or(history.last_run, |run| Some(run.id));
        history.problem = outcome.as_ref().err().map(|error| excerpt(&error.message, 500));
        store.remember(&history_key(path), &history).await?;
        outcome.map(|run| tracing::info!("the schedule of {} started {}", path.display(), run.id))
    }
}
