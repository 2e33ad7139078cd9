//! `binex replay RUN --call call_000`, as in Python Binex: sends one recorded call again, and shows both replies.

use std::path::PathBuf;

use binex_proto::figures::tool_request;
use binex_proto::{Error, ErrorKind, ResendRequest, ResentCall, Result};

use crate::exit::Exit;
use crate::print::{self, heading, out, safe};
use crate::session::Session;

pub(super) async fn execute(
    session: &Session,
    mut request: ResendRequest,
    prompt_file: Option<PathBuf>,
) -> Result<Exit> {
    if let Some(path) = prompt_file {
        let text = std::fs::read_to_string(&path)
            .map_err(|cause| Error::new(ErrorKind::FileNotFound, format!("cannot read {}: {cause}", path.display())))?;
        request.user_message = Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
    }
    let resent = session.daemon().await?.resend_call(request).await?.into_inner();
    session.show(&resent, print_both);
    Ok(Exit::Success)
}

fn print_both(resent: &ResentCall) {
    out!("{}\n{}\n", heading(&format!("then, {}", resent.original_model)), safe(&resent.original_response));
    out!("{}\n{}", heading(&format!("now, {}", resent.replay_model)), safe(&resent.replay_response));
    for request in &resent.tool_requests {
        out!("It asks for {}, which was not run.", safe(&tool_request(request)));
    }
    let cost = resent.cost.map_or("unknown".to_owned(), print::dollars);
    out!("\nThe reply {}. Cost: {cost}", if resent.changed { "has changed" } else { "is the same" });
}
