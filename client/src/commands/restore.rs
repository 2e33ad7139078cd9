//! `binex restore`: puts a backup in place of the store.
//!
//! Only `binexd` opens a store. So the client stops the daemon, runs `binexd --restore`, and starts the daemon again.

use std::io::IsTerminal;
use std::process::Command;

use binex_proto::{Decision, Error, ListRunsRequest, Result, Run, name_of};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::print::{out, safe};
use crate::prompt;
use crate::session::Session;

const MAX_LISTED_PER_STATUS: u32 = 100;

pub(crate) async fn execute(session: &Session, file: String) -> Result<Exit> {
    std::fs::File::open(&file).map_err(|cause| Error::invalid(format!("cannot read {file}: {cause}")))?;
    let unfinished = unfinished_runs(session).await;
    if !unfinished.is_empty() {
        confirm_despite(&unfinished)?;
    }
    super::daemon::stop(session).await?;
    let output = Command::new(binex_proto::daemon_program()).arg(format!("--restore={file}")).output();
    let output = output.map_err(|cause| Error::unavailable(format!("cannot run binexd: {cause}")))?;
    // The daemon is started again even after a failed restore, whose error then comes first.
    let restarted = session.daemon().await;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(Error::invalid(stderr.trim().trim_start_matches("Error: ")).with_hint("the store is as it was"));
    }
    restarted?;
    let mut report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    report["restored"] = json!(file);
    session.show(&report, |report| print_report(&file, report));
    Ok(Exit::Success)
}

/// Errors are ignored, because a store that cannot be opened is the usual reason to restore.
async fn unfinished_runs(session: &Session) -> Vec<Run> {
    let Ok(mut daemon) = session.daemon().await else { return Vec::new() };
    let mut runs = Vec::new();
    for status in ["waiting", "interrupted", "running"] {
        let request = ListRunsRequest {
            all: true,
            status: Some(status.into()),
            limit: MAX_LISTED_PER_STATUS,
            ..Default::default()
        };
        if let Ok(list) = daemon.list_runs(request).await {
            runs.extend(list.into_inner().runs);
        }
    }
    runs
}

/// Warns of the runs that would be lost. At a terminal it fails unless the person agrees to go on.
fn confirm_despite(unfinished: &[Run]) -> Result<()> {
    eprintln!("These runs have not ended. The restore drops each, or takes it back to where the backup has it:");
    for run in unfinished {
        eprintln!("  {}  {}  {}", run.run_id, name_of(run.status()), safe(&run.workflow_name));
    }
    if !std::io::stdin().is_terminal() {
        return Ok(());
    }
    let reply = prompt::ask("Restore all the same? [y/N] ");
    let is_confirmed = Decision::parse(&reply).is_ok_and(|decision| decision.approved);
    if is_confirmed { Ok(()) } else { Err(Error::conflict("nothing was restored")) }
}

fn print_report(file: &str, report: &Value) {
    out!("Restored {}.", safe(file));
    if let Some(path) = report["replaced"].as_str() {
        out!("What it replaced is in {}.", safe(path));
    }
    if let Some(interrupted) = report["interrupted"].as_array() {
        for run in interrupted.iter().filter_map(Value::as_str) {
            out!("{run} had not ended then, and is interrupted: `binex resume {run}` carries on.");
        }
    }
}
