//! Makes a new workspace.
//!
//! A seed is first fetched, which for a repository means a clone. The workspace is then filled under a draft name, with
//! all of the seed that holds no secret, and that is committed as its baseline.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tempfile::TempDir;

use super::copy::copy_files;
use super::folder::Folder;
use super::git::{self, Git};
use super::history::{BASELINE, HEAD};
use super::permissions::{OWNER_ALL, remove_all};
use super::problem::Result;
use super::replay::replay_history;
use super::screening::private_part_of_history;
use super::tree::store_commit;
use crate::project::environment::Environment;
use crate::project::umask::Umask;
use crate::secrets::Secrets;

/// What a workspace starts as.
pub(crate) enum Seed<'a> {
    Empty,
    Copy(&'a Path),
    /// A repository's address, and the branch, tag or commit to check out.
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
    Replay {
        earlier: PathBuf,
        commits: Vec<String>,
    },
}

impl Seed<'_> {
    /// Dropping the future ends a clone that takes too long.
    pub(super) async fn fetch(self, env: &Environment, secrets: &Secrets) -> Result<Source> {
        Ok(match self {
            Self::Empty => Source::Empty,
            Self::Copy(folder) => Source::Folder(folder.to_owned()),
            Self::Clone(address, reference) => Source::Clone(clone_repository(address, reference, env, secrets).await?),
            Self::Replay(earlier, commits) => Source::Replay { earlier, commits: commits.to_vec() },
        })
    }
}

async fn clone_repository(
    address: &str,
    reference: Option<&str>,
    env: &Environment,
    secrets: &Secrets,
) -> io::Result<TempDir> {
    let clone = tempfile::Builder::new().permissions(Permissions::from_mode(OWNER_ALL)).tempdir()?;
    let has_login = address.starts_with("http") && address.contains('@');
    let is_address_secret = has_login || secrets.found_in(address.as_bytes()).is_some();
    // A local clone would bring every object, even those that no commit holds.
    run_users_git(&["clone", "--quiet", "--no-local", "--template=", "--", address, "."], clone.path(), env).await?;
    if let Some(reference) = reference {
        run_users_git(&["checkout", "--quiet", reference, "--"], clone.path(), env).await?;
    }
    if is_address_secret {
        run_users_git(&["config", "--remove-section", "remote.origin"], clone.path(), env).await?;
    }
    Ok(clone)
}

/// Unlike `Git`, this runs git with the user's own settings, for the sake of their credentials.
async fn run_users_git(arguments: &[&str], folder: &Path, env: &Environment) -> io::Result<()> {
    let mut command = Umask::of(env).command("git", git::variables_for_git(env));
    command.args(git::setting_arguments()).args(["-c", "clone.defaultRemoteName=origin"]).args(arguments);
    command.current_dir(folder).stdin(Stdio::null()).kill_on_drop(true);
    git::stdout_of(arguments[0], command.output().await)?;
    Ok(())
}

/// Returns what was left out, with the reasons. The workspace gets its name last, so that it is there whole or not at
/// all.
pub(super) fn create(git: &Git, source: Source, secrets: &Secrets) -> Result<Vec<String>> {
    let draft = git.root.with_extension("draft");
    remove_all(&draft);
    std::fs::create_dir_all(&draft)?;
    let filled = fill(&git.at(&draft), source, secrets);
    match filled {
        Ok(_) => std::fs::rename(draft, &git.root)?,
        Err(_) => remove_all(&draft),
    }
    filled
}

fn fill(git: &Git, source: Source, secrets: &Secrets) -> Result<Vec<String>> {
    let left_out = match source {
        Source::Empty => Vec::new(),
        Source::Folder(from) => copy_folder(git, &from, secrets)?,
        Source::Clone(clone) => copy_clone(git, clone.path(), secrets)?,
        Source::Replay { earlier, commits } => {
            // A replay has the baseline of the earlier workspace.
            replay_history(git, &earlier, &commits)?;
            return Ok(Vec::new());
        }
    };
    commit_baseline(git)?;
    Ok(left_out)
}

fn copy_folder(git: &Git, from: &Path, secrets: &Secrets) -> io::Result<Vec<String>> {
    copy_files(from, &git.root, secrets)
        .map_err(|cause| io::Error::other(format!("cannot copy {}: {cause}", from.display())))
}

/// Copies a clone's files, and its history too unless any of that is private.
fn copy_clone(git: &Git, clone: &Path, secrets: &Secrets) -> io::Result<Vec<String>> {
    let mut left_out = copy_folder(git, clone, secrets)?;
    match private_part_of_history(&git.at(clone), secrets)? {
        Some(part) => left_out.insert(0, format!("the repository's history (holds {part})")),
        None => git.copy_history_from(clone)?,
    }
    Ok(left_out)
}

fn commit_baseline(git: &Git) -> Result<()> {
    if !git.root.join(".git").exists() {
        git.run(&["init", "--quiet", "--template="])?;
        git.turn_conversions_off()?;
    }
    let tree = Folder::new(git.clone()).snapshot(None)?;
    let parent = git.resolve("HEAD")?;
    let baseline = store_commit(git, &tree, parent.as_deref().as_slice(), "workspace: baseline")?;
    let updates = format!("update {BASELINE} {baseline}\nupdate {HEAD} {baseline}\n");
    git.run_with_input(&["update-ref", "--stdin"], updates.as_bytes())?;
    Ok(())
}
