//! Runs on disk: sled for records, content-addressed files for large content. Only this module names sled.

mod backup;
mod blobs;
#[cfg(test)]
mod fuse;
mod generation;
mod keys;
mod migration;
mod pruning;
mod shelves;
#[cfg(test)]
mod tests;
mod writer;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use tokio::sync::watch;

pub(crate) use backup::{Restored, restore};
pub(crate) use blobs::{Blobs, StoredFile};
use generation::Generation;
use keys::Part;
pub(crate) use shelves::{Shelf, Shelved};
use writer::{Batch, Writer};

use crate::files::{read_or_create_secret, sync_folder, write_durably};
use crate::model::{Change, Event, Progress, RunId, RunInfo, RunSetup, RunState};
use crate::secrets::SealKey;

const FORMAT: u32 = 2;
/// The file in the home that holds the key for sealed secrets.
const SEAL_KEY: &str = "secret.key";
/// sled writes larger pages to files that it never syncs, so no value may be longer than this.
const MAX_VALUE: usize = 4096;

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, Clone)]
pub(crate) struct StoreError(String);

pub(crate) struct Store {
    home: PathBuf,
    /// Only the writer replaces it.
    generation: Arc<Mutex<Arc<Generation>>>,
    writer: Writer,
    blobs: Blobs,
    hash_key: [u8; 32],
    seal_key: SealKey,
    /// The list position of the newest run. It only grows, even if the clock goes back.
    newest: AtomicI64,
    #[cfg(test)]
    pub(crate) fuse: fuse::Fuse,
}

/// How much of a run's log there is, in pieces.
pub(crate) type LogPosition = u32;

/// One atomic addition to a run.
pub(crate) struct Commit<'a> {
    pub(crate) info: &'a RunInfo,
    /// Given with a run's first commit, and again if it changes.
    pub(crate) setup: Option<&'a RunSetup>,
    pub(crate) at: LogPosition,
    pub(crate) events: &'a [Event],
    /// The progress after these events.
    pub(crate) progress: &'a Progress,
    /// What is stored if, and only if, the events are.
    pub(crate) shelved: Option<Shelved>,
}

fn seal_key_of(home: &Path) -> Result<SealKey> {
    Ok(SealKey::derived_from(&read_or_create_secret(&home.join(SEAL_KEY))?))
}

impl Store {
    pub(crate) fn open(home: &Path) -> Result<Self> {
        let folder = home.join("store");
        std::fs::create_dir_all(&folder)?;
        // This comes before sled opens anything, so that a store from a newer Binex stays untouched.
        let declared = migration::declared_format(&folder)?;
        let blobs = Blobs::open(home.join("blobs"))?;
        let seal_key = seal_key_of(home)?;
        let generation = migration::bring_up_to_date(&folder, declared, &blobs, &seal_key)?;
        let hash_key = blake3::hash(read_or_create_secret(&generation.folder.join("key"))?.as_bytes()).into();
        [&generation.folder, &folder, home].into_iter().try_for_each(sync_folder)?;
        let newest = generation.db.scan_prefix(keys::list(None)).keys().next_back().transpose()?;
        let newest = AtomicI64::new(newest.map_or(0, |key| keys::list_position(&key)));
        let generation = Arc::new(Mutex::new(Arc::new(generation)));
        let writer = Writer::start(generation.clone())?;
        Ok(Self {
            home: home.to_owned(),
            generation,
            writer,
            blobs,
            hash_key,
            seal_key,
            newest,
            #[cfg(test)]
            fuse: fuse::Fuse::default(),
        })
    }

    fn generation(&self) -> Arc<Generation> {
        crate::lock(&self.generation).clone()
    }

    pub(crate) fn blobs(&self) -> &Blobs {
        &self.blobs
    }

    pub(crate) fn key(&self) -> &SealKey {
        &self.seal_key
    }

    /// Recognises a value again without revealing it.
    pub(crate) fn fingerprint(&self, value: &str) -> String {
        blake3::keyed_hash(&self.hash_key, value.as_bytes()).to_hex()[..32].to_owned()
    }

    /// Holds the error after which nothing more can be written.
    pub(crate) fn failure(&self) -> watch::Receiver<Option<StoreError>> {
        self.writer.failure()
    }

    /// Returns the log's new end once the commit would survive a power cut.
    pub(crate) async fn commit(&self, commit: Commit<'_>) -> Result<LogPosition> {
        let Commit { info, setup, at, events, progress, shelved } = commit;
        let (run, mut batch) = (info.id, Batch::from_iter(shelved.map(|shelved| shelved.0)));
        if let Some(setup) = setup {
            put_in_pieces(&mut batch, run, Part::Setup, 0, &serde_json::to_vec(setup)?);
        }
        if progress.status.is_final() {
            let pieces = keys::piece(run, Part::Environment, 0)..keys::piece(run, Part::Environment, u32::MAX);
            for key in self.generation().db.range(pieces).keys() {
                batch.push((key?.to_vec(), None));
            }
        } else if let Some(environment) = setup.and_then(|setup| setup.environment.as_ref()) {
            put_in_pieces(&mut batch, run, Part::Environment, 0, &serde_json::to_vec(environment)?);
        }
        if at == 0 {
            put_in_pieces(&mut batch, run, Part::Info, 0, &serde_json::to_vec(info)?);
            if let Some(request) = setup.and_then(|setup| setup.options.starter.request.as_ref()) {
                batch.push((keys::named(&request.key), Some(serde_json::to_vec(&run)?)));
            }
            if let Some(earlier) = info.resumed_from {
                batch.push((keys::successor(earlier), Some(serde_json::to_vec(&run)?)));
            }
            let after = |newest: i64| info.started_at.0.max(newest + 1);
            let position = match info.is_from_python_binex() {
                true => info.started_at.0.max(0),
                false => after(self.newest.update(Ordering::Relaxed, Ordering::Relaxed, after)),
            };
            for project in [None, Some(info.project.as_path()), Some(&info.started_from)] {
                batch.push((keys::list_entry(project, position, run), Some(Vec::new())));
            }
        }
        // Between changes of status, a live run's progress is kept in memory.
        if at == 0 || events.iter().any(|Event(_, change)| matches!(change, Change::StatusChanged { .. })) {
            put_in_pieces(&mut batch, run, Part::Progress, 0, &serde_json::to_vec(progress)?);
            let is_live = !progress.status.is_final() && !info.is_from_python_binex();
            batch.push((keys::live(run), is_live.then(Vec::new)));
        }
        let end = put_in_pieces(&mut batch, run, Part::Log, at, &lines_of(events)?);
        let written = async { self.writer.write(batch).await };
        #[cfg(test)]
        let written = self.fuse.guard(written);
        written.await.map(|()| end)
    }

    /// Keeps a small value, such as an id, under a name.
    pub(crate) async fn remember(&self, name: &str, value: &(impl serde::Serialize + Sync)) -> Result<()> {
        self.writer.write(vec![(keys::named(name), Some(serde_json::to_vec(value)?))]).await
    }

    pub(crate) fn lookup<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.generation().db.get(keys::named(name))?.map(|value| serde_json::from_slice(&value)).transpose()?)
    }

    /// The run that resumed this one.
    pub(crate) fn successor(&self, run: RunId) -> Result<Option<RunId>> {
        let found = self.generation().db.get(keys::successor(run))?;
        Ok(found.map(|value| serde_json::from_slice(&value)).transpose()?)
    }

    pub(crate) fn info(&self, run: RunId) -> Result<RunInfo> {
        self.generation().record(run, Part::Info)
    }

    pub(crate) fn setup(&self, run: RunId) -> Result<RunSetup> {
        self.generation().record(run, Part::Setup)
    }

    /// `RunSetup::environment`, which a run that has ended or was started in format 1 lacks.
    pub(crate) fn environment(&self, run: RunId) -> Option<String> {
        self.generation().record(run, Part::Environment).ok()
    }

    /// As of the run's last change of status.
    pub(crate) fn progress(&self, run: RunId) -> Result<Progress> {
        self.generation().record(run, Part::Progress)
    }

    /// The events between two ends of commits, and the position after them.
    pub(crate) fn events(&self, run: RunId, from: LogPosition, to: LogPosition) -> Result<(Vec<Event>, LogPosition)> {
        self.generation().events(run, from, to)
    }

    pub(crate) fn state(&self, run: RunId, to: LogPosition) -> Result<(RunState, LogPosition)> {
        self.generation().state(run, to)
    }

    /// The runs of one project or of all, newest first.
    pub(crate) fn runs(&self, project: Option<&Path>) -> impl Iterator<Item = Result<RunId>> + use<> {
        self.runs_before(project, i64::MAX).map(|entry| Ok(entry?.1))
    }

    /// The same from a position in the list on, each with its own position.
    pub(crate) fn runs_before(
        &self,
        project: Option<&Path>,
        position: i64,
    ) -> impl Iterator<Item = Result<(i64, RunId)>> + use<> {
        let (generation, list) = (self.generation(), keys::list(project));
        let end = [&list[..], &position.max(0).to_be_bytes()].concat();
        generation.db.range(list..end).keys().rev().map(move |key| {
            let (key, _still_on_disk) = (key?, &generation);
            Ok((keys::list_position(&key), keys::trailing_run(&key)))
        })
    }

    /// The root of each project that has a run. It costs one seek a project.
    pub(crate) fn projects(&self) -> Result<Vec<PathBuf>> {
        let (mut projects, mut from) = (Vec::new(), keys::PROJECTS.to_vec());
        while let Some((key, _)) =
            self.generation().db.get_gt(&from)?.filter(|(key, _)| key.starts_with(keys::PROJECTS))
        {
            let RunInfo { project, started_from, .. } = self.info(keys::trailing_run(&key))?;
            let root = if key.starts_with(&keys::list(Some(&project))) { project } else { started_from };
            from = [keys::list(Some(&root)), vec![u8::MAX; key.len()]].concat();
            projects.push(root);
        }
        Ok(projects)
    }

    pub(crate) fn unfinished_runs(&self) -> Result<Vec<RunId>> {
        self.generation().unfinished_runs()
    }

    /// The lowest run id in an inclusive range.
    pub(crate) fn first_run_in(&self, (first, last): (RunId, RunId)) -> Result<Option<RunId>> {
        let range = keys::piece(first, Part::Info, 0)..=keys::piece(last, Part::Info, 0);
        Ok(self.generation().db.range(range).keys().next().transpose()?.map(|key| keys::run_of_piece(&key)))
    }
}

fn lines_of(events: &[Event]) -> Result<Vec<u8>> {
    let mut lines = Vec::new();
    for event in events {
        serde_json::to_writer(&mut lines, event)?;
        lines.push(b'\n');
    }
    Ok(lines)
}

/// Returns the number after the last piece.
fn put_in_pieces(batch: &mut Batch, run: RunId, part: Part, first: u32, bytes: &[u8]) -> u32 {
    let pieces = (first..).zip(bytes.chunks(MAX_VALUE));
    batch.extend(pieces.map(|(number, piece)| (keys::piece(run, part, number), Some(piece.to_vec()))));
    first + bytes.len().div_ceil(MAX_VALUE) as u32
}

fn damaged(run: RunId, cause: &serde_json::Error) -> StoreError {
    StoreError(format!("the records of {run} cannot be read: {cause}"))
}

impl StoreError {
    pub(crate) fn into_cause(self) -> String {
        self.0
    }
}

impl<E: std::error::Error> From<E> for StoreError {
    fn from(cause: E) -> Self {
        Self(cause.to_string())
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the store cannot be used: {}", self.0)
    }
}
