use binex_proto::{Result, ResumeRequest};

use super::Vars;
use crate::follow::Follower;
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    run: String,
    #[command(flatten)]
    vars: Vars,
    /// Accept keys and variables whose values have changed since the run started
    #[arg(long)]
    force: bool,
}

pub(crate) async fn execute(session: &Session, Args { run, vars, force }: Args) -> Result<u8> {
    let mut daemon = session.daemon().await?;
    let request = ResumeRequest { run: Some(session.run_ref(&run)), vars: vars.into_map(), force };
    let run = daemon.resume_run(request).await?.into_inner();
    Follower::new(session, false)?.follow(daemon, &run.run_id).await
}
