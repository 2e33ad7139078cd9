use binex_proto::Result;

use crate::follow::{Reconnects, reattach};
use crate::print;
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    run: String,
}

pub(crate) async fn execute(session: &Session, args: Args) -> Result<u8> {
    let mut daemon = session.daemon().await?;
    // `latest` must mean the same run after a reconnection.
    let id = daemon.get_run(session.run_ref(&args.run)).await?.into_inner().run_id;
    let mut reconnects = Reconnects::default();
    let run = loop {
        match daemon.wait_run(session.run_ref(&id)).await {
            Ok(run) => break run.into_inner(),
            Err(status) => daemon = reconnects.after(status, session, &reattach(&id)).await?,
        }
    };
    session.show(&run, print::run);
    print::next_steps(&run);
    Ok(print::exit_code(&run))
}
