//! `binex run`: starts a run of a workflow, and follows it.

use binex_proto::{Result, StartRunRequest};

use super::run_flags::RunFlags;
use crate::exit::Exit;
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    file: String,
    /// Refuse to run if the workflow differs from its lockfile
    #[arg(long)]
    frozen: bool,
    /// The lockfile for --frozen
    #[arg(long, default_value = "binex.lock")]
    lockfile: String,
    /// Then wait for edits, and run again only what each one changes
    #[arg(long, conflicts_with_all = ["detach", "frozen"])]
    watch: bool,
    #[command(flatten)]
    run_flags: RunFlags,
}

pub(crate) async fn execute(session: &Session, args: Args) -> Result<Exit> {
    let Args { file, frozen, lockfile, watch, run_flags } = args;
    if watch {
        return super::watch::execute(session, &file, &run_flags).await;
    }
    let mut daemon = session.daemon().await?;
    let vars = run_flags.vars.for_workflow(session, &file).await?;
    let follower = run_flags.follower(session)?;
    let lockfile = if frozen { Some(lockfile) } else { None };
    let request = StartRunRequest { path: file, frozen: lockfile, ..run_flags.request(session, &vars) };
    let started = daemon.start_run(request).await?.into_inner();
    drop(vars);
    run_flags.follow_or_detach(follower, daemon, started).await
}
