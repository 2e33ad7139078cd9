//! `binex schema`: prints the JSON Schema of a workflow file.

use binex_proto::{Empty, Result};

use crate::exit::Exit;
use crate::print::out;
use crate::session::Session;

pub(crate) async fn execute(session: &Session) -> Result<Exit> {
    let schema = session.daemon().await?.get_schema(Empty {}).await?.into_inner();
    out!("{}", schema.readable());
    Ok(Exit::Success)
}
