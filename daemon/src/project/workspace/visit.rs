//! How a node enters a workspace and leaves it. All work on files and git is done off the async threads, one piece at a
//! time.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::runtime::Handle;
use tokio::sync::{Mutex, watch};

use super::checkouts::{Checkouts, Claim, FolderGuard, FolderLock, Place, Role};
use super::git::Git;
use super::problem::{Result, unusable_workspace};
use super::seed::{self, Seed};
use crate::model::Failure;
use crate::project::environment::Environment;
use crate::secrets::Secrets;

#[derive(Clone, Default)]
pub(crate) struct Workspace {
    /// `None` until the first node comes in.
    checkouts: Arc<Mutex<Option<Checkouts>>>,
    main_lock: FolderLock,
    /// Each `StoppingProcess` holds a receiver of this, so it is closed when there are none.
    stopping: Arc<watch::Sender<()>>,
}

/// A node's stay in a folder. If it is dropped without `leave`, the folder is rolled back in the background.
pub(crate) struct Visit {
    pub(crate) folder: PathBuf,
    workspace: Workspace,
    role: Role,
    place: Place,
    /// `None` only once `drop` has handed it to the rollback.
    guard: Option<FolderGuard>,
    has_left: AtomicBool,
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
    /// Opens the workspace, and first makes it if it is not there yet. Returns each file that was left out in making
    /// it, with the reason.
    pub(crate) async fn open(
        &self,
        root: &Path,
        seed: Seed<'_>,
        env: &Environment,
        secrets: &Secrets,
    ) -> Result<Vec<String>, Failure> {
        let mut checkouts = self.checkouts.clone().lock_owned().await;
        if checkouts.is_some() {
            return Ok(Vec::new());
        }
        let source = if root.exists() { None } else { Some(seed.fetch(env, secrets).await?) };
        let git = Git::new(root, env);
        let secrets = secrets.clone();
        run_blocking(move || {
            let left_out = match source {
                Some(source) => seed::create(&git, source, &secrets)?,
                None => Vec::new(),
            };
            *checkouts = Some(Checkouts::open(git, secrets)?);
            Ok(left_out)
        })
        .await
    }

    pub(crate) async fn enter(&self, role: Role) -> Result<Visit, Failure> {
        // The engine starts a writer alone, so this waits only for a rollback.
        let writers_guard = match role {
            Role::Writer { .. } => Some(self.main_lock.lock_exclusively().await),
            Role::Reader | Role::ReaderWithCode => None,
        };
        let workspace = self.clone();
        self.with_checkouts(move |checkouts| {
            let Claim { place, guard } = match writers_guard {
                Some(guard) => Claim { place: Place::Main, guard },
                None => checkouts.claim_for_reader(&workspace.main_lock, &role)?,
            };
            let folder = checkouts.prepare(place, &role)?;
            Ok(Visit { folder, workspace, role, place, guard: Some(guard), has_left: AtomicBool::new(false) })
        })
        .await
    }

    /// Makes a commit, on no branch, of what the writer has done so far.
    pub(crate) async fn save(&self) -> Result<String, Failure> {
        self.with_checkouts(|checkouts| checkouts.history.save()).await
    }

    /// Gives the writer its files exactly as it saved them, in this run or in one that this run replays.
    pub(crate) async fn restore(&self, saved: &str) -> Result<(), Failure> {
        let saved = saved.to_owned();
        self.with_checkouts(move |checkouts| checkouts.history.restore(&saved)).await
    }

    pub(crate) fn stopping_process(&self) -> StoppingProcess {
        StoppingProcess { _held: self.stopping.subscribe() }
    }

    pub(crate) async fn processes_stopped(&self) {
        self.stopping.closed().await;
    }

    /// The lock goes to the other thread with the work. So work that has begun is finished before any other begins,
    /// even if its caller is dropped.
    async fn with_checkouts<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Checkouts) -> Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let mut checkouts = self.checkouts.clone().lock_owned().await;
        run_blocking(move || match checkouts.as_mut() {
            Some(checkouts) => work(checkouts),
            None => Err(std::io::Error::other("it has not been opened").into()),
        })
        .await
    }
}

impl Visit {
    /// Returns a writer's commit, if it has made one.
    pub(crate) async fn leave(&self, changes: Changes) -> Result<Option<String>, Failure> {
        self.has_left.store(true, Ordering::Relaxed);
        let commit_message = match (&self.role, changes) {
            (Role::Reader, _) => return Ok(None),
            (Role::Writer { commit_message }, Changes::Commit) => Some(commit_message.clone()),
            (Role::Writer { .. }, Changes::RollBack) | (Role::ReaderWithCode, _) => None,
        };
        let place = self.place;
        self.workspace.with_checkouts(move |checkouts| checkouts.leave(place, commit_message.as_deref())).await
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        if *self.has_left.get_mut() || !self.role.may_write() {
            return;
        }
        let Ok(runtime) = Handle::try_current() else { return };
        let workspace = self.workspace.clone();
        let place = self.place;
        let guard = self.guard.take();
        runtime.spawn(async move {
            workspace.processes_stopped().await;
            // If this fails the folder stays marked as dirty, and the next node tries again.
            let _ = workspace.with_checkouts(move |checkouts| checkouts.roll_back(place)).await;
            drop(guard);
        });
    }
}

async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T, Failure> {
    let outcome = tokio::task::spawn_blocking(work).await.map_err(unusable_workspace)?;
    outcome.map_err(Failure::from)
}
