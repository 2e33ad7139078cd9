//! `backup` and `restore`.

use std::process::Command;

use binex_proto::{BackupRequest, Error, Result};
use serde_json::json;

use crate::print::{self, out, safe};
use crate::session::Session;

pub(crate) async fn back_up(session: &Session, file: Option<String>) -> Result<u8> {
    let path = file.unwrap_or_else(|| jiff::Timestamp::now().strftime("binex-%Y%m%d-%H%M%S.tar").to_string());
    let backup = session.daemon().await?.back_up(BackupRequest { caller: Some(session.caller.clone()), path }).await?;
    session.show(&backup.into_inner(), |backup| out!("Wrote {} ({}).", safe(&backup.path), print::size(backup.bytes)));
    Ok(0)
}

/// Only binexd opens a store, so it does the work, while no daemon serves.
pub(crate) async fn restore(session: &Session, file: String) -> Result<u8> {
    std::fs::File::open(&file).map_err(|cause| Error::invalid(format!("cannot read {file}: {cause}")))?;
    let was_running = super::daemon::stop(session).await?.is_some();
    let output = Command::new(binex_proto::daemon_program()).arg(format!("--restore={file}")).output();
    let output = output.map_err(|cause| Error::unavailable(format!("cannot run binexd: {cause}")))?;
    if was_running {
        session.daemon().await?;
    }
    let text = |bytes| String::from_utf8_lossy(bytes).trim().trim_start_matches("Error: ").to_owned();
    if !output.status.success() {
        return Err(Error::invalid(text(&output.stderr)).with_hint("the store is as it was"));
    }
    let replaced = Some(text(&output.stdout)).filter(|path| !path.is_empty());
    session.show(&json!({"restored": file, "replaced": replaced}), |_| {
        out!("Restored {}.", safe(&file));
        replaced.iter().for_each(|path| out!("What it replaced is in {}.", safe(path)));
    });
    Ok(0)
}
