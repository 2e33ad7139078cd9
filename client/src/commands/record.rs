//! `binex record`: runs a program on this terminal, as a run with all its calls to models.

use binex_proto::{RecordRequest, Result};

use crate::exit::Exit;
use crate::session::Session;
use crate::{print, terminal};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The run's name [default: that of the script]
    #[arg(long)]
    name: Option<String>,
    /// Refuse its calls once they have cost this many US dollars
    #[arg(long, value_name = "DOLLARS")]
    budget: Option<f64>,
    /// `binex.observe` passes this, with the number of its block. The command is then the caller itself.
    #[arg(long, hide = true)]
    observe: Option<u32>,
    /// The program and its arguments
    #[arg(trailing_var_arg = true, required_unless_present = "observe")]
    command: Vec<String>,
}

pub(crate) async fn execute(session: &Session, Args { name, budget, observe, command }: Args) -> Result<Exit> {
    let mut daemon = session.daemon().await?;
    let caller = Some(session.caller.clone());
    let request = RecordRequest { caller, command, name, budget, terminal: true, observed_block: observe };
    let started = daemon.record_command(request).await?.into_inner();
    let run_id = started.run.unwrap_or_default().run_id;
    if observe.is_some() {
        return terminal::serve_observer(session, daemon, &run_id).await;
    }
    print::diagnostics(&started.warnings);
    terminal::serve(session, daemon, &run_id).await
}
