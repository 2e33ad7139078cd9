//! `binex wait`: waits until a run ends or needs a person.

use binex_proto::Result;

use crate::exit::Exit;
use crate::follow::{Reconnector, reattach_hint};
use crate::print;
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    run: String,
}

pub(crate) async fn execute(session: &Session, args: Args) -> Result<Exit> {
    let mut daemon = session.daemon().await?;
    // `latest` must mean the same run after a reconnection.
    let run_id = daemon.get_run(session.run_ref(&args.run)).await?.into_inner().run_id;
    let mut reconnector = Reconnector::default();
    let run = loop {
        match daemon.wait_run(session.run_ref(&run_id)).await {
            Ok(run) => break run.into_inner(),
            Err(status) => daemon = reconnector.reconnect(session, status, &reattach_hint(&run_id)).await?,
        }
    };
    session.show(&run, print::run);
    print::next_steps(&run);
    Ok(Exit::for_run(&run))
}
