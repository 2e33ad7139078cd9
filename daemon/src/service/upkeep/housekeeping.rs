//! Clean-ups and backups. Nothing is deleted unless a person asks.
//!
//! A clean-up of runs spares those that are unfinished, are baselines, or are needed by a run that stays. It then
//! removes the others with their workspaces and cache entries, and last the blobs that nothing names any more. A dry
//! run takes the same steps, and deletes nothing.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use binex_proto::{self as api, Error, Result};
use walkdir::WalkDir;

use crate::blocking::blocking;
use crate::model::{CacheEntry, RunId, RunInfo, RunStatus, Timestamp};
use crate::project::remove_all;
use crate::runtime::{CleanUp, RunReader, Upkeep};
use crate::service::lookup::list_scope;
use crate::store::Shelf;

const SECONDS_PER_DAY: f64 = 86_400.0;
/// A file system's clock may lag this far behind ours.
const CLOCK_TICK: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(crate) struct Housekeeping {
    reader: RunReader,
    upkeep: Upkeep,
    home: PathBuf,
}

/// What a request asks to clean.
enum Target {
    Runs { keep_newest: usize },
    Blobs,
    Cache,
    Workspaces,
}

/// One clean-up that is under way. Its methods block.
struct Cleaner {
    reader: RunReader,
    clean_up: CleanUp,
    home: PathBuf,
    /// `None` stands for every project.
    project: Option<PathBuf>,
    /// Only what was made before this time is removed.
    cutoff: Timestamp,
    dry_run: bool,
}

impl Housekeeping {
    pub(in crate::service) fn new(reader: RunReader, upkeep: Upkeep, home: &Path) -> Self {
        Self { reader, upkeep, home: home.to_owned() }
    }

    pub(crate) async fn clean(&self, request: api::CleanRequest) -> Result<api::Cleaned> {
        let min_age = parse_age(request.older_than_days)?;
        let target = Target::of(&request)?;
        let clean_up = self.upkeep.begin_clean_up().await;
        let Self { reader, home, .. } = self.clone();
        blocking(move || {
            let project = if request.all { None } else { list_scope(&request.cwd) };
            let cleaner =
                Cleaner { reader, clean_up, home, project, cutoff: time_ago(min_age), dry_run: request.dry_run };
            cleaner.clean(target)
        })
        .await
    }

    pub(crate) async fn back_up(&self, request: api::BackupRequest) -> Result<api::Backup> {
        let path = Path::new(&request.caller.unwrap_or_default().cwd).join(request.path);
        if path.is_relative() || path.exists() {
            return Err(Error::invalid(format!("`{}` exists already, or is not an absolute path", path.display()))
                .with_hint("name a new file"));
        }
        let name = path.to_string_lossy().into_owned();
        Ok(api::Backup { bytes: self.upkeep.back_up(path).await?, path: name })
    }
}

impl Target {
    fn of(request: &api::CleanRequest) -> Result<Self> {
        match request.what.as_str() {
            "runs" if request.older_than_days.is_none() && request.keep.is_none() => {
                Err(Error::invalid("say which runs are to go").with_hint("pass --older-than DAYS, --keep N, or both"))
            }
            "runs" => Ok(Self::Runs { keep_newest: request.keep.unwrap_or(0) as usize }),
            "blobs" => Ok(Self::Blobs),
            "cache" => Ok(Self::Cache),
            "workspaces" => Ok(Self::Workspaces),
            other => Err(Error::invalid(format!("`{other}` cannot be cleaned"))
                .with_hint("use runs, blobs, cache or workspaces")),
        }
    }
}

impl Cleaner {
    fn clean(&self, target: Target) -> Result<api::Cleaned> {
        let cleaned = match target {
            Target::Runs { keep_newest } => self.clean_runs(keep_newest)?,
            Target::Blobs => self.clean_blobs(&HashSet::new())?,
            Target::Cache => self.clean_cache()?,
            Target::Workspaces => self.clean_workspaces(|_| true)?,
        };
        Ok(api::Cleaned { dry_run: self.dry_run, ..cleaned })
    }

    fn clean_runs(&self, keep_newest: usize) -> Result<api::Cleaned> {
        let mut to_remove = self.old_runs(keep_newest)?;
        let old_count = to_remove.len();
        self.spare_runs_in_use(&mut to_remove)?;
        self.spare_runs_that_others_need(&mut to_remove)?;
        let mut cleaned = api::Cleaned {
            removed: to_remove.len() as u32,
            spared: (old_count - to_remove.len()) as u32,
            ..api::Cleaned::default()
        };
        if !to_remove.is_empty() {
            cleaned.freed_bytes += self.clean_workspaces(|run| to_remove.contains(&run))?.freed_bytes;
            cleaned.freed_bytes += self.remove_records(&to_remove, |entry| to_remove.contains(&entry.run))?;
            cleaned.freed_bytes += self.clean_blobs(&to_remove)?.freed_bytes;
        }
        Ok(cleaned)
    }

    fn old_runs(&self, keep_newest: usize) -> Result<HashSet<RunId>> {
        let store = self.reader.store();
        let mut old = HashSet::new();
        for id in store.runs(self.project.as_deref()).skip(keep_newest) {
            let info = store.info(id?)?;
            if info.started_at < self.cutoff {
                old.insert(info.id);
            }
        }
        Ok(old)
    }

    /// Spares unfinished runs and baselines.
    fn spare_runs_in_use(&self, to_remove: &mut HashSet<RunId>) -> Result<()> {
        let store = self.reader.store();
        for id in store.unfinished_runs()? {
            to_remove.remove(&id);
        }
        for id in store.all::<RunId>(Shelf::Baselines)? {
            to_remove.remove(&id);
        }
        Ok(())
    }

    /// Spares the runs that a remaining run of any project refers to, then the runs that those refer to, and so on.
    fn spare_runs_that_others_need(&self, to_remove: &mut HashSet<RunId>) -> Result<()> {
        let mut to_visit = self.reader.store().runs(None).collect::<Result<Vec<_>, _>>()?;
        to_visit.retain(|id| !to_remove.contains(id));
        while !to_remove.is_empty()
            && let Some(id) = to_visit.pop()
        {
            for needed in self.runs_needed_by(id)? {
                let is_newly_spared = to_remove.remove(&needed);
                if is_newly_spared {
                    to_visit.push(needed);
                }
            }
        }
        Ok(())
    }

    fn runs_needed_by(&self, id: RunId) -> Result<Vec<RunId>> {
        let info = self.reader.store().info(id)?;
        let origins = [replayed_run(&info), info.resumed_from, info.parent];
        let related = self.reader.state(id)?.related_runs();
        Ok(origins.into_iter().flatten().chain(related).collect())
    }

    /// Removes these runs, and the cache entries that are stale, from the store's records. Returns the bytes freed.
    fn remove_records(&self, runs: &HashSet<RunId>, is_stale: impl Fn(&CacheEntry) -> bool) -> Result<u64> {
        let store = self.reader.store();
        let bytes_before = store.record_bytes()?;
        if !self.dry_run {
            self.clean_up.remove(runs, is_stale)?;
        }
        Ok(bytes_before.saturating_sub(store.record_bytes()?))
    }

    /// Removes the blobs that nothing names, or that only `removed_runs` name.
    fn clean_blobs(&self, removed_runs: &HashSet<RunId>) -> Result<api::Cleaned> {
        let cutoff = self.blob_cutoff();
        let mut cleaned = api::Cleaned::default();
        for (name, size) in self.reader.store().unused_blobs(removed_runs, cutoff)? {
            if !self.dry_run {
                self.clean_up.remove_blob(&name, cutoff)?;
            }
            cleaned.removed += 1;
            cleaned.freed_bytes += size;
        }
        Ok(cleaned)
    }

    /// A run in progress writes a blob before the record that names it. So only a blob that is older than every running
    /// run can be known to be unused.
    fn blob_cutoff(&self) -> SystemTime {
        let live_runs = self.reader.live_runs();
        let mut oldest_start = Timestamp::now();
        for run in live_runs {
            if run.committed().progress.status == RunStatus::Running {
                oldest_start = oldest_start.min(run.info().started_at);
            }
        }
        SystemTime::UNIX_EPOCH + oldest_start.since(Timestamp(0)).saturating_sub(CLOCK_TICK)
    }

    fn clean_cache(&self) -> Result<api::Cleaned> {
        let is_stale = |entry: &CacheEntry| self.covers(entry.run, entry.made_at);
        let removed = self.reader.store().all(Shelf::Cache)?.into_iter().filter(is_stale).count() as u32;
        let mut cleaned = api::Cleaned { removed, ..api::Cleaned::default() };
        if removed > 0 {
            let no_runs = HashSet::new();
            cleaned.freed_bytes += self.remove_records(&no_runs, is_stale)?;
            cleaned.freed_bytes += self.clean_blobs(&no_runs)?.freed_bytes;
        }
        Ok(cleaned)
    }

    /// Removes the workspaces of the selected runs, except those that a live run needs.
    fn clean_workspaces(&self, is_selected: impl Fn(RunId) -> bool) -> Result<api::Cleaned> {
        let mut cleaned = api::Cleaned::default();
        let live_runs = self.reader.live_runs();
        let Ok(entries) = std::fs::read_dir(self.home.join("workspaces")) else { return Ok(cleaned) };
        for entry in entries.flatten() {
            let path = entry.path();
            let Some(owner) = owner_of_workspace(&path) else { continue };
            if !is_selected(owner) || !self.covers_workspace_of(owner) {
                continue;
            }
            if live_runs.iter().any(|run| needs_workspace(run.info(), owner)) {
                cleaned.spared += 1;
                continue;
            }
            cleaned.removed += 1;
            cleaned.freed_bytes += size_of_folder(&path);
            if !self.dry_run {
                remove_workspace(&path)?;
            }
        }
        Ok(cleaned)
    }

    /// A workspace is as old as its run. If the run is gone, the workspace counts as very old.
    fn covers_workspace_of(&self, run: RunId) -> bool {
        let made_at = self.reader.store().info(run).map_or(Timestamp(0), |info| info.started_at);
        self.covers(run, made_at)
    }

    /// Whether something that a run made is old enough to remove, and belongs to the project that is being cleaned.
    fn covers(&self, run: RunId, made_at: Timestamp) -> bool {
        if made_at >= self.cutoff {
            return false;
        }
        let Some(project) = &self.project else { return true };
        self.reader.store().info(run).is_ok_and(|info| info.is_in(Some(project)))
    }
}

fn parse_age(days: Option<f64>) -> Result<Duration> {
    Duration::try_from_secs_f64(days.unwrap_or(0.0) * SECONDS_PER_DAY)
        .map_err(|_| Error::invalid("the age must be a number of days, 0 or more"))
}

fn time_ago(age: Duration) -> Timestamp {
    let micros = i64::try_from(age.as_micros()).unwrap_or(i64::MAX);
    Timestamp(Timestamp::now().0.saturating_sub(micros))
}

fn replayed_run(info: &RunInfo) -> Option<RunId> {
    info.forked_from.as_ref().map(|(run, _)| *run)
}

/// The name of a workspace's folder is its run's id, which a dot and a suffix may follow.
fn owner_of_workspace(folder: &Path) -> Option<RunId> {
    let name = folder.file_name()?.to_str()?;
    let (id, _) = RunId::range_of(name.split('.').next()?)?;
    Some(id)
}

/// A run needs its own workspace. A replay or a resume also needs that of the earlier run, from which it makes its own.
fn needs_workspace(run: &RunInfo, owner: RunId) -> bool {
    run.id == owner || run.resumed_from == Some(owner) || replayed_run(run) == Some(owner)
}

/// Files that cannot be read are not counted.
fn size_of_folder(folder: &Path) -> u64 {
    let entries = WalkDir::new(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum()
}

fn remove_workspace(folder: &Path) -> Result<()> {
    remove_all(folder);
    if folder.exists() {
        return Err(Error::conflict(format!("cannot remove {}", folder.display())));
    }
    Ok(())
}
