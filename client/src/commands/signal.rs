//! `binex signal`: ends the wait of a `wait://event` node.

use binex_proto::{Result, SignalRequest};

use super::vars::text_or_file;
use crate::exit::Exit;
use crate::print::{out, safe};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    run: String,
    node: String,
    /// The node's output: JSON, text, @FILE, or @- for stdin
    #[arg(allow_negative_numbers = true)]
    data: Option<String>,
}

pub(crate) async fn execute(session: &Session, Args { run, node, data }: Args) -> Result<Exit> {
    let request = SignalRequest { run: Some(session.run_ref(&run)), node, data: data.map(text_or_file).transpose()? };
    let signalled = session.daemon().await?.signal(request).await?.into_inner();
    session.show(&signalled, |signalled| {
        let (node, run) = (safe(&signalled.node), &signalled.run_id);
        if signalled.ignored {
            out!("`{node}` in {run} has had its signal, so this one is ignored.");
        } else {
            out!("Signalled `{node}` in {run}.");
        }
    });
    Ok(Exit::Success)
}
