//! `binex cancel`: stops a run.

use binex_proto::Result;

use crate::exit::Exit;
use crate::print::out;
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    run: String,
}

pub(crate) async fn execute(session: &Session, args: Args) -> Result<Exit> {
    let run = session.daemon().await?.cancel_run(session.run_ref(&args.run)).await?.into_inner();
    session.show(&run, |run| {
        out!("Run '{}' cancelled.", run.run_id);
        if run.completed_at.is_none() {
            out!("Its nodes with `run: always` go on. A second cancel stops them too.");
        }
    });
    Ok(Exit::Success)
}
