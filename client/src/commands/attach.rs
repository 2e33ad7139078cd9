//! `binex attach`: follows a run that has been started already.

use binex_proto::Result;

use crate::exit::Exit;
use crate::follow::{FollowFlags, Follower};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    run: String,
    #[command(flatten)]
    follow_flags: FollowFlags,
}

pub(crate) async fn execute(session: &Session, args: Args) -> Result<Exit> {
    let mut daemon = session.daemon().await?;
    let run = daemon.get_run(session.run_ref(&args.run)).await?.into_inner();
    Follower::new(session, args.follow_flags)?.follow(daemon, &run.run_id).await
}
