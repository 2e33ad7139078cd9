//! Runs on disk: sled for records, content-addressed files for large content. Only this module names sled.

mod backup;
mod blobs;
mod generation;
mod keys;
mod pruning;
mod shelves;
#[cfg(test)]
mod tests;
mod writer;

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use tokio::sync::watch;

pub(crate) use backup::restore;
pub(crate) use blobs::Blobs;
use generation::Generation;
use keys::Part;
pub(crate) use shelves::{Shelf, Shelved};
use writer::{Batch, Writer};

use crate::files::{read_or_create_secret, sync_folder, write_durably};
use crate::model::{Change, Event, Progress, RunId, RunInfo, RunSetup, RunState};

const FORMAT: u32 = 1;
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
    /// The list position of the newest run. It only grows, even if the clock goes back.
    newest: AtomicI64,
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

impl Store {
    pub(crate) fn open(home: &Path) -> Result<Self> {
        let folder = home.join("store");
        std::fs::create_dir_all(&folder)?;
        check_format(&folder.join("format"))?;
        let generation = Generation::current(&folder)?;
        let hash_key = blake3::hash(read_or_create_secret(&generation.folder.join("key"))?.as_bytes()).into();
        let blobs = Blobs::open(home.join("blobs"))?;
        [&generation.folder, &folder, home].into_iter().try_for_each(sync_folder)?;
        let newest = generation.db.scan_prefix(keys::list(None)).keys().next_back().transpose()?;
        let newest = AtomicI64::new(newest.map_or(0, |key| keys::list_position(&key)));
        let generation = Arc::new(Mutex::new(Arc::new(generation)));
        let writer = Writer::start(generation.clone())?;
        Ok(Self { home: home.to_owned(), generation, writer, blobs, hash_key, newest })
    }

    fn generation(&self) -> Arc<Generation> {
        crate::lock(&self.generation).clone()
    }

    pub(crate) fn blobs(&self) -> &Blobs {
        &self.blobs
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
        if at == 0 {
            put_in_pieces(&mut batch, run, Part::Info, 0, &serde_json::to_vec(info)?);
            if let Some(request) = setup.and_then(|setup| setup.options.request.as_ref()) {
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
        let mut lines = Vec::new();
        for event in events {
            serde_json::to_writer(&mut lines, event)?;
            lines.push(b'\n');
        }
        let end = put_in_pieces(&mut batch, run, Part::Log, at, &lines);
        self.writer.write(batch).await.map(|()| end)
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
        self.record(run, Part::Info)
    }

    pub(crate) fn setup(&self, run: RunId) -> Result<RunSetup> {
        self.record(run, Part::Setup)
    }

    /// As of the run's last change of status.
    pub(crate) fn progress(&self, run: RunId) -> Result<Progress> {
        self.record(run, Part::Progress)
    }

    /// The events between two ends of commits, and the position after them.
    pub(crate) fn events(&self, run: RunId, from: LogPosition, to: LogPosition) -> Result<(Vec<Event>, LogPosition)> {
        let (lines, pieces) = self.pieces(run, Part::Log, from, to)?;
        let events = serde_json::Deserializer::from_slice(&lines).into_iter().collect::<serde_json::Result<_>>();
        Ok((events.map_err(|cause| damaged(run, &cause))?, from + pieces))
    }

    pub(crate) fn state(&self, run: RunId, to: LogPosition) -> Result<(RunState, LogPosition)> {
        let (events, end) = self.events(run, 0, to)?;
        let mut state = RunState::new(run);
        events.into_iter().for_each(|event| state.apply(event));
        Ok((state, end))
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
        self.generation().db.scan_prefix(keys::LIVE).keys().map(|key| Ok(keys::trailing_run(&key?))).collect()
    }

    /// The lowest run id in an inclusive range.
    pub(crate) fn first_run_in(&self, (first, last): (RunId, RunId)) -> Result<Option<RunId>> {
        let range = keys::piece(first, Part::Info, 0)..=keys::piece(last, Part::Info, 0);
        Ok(self.generation().db.range(range).keys().next().transpose()?.map(|key| keys::run_of_piece(&key)))
    }

    fn record<T: DeserializeOwned>(&self, run: RunId, part: Part) -> Result<T> {
        // A record that was rewritten shorter is followed by pieces of the old one.
        let (bytes, _) = self.pieces(run, part, 0, u32::MAX)?;
        T::deserialize(&mut serde_json::Deserializer::from_slice(&bytes)).map_err(|cause| damaged(run, &cause))
    }

    fn pieces(&self, run: RunId, part: Part, from: u32, to: u32) -> Result<(Vec<u8>, u32)> {
        let (mut bytes, mut count) = (Vec::new(), 0);
        for piece in self.generation().db.range(keys::piece(run, part, from)..keys::piece(run, part, to)).values() {
            bytes.extend_from_slice(&piece?);
            count += 1;
        }
        Ok((bytes, count))
    }
}

/// Returns the number after the last piece.
fn put_in_pieces(batch: &mut Batch, run: RunId, part: Part, first: u32, bytes: &[u8]) -> u32 {
    let pieces = (first..).zip(bytes.chunks(MAX_VALUE));
    batch.extend(pieces.map(|(number, piece)| (keys::piece(run, part, number), Some(piece.to_vec()))));
    first + bytes.len().div_ceil(MAX_VALUE) as u32
}

/// Runs before sled opens anything, so that a store from a newer Binex stays untouched.
fn check_format(path: &Path) -> Result<()> {
    match std::fs::read_to_string(path) {
        Ok(found) => require_format(&found),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            Ok(write_durably(path, format!("{FORMAT}\n").as_bytes())?)
        }
        Err(cause) => Err(cause.into()),
    }
}

fn require_format(found: &str) -> Result<()> {
    match found.trim() {
        found if found == FORMAT.to_string() => Ok(()),
        found => Err(StoreError(format!(
            "it has format {found}, and this Binex reads format {FORMAT}; upgrade Binex to open it"
        ))),
    }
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
