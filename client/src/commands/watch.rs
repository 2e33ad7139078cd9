//! `binex run --watch`: runs a workflow, and after each edit replays what the edit has changed.
//!
//! Edits are found by polling the size and the modification time of the workflow and of every file that it uses. Those
//! are read before a run starts, so an edit during the run counts too.

use std::path::Path;
use std::time::{Duration, SystemTime};

use binex_proto::{Client, Error, ReplayRequest, Result, StartRunRequest, StartedRun, ValidateRequest};
use tokio::signal::unix::SignalKind;

use super::run_flags::RunFlags;
use crate::exit::Exit;
use crate::follow::listen_for;
use crate::print::{self, note};
use crate::session::Session;

const POLL_PERIOD: Duration = Duration::from_millis(100);

pub(super) async fn execute(session: &Session, file: &str, run_flags: &RunFlags) -> Result<Exit> {
    if session.wants_json() {
        return Err(Error::invalid("--watch makes many runs, and --json prints one"));
    }
    let mut interrupt = listen_for(SignalKind::interrupt())?;
    let vars = run_flags.vars.for_workflow(session, file).await?;
    let mut last_run: Option<String> = None;
    let mut sources = vec![file.to_owned()];
    loop {
        let mut daemon = session.daemon().await?;
        let request = StartRunRequest { path: file.to_owned(), ..run_flags.request(session, &vars) };
        // A workflow that is broken, or in the middle of being saved, names no sources, so the earlier ones stay.
        sources.extend(sources_of(session, &mut daemon, &request).await);
        sources.sort();
        sources.dedup();
        let versions_before = versions_of(&sources);
        let follower = run_flags.follower(session)?;
        match start_or_replay(session, &mut daemon, request, last_run.as_deref()).await {
            Err(error) if last_run.is_none() && !Path::new(file).exists() => return Err(error),
            Err(error) => print::error(&error),
            Ok(started) => {
                last_run = started.run.as_ref().map(|run| run.run_id.clone());
                let exit = run_flags.follow_or_detach(follower, daemon, started).await?;
                if exit == Exit::Detached {
                    return Ok(exit);
                }
            }
        }
        note!("\nWatching {} files. Ctrl-C stops.", sources.len());
        tokio::select! {
            _ = interrupt.recv() => return Ok(Exit::Success),
            () = wait_for_edit(&sources, versions_before) => {}
        }
    }
}

/// The prompts, Python modules and workflows that a run would use.
async fn sources_of(session: &Session, daemon: &mut Client, start: &StartRunRequest) -> Vec<String> {
    let request = ValidateRequest {
        caller: Some(session.caller.clone()),
        path: start.path.clone(),
        vars: start.vars.clone(),
        probe: false,
        text: None,
    };
    match daemon.validate(request).await {
        Ok(validation) => validation.into_inner().sources,
        Err(_) => Vec::new(),
    }
}

async fn start_or_replay(
    session: &Session,
    daemon: &mut Client,
    start: StartRunRequest,
    last_run: Option<&str>,
) -> Result<StartedRun> {
    let Some(last_run) = last_run else { return Ok(daemon.start_run(start).await?.into_inner()) };
    let request =
        ReplayRequest { run: Some(session.run_ref(last_run)), changed: true, start: Some(start), ..Default::default() };
    Ok(daemon.replay(request).await?.into_inner())
}

/// Completes once the files have changed, and then stayed the same for one period.
async fn wait_for_edit(files: &[String], before: Vec<Option<FileVersion>>) {
    let mut previous = before.clone();
    loop {
        tokio::time::sleep(POLL_PERIOD).await;
        let current = versions_of(files);
        if current != before && current == previous {
            return;
        }
        previous = current;
    }
}

#[derive(Clone, PartialEq, Eq)]
struct FileVersion {
    modified: SystemTime,
    size: u64,
}

fn versions_of(files: &[String]) -> Vec<Option<FileVersion>> {
    files.iter().map(|path| version_of(path)).collect()
}

/// Returns `None` for a file that is missing.
fn version_of(path: &str) -> Option<FileVersion> {
    let metadata = std::fs::metadata(path).ok()?;
    Some(FileVersion { modified: metadata.modified().ok()?, size: metadata.len() })
}
