//! `backup` and `restore`.

use std::io::IsTerminal;
use std::process::Command;

use binex_proto::{BackupRequest, Decision, Error, ListRunsRequest, Result, Run, name_of};
use serde_json::{Value, json};

use crate::print::{self, out, safe};
use crate::session::Session;

/// For each status.
const MAX_LISTED: u32 = 100;

pub(crate) async fn back_up(session: &Session, file: Option<String>) -> Result<u8> {
    let path = file.unwrap_or_else(|| jiff::Timestamp::now().strftime("binex-%Y%m%d-%H%M%S.tar").to_string());
    let backup = session.daemon().await?.back_up(BackupRequest { caller: Some(session.caller.clone()), path }).await?;
    session.show(&backup.into_inner(), |backup| out!("Wrote {} ({}).", safe(&backup.path), print::size(backup.bytes)));
    Ok(0)
}

/// Only binexd opens a store, so it does the work, while no daemon serves.
pub(crate) async fn restore(session: &Session, file: String) -> Result<u8> {
    std::fs::File::open(&file).map_err(|cause| Error::invalid(format!("cannot read {file}: {cause}")))?;
    let unfinished = unfinished_runs(session).await;
    if !unfinished.is_empty() {
        eprintln!("These runs have not ended. The restore drops each, or takes it back to where the backup has it:");
        for run in &unfinished {
            eprintln!("  {}  {}  {}", run.run_id, name_of(run.status()), safe(&run.workflow_name));
        }
        if std::io::stdin().is_terminal() && !is_confirmed() {
            return Err(Error::conflict("nothing was restored"));
        }
    }
    super::daemon::stop(session).await?;
    let output = Command::new(binex_proto::daemon_program()).arg(format!("--restore={file}")).output();
    let output = output.map_err(|cause| Error::unavailable(format!("cannot run binexd: {cause}")))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().trim_start_matches("Error: ").to_owned();
    let restarted = session.daemon().await;
    if !output.status.success() {
        return Err(Error::invalid(text(&output.stderr)).with_hint("the store is as it was"));
    }
    restarted?;
    let mut report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    report["restored"] = json!(file);
    session.show(&report, |report| {
        out!("Restored {}.", safe(&file));
        if let Some(path) = report["replaced"].as_str() {
            out!("What it replaced is in {}.", safe(path));
        }
        for run in report["interrupted"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            out!("{run} had not ended then, and is interrupted: `binex resume {run}` carries on.");
        }
    });
    Ok(0)
}

/// A store that cannot be opened, the usual reason to restore, has none to tell of.
async fn unfinished_runs(session: &Session) -> Vec<Run> {
    let Ok(mut daemon) = session.daemon().await else { return Vec::new() };
    let mut runs = Vec::new();
    for status in ["waiting", "interrupted", "running"] {
        let request =
            ListRunsRequest { all: true, status: Some(status.into()), limit: MAX_LISTED, ..Default::default() };
        runs.extend(daemon.list_runs(request).await.map(|list| list.into_inner().runs).unwrap_or_default());
    }
    runs
}

fn is_confirmed() -> bool {
    eprint!("Restore all the same? [y/N] ");
    let mut line = String::new();
    std::io::stdin().read_line(&mut line).is_ok() && Decision::parse(line.trim()).is_ok_and(|said| said.approved)
}
