//! A workspace's commits, and the folder in which writers make them. Every call blocks.
//!
//! A writer works on its *base*: the latest commit at the time when it began. If it pauses or fails, the folder is
//! rolled back for other nodes, and the writer later carries on from its last save, still on its own base. At its end,
//! what it has changed since that base is merged with what others have committed meanwhile.

use std::collections::HashMap;

use super::folder::Folder;
use super::git::Git;
use super::merge::{Merged, merge, names_of};
use super::tree::{Commit, Tree, split_extras, store_commit};
use super::{Problem, Result};
use crate::secrets::Secrets;

pub(super) const BASELINE: &str = "refs/tags/binex-baseline";
/// The latest commit. `HEAD` will not do, since a handler that runs git can move it.
pub(super) const HEAD: &str = "refs/binex/head";
/// Holds a reference to each commit that was taken back, by its id.
pub(super) const WITHDRAWN: &str = "refs/binex/withdrawn";
/// What a workspace of the first format held that its commits did not.
pub(super) const ADOPTED: &str = "refs/binex/adopted";
pub(super) const REPLAY_MESSAGE: &str = "workspace: replay";
const WITHDRAWAL_MESSAGE: &str = "workspace: withdraw\n\n";
const SAVE_MESSAGE: &str = "workspace: unfinished";
const FIRST_FORMAT_SAVE_MESSAGE: &str = "unfinished";

pub(super) struct History {
    folder: Folder,
    secrets: Secrets,
    pub(super) head: Version,
    /// The base of the writer at work, if it carries on from a save.
    saved_base: Option<Version>,
    /// The last save of the writer at work.
    last_save: Option<Version>,
    /// The commits that this run's writers have made, by their messages.
    commits: HashMap<String, String>,
}

pub(super) struct Version {
    pub(super) commit: String,
    pub(super) tree: Tree,
}

impl Version {
    fn read(git: &Git, commit: &str) -> Result<Self> {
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
        let (commits, head) = (commits_of_writers(&folder.git)?, Version::read(&folder.git, &head)?);
        let mut history = Self { folder, secrets, head, saved_base: None, last_save: None, commits };
        history.roll_back()?;
        Ok(history)
    }

    pub(super) fn git(&self) -> &Git {
        &self.folder.git
    }

    pub(super) fn roll_back(&mut self) -> Result<()> {
        (self.saved_base, self.last_save) = (None, None);
        self.folder.check_out(&self.head.tree)?;
        Ok(self.git().show(&self.head.commit)?)
    }

    /// `message` is that of the commit which the writer will make.
    pub(super) fn begin_writing(&mut self, message: &str) -> Result<()> {
        // Its last attempt was refused after its commit, or stopped between its commit and its end.
        if let Some(earlier) = self.commits.get(message) {
            self.withdraw(&Commit::read(self.git(), earlier)?)?;
            self.commits.remove(message);
        }
        self.roll_back()
    }

    fn withdraw(&mut self, commit: &Commit) -> Result<()> {
        let git = self.git();
        let without = match &commit.parent {
            Some(parent) if commit.id == self.head.commit => Version::read(git, parent)?,
            _ => match merge(git, &commit.tree(git)?, &self.head.tree, &commit.parent_tree(git)?)? {
                Merged::Clean(tree) => {
                    let message = format!("{WITHDRAWAL_MESSAGE}{}", commit.id);
                    Version { commit: store_commit(git, &tree, &[&self.head.commit], &message)?, tree }
                }
                Merged::Conflicts(paths) => {
                    return Err(Problem::Refused(format!(
                        "it cannot be tried again: another writer has built on its last attempt's changes to {}; \
                         order the two with `depends_on`, and start a new run",
                        names_of(&paths)
                    )));
                }
            },
        };
        git.run(&["update-ref", &format!("{WITHDRAWN}/{}", commit.id), &commit.id])?;
        self.move_head(without)
    }

    pub(super) fn save(&mut self) -> Result<String> {
        let tree = self.folder.snapshot(Some(&self.secrets))?;
        if let Some(last) = self.last_save.as_ref().filter(|last| last.tree == tree) {
            return Ok(last.commit.clone());
        }
        let base = self.saved_base.as_ref().unwrap_or(&self.head);
        let commit = store_commit(self.git(), &tree, &[&base.commit], SAVE_MESSAGE)?;
        // Without a reference, a handler's `git gc` would delete it.
        self.git().run(&["update-ref", &format!("refs/binex/saves/{commit}"), &commit])?;
        self.last_save = Some(Version { commit: commit.clone(), tree });
        Ok(commit)
    }

    pub(super) fn restore(&mut self, save: &str) -> Result<()> {
        let git = self.git();
        if git.resolve(&format!("{save}^{{commit}}"))?.is_none() {
            return Err(Problem::Refused(
                "the files that it had written so far have been cleaned away; replay from it, or start a new run"
                    .into(),
            ));
        }
        let save = Commit::read(git, save)?;
        let (mut base, mut tree) = (Version::read(git, save.parent.as_deref().unwrap_or(BASELINE))?, save.tree(git)?);
        // A save of the first format lacks whatever the commit before it lacked.
        if save.message == FIRST_FORMAT_SAVE_MESSAGE
            && let Some(adopted) = git.resolve(ADOPTED)?
            && Commit::read(git, &adopted)?.parent == save.parent
            && let adopted = Version::read(git, &adopted)?
            && let Merged::Clean(whole) = merge(git, &base.tree, &adopted.tree, &tree)?
        {
            (base, tree) = (adopted, whole);
        }
        self.folder.check_out(&tree)?;
        self.git().show(&base.commit)?;
        self.saved_base = Some(base);
        Ok(())
    }

    /// Gives the commit, unless the writer has changed nothing. The folder is to be rolled back to it next.
    pub(super) fn commit(&mut self, message: &str) -> Result<Option<String>> {
        let written = self.folder.snapshot(Some(&self.secrets))?;
        let (git, base) = (self.git(), self.saved_base.as_ref().unwrap_or(&self.head));
        let tree = match merge(git, &base.tree, &self.head.tree, &written)? {
            Merged::Clean(tree) if tree == self.head.tree => return Ok(None),
            Merged::Clean(tree) => tree,
            Merged::Conflicts(paths) => {
                return Err(Problem::Refused(format!(
                    "its changes to {} conflict with those that another writer made while it was stopped, so none of \
                     its changes are kept; replay from it, or order the two with `depends_on`",
                    names_of(&paths)
                )));
            }
        };
        // Commits that the writer made with git itself stay in the history.
        let own = git.resolve("HEAD")?.filter(|own| *own != base.commit && *own != self.head.commit);
        let parents = Vec::from_iter([self.head.commit.as_str()].into_iter().chain(own.as_deref()));
        let commit = store_commit(git, &tree, &parents, message)?;
        // Within one second, a retry that writes the same files makes the very commit that was withdrawn.
        git.run(&["update-ref", "-d", &format!("{WITHDRAWN}/{commit}")])?;
        self.move_head(Version { commit: commit.clone(), tree })?;
        self.commits.insert(message.to_owned(), commit.clone());
        Ok(Some(commit))
    }

    fn move_head(&mut self, version: Version) -> Result<()> {
        self.git().run(&["update-ref", HEAD, &version.commit])?;
        self.head = version;
        Ok(())
    }
}

fn commits_of_writers(git: &Git) -> Result<HashMap<String, String>> {
    let log = git.run(&["rev-list", "--first-parent", "--format=%B%x00", HEAD, "--not", BASELINE, "--"])?;
    let (mut commits, mut withdrawn) = (HashMap::new(), Vec::new());
    for record in log.split('\0') {
        let Some((id, body)) = record.trim().strip_prefix("commit ").and_then(|rest| rest.split_once('\n')) else {
            continue;
        };
        let (message, _) = split_extras(body);
        if message == REPLAY_MESSAGE {
            break;
        } else if let Some(id) = message.strip_prefix(WITHDRAWAL_MESSAGE) {
            withdrawn.push(id);
        } else if !withdrawn.contains(&id) {
            commits.entry(message.to_owned()).or_insert_with(|| id.to_owned());
        }
    }
    Ok(commits)
}

/// Takes over a workspace of the first format, whose commits were made with `git add`. They lack nested repositories
/// and have converted line endings, so what the folder holds after git's own rollback is committed first.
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
