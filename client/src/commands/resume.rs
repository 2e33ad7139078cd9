use binex_proto::{Result, ResumeRequest};

use super::run::Starting;
use crate::follow::Follower;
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
    starting: Starting,
}

pub(crate) async fn execute(session: &Session, Args { run, from, force, starting }: Args) -> Result<u8> {
    let mut daemon = session.daemon().await?;
    let follower = Follower::new(session, starting.verbose)?;
    let request =
        ResumeRequest { run: Some(session.run_ref(&run)), from, force, start: Some(starting.request(session)) };
    let started = daemon.resume_run(request).await?.into_inner();
    starting.follow(follower, daemon, started).await
}
