//! Makes a new workspace.

use std::collections::HashSet;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tempfile::TempDir;

use super::copy::copy_files;
use super::folder::{Folder, remove_all};
use super::git::{self, Git};
use super::history::{ADOPTED, BASELINE, HEAD, REPLAY_MESSAGE, WITHDRAWN};
use super::merge::{Merged, merge, names_of};
use super::screen::private_part_of_history;
use super::tree::{Commit, store_commit};
use super::{Problem, Result};
use crate::project::{Environment, Umask};
use crate::secrets::Secrets;

/// What a workspace starts as.
pub(crate) enum Seed<'a> {
    Empty,
    Copy(&'a Path),
    Clone(&'a str, Option<&'a str>),
    /// Another run's workspace at its start, and some of its commits. Its unfinished saves come too.
    Replay(PathBuf, &'a [String]),
}

/// A seed that is on this machine.
pub(super) enum Source {
    Empty,
    Folder(PathBuf),
    /// A clone outside the home, since it may hold secrets.
    Clone(TempDir),
    Replay(PathBuf, Vec<String>),
}

impl Seed<'_> {
    /// Dropping this ends a clone that takes too long.
    pub(super) async fn fetch(self, env: &Environment, secrets: &Secrets) -> Result<Source> {
        let (address, reference) = match self {
            Self::Empty => return Ok(Source::Empty),
            Self::Copy(folder) => return Ok(Source::Folder(folder.to_owned())),
            Self::Replay(earlier, commits) => return Ok(Source::Replay(earlier, commits.to_vec())),
            Self::Clone(address, reference) => (address, reference),
        };
        let clone = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        // A local clone would bring every object, even those that no commit holds.
        let mut commands = vec![vec!["clone", "--quiet", "--no-local", "--template=", "--", address, "."]];
        commands.extend(reference.map(|reference| vec!["checkout", "--quiet", reference, "--"]));
        let has_login = address.starts_with("http") && address.contains('@');
        if has_login || secrets.found_in(address.as_bytes()).is_some() {
            commands.push(vec!["config", "--remove-section", "remote.origin"]);
        }
        for arguments in commands {
            // This git has the user's own settings, for their credentials.
            let mut command = Umask::of(env).command("git", git::variables_for_git(env));
            command.args(git::settings()).args(["-c", "clone.defaultRemoteName=origin"]).args(&arguments);
            command.current_dir(clone.path()).stdin(Stdio::null()).kill_on_drop(true);
            git::printed_by(arguments[0], command.output().await)?;
        }
        Ok(Source::Clone(clone))
    }
}

/// Gives what was left out. The workspace gets its name last, so that it is there whole or not at all.
pub(super) fn create(git: &Git, source: Source, secrets: &Secrets) -> Result<Vec<String>> {
    let draft = git.root.with_extension("draft");
    remove_all(&draft);
    std::fs::create_dir_all(&draft)?;
    let filled = fill(Folder::new(git.at(&draft)), source, secrets);
    match filled {
        Ok(_) => std::fs::rename(draft, &git.root)?,
        Err(_) => remove_all(&draft),
    }
    filled
}

fn fill(mut folder: Folder, source: Source, secrets: &Secrets) -> Result<Vec<String>> {
    let git = folder.git.clone();
    let copy = |from: &Path| {
        let copied = copy_files(from, &git.root, secrets);
        copied.map_err(|cause| std::io::Error::other(format!("cannot copy {}: {cause}", from.display())))
    };
    let left_out = match source {
        Source::Replay(earlier, commits) => return replay(&git, &earlier, &commits).map(|()| Vec::new()),
        Source::Empty => Vec::new(),
        Source::Folder(from) => copy(&from)?,
        Source::Clone(clone) => {
            let mut left_out = copy(clone.path())?;
            match private_part_of_history(&git.at(clone.path()), secrets)? {
                Some(part) => left_out.insert(0, format!("the repository's history (holds {part})")),
                None => git.copy_history_from(clone.path())?,
            }
            left_out
        }
    };
    if !git.root.join(".git").exists() {
        git.run(&["init", "--quiet", "--template="])?;
        git.turn_conversions_off()?;
    }
    let (tree, parent) = (folder.snapshot(None)?, git.resolve("HEAD")?);
    let baseline = store_commit(&git, &tree, parent.as_deref().as_slice(), "workspace: baseline")?;
    git.feed(
        &["update-ref", "--stdin"],
        format!("update {BASELINE} {baseline}\nupdate {HEAD} {baseline}\n").as_bytes(),
    )?;
    Ok(left_out)
}

/// It makes only the history. The files are written when the workspace is opened.
fn replay(git: &Git, earlier: &Path, commits: &[String]) -> Result<()> {
    git.copy_history_from(earlier)?;
    let mut head = git.run(&["rev-parse", "--verify", BASELINE])?;
    let mut tree = Commit::read(git, &head)?.tree(git)?;
    for commit in with_adopted_files(git, &head, standing(git, commits)?)? {
        if commit.parent.as_ref() == Some(&head) {
            tree = commit.tree(git)?;
            head = commit.id;
            continue;
        }
        tree = match merge(git, &commit.parent_tree(git)?, &tree, &commit.tree(git)?)? {
            Merged::Clean(tree) => tree,
            Merged::Conflicts(paths) => {
                let node = commit.message.lines().next().unwrap_or_default().trim_start_matches("node: ");
                return Err(Problem::Refused(format!(
                    "`{node}` cannot be reused: its changes to {} build on those of a node that is not reused; \
                     start a new run, or replay from a node that both follow",
                    names_of(&paths)
                )));
            }
        };
        head = store_commit(git, &tree, &[&head], &commit.message)?;
    }
    // Otherwise a writer that runs again could take an earlier run's commit for its own.
    let start = store_commit(git, &tree, &[&head], REPLAY_MESSAGE)?;
    git.run(&["update-ref", HEAD, &start])?;
    Ok(())
}

/// Commits of the first format lack the files of nested repositories. Those were committed when the workspace was
/// adopted, which helps only if all that came before is reused.
fn with_adopted_files(git: &Git, baseline: &str, mut commits: Vec<Commit>) -> Result<Vec<Commit>> {
    if let Some(adopted) = git.resolve(ADOPTED)? {
        let (adopted, mut reached, mut count) = (Commit::read(git, &adopted)?, baseline, 0);
        while let Some(next) = commits.get(count).filter(|next| next.parent.as_deref() == Some(reached)) {
            (reached, count) = (&next.id, count + 1);
        }
        if adopted.parent.as_deref() == Some(reached) {
            commits.insert(count, adopted);
            return Ok(commits);
        }
    }
    for commit in &commits {
        let changes = git.run(&["diff-tree", "-r", &commit.id])?;
        if changes.lines().any(|change| change.split(' ').nth(1) == Some("160000")) {
            return Err(Problem::Refused(
                "a node that is reused made a repository, whose files an older Binex did not keep; start a new run"
                    .into(),
            ));
        }
    }
    Ok(commits)
}

/// A run's log also names the commits of attempts that were then made again. Those are marked as withdrawn, or else
/// the same writer has a later commit on the same parent.
fn standing(git: &Git, ids: &[String]) -> Result<Vec<Commit>> {
    let withdrawn = git.run(&["for-each-ref", "--format=%(objectname)", WITHDRAWN])?;
    let withdrawn = HashSet::<_>::from_iter(withdrawn.lines());
    let (mut commits, mut seen) = (Vec::new(), HashSet::new());
    for id in ids.iter().rev().filter(|id| !withdrawn.contains(id.as_str())) {
        let commit = Commit::read(git, id)?;
        if seen.insert((commit.parent.clone(), commit.message.clone())) {
            commits.push(commit);
        }
    }
    commits.reverse();
    Ok(commits)
}
