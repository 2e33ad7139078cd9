use binex_proto::Result;
use console::style;

use crate::print::{out, safe};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    run: String,
}

pub(crate) async fn execute(session: &Session, args: Args) -> Result<u8> {
    session.show(&session.daemon().await?.diagnose(session.run_ref(&args.run)).await?.into_inner(), |found| {
        out!("{}: {}", found.run_id, found.status.replace('_', " "));
        for cause in &found.root_causes {
            out!("\n{} {} ({})", style("✗").red(), style(safe(&cause.node_id)).bold(), cause.kind);
            out!("  {}", safe(&cause.error_message).replace('\n', "\n  "));
            if !cause.blocked.is_empty() {
                out!("  It blocked: {}", safe(&cause.blocked.join(", ")));
            }
        }
        if !found.recommendations.is_empty() {
            out!("\nWhat to do:");
        }
        found.recommendations.iter().for_each(|advice| out!("  {}", safe(advice)));
    });
    Ok(0)
}
