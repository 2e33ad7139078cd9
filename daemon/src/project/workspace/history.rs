//! A workspace's commits, and the folder in which writers make them. Every call blocks.
//!
//! A writer works on its *base*: the latest commit at the time when it began. If it pauses or fails, the folder is
//! rolled back for other nodes, and the writer later carries on from its last save, still on its own base. At its end,
//! what it has changed since that base is merged with what others have committed meanwhile. If a writer is tried again
//! after it has committed, that commit is first *withdrawn*, so that its work counts once.

use std::collections::HashMap;

use super::folder::Folder;
use super::git::Git;
use super::merge::{Merged, list_paths, merge};
use super::problem::{Problem, Result};
use super::tree::{Commit, CommitBody, Tree, store_commit};
use crate::secrets::Secrets;

/// The commit with which the workspace began.
pub(super) const BASELINE: &str = "refs/tags/binex-baseline";
/// The latest commit. `HEAD` will not do, since a handler that runs git can move it.
pub(super) const HEAD: &str = "refs/binex/head";
/// The folder of references that has one to each withdrawn commit, named by its id.
pub(super) const WITHDRAWN: &str = "refs/binex/withdrawn";
/// The commit that adds what a workspace of the first format held and its own commits lacked.
pub(super) const ADOPTED: &str = "refs/binex/adopted";
/// The message of the commit that parts a replay's own commits from those that it reuses.
pub(super) const REPLAY_MESSAGE: &str = "workspace: replay";
/// How the message of a commit that undoes another starts. The other's id follows.
const WITHDRAWAL_MESSAGE: &str = "workspace: withdraw\n\n";
const SAVE_MESSAGE: &str = "workspace: unfinished";
const FIRST_FORMAT_SAVE_MESSAGE: &str = "unfinished";

pub(super) struct History {
    folder: Folder,
    secrets: Secrets,
    /// The latest commit.
    pub(super) head: Version,
    /// The base of the writer at work, if it carries on from a save.
    saved_base: Option<Version>,
    /// The last save of the writer at work.
    last_save: Option<Version>,
    /// The commits that this run's writers have made, by their messages.
    commits: HashMap<String, String>,
}

/// A commit's id, and all that the commit holds.
pub(super) struct Version {
    pub(super) commit: String,
    pub(super) tree: Tree,
}

impl Version {
    pub(super) fn read(git: &Git, commit: &str) -> Result<Self> {
        Ok(Self { commit: commit.to_owned(), tree: Commit::read(git, commit)?.tree(git)? })
    }
}

impl History {
    pub(super) fn open(git: Git, secrets: Secrets) -> Result<Self> {
        git.remove_locks();
        let mut folder = Folder::new(git);
        let head = match folder.git.resolve(HEAD)? {
            Some(head) => head,
            None => adopt(&mut folder)?,
        };
        let commits = commits_of_writers(&folder.git)?;
        let head = Version::read(&folder.git, &head)?;
        let mut history = Self { folder, secrets, head, saved_base: None, last_save: None, commits };
        history.roll_back()?;
        Ok(history)
    }

    pub(super) fn git(&self) -> &Git {
        &self.folder.git
    }

    /// Makes the folder hold the latest commit, with no writer at work.
    pub(super) fn roll_back(&mut self) -> Result<()> {
        self.saved_base = None;
        self.last_save = None;
        self.folder.check_out(&self.head.tree)?;
        self.git().reset_head_and_index(&self.head.commit)?;
        Ok(())
    }

    /// Gets the folder ready for a writer. `message` is that of the commit which the writer will make.
    pub(super) fn begin_writing(&mut self, message: &str) -> Result<()> {
        // The writer has a commit already if its last attempt was refused after committing, or was stopped between its
        // commit and its end.
        if let Some(earlier) = self.commits.get(message) {
            self.withdraw(&Commit::read(self.git(), earlier)?)?;
            self.commits.remove(message);
        }
        self.roll_back()
    }

    fn withdraw(&mut self, commit: &Commit) -> Result<()> {
        let without = self.head_without(commit)?;
        self.git().run(&["update-ref", &format!("{WITHDRAWN}/{}", commit.id), &commit.id])?;
        self.move_head(without)
    }

    /// The latest version without a commit's changes. That is the commit's parent, or else a new commit that undoes it.
    fn head_without(&self, commit: &Commit) -> Result<Version> {
        let git = self.git();
        if commit.id == self.head.commit
            && let Some(parent) = &commit.parent
        {
            return Version::read(git, parent);
        }
        match merge(git, &commit.tree(git)?, &self.head.tree, &commit.parent_tree(git)?)? {
            Merged::Clean(tree) => {
                let message = format!("{WITHDRAWAL_MESSAGE}{}", commit.id);
                Ok(Version { commit: store_commit(git, &tree, &[&self.head.commit], &message)?, tree })
            }
            Merged::Conflicts(paths) => Err(Problem::Refused(format!(
                "it cannot be tried again: another writer has built on its last attempt's changes to {}; \
                 order the two with `depends_on`, and start a new run",
                list_paths(&paths)
            ))),
        }
    }

    /// Commits what the writer has done so far, on no branch, and returns that commit.
    pub(super) fn save(&mut self) -> Result<String> {
        let tree = self.folder.snapshot(Some(&self.secrets))?;
        if let Some(last) = &self.last_save
            && last.tree == tree
        {
            return Ok(last.commit.clone());
        }
        let commit = store_commit(self.git(), &tree, &[&self.writers_base().commit], SAVE_MESSAGE)?;
        // Without a reference, a handler's `git gc` would delete the save.
        self.git().run(&["update-ref", &format!("refs/binex/saves/{commit}"), &commit])?;
        self.last_save = Some(Version { commit: commit.clone(), tree });
        Ok(commit)
    }

    /// Makes the folder hold a save, and the writer carry on from that save's base.
    pub(super) fn restore(&mut self, save: &str) -> Result<()> {
        let git = self.git();
        if git.resolve(&format!("{save}^{{commit}}"))?.is_none() {
            return Err(Problem::Refused(
                "the files that it had written so far have been cleaned away; replay from it, or start a new run"
                    .into(),
            ));
        }
        let save = Commit::read(git, save)?;
        let mut base = Version::read(git, save.parent.as_deref().unwrap_or(BASELINE))?;
        let mut tree = save.tree(git)?;
        if let Some(adopted) = adoption_that_completes(git, &save)?
            && let Merged::Clean(whole) = merge(git, &base.tree, &adopted.tree, &tree)?
        {
            base = adopted;
            tree = whole;
        }
        self.folder.check_out(&tree)?;
        self.git().reset_head_and_index(&base.commit)?;
        self.saved_base = Some(base);
        Ok(())
    }

    /// Commits the writer's changes, and returns the commit unless there were none. The caller must call `roll_back`
    /// next, to make the folder hold the merged result.
    pub(super) fn commit(&mut self, message: &str) -> Result<Option<String>> {
        let written = self.folder.snapshot(Some(&self.secrets))?;
        let git = self.git();
        let base = self.writers_base();
        let tree = match merge(git, &base.tree, &self.head.tree, &written)? {
            Merged::Clean(tree) if tree == self.head.tree => return Ok(None),
            Merged::Clean(tree) => tree,
            Merged::Conflicts(paths) => {
                return Err(Problem::Refused(format!(
                    "its changes to {} conflict with those that another writer made while it was stopped, so none of \
                     its changes are kept; replay from it, or order the two with `depends_on`",
                    list_paths(&paths)
                )));
            }
        };
        // Commits that the writer made with git itself stay in the history.
        let gits_head = git.resolve("HEAD")?;
        let mut parents = vec![self.head.commit.as_str()];
        if let Some(own) = &gits_head
            && *own != base.commit
            && *own != self.head.commit
        {
            parents.push(own);
        }
        let commit = store_commit(git, &tree, &parents, message)?;
        // Within one second, a retry that writes the same files makes the very commit that was withdrawn.
        git.run(&["update-ref", "-d", &format!("{WITHDRAWN}/{commit}")])?;
        self.move_head(Version { commit: commit.clone(), tree })?;
        self.commits.insert(message.to_owned(), commit.clone());
        Ok(Some(commit))
    }

    fn writers_base(&self) -> &Version {
        self.saved_base.as_ref().unwrap_or(&self.head)
    }

    fn move_head(&mut self, version: Version) -> Result<()> {
        self.git().run(&["update-ref", HEAD, &version.commit])?;
        self.head = version;
        Ok(())
    }
}

/// The commits that this run's writers have made and that have not been withdrawn, by their messages.
fn commits_of_writers(git: &Git) -> Result<HashMap<String, String>> {
    // The newest comes first, so a withdrawal is seen before the commit that it undoes.
    let log = git.run(&["rev-list", "--first-parent", "--format=%B%x00", HEAD, "--not", BASELINE, "--"])?;
    let mut commits = HashMap::new();
    let mut withdrawn = Vec::new();
    for record in log.split('\0') {
        let Some(record) = record.trim().strip_prefix("commit ") else { continue };
        let Some((id, body)) = record.split_once('\n') else { continue };
        let message = CommitBody::parse(body).message;
        if message == REPLAY_MESSAGE {
            break;
        }
        if let Some(undone) = message.strip_prefix(WITHDRAWAL_MESSAGE) {
            withdrawn.push(undone);
        } else if !withdrawn.contains(&id) {
            commits.entry(message.to_owned()).or_insert_with(|| id.to_owned());
        }
    }
    Ok(commits)
}

/// A save of the first format lacks whatever its parent lacked. If the workspace was adopted at that parent, this
/// returns the version that has those files.
fn adoption_that_completes(git: &Git, save: &Commit) -> Result<Option<Version>> {
    if save.message != FIRST_FORMAT_SAVE_MESSAGE {
        return Ok(None);
    }
    let Some(adopted) = git.resolve(ADOPTED)? else { return Ok(None) };
    if Commit::read(git, &adopted)?.parent != save.parent {
        return Ok(None);
    }
    Ok(Some(Version::read(git, &adopted)?))
}

/// Takes over a workspace of the first format, whose commits were made with `git add`. They lack nested repositories
/// and have converted line endings, so what the folder holds after git's own rollback is committed first. Returns the
/// latest commit.
fn adopt(folder: &mut Folder) -> Result<String> {
    let git = folder.git.clone();
    let mut head = git.run(&["rev-parse", "--verify", "HEAD"])?;
    git.run(&["reset", "--quiet", "--hard", &head])?;
    git.run(&["clean", "--quiet", "-ffdx"])?;
    let tree = folder.snapshot(None)?;
    if tree != Commit::read(&git, &head)?.tree(&git)? {
        head = store_commit(&git, &tree, &[&head], "workspace: adopted")?;
        git.run(&["update-ref", ADOPTED, &head])?;
    }
    git.turn_conversions_off()?;
    git.run(&["update-ref", HEAD, &head])?;
    Ok(head)
}
