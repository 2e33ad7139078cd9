use binex_proto::{DiffRequest, Error, Result, Severity, ValidateRequest};
use console::Style;
use serde_json::json;

use crate::print::{out, safe};
use crate::session::Session;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show a workflow's name and format version
    Version { file: String },
    /// Show how the workflow and prompt files of two runs differ
    Compare { run_a: String, run_b: String },
}

pub(crate) async fn execute(session: &Session, command: Command) -> Result<u8> {
    let mut daemon = session.daemon().await?;
    match command {
        Command::Version { file } => {
            let request =
                ValidateRequest { caller: Some(session.caller.clone()), path: file.clone(), ..Default::default() };
            let mut found = daemon.validate(request).await?.into_inner();
            found.diagnostics.retain(|problem| problem.severity() == Severity::Error);
            if !found.valid {
                return Err(Error { diagnostics: found.diagnostics, ..Error::invalid(format!("{file} is not valid")) });
            }
            // A valid file has the one version that there is.
            session.show(&json!({"name": found.name, "version": 1}), |_| {
                out!("Workflow: {}\nVersion: 1", safe(&found.name))
            });
        }
        Command::Compare { run_a, run_b } => {
            let request = DiffRequest {
                a: Some(session.run_ref(&run_a)),
                b: Some(session.run_ref(&run_b)),
                ..Default::default()
            };
            session.show(&daemon.compare_workflows(request).await?.into_inner(), |found| match found.diff.as_str() {
                "" => out!("The workflows are identical."),
                diff => diff.lines().for_each(diff_line),
            });
        }
    }
    Ok(0)
}

pub(super) fn diff_line(line: &str) {
    let colour = match line.chars().next() {
        Some('+') => Style::new().green(),
        Some('-') => Style::new().red(),
        _ => Style::new(),
    };
    out!("{}", colour.apply_to(safe(line)));
}
