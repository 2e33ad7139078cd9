//! Clean-ups and backups. Nothing is deleted unless a person asks.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use binex_proto::{self as api, Error, Result};
use walkdir::WalkDir;

use crate::blocking::blocking;
use crate::model::{CacheEntry, RunId, RunStatus, Timestamp};
use crate::runtime::{CleanUp, RunReader, Upkeep};
use crate::service::lookup::list_scope;
use crate::store::Shelf;

/// A file system's clock may lag this far behind ours.
const CLOCK_TICK: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(crate) struct Housekeeping {
    reader: RunReader,
    upkeep: Upkeep,
    home: PathBuf,
}

/// What a request to clean covers.
struct Sweep {
    reader: RunReader,
    clean_up: CleanUp,
    home: PathBuf,
    project: Option<PathBuf>,
    /// Only what is older goes.
    before: Timestamp,
    dry_run: bool,
}

impl Housekeeping {
    pub(in crate::service) fn new(reader: RunReader, upkeep: Upkeep, home: &Path) -> Self {
        Self { reader, upkeep, home: home.to_owned() }
    }

    pub(crate) async fn clean(&self, request: api::CleanRequest) -> Result<api::Cleaned> {
        let api::CleanRequest { what, older_than_days, keep, dry_run, cwd, all } = request;
        let age = older_than_days.map_or(Ok(Duration::ZERO), |days| Duration::try_from_secs_f64(days * 86_400.0));
        let age = age.map_err(|_| Error::invalid("the age must be a number of days, 0 or more"))?;
        let clean_up = self.upkeep.begin_clean_up().await;
        let Self { reader, home, .. } = self.clone();
        let clean = move || {
            let project = if all { None } else { list_scope(&cwd) };
            let before = Timestamp(Timestamp::now().0.saturating_sub(age.as_micros().try_into().unwrap_or(i64::MAX)));
            let sweep = Sweep { reader, clean_up, home, project, before, dry_run };
            let cleaned = match what.as_str() {
                "runs" if older_than_days.is_none() && keep.is_none() => {
                    Err(Error::invalid("say which runs are to go")
                        .with_hint("pass --older-than DAYS, --keep N, or both"))
                }
                "runs" => sweep.runs(keep.unwrap_or(0) as usize),
                "blobs" => sweep.blobs(&HashSet::new()),
                "cache" => sweep.cache(),
                "workspaces" => sweep.workspaces(|_| true),
                _ => Err(Error::invalid(format!("`{what}` cannot be cleaned"))
                    .with_hint("use runs, blobs, cache or workspaces")),
            };
            Ok(api::Cleaned { dry_run, ..cleaned? })
        };
        blocking(clean).await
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

impl Sweep {
    fn runs(&self, keep: usize) -> Result<api::Cleaned> {
        let store = self.reader.store();
        let mut doomed = HashSet::new();
        for id in store.runs(self.project.as_deref()).skip(keep) {
            let info = store.info(id?)?;
            doomed.extend((info.started_at < self.before).then_some(info.id));
        }
        let chosen = doomed.len();
        store.unfinished_runs()?.into_iter().chain(store.all(Shelf::Baselines)?).for_each(|id| _ = doomed.remove(&id));
        let mut kept = store.runs(None).collect::<Result<Vec<_>, _>>()?;
        kept.retain(|id| !doomed.contains(id));
        while let Some(id) = kept.pop().filter(|_| !doomed.is_empty()) {
            let (info, state) = (store.info(id)?, self.reader.state(id)?);
            let origins = [info.forked_from.map(|(run, _)| run), info.resumed_from, info.parent];
            kept.extend(origins.into_iter().flatten().chain(state.related_runs()).filter(|run| doomed.remove(run)));
        }
        let mut cleaned =
            api::Cleaned { removed: doomed.len() as u32, spared: (chosen - doomed.len()) as u32, ..Default::default() };
        if !doomed.is_empty() {
            cleaned.freed_bytes = self.workspaces(|id| doomed.contains(&id))?.freed_bytes
                + self.compact(&doomed, |entry| doomed.contains(&entry.run))?
                + self.blobs(&doomed)?.freed_bytes;
        }
        Ok(cleaned)
    }

    /// Returns the bytes freed.
    fn compact(&self, runs: &HashSet<RunId>, is_stale: impl Fn(&CacheEntry) -> bool) -> Result<u64> {
        let (store, before) = (self.reader.store(), self.reader.store().record_bytes()?);
        if !self.dry_run {
            self.clean_up.remove(runs, is_stale)?;
        }
        Ok(before.saturating_sub(store.record_bytes()?))
    }

    fn blobs(&self, gone: &HashSet<RunId>) -> Result<api::Cleaned> {
        // A run in progress writes a blob before the record that names it.
        let running =
            self.reader.live_runs().into_iter().filter(|run| run.committed().progress.status == RunStatus::Running);
        let oldest = running.map(|run| run.info().started_at).fold(Timestamp::now(), Timestamp::min);
        let since = SystemTime::UNIX_EPOCH + oldest.since(Timestamp(0)).saturating_sub(CLOCK_TICK);
        let unused = self.reader.store().unused_blobs(gone, since)?;
        for (name, _) in unused.iter().filter(|_| !self.dry_run) {
            self.clean_up.remove_blob(name, since)?;
        }
        Ok(api::Cleaned {
            removed: unused.len() as u32,
            freed_bytes: unused.iter().map(|(_, size)| size).sum(),
            ..Default::default()
        })
    }

    fn covers(&self, run: RunId, made_at: Timestamp) -> bool {
        made_at < self.before
            && (self.project.is_none()
                || self.reader.store().info(run).is_ok_and(|info| info.is_in(self.project.as_deref())))
    }

    fn cache(&self) -> Result<api::Cleaned> {
        let is_stale = |entry: &CacheEntry| self.covers(entry.run, entry.made_at);
        let removed = self.reader.store().all(Shelf::Cache)?.into_iter().filter(is_stale).count() as u32;
        let freed_bytes = match removed {
            0 => 0,
            _ => self.compact(&HashSet::new(), is_stale)? + self.blobs(&HashSet::new())?.freed_bytes,
        };
        Ok(api::Cleaned { removed, freed_bytes, ..Default::default() })
    }

    fn workspaces(&self, is_meant: impl Fn(RunId) -> bool) -> Result<api::Cleaned> {
        let (mut cleaned, live) = (api::Cleaned::default(), self.reader.live_runs());
        for entry in std::fs::read_dir(self.home.join("workspaces")).into_iter().flatten().flatten() {
            let Some((id, _)) = entry.file_name().to_str().and_then(|name| RunId::range_of(name.split('.').next()?))
            else {
                continue;
            };
            if !is_meant(id)
                || !self.covers(id, self.reader.store().info(id).map_or(Timestamp(0), |info| info.started_at))
            {
                continue;
            }
            // A replay makes its workspace from its parent's.
            let needs_it = |info: &crate::model::RunInfo| {
                [Some(info.id), info.resumed_from, info.forked_from.as_ref().map(|it| it.0)].contains(&Some(id))
            };
            if live.iter().any(|run| needs_it(run.info())) {
                cleaned.spared += 1;
                continue;
            }
            cleaned.removed += 1;
            cleaned.freed_bytes += WalkDir::new(entry.path())
                .into_iter()
                .flatten()
                .flat_map(|file| file.metadata())
                .map(|file| file.len())
                .sum::<u64>();
            if !self.dry_run {
                crate::project::remove_all(&entry.path());
                if entry.path().exists() {
                    return Err(Error::conflict(format!("cannot remove {}", entry.path().display())));
                }
            }
        }
        Ok(cleaned)
    }
}
