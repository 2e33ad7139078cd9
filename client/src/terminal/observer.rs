//! The other end of `binex.observe`. It prints one line of JSON with the recorder's address, and reads how the block ended.

use binex_proto::{Client, CommandReportRequest, Error, Result};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::exit::Exit;
use crate::print::out;
use crate::session::Session;

pub(crate) async fn serve_observer(session: &Session, mut daemon: Client, run_id: &str) -> Result<Exit> {
    let mut commands = daemon.take_command(session.run_ref(run_id)).await?.into_inner();
    let command = commands.message().await?.ok_or_else(|| Error::conflict(format!("Run '{run_id}' has ended")))?;
    out!("{}", json!({"run_id": run_id, "url": command.env.get("BINEX_RECORDER")}));

    // The line is the block's error as JSON, or null. Without one, the program has died.
    let line = BufReader::new(tokio::io::stdin()).lines().next_line().await.ok().flatten();
    let Some(error) = line.and_then(|line| serde_json::from_str::<Option<String>>(&line).ok()) else {
        return Ok(Exit::Failure);
    };
    let (run, code) = (Some(session.run_ref(run_id)), Some(error.is_some().into()));
    daemon
        .report_command(CommandReportRequest { run, code, stderr: error.unwrap_or_default(), ..Default::default() })
        .await?;
    daemon.wait_run(session.run_ref(run_id)).await?;
    Ok(Exit::Success)
}
