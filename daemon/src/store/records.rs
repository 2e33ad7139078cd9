//! An open generation: its log, its index and its content, with the threads that write them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use super::content::Contents;
use super::error::Result;
use super::index::{Index, Totals};
use super::log::{Address, Appender, Found, Kind, Segments, scan};
use super::saver::Saver;
use super::writer::Writer;

pub(super) const SEGMENTS_FOLDER: &str = "segments";
pub(super) const INDEX_FOLDER: &str = "index";
/// A rebuild saves the index after this many segments, which bounds its memory.
const SEGMENTS_BETWEEN_SAVES: usize = 16;

pub(super) struct Records {
    pub(super) folder: PathBuf,
    pub(super) segments: Arc<Segments>,
    pub(super) index: Arc<Index>,
    pub(super) writer: Arc<Writer>,
    pub(super) contents: Arc<Contents>,
    saver: Arc<Saver>,
    threads: Vec<JoinHandle<()>>,
}

impl Records {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let segments = Arc::new(Segments::open(folder.join(SEGMENTS_FOLDER))?);
        let index = Arc::new(Index::open(&folder.join(INDEX_FOLDER))?);
        let applied_until = index.state().checkpoint.applied_until;
        let appender = Appender::open(segments.clone(), applied_until)?;
        let saver = Arc::new(Saver::default());
        if appender.end() != applied_until {
            apply_rest_of_log(&segments, &index)?;
            index.state().checkpoint.applied_until = appender.end();
            saver.note_write();
        }
        let to_notify = saver.clone();
        let writer = Arc::new(Writer::new(appender, index.clone(), Box::new(move || to_notify.note_write())));
        let contents = Arc::new(Contents::new(segments.clone(), index.clone(), writer.clone()));
        let mut records =
            Self { folder: folder.to_owned(), segments, index, writer, contents, saver, threads: Vec::new() };
        records.start_threads()?;
        records.recount_spending_if_stale()?;
        Ok(records)
    }

    fn start_threads(&mut self) -> Result<()> {
        let writer = self.writer.clone();
        self.threads.push(std::thread::Builder::new().name("store".into()).spawn(move || writer.serve())?);
        let (saver, writer, index) = (self.saver.clone(), self.writer.clone(), self.index.clone());
        self.threads
            .push(std::thread::Builder::new().name("index".into()).spawn(move || saver.serve(&writer, &index))?);
        Ok(())
    }

    /// Writes all that is queued, and saves the index.
    pub(super) fn save(&self) -> Result<()> {
        self.writer.flush()?;
        if self.saver.has_unsaved() { self.saver.save(&self.writer, &self.index) } else { Ok(()) }
    }

    /// Sums the spending of the runs that remain. Writes wait only while the newest segment is read.
    pub(super) fn recount_spending_if_stale(&self) -> Result<()> {
        if !self.index.state().checkpoint.is_spending_stale {
            return Ok(());
        }
        let mut totals = Totals::default();
        let mut sealed = self.segments.numbers()?;
        let first_unsealed = sealed.pop().unwrap_or_default();
        self.count_spending(&sealed, &mut totals)?;
        self.writer.paused(|appender| {
            self.count_spending(&Vec::from_iter(first_unsealed..=appender.end().segment()), &mut totals)?;
            self.index.replace_spending(totals)
        })?;
        self.saver.note_write();
        Ok(())
    }

    fn count_spending(&self, segments: &[u32], totals: &mut Totals) -> Result<()> {
        self.segments.visit(segments, |found| match found {
            Found::Record(record) if record.kind == Kind::Spent => {
                self.index.count_spending(&self.index.state().runs, record, totals)
            }
            Found::Record(_) | Found::Damage(_) => Ok(()),
        })
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        let _ = self.save();
        self.saver.close();
        self.writer.close();
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}

/// Applies all that comes after the index's checkpoint. For an empty index, that is the whole log.
fn apply_rest_of_log(segments: &Segments, index: &Index) -> Result<()> {
    let from = index.state().checkpoint.applied_until;
    let mut numbers = segments.numbers()?;
    numbers.retain(|&number| number >= from.segment());
    let mut buffer = Vec::new();
    // The runs whose next commit may be in a damaged stretch: their last commit before it, and where it is.
    let mut suspects = HashMap::new();
    for (count, number) in numbers.into_iter().enumerate() {
        if count > 0 && count % SEGMENTS_BETWEEN_SAVES == 0 && suspects.is_empty() {
            index.state().checkpoint.applied_until = Address::new(number, 0);
            index.save()?;
        }
        segments.read_whole(number, &mut buffer)?;
        // A segment is rewritten only when the saved index is past it, so this one is as it was written.
        let start = if number == from.segment() { from.offset() as usize } else { 0 };
        let mut state = index.state();
        let mut near = Address::new(number, 0);
        for found in scan(buffer.get(start..).unwrap_or_default()) {
            match found {
                Found::Record(record) => {
                    index.apply(&mut state, record)?;
                    near = record.address();
                }
                Found::Damage(damage) => {
                    tracing::error!("{} is damaged", segments.path_of(number).display());
                    state.apply_damage(damage, near);
                    if !damage.is_one_record() {
                        let unfinished = state.last_commits_of_unfinished();
                        suspects.extend(unfinished.into_iter().map(|(run, commit)| (run, (commit, near))));
                    }
                }
            }
        }
    }
    // A later commit names the one before it, so reading the run shows whether one is lost.
    let mut state = index.state();
    for (run, (commit, near)) in suspects {
        if state.runs.row(run).is_some_and(|row| row.events == commit) {
            state.mark_damaged(run, near);
        }
    }
    Ok(())
}
