use binex_proto::{ImportRequest, Result};

use super::collect::describe;
use crate::print::{note, out, safe};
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

pub(crate) async fn execute(session: &Session, command: Command) -> Result<u8> {
    let (mut daemon, request) =
        (session.daemon().await?, |path| ImportRequest { caller: Some(session.caller.clone()), path });
    match command {
        Command::Otel { file } => {
            session.show(&daemon.import_traces(request(file)).await?.into_inner(), |imported| {
                imported.runs.iter().for_each(|run| out!("{}", describe(run)))
            });
        }
        Command::Binex { dir } => session.show(&daemon.import_history(request(dir)).await?.into_inner(), |found| {
            found.warnings.iter().for_each(|warning| note!("warning: {}", safe(warning)));
            out!(
                "Imported {} runs and {} baselines; {} runs were here already.",
                found.imported,
                found.baselines,
                found.unchanged
            );
        }),
    }
    Ok(0)
}
