//! The commit that a run started from.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::Project;
use crate::model::Git;

/// Runs that start together share one look at the repository.
const FRESH_FOR: Duration = Duration::from_millis(200);
const TIMEOUT: Duration = Duration::from_secs(2);

type Look = Arc<OnceCell<Option<Git>>>;

#[derive(Default)]
pub(crate) struct GitProbe(Mutex<HashMap<PathBuf, (Instant, Look)>>);

impl GitProbe {
    pub(crate) async fn state_of(&self, project: &Project) -> Option<Git> {
        let mut folders = project.root.ancestors().take_while(|folder| !super::is_outside_projects(folder));
        let repository = folders.find(|folder| folder.join(".git").exists())?;
        let look = {
            let mut looks = crate::lock(&self.0);
            looks.retain(|_, (taken, look)| !look.initialized() || taken.elapsed() < FRESH_FOR);
            looks.entry(repository.to_owned()).or_insert_with(|| (Instant::now(), Look::default())).1.clone()
        };
        look.get_or_init(|| ask_git(repository)).await.clone()
    }
}

async fn ask_git(repository: &Path) -> Option<Git> {
    let status = tokio::process::Command::new("git")
        .args(["-c", "core.fsmonitor=false", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"])
        .current_dir(repository)
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let report = String::from_utf8(tokio::time::timeout(TIMEOUT, status).await.ok()?.ok()?.stdout).ok()?;
    let sha = report.lines().find_map(|line| line.strip_prefix("# branch.oid ")).filter(|sha| *sha != "(initial)")?;
    Some(Git { sha: sha.to_owned(), dirty: report.lines().any(|line| !line.starts_with('#')) })
}
