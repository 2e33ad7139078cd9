//! `binex diagnose`: says why a run went wrong, and what to do.

use binex_proto::{Diagnosis, Result};
use console::style;

use crate::exit::Exit;
use crate::print::{out, safe};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    run: String,
}

pub(crate) async fn execute(session: &Session, args: Args) -> Result<Exit> {
    let diagnosis = session.daemon().await?.diagnose(session.run_ref(&args.run)).await?.into_inner();
    session.show(&diagnosis, print_diagnosis);
    Ok(Exit::Success)
}

fn print_diagnosis(diagnosis: &Diagnosis) {
    out!("{}: {}", diagnosis.run_id, diagnosis.status.replace('_', " "));
    for cause in &diagnosis.root_causes {
        out!("\n{} {} ({})", style("✗").red(), style(safe(&cause.node_id)).bold(), cause.kind);
        out!("  {}", safe(&cause.error_message).replace('\n', "\n  "));
        if !cause.blocked.is_empty() {
            out!("  It blocked: {}", safe(&cause.blocked.join(", ")));
        }
    }
    if !diagnosis.recommendations.is_empty() {
        out!("\nWhat to do:");
    }
    for advice in &diagnosis.recommendations {
        out!("  {}", safe(advice));
    }
}
