use binex_proto::Result;

use crate::follow::Follower;
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    run: String,
    /// Show every node's output
    #[arg(short, long)]
    verbose: bool,
}

pub(crate) async fn execute(session: &Session, args: Args) -> Result<u8> {
    let mut daemon = session.daemon().await?;
    let run = daemon.get_run(session.run_ref(&args.run)).await?.into_inner();
    Follower::new(session, args.verbose)?.follow(daemon, &run.run_id).await
}
