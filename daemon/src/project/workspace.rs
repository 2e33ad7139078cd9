//! A run's workspace: a git repository with one commit for each node that changed it. Whatever is not committed is
//! rolled back before the next node comes in.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::sync::Mutex;
use walkdir::WalkDir;

use super::{Environment, is_private_file};
use crate::model::{Failure, FailureKind};

type Result<T = ()> = std::result::Result<T, Failure>;

pub(crate) fn unusable_workspace(problem: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Config, format!("the workspace cannot be used: {problem}"))
}

/// The files are a model's or a handler's, so nothing in them may make git run a program.
const SETTINGS: [&str; 8] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.fsync=committed",
    "core.autocrlf=false",
    "commit.gpgSign=false",
    "gc.auto=0",
    "user.name=Binex",
    "user.email=binex@localhost",
];
const BASELINE: &str = "binex-baseline";

/// What a workspace starts as.
pub(crate) enum Seed<'a> {
    Empty,
    Copy(&'a Path),
    Clone(&'a str, Option<&'a str>),
    /// Another run's workspace at its start, and some of its commits.
    Replay(PathBuf, &'a [String]),
}

/// `None` until the first node comes in.
#[derive(Default)]
pub(crate) struct Workspace(Mutex<Option<State>>);

struct State {
    may_be_dirty: bool,
    last_message: String,
}

impl Workspace {
    /// `message` is that of the commit which a writer will make.
    pub(crate) async fn enter(&self, root: &Path, seed: Seed<'_>, message: Option<&str>, env: &Environment) -> Result {
        let (mut state, git) = (self.0.lock().await, Git { root, env });
        let state = match &mut *state {
            Some(state) => state,
            unknown => {
                if !root.exists() {
                    create(root, seed, env).await?;
                }
                // A daemon that was killed may have left git's lock.
                let _ = std::fs::remove_file(root.join(".git/index.lock"));
                unknown
                    .insert(State { may_be_dirty: true, last_message: git.run(&["log", "-1", "--format=%B"]).await? })
            }
        };
        // The writer's last attempt stopped between its commit and its end.
        if Some(state.last_message.as_str()) == message {
            git.roll_back("HEAD~1").await?;
            state.last_message.clear();
        } else if state.may_be_dirty || message.is_some() {
            git.roll_back("HEAD").await?;
        }
        state.may_be_dirty = message.is_some();
        Ok(())
    }

    /// A commit on no branch, of what a writer has done so far.
    pub(crate) async fn save(&self, root: &Path, env: &Environment) -> Result<String> {
        let (_turn, git) = (self.0.lock().await, Git { root, env });
        git.run(&["add", "--all", "--force"]).await?;
        git.run(&["commit-tree", "-p", "HEAD", "-m", "unfinished", &git.run(&["write-tree"]).await?]).await
    }

    /// Makes those changes again, on top of what other writers have committed since.
    pub(crate) async fn restore(&self, root: &Path, saved: &str, env: &Environment) -> Result {
        let (_turn, git) = (self.0.lock().await, Git { root, env });
        git.run(&["cherry-pick", "--no-commit", "-Xtheirs", saved]).await.map(drop)
    }

    /// Commits a writer's changes and gives the commit, if there are any; or without a message, rolls them back.
    pub(crate) async fn leave(&self, root: &Path, message: Option<&str>, env: &Environment) -> Result<Option<String>> {
        let (mut state, git) = (self.0.lock().await, Git { root, env });
        let Some(message) = message else { return git.roll_back("HEAD").await.map(|()| None) };
        git.run(&["add", "--all", "--force"]).await?;
        let has_changed = !git.run(&["diff", "--cached", "--name-only"]).await?.is_empty();
        if has_changed {
            git.run(&["commit", "--quiet", "--message", message]).await?;
        }
        *state =
            Some(State { may_be_dirty: false, last_message: if has_changed { message.into() } else { String::new() } });
        if has_changed { git.run(&["rev-parse", "HEAD"]).await.map(Some) } else { Ok(None) }
    }
}

/// It gets its name last, so that it is there whole or not at all.
async fn create(root: &Path, seed: Seed<'_>, env: &Environment) -> Result {
    let draft = root.with_extension("draft");
    let _ = tokio::fs::remove_dir_all(&draft).await;
    std::fs::create_dir_all(&draft).map_err(unusable_workspace)?;
    let git = Git { root: &draft, env };
    match &seed {
        Seed::Replay(earlier, commits) => {
            git.run(&["clone", "--quiet", "--", &earlier.to_string_lossy(), "."]).await?;
            git.roll_back(BASELINE).await?;
            for commit in *commits {
                git.run(&["cherry-pick", "--ff", "--keep-redundant-commits", "-Xtheirs", commit]).await?;
            }
            // Otherwise a writer that runs again could take an earlier run's commit for its own.
            git.run(&["commit", "--quiet", "--allow-empty", "--message", "workspace: replay"]).await?;
        }
        Seed::Clone(source, reference) => {
            git.run(&["clone", "--quiet", "--", source, "."]).await?;
            if let Some(reference) = reference {
                git.run(&["checkout", "--quiet", reference, "--"]).await?;
            }
        }
        Seed::Copy(source) => {
            let (from, to) = (source.to_path_buf(), draft.clone());
            let copied = tokio::task::spawn_blocking(move || copy(&from, &to)).await.map_err(unusable_workspace)?;
            copied.map_err(|cause| unusable_workspace(format!("cannot copy {}: {cause}", source.display())))?;
        }
        Seed::Empty => {}
    }
    if !matches!(seed, Seed::Replay(..)) {
        git.run(&["init", "--quiet", "--template="]).await?;
        git.run(&["add", "--all", "--force"]).await?;
        git.run(&["commit", "--quiet", "--allow-empty", "--message", "workspace: baseline"]).await?;
        git.run(&["tag", "--force", "--no-sign", BASELINE]).await?;
    }
    std::fs::rename(draft, root).map_err(unusable_workspace)
}

fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    let home = to.ancestors().nth(2).unwrap_or(to).canonicalize()?;
    let walk = WalkDir::new(from).min_depth(1).into_iter();
    for entry in walk.filter_entry(|entry| !is_private_file(entry.file_name()) && entry.path() != home) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from).unwrap_or(entry.path()));
        match entry.file_type() {
            kind if kind.is_dir() => std::fs::create_dir(target)?,
            kind if kind.is_symlink() => std::os::unix::fs::symlink(entry.path().read_link()?, target)?,
            kind if kind.is_file() => _ = std::fs::copy(entry.path(), target)?,
            _ => {}
        }
    }
    Ok(())
}

struct Git<'a> {
    root: &'a Path,
    env: &'a Environment,
}

impl Git<'_> {
    async fn roll_back(&self, commit: &str) -> Result {
        self.run(&["reset", "--quiet", "--hard", commit]).await?;
        self.run(&["clean", "--quiet", "-ffdx"]).await.map(drop)
    }

    async fn run(&self, arguments: &[&str]) -> Result<String> {
        let mut command = tokio::process::Command::new("git");
        let is_needed = |name: &str, value| binex_proto::is_base_variable(name, value) || name == "SSH_AUTH_SOCK";
        command
            .env_clear()
            .envs(self.env.0.iter().filter(|(name, value)| is_needed(name, value)))
            .env("GIT_TERMINAL_PROMPT", "0");
        // Only a clone needs the user's own settings, for its credentials.
        if arguments[0] != "clone" {
            command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_DIR", ".git");
        }
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(arguments).current_dir(self.root);
        let output = command
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output()
            .await
            .map_err(|cause| unusable_workspace(format!("cannot run git: {cause}; install it")))?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(unusable_workspace(format!("git {} failed: {}", arguments[0], text(&output.stderr))))
        }
    }
}
