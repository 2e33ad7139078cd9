//! `binex import`: stores OpenTelemetry traces, or the history of Python Binex, as runs.

use binex_proto::{ImportRequest, ImportedHistory, ImportedRuns, Result};

use crate::exit::Exit;
use crate::print::{self, note, out, safe};
use crate::session::Session;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Store each trace of an OTLP/JSON file as a run
    Otel { file: String },
    /// Copy the runs and baselines of Python Binex, without their secrets
    Binex {
        /// The folder that holds `.binex`
        #[arg(default_value = ".")]
        dir: String,
    },
}

pub(crate) async fn execute(session: &Session, command: Command) -> Result<Exit> {
    let mut daemon = session.daemon().await?;
    let caller = Some(session.caller.clone());
    match command {
        Command::Otel { file } => {
            let imported = daemon.import_traces(ImportRequest { caller, path: file }).await?.into_inner();
            session.show(&imported, print_runs);
        }
        Command::Binex { dir } => {
            let history = daemon.import_history(ImportRequest { caller, path: dir }).await?.into_inner();
            session.show(&history, print_history);
        }
    }
    Ok(Exit::Success)
}

fn print_runs(imported: &ImportedRuns) {
    for run in &imported.runs {
        out!("{}", print::imported_run(run));
    }
}

fn print_history(ImportedHistory { imported, unchanged, baselines, warnings }: &ImportedHistory) {
    for warning in warnings {
        note!("warning: {}", safe(warning));
    }
    out!("Imported {imported} runs and {baselines} baselines; {unchanged} runs were here already.");
}
