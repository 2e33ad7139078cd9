use binex_proto::{CleanRequest, Result};

use crate::print::{self, out};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// `blobs` is the content that nothing refers to
    #[arg(value_parser = ["runs", "blobs", "cache", "workspaces"])]
    what: String,
    /// Only what is older than this
    #[arg(long, value_name = "DAYS")]
    older_than: Option<f64>,
    /// Spare this many of the newest runs
    #[arg(long, value_name = "N")]
    keep: Option<u32>,
    /// Say what would go, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// Cover every project, not only the one around the current folder
    #[arg(short, long)]
    all: bool,
}

pub(crate) async fn execute(session: &Session, Args { what, older_than, keep, dry_run, all }: Args) -> Result<u8> {
    let request = CleanRequest {
        what: what.clone(),
        older_than_days: older_than,
        keep,
        dry_run,
        all,
        cwd: session.caller.cwd.clone(),
    };
    session.show(&session.daemon().await?.clean(request).await?.into_inner(), |cleaned| {
        let (verb, things) = (if dry_run { "Would remove" } else { "Removed" }, what.replace("cache", "cache entries"));
        let records = if dry_run && matches!(what.as_str(), "runs" | "cache") { " and their records" } else { "" };
        out!("{verb} {} {things}: {}{records}.", cleaned.removed, print::size(cleaned.freed_bytes));
        if cleaned.spared > 0 {
            out!("Spared {}: they are live, are baselines, or are needed by a run that stays.", cleaned.spared);
        }
    });
    Ok(0)
}
