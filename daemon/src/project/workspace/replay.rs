//! Makes the history of a replay's workspace: the earlier run's baseline, and then the commits of the reused nodes.
//!
//! A commit whose parent is the latest so far is kept as it is. Any other followed a node that is not reused, so its
//! changes are merged into a new commit.

use std::collections::HashSet;
use std::path::Path;

use super::git::Git;
use super::history::{ADOPTED, BASELINE, HEAD, REPLAY_MESSAGE, Version, WITHDRAWN};
use super::merge::{Merged, list_paths, merge};
use super::problem::{Problem, Result};
use super::tree::{Commit, store_commit};

/// The mode with which git records a nested repository in place of its files.
const NESTED_REPOSITORY_MODE: &str = "160000";

/// This makes only the history. The files are written when the workspace is opened.
pub(super) fn replay_history(git: &Git, earlier: &Path, commit_ids: &[String]) -> Result<()> {
    git.copy_history_from(earlier)?;
    let baseline = git.run(&["rev-parse", "--verify", BASELINE])?;
    let mut head = Version::read(git, &baseline)?;
    let commits = commits_in_force(git, commit_ids)?;
    for commit in with_adopted_files(git, &baseline, commits)? {
        head = apply(git, commit, &head)?;
    }
    // This commit marks where the new run starts. Without it, a writer that runs again could take an earlier run's
    // commit for its own.
    let start = store_commit(git, &head.tree, &[&head.commit], REPLAY_MESSAGE)?;
    git.run(&["update-ref", HEAD, &start])?;
    Ok(())
}

/// The version that has a commit's changes on top of `head`.
fn apply(git: &Git, commit: Commit, head: &Version) -> Result<Version> {
    if commit.parent.as_ref() == Some(&head.commit) {
        return Ok(Version { tree: commit.tree(git)?, commit: commit.id });
    }
    match merge(git, &commit.parent_tree(git)?, &head.tree, &commit.tree(git)?)? {
        Merged::Clean(tree) => {
            Ok(Version { commit: store_commit(git, &tree, &[&head.commit], &commit.message)?, tree })
        }
        Merged::Conflicts(paths) => {
            let node = commit.message.lines().next().unwrap_or_default().trim_start_matches("node: ");
            Err(Problem::Refused(format!(
                "`{node}` cannot be reused: its changes to {} build on those of a node that is not reused; \
                 start a new run, or replay from a node that both follow",
                list_paths(&paths)
            )))
        }
    }
}

/// Reads these commits, but for those of attempts that were then made again, which a run's log also names. Such a
/// commit is marked as withdrawn, or else the same writer has a later commit on the same parent.
fn commits_in_force(git: &Git, ids: &[String]) -> Result<Vec<Commit>> {
    let listing = git.run(&["for-each-ref", "--format=%(objectname)", WITHDRAWN])?;
    let withdrawn: HashSet<_> = listing.lines().collect();
    let mut commits = Vec::new();
    let mut seen = HashSet::new();
    for id in ids.iter().rev() {
        if withdrawn.contains(id.as_str()) {
            continue;
        }
        let commit = Commit::read(git, id)?;
        let is_last_attempt = seen.insert((commit.parent.clone(), commit.message.clone()));
        if is_last_attempt {
            commits.push(commit);
        }
    }
    commits.reverse();
    Ok(commits)
}

/// Commits of the first format lack the files of nested repositories. Those files were committed when the workspace was
/// adopted, and this adds that commit. It helps only if all that came before it is reused.
fn with_adopted_files(git: &Git, baseline: &str, mut commits: Vec<Commit>) -> Result<Vec<Commit>> {
    if let Some(adopted) = git.resolve(ADOPTED)? {
        let adopted = Commit::read(git, &adopted)?;
        let chain = unbroken_chain(baseline, &commits);
        let end_of_chain = chain.last().map_or(baseline, |last| &last.id);
        if adopted.parent.as_deref() == Some(end_of_chain) {
            commits.insert(chain.len(), adopted);
            return Ok(commits);
        }
    }
    for commit in &commits {
        if records_nested_repository(git, commit)? {
            return Err(Problem::Refused(
                "a node that is reused made a repository, whose files an older Binex did not keep; start a new run"
                    .into(),
            ));
        }
    }
    Ok(commits)
}

/// The first commits, for as long as each is the child of the one before it. The very first must be the baseline's.
fn unbroken_chain<'a>(baseline: &str, commits: &'a [Commit]) -> &'a [Commit] {
    let mut previous = baseline;
    for (index, commit) in commits.iter().enumerate() {
        if commit.parent.as_deref() != Some(previous) {
            return &commits[..index];
        }
        previous = &commit.id;
    }
    commits
}

fn records_nested_repository(git: &Git, commit: &Commit) -> Result<bool> {
    let changes = git.run(&["diff-tree", "-r", &commit.id])?;
    // The second field of a change is the entry's new mode.
    Ok(changes.lines().any(|change| change.split(' ').nth(1) == Some(NESTED_REPOSITORY_MODE)))
}
