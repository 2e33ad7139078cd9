//! `binex backup`: has the daemon write its store to one file.

use binex_proto::{BackupRequest, Result};

use crate::exit::Exit;
use crate::print::{self, note, out, safe};
use crate::session::Session;

pub(crate) async fn execute(session: &Session, file: Option<String>) -> Result<Exit> {
    let path = file.unwrap_or_else(|| jiff::Timestamp::now().strftime("binex-%Y%m%d-%H%M%S.tar").to_string());
    let request = BackupRequest { caller: Some(session.caller.clone()), path };
    let backup = session.daemon().await?.back_up(request).await?.into_inner();
    session.show(&backup, |backup| out!("Wrote {} ({}).", safe(&backup.path), print::size(backup.bytes)));
    for file in &backup.damaged {
        note!("{} has a damaged record, and so has this backup. Keep your earlier backups.", safe(file));
    }
    Ok(if backup.damaged.is_empty() { Exit::Success } else { Exit::Failure })
}
