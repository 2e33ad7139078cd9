//! `binex resume`: finishes a run that failed, was cancelled or is interrupted.

use binex_proto::{Result, ResumeRequest};

use super::run_flags::RunFlags;
use crate::exit::Exit;
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    run: String,
    /// Also run this node again, and all that depends on it
    #[arg(long, value_name = "NODE")]
    from: Option<String>,
    /// For an interrupted run: accept keys and variables whose values have changed
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    run_flags: RunFlags,
}

pub(crate) async fn execute(session: &Session, Args { run, from, force, run_flags }: Args) -> Result<Exit> {
    let mut daemon = session.daemon().await?;
    let follower = run_flags.follower(session)?;
    let vars = run_flags.vars_of_rerun(session, &run, None).await?;
    let (start, terminal) = (Some(run_flags.request(session, &vars)), run_flags.offers_terminal());
    let request = ResumeRequest { run: Some(session.run_ref(&run)), from, force, start, terminal };
    let started = daemon.resume_run(request).await?.into_inner();
    run_flags.follow_or_detach(follower, daemon, started).await
}
