//! Clean-ups and backups. Nothing is deleted unless a person asks.
//!
//! A clean-up of runs removes the old ones that nothing needs (`sparing.rs`), with their workspaces and cache entries, and
//! then has the store give back their space. A dry run takes the same steps, and deletes nothing.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use binex_proto::{self as api, Error, Result};
use walkdir::WalkDir;

use super::sparing::{Sparing, runs_that_it_follows};
use crate::blocking::blocking;
use crate::model::{CacheEntry, RunId, Timestamp, random_hex};
use crate::project::remove_all;
use crate::runtime::{CleanUp, RunReader, Upkeep};
use crate::service::lookup::list_scope;
use crate::store::{Freed, Shelf};

const SECONDS_PER_DAY: f64 = 86_400.0;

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
        let name = path.to_string_lossy().into_owned();
        if path.is_relative() {
            return Err(Error::invalid(format!("`{name}` is not an absolute path")));
        }
        if path.exists() {
            return Err(Error::invalid(format!("`{name}` exists already")).with_hint("name a new file"));
        }
        let written = self.upkeep.back_up(path).await?;
        let damaged = written.damaged.iter().map(|file| file.to_string_lossy().into_owned()).collect();
        Ok(api::Backup { bytes: written.bytes, path: name, damaged })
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
            Target::Blobs => {
                let Freed { contents, bytes } = self.sweep(&HashSet::new())?;
                api::Cleaned { removed: contents, freed_bytes: bytes, ..api::Cleaned::default() }
            }
            Target::Cache => self.clean_cache()?,
            Target::Workspaces => self.clean_workspaces(|run| self.covers_workspace_of(run))?,
        };
        Ok(api::Cleaned { dry_run: self.dry_run, ..cleaned })
    }

    fn clean_runs(&self, keep_newest: usize) -> Result<api::Cleaned> {
        let in_project = self.reader.store().runs(|series, _| series.is_in(self.project.as_deref()));
        let old: HashSet<_> =
            in_project.skip(keep_newest).filter(|run| run.started_at < self.cutoff).map(|run| run.id).collect();
        let old_count = old.len();
        let mut sparing = Sparing::new(&self.reader, old);
        // The first look reads every run that stays, and the later ones only those that have changed since.
        sparing.look()?;
        sparing.look()?;
        let to_remove = self.clean_up.with_nothing_starting(|| {
            sparing.look()?;
            let to_remove = sparing.into_unneeded();
            if !self.dry_run && !to_remove.is_empty() {
                self.clean_up.remove_runs(&to_remove)?;
            }
            Ok::<_, Error>(to_remove)
        })?;
        let mut cleaned = api::Cleaned {
            removed: to_remove.len() as u32,
            spared: (old_count - to_remove.len()) as u32,
            ..api::Cleaned::default()
        };
        // This is done even if no run was chosen, to finish a clean-up that was cut off.
        let is_removed = |run| to_remove.contains(&run) || self.reader.store().listed(run).is_none();
        cleaned.freed_bytes += self.clean_workspaces(is_removed)?.freed_bytes;
        cleaned.freed_bytes += self.sweep(&to_remove)?.bytes;
        Ok(cleaned)
    }

    /// `removed_runs` are those that a dry run has only pretended to remove.
    fn sweep(&self, removed_runs: &HashSet<RunId>) -> Result<Freed> {
        if self.dry_run { self.clean_up.try_sweep(removed_runs) } else { self.clean_up.sweep() }
    }

    fn clean_cache(&self) -> Result<api::Cleaned> {
        let store = self.reader.store();
        let removals = store.removals(Shelf::Cache, |entry: &CacheEntry| self.covers(entry.run, entry.made_at))?;
        let mut cleaned = api::Cleaned { removed: removals.len() as u32, ..api::Cleaned::default() };
        if !removals.is_empty() && !self.dry_run {
            tokio::runtime::Handle::current().block_on(store.write_shelves(removals))?;
            cleaned.freed_bytes = self.clean_up.sweep()?.bytes;
        }
        Ok(cleaned)
    }

    /// Removes the workspaces of the runs that `is_chosen` picks, except those that a live run needs.
    fn clean_workspaces(&self, is_chosen: impl Fn(RunId) -> bool) -> Result<api::Cleaned> {
        let mut cleaned = api::Cleaned::default();
        let mut chosen = Vec::new();
        for entry in std::fs::read_dir(self.home.join("workspaces")).into_iter().flatten().flatten() {
            let path = entry.path();
            chosen.extend(owner_of_workspace(&path).filter(|&owner| is_chosen(owner)).map(|owner| (owner, path)));
        }
        if chosen.is_empty() {
            return Ok(cleaned);
        }
        let chosen_count = chosen.len();
        for folder in self.clean_up.with_nothing_starting(|| self.set_aside_unneeded(chosen)) {
            cleaned.removed += 1;
            cleaned.freed_bytes += size_of_folder(&folder);
            if !self.dry_run {
                remove_workspace(&folder)?;
            }
        }
        cleaned.spared = chosen_count as u32 - cleaned.removed;
        Ok(cleaned)
    }

    /// Renames the workspaces that no live run needs, so that no replay finds one half deleted. Returns where they are now.
    fn set_aside_unneeded(&self, workspaces: Vec<(RunId, PathBuf)>) -> Vec<PathBuf> {
        let store = self.reader.store();
        // A replay or a resume makes its own workspace from that of the earlier run.
        let mut needed = HashSet::new();
        for run in store.unfinished_runs(|_, _| true) {
            needed.insert(run.id);
            needed.extend(store.info(run.id).iter().flat_map(runs_that_it_follows));
        }
        let mut folders = Vec::new();
        for (_, folder) in workspaces.into_iter().filter(|(owner, _)| !needed.contains(owner)) {
            let aside = folder.with_extension(format!("removed-{}", &random_hex()[..8]));
            let is_moved = !self.dry_run && std::fs::rename(&folder, &aside).is_ok();
            folders.push(if is_moved { aside } else { folder });
        }
        folders
    }

    /// A workspace is as old as its run. If the run is gone, the workspace counts as very old.
    fn covers_workspace_of(&self, run: RunId) -> bool {
        self.covers(run, self.reader.store().listed(run).map_or(Timestamp(0), |run| run.started_at))
    }

    /// Whether something that a run made is old enough to remove, and belongs to the project that is being cleaned.
    fn covers(&self, run: RunId, made_at: Timestamp) -> bool {
        let is_in = |project| self.reader.store().listed(run).is_some_and(|run| run.series.is_in(Some(project)));
        made_at < self.cutoff && self.project.as_deref().is_none_or(is_in)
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

/// The name of a workspace's folder is its run's id, which a dot and a suffix may follow.
fn owner_of_workspace(folder: &Path) -> Option<RunId> {
    let name = folder.file_name()?.to_str()?;
    let (id, _) = RunId::range_of(name.split('.').next()?)?;
    Some(id)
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
