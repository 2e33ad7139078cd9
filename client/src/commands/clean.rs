//! `binex clean`: deletes old runs, unused content, the cache or workspaces.

use binex_proto::{CleanRequest, Cleaned, Result, name_of};

use crate::exit::Exit;
use crate::print::{self, out};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// `blobs` is the content that nothing refers to
    what: Target,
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

#[derive(Clone, Copy, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "snake_case")]
enum Target {
    Runs,
    Blobs,
    Cache,
    Workspaces,
}

pub(crate) async fn execute(session: &Session, args: Args) -> Result<Exit> {
    let request = CleanRequest {
        what: name_of(args.what),
        older_than_days: args.older_than,
        keep: args.keep,
        dry_run: args.dry_run,
        all: args.all,
        cwd: session.caller.cwd.clone(),
    };
    let cleaned = session.daemon().await?.clean(request).await?.into_inner();
    session.show(&cleaned, |cleaned| print_cleaned(cleaned, &args));
    Ok(Exit::Success)
}

fn print_cleaned(cleaned: &Cleaned, args: &Args) {
    let verb = if args.dry_run { "Would remove" } else { "Removed" };
    let things = match args.what {
        Target::Runs => "runs",
        Target::Blobs => "blobs",
        Target::Cache => "cache entries",
        Target::Workspaces => "workspaces",
    };
    // In a dry run, the size leaves out what the records take.
    let has_records = matches!(args.what, Target::Runs | Target::Cache);
    let records = if args.dry_run && has_records { " and their records" } else { "" };
    out!("{verb} {} {things}: {}{records}.", cleaned.removed, print::size(cleaned.freed_bytes));
    if cleaned.spared > 0 {
        out!("Spared {}: they are live, are baselines, or are needed by a run that stays.", cleaned.spared);
    }
}
