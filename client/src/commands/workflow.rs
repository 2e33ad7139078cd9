//! `binex workflow`: shows a workflow's format version, or how the workflows of two runs differ.

use binex_proto::{Client, DiffRequest, Error, Result, Severity, ValidateRequest, WorkflowDiff};
use serde_json::json;

use crate::exit::Exit;
use crate::print::{self, out, safe};
use crate::session::Session;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show a workflow's name and format version
    Version { file: String },
    /// Show how the workflow and prompt files of two runs differ
    Compare { run_a: String, run_b: String },
}

pub(crate) async fn execute(session: &Session, command: Command) -> Result<Exit> {
    let mut daemon = session.daemon().await?;
    match command {
        Command::Version { file } => show_version(session, &mut daemon, &file).await?,
        Command::Compare { run_a, run_b } => {
            let request = DiffRequest {
                a: Some(session.run_ref(&run_a)),
                b: Some(session.run_ref(&run_b)),
                ..Default::default()
            };
            let comparison = daemon.compare_workflows(request).await?.into_inner();
            session.show(&comparison, print_comparison);
        }
    }
    Ok(Exit::Success)
}

async fn show_version(session: &Session, daemon: &mut Client, file: &str) -> Result<()> {
    let request = ValidateRequest { caller: Some(session.caller.clone()), path: file.to_owned(), ..Default::default() };
    let validation = daemon.validate(request).await?.into_inner();
    if !validation.valid {
        let mut diagnostics = validation.diagnostics;
        diagnostics.retain(|diagnostic| diagnostic.severity() == Severity::Error);
        return Err(Error { diagnostics, ..Error::invalid(format!("{file} is not valid")) });
    }
    // The format has only one version, so a valid file has that one.
    let name = validation.name;
    session.show(&json!({"name": name, "version": 1}), |_| out!("Workflow: {}\nVersion: 1", safe(&name)));
    Ok(())
}

fn print_comparison(comparison: &WorkflowDiff) {
    if comparison.diff.is_empty() {
        out!("The workflows are identical.");
    }
    for line in comparison.diff.lines() {
        out!("{}", print::coloured_diff_line(line));
    }
}
