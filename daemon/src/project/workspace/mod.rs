//! A run's workspace: a git repository with one commit for each node that changed it.
//!
//! A node *visits* a folder, and whatever it leaves there uncommitted is rolled back before the next node may come in.
//! Writers have the main folder, one at a time. Readers overlap, but one that runs code could write, so it has a folder
//! to itself: the main one if that is free, or else a copy, which later readers use again.

mod copy;
mod folder;
mod git;
mod history;
mod merge;
mod screen;
mod seed;
#[cfg(test)]
mod tests;
mod tree;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::runtime::Handle;
use tokio::sync::{Mutex, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock, watch};

use self::folder::Folder;
pub(crate) use self::folder::remove_all;
use self::git::Git;
use self::history::History;
pub(crate) use self::seed::Seed;
use super::Environment;
use crate::model::{Failure, FailureKind};
use crate::secrets::Secrets;

type Result<T, E = Problem> = std::result::Result<T, E>;

enum Problem {
    Unusable(std::io::Error),
    /// The workspace is sound, and cannot take what a node did. It has the whole message.
    Refused(String),
}

impl From<std::io::Error> for Problem {
    fn from(cause: std::io::Error) -> Self {
        Self::Unusable(cause)
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        match problem {
            Problem::Unusable(cause) => unusable_workspace(cause),
            Problem::Refused(message) => Self::new(FailureKind::Config, message),
        }
    }
}

pub(crate) fn unusable_workspace(problem: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Config, format!("the workspace cannot be used: {problem}"))
}

#[derive(Clone, Default)]
pub(crate) struct Workspace {
    /// `None` until the first node comes in.
    state: Arc<Mutex<Option<State>>>,
    main_lock: Arc<RwLock<()>>,
    /// Each `StoppingProcess` is a receiver of this.
    stopping: Arc<watch::Sender<()>>,
}

struct State {
    history: History,
    /// Whether the main folder may differ from the latest commit, because a visit has not been rolled back.
    is_dirty: bool,
    copies: Vec<ReadersCopy>,
}

struct ReadersCopy {
    folder: Folder,
    lock: Arc<RwLock<()>>,
    /// The commit that it is known to hold exactly.
    holds: Option<String>,
}

#[derive(Clone)]
pub(crate) enum Role {
    /// It has no means of writing.
    Reader,
    /// It runs code, which nothing can keep from writing.
    ReaderWithCode,
    Writer {
        commit_message: String,
    },
}

/// A node's stay in a folder. If it is dropped without `leave`, the folder is rolled back in the background.
pub(crate) struct Visit {
    pub(crate) folder: PathBuf,
    workspace: Workspace,
    role: Role,
    place: Place,
    guard: Option<Guard>,
    has_left: AtomicBool,
}

#[derive(Clone, Copy)]
enum Place {
    Main,
    Copy(usize),
}

enum Guard {
    Shared { _held: OwnedRwLockReadGuard<()> },
    Exclusive { _held: OwnedRwLockWriteGuard<()> },
}

/// Stands for a process that was told to stop and may still write. No dropped visit is rolled back until it is gone.
pub(crate) struct StoppingProcess {
    _held: watch::Receiver<()>,
}

/// What becomes of a writer's changes.
#[derive(Clone, Copy)]
pub(crate) enum Changes {
    Commit,
    RollBack,
}

impl Workspace {
    /// Makes the workspace if it is not there yet, and then gives each file that was left out of it, with the reason.
    pub(crate) async fn open(
        &self,
        root: &Path,
        seed: Seed<'_>,
        env: &Environment,
        secrets: &Secrets,
    ) -> Result<Vec<String>, Failure> {
        let mut state = self.state.clone().lock_owned().await;
        if state.is_some() {
            return Ok(Vec::new());
        }
        let source = if root.exists() { None } else { Some(seed.fetch(env, secrets).await?) };
        let (git, secrets) = (Git::new(root, env), secrets.clone());
        off_thread(move || {
            let left_out = source.map(|source| seed::create(&git, source, &secrets)).transpose()?;
            remove_all(&copies_folder(&git));
            *state = Some(State { history: History::open(git, secrets)?, is_dirty: false, copies: Vec::new() });
            Ok(left_out.unwrap_or_default())
        })
        .await
    }

    pub(crate) async fn enter(&self, role: Role) -> Result<Visit, Failure> {
        // The engine starts a writer alone, so this waits only for a rollback.
        let writers_guard = match role {
            Role::Writer { .. } => Some(Guard::Exclusive { _held: self.main_lock.clone().write_owned().await }),
            Role::Reader | Role::ReaderWithCode => None,
        };
        let workspace = self.clone();
        self.with_state(move |state| {
            let (place, guard) = match writers_guard.or_else(|| try_lock(&workspace.main_lock, &role)) {
                Some(guard) => (Place::Main, guard),
                None => state.free_copy(&role)?,
            };
            let folder = state.prepare(place, &role)?;
            Ok(Visit { folder, workspace, role, place, guard: Some(guard), has_left: AtomicBool::new(false) })
        })
        .await
    }

    /// A commit on no branch, of what the writer has done so far.
    pub(crate) async fn save(&self) -> Result<String, Failure> {
        self.with_state(|state| state.history.save()).await
    }

    /// Gives the writer its files exactly as it saved them, in this run or in one that this run replays.
    pub(crate) async fn restore(&self, saved: &str) -> Result<(), Failure> {
        let saved = saved.to_owned();
        self.with_state(move |state| state.history.restore(&saved)).await
    }

    pub(crate) fn stopping_process(&self) -> StoppingProcess {
        StoppingProcess { _held: self.stopping.subscribe() }
    }

    /// The work is finished, and in its turn, even if its caller is dropped.
    async fn with_state<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut State) -> Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let mut state = self.state.clone().lock_owned().await;
        off_thread(move || work(state.as_mut().ok_or_else(|| std::io::Error::other("it has not been opened"))?)).await
    }
}

impl Visit {
    /// Gives a writer's commit, if it has made one.
    pub(crate) async fn leave(&self, changes: Changes) -> Result<Option<String>, Failure> {
        self.has_left.store(true, Ordering::Relaxed);
        let place = self.place;
        let message = match (&self.role, changes) {
            (Role::Reader, _) => return Ok(None),
            (Role::Writer { commit_message }, Changes::Commit) => Some(commit_message.clone()),
            (Role::Writer { .. }, Changes::RollBack) | (Role::ReaderWithCode, _) => None,
        };
        let leave = move |state: &mut State| {
            let committed = message.map_or(Ok(None), |message| state.history.commit(&message));
            state.tidy(place)?;
            committed
        };
        self.workspace.with_state(leave).await
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        if *self.has_left.get_mut() || matches!(self.role, Role::Reader) {
            return;
        }
        let Ok(runtime) = Handle::try_current() else { return };
        let (workspace, place, guard) = (self.workspace.clone(), self.place, self.guard.take());
        runtime.spawn(async move {
            workspace.stopping.closed().await;
            // If this fails the folder stays marked as dirty, and the next node tries again.
            let _ = workspace.with_state(move |state| state.tidy(place)).await;
            drop(guard);
        });
    }
}

impl State {
    fn free_copy(&mut self, role: &Role) -> Result<(Place, Guard)> {
        loop {
            for (index, copy) in self.copies.iter().enumerate() {
                if let Some(guard) = try_lock(&copy.lock, role) {
                    return Ok((Place::Copy(index), guard));
                }
            }
            let git = self.history.git();
            std::fs::create_dir_all(copies_folder(git))?;
            let root = tempfile::Builder::new().prefix("").tempdir_in(copies_folder(git))?.keep();
            self.copies.push(ReadersCopy { folder: Folder::new(git.at(&root)), lock: Arc::default(), holds: None });
        }
    }

    /// Makes a folder hold the latest commit, and gives its path.
    fn prepare(&mut self, place: Place, role: &Role) -> Result<PathBuf> {
        let may_write = !matches!(role, Role::Reader);
        let Place::Copy(index) = place else {
            if let Role::Writer { commit_message } = role {
                self.is_dirty = true;
                self.history.begin_writing(commit_message)?;
            } else if self.is_dirty {
                self.history.roll_back()?;
            }
            self.is_dirty = may_write;
            return Ok(self.history.git().root.clone());
        };
        let (copy, head) = (&mut self.copies[index], &self.history.head);
        if copy.holds.take().as_ref() != Some(&head.commit) {
            copy.folder.git.copy_history_from(&self.history.git().root)?;
            copy.folder.check_out(&head.tree)?;
            copy.folder.git.show(&head.commit)?;
        }
        if !may_write {
            copy.holds = Some(head.commit.clone());
        }
        Ok(copy.folder.git.root.clone())
    }

    /// A copy is put right only when it is next needed.
    fn tidy(&mut self, place: Place) -> Result<()> {
        if let Place::Main = place {
            self.history.roll_back()?;
            self.is_dirty = false;
        }
        Ok(())
    }
}

impl Drop for State {
    fn drop(&mut self) {
        let Some(runtime) = Handle::try_current().ok().filter(|_| !self.copies.is_empty()) else { return };
        let (copies, parent) = (std::mem::take(&mut self.copies), copies_folder(self.history.git()));
        runtime.spawn_blocking(move || {
            for copy in copies {
                remove_all(&copy.folder.git.root);
            }
            let _ = std::fs::remove_dir(parent);
        });
    }
}

fn copies_folder(main: &Git) -> PathBuf {
    main.root.with_extension("readers")
}

fn try_lock(lock: &Arc<RwLock<()>>, role: &Role) -> Option<Guard> {
    match role {
        Role::Reader => Some(Guard::Shared { _held: lock.clone().try_read_owned().ok()? }),
        Role::ReaderWithCode | Role::Writer { .. } => {
            Some(Guard::Exclusive { _held: lock.clone().try_write_owned().ok()? })
        }
    }
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T, Failure> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(unusable_workspace)??)
}
