//! The commit that a run started from.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::root::{Project, nearest_with};
use crate::model::Git;

/// Runs that start within this time of each other share one `git status`.
const FRESH_FOR: Duration = Duration::from_millis(200);
const TIMEOUT: Duration = Duration::from_secs(2);

/// The recent queries, by the folders of their repositories.
#[derive(Default)]
pub(crate) struct GitProbe(Mutex<HashMap<PathBuf, Arc<Query>>>);

/// One `git status`, which may still be running.
struct Query {
    started: Instant,
    answer: OnceCell<Option<Git>>,
}

impl GitProbe {
    pub(crate) async fn state_of(&self, project: &Project) -> Option<Git> {
        let repository = nearest_with(&project.root, &[".git"])?;
        let query = self.query_for(repository);
        query.answer.get_or_init(|| ask_git(repository)).await.clone()
    }

    fn query_for(&self, repository: &Path) -> Arc<Query> {
        let mut queries = crate::lock(&self.0);
        queries.retain(|_, query| !query.is_stale());
        queries.entry(repository.to_owned()).or_insert_with(Query::start).clone()
    }
}

impl Query {
    fn start() -> Arc<Self> {
        Arc::new(Self { started: Instant::now(), answer: OnceCell::new() })
    }

    fn is_stale(&self) -> bool {
        self.answer.initialized() && self.started.elapsed() >= FRESH_FOR
    }
}

/// Returns `None` if git fails or is slow, or if the repository has no commit yet.
async fn ask_git(repository: &Path) -> Option<Git> {
    let status = tokio::process::Command::new("git")
        .args(["-c", "core.fsmonitor=false", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"])
        .current_dir(repository)
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let Ok(Ok(output)) = tokio::time::timeout(TIMEOUT, status).await else { return None };
    let report = String::from_utf8(output.stdout).ok()?;
    let sha = report.lines().find_map(|line| line.strip_prefix("# branch.oid "))?;
    if sha == "(initial)" {
        return None;
    }
    // Each line that is not a header names a changed file.
    let dirty = report.lines().any(|line| !line.starts_with('#'));
    Some(Git { sha: sha.to_owned(), dirty })
}
