//! `binex collect`: has the daemon receive OpenTelemetry traces, for as long as this command's call stays open.

use binex_proto::{CollectRequest, Result};

use crate::exit::Exit;
use crate::print::{self, note, out};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    #[arg(long, default_value_t = 4318)]
    port: u16,
    /// Seconds without a new span after which a trace with its root is stored
    #[arg(long, default_value_t = 10.0)]
    quiet_period: f64,
    /// Seconds without a new span after which a trace is stored as it is
    #[arg(long, default_value_t = 300.0)]
    timeout: f64,
}

pub(crate) async fn execute(session: &Session, Args { host, port, quiet_period, timeout }: Args) -> Result<Exit> {
    let request =
        CollectRequest { caller: Some(session.caller.clone()), host, port: port.into(), quiet_period, timeout };
    let mut events = session.daemon().await?.collect(request).await?.into_inner();
    while let Some(event) = events.message().await? {
        match &event.run {
            Some(run) => note!("{}", print::imported_run(run)),
            None => session.show(&event, |event| out!("Collecting OTLP/HTTP traces at {} until Ctrl-C.", event.url)),
        }
    }
    Ok(Exit::Success)
}
