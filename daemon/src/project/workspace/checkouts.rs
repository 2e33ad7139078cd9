//! The folders of an open workspace: the main one, and the copies for readers who find that one taken.
//!
//! Each folder has a lock, which plain readers share and anyone else holds alone. A folder is made to hold the latest
//! commit before a node comes in, unless it is known to hold it already.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use super::folder::Folder;
use super::git::Git;
use super::history::History;
use super::permissions::remove_all;
use super::problem::Result;
use crate::secrets::Secrets;

pub(super) struct Checkouts {
    /// The commits, and the main folder.
    pub(super) history: History,
    /// Whether the main folder may differ from the latest commit, because a visit has not been rolled back.
    is_main_dirty: bool,
    copies: Vec<ReadersCopy>,
}

struct ReadersCopy {
    folder: Folder,
    lock: FolderLock,
    /// The commit that the folder is known to hold exactly.
    clean_at: Option<String>,
}

/// What a node does in the workspace.
#[derive(Clone)]
pub(crate) enum Role {
    /// A reader that has no means of writing.
    Reader,
    /// A reader that runs code, which nothing can keep from writing.
    ReaderWithCode,
    Writer {
        commit_message: String,
    },
}

/// One of a workspace's folders.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Main,
    /// The position in `Checkouts::copies`.
    Copy(usize),
}

/// A folder that has been locked for a node.
pub(super) struct Claim {
    pub(super) place: Place,
    pub(super) guard: FolderGuard,
}

#[derive(Clone, Default)]
pub(super) struct FolderLock(Arc<RwLock<()>>);

pub(super) enum FolderGuard {
    Shared { _held: OwnedRwLockReadGuard<()> },
    Exclusive { _held: OwnedRwLockWriteGuard<()> },
}

impl Checkouts {
    /// Removes any copies that an earlier process has left behind.
    pub(super) fn open(git: Git, secrets: Secrets) -> Result<Self> {
        remove_all(&folder_of_copies(&git));
        Ok(Self { history: History::open(git, secrets)?, is_main_dirty: false, copies: Vec::new() })
    }

    /// Locks the main folder if that is free, or else the first free copy, which is made if there is none.
    pub(super) fn claim_for_reader(&mut self, main_lock: &FolderLock, role: &Role) -> Result<Claim> {
        if let Some(guard) = main_lock.try_lock(role) {
            return Ok(Claim { place: Place::Main, guard });
        }
        loop {
            for (index, copy) in self.copies.iter().enumerate() {
                if let Some(guard) = copy.lock.try_lock(role) {
                    return Ok(Claim { place: Place::Copy(index), guard });
                }
            }
            self.add_empty_copy()?;
        }
    }

    fn add_empty_copy(&mut self) -> Result<()> {
        let git = self.history.git();
        let parent = folder_of_copies(git);
        std::fs::create_dir_all(&parent)?;
        let root = tempfile::Builder::new().prefix("").tempdir_in(parent)?.keep();
        let folder = Folder::new(git.at(&root));
        self.copies.push(ReadersCopy { folder, lock: FolderLock::default(), clean_at: None });
        Ok(())
    }

    /// Makes a folder hold the latest commit, and returns its path.
    pub(super) fn prepare(&mut self, place: Place, role: &Role) -> Result<PathBuf> {
        match place {
            Place::Main => self.prepare_main(role),
            Place::Copy(index) => self.prepare_copy(index, role),
        }
    }

    fn prepare_main(&mut self, role: &Role) -> Result<PathBuf> {
        if let Role::Writer { commit_message } = role {
            // The mark comes first, so that it stays if the next step fails halfway.
            self.is_main_dirty = true;
            self.history.begin_writing(commit_message)?;
        } else if self.is_main_dirty {
            self.history.roll_back()?;
        }
        self.is_main_dirty = role.may_write();
        Ok(self.history.git().root.clone())
    }

    fn prepare_copy(&mut self, index: usize, role: &Role) -> Result<PathBuf> {
        let copy = &mut self.copies[index];
        let head = &self.history.head;
        // The copy counts as dirty from here on, in case a step fails or the node writes to it.
        let was_clean_at = copy.clean_at.take();
        if was_clean_at.as_ref() != Some(&head.commit) {
            copy.folder.git.copy_history_from(&self.history.git().root)?;
            copy.folder.check_out(&head.tree)?;
            copy.folder.git.reset_head_and_index(&head.commit)?;
        }
        if !role.may_write() {
            copy.clean_at = Some(head.commit.clone());
        }
        Ok(copy.folder.git.root.clone())
    }

    /// Ends a visit. With a message, the writer's changes are committed first, and that commit is returned.
    pub(super) fn leave(&mut self, place: Place, commit_message: Option<&str>) -> Result<Option<String>> {
        let committed = match commit_message {
            Some(message) => self.history.commit(message),
            None => Ok(None),
        };
        // The folder is rolled back even if the commit has failed.
        self.roll_back(place)?;
        committed
    }

    pub(super) fn roll_back(&mut self, place: Place) -> Result<()> {
        match place {
            Place::Main => {
                self.history.roll_back()?;
                self.is_main_dirty = false;
            }
            // A copy is put right only when it is next needed.
            Place::Copy(_) => {}
        }
        Ok(())
    }
}

/// Removes the copies in the background.
impl Drop for Checkouts {
    fn drop(&mut self) {
        if self.copies.is_empty() {
            return;
        }
        let Ok(runtime) = Handle::try_current() else { return };
        let copies = std::mem::take(&mut self.copies);
        let parent = folder_of_copies(self.history.git());
        runtime.spawn_blocking(move || {
            for copy in copies {
                remove_all(&copy.folder.git.root);
            }
            let _ = std::fs::remove_dir(parent);
        });
    }
}

fn folder_of_copies(main: &Git) -> PathBuf {
    main.root.with_extension("readers")
}

impl Role {
    pub(super) fn may_write(&self) -> bool {
        match self {
            Self::Reader => false,
            Self::ReaderWithCode | Self::Writer { .. } => true,
        }
    }
}

impl FolderLock {
    pub(super) async fn lock_exclusively(&self) -> FolderGuard {
        FolderGuard::Exclusive { _held: self.0.clone().write_owned().await }
    }

    /// Returns `None` if the folder is not free for a node in this role.
    fn try_lock(&self, role: &Role) -> Option<FolderGuard> {
        let lock = self.0.clone();
        if role.may_write() {
            Some(FolderGuard::Exclusive { _held: lock.try_write_owned().ok()? })
        } else {
            Some(FolderGuard::Shared { _held: lock.try_read_owned().ok()? })
        }
    }
}
