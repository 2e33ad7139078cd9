//! `binex answer`: answers a question of a run.

use binex_proto::{AnswerRequest, Result};

use crate::exit::Exit;
use crate::print::{brief, out, safe};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    run: String,
    /// The node that asks, or the id of its question
    node: String,
    /// For an approval: yes, no, or 'no: feedback'
    #[arg(allow_hyphen_values = true)]
    text: String,
}

pub(crate) async fn execute(session: &Session, Args { run, node, text }: Args) -> Result<Exit> {
    let request = AnswerRequest { run: Some(session.run_ref(&run)), target: node, text, client: "cli".into() };
    let answered = session.daemon().await?.answer(request).await?.into_inner();
    session.show(&answered, |answered| {
        out!("Answered `{}` in {}: {}", safe(&answered.node), answered.run_id, brief(&answered.answer, 80));
    });
    Ok(Exit::Success)
}
