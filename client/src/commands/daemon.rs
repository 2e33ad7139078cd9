use binex_proto::{Daemon, Empty, Error, Result, VERSION};
use serde_json::json;

use crate::print::{note, out};
use crate::session::Session;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Start the daemon, and give it this shell's PATH, locale, proxy and CA settings
    Start,
    /// Stop the daemon once its calls in flight have finished; runs carry on at the next start
    Stop,
    /// Show whether the daemon is running; exit 1 if not
    Status,
}

pub(crate) async fn execute(session: &Session, command: Command) -> Result<u8> {
    let running = match command {
        Command::Start => Some(session.daemon().await?),
        _ => binex_proto::connect(&session.home).await?,
    };
    match (command, running) {
        (Command::Start, Some(mut daemon)) => {
            daemon.set_base_environment(session.caller.clone()).await?;
            session.show(&daemon.get_daemon(Empty {}).await?.into_inner(), describe);
        }
        (Command::Status, Some(mut daemon)) => session.show(&daemon.get_daemon(Empty {}).await?.into_inner(), describe),
        (Command::Stop, Some(mut daemon)) => {
            let stopped = daemon.stop_daemon(Empty {}).await?.into_inner();
            drop(daemon);
            let home = session.home.clone();
            // The connection must be served meanwhile, or the daemon would wait for it to close.
            let gone = tokio::task::spawn_blocking(move || binex_proto::wait_until_stopped(&home));
            gone.await.map_err(|cause| Error::internal(cause.to_string()))??;
            session.show(&json!({"stopped": true, "pid": stopped.pid}), |_| out!("binexd has stopped."));
        }
        (Command::Stop, None) => session.show(&json!({"stopped": false}), |_| out!("binexd is not running.")),
        (_, None) => {
            return Err(Error::unavailable("binexd is not running").with_hint("`binex daemon start` starts it"));
        }
    }
    Ok(0)
}

fn describe(daemon: &Daemon) {
    out!("binexd {} is running, pid {}", daemon.version, daemon.pid);
    out!("Home: {}\nHTTP: {}\nUnfinished runs: {}", daemon.home, daemon.http_url, daemon.live_runs);
    if daemon.version != VERSION {
        note!(
            "warning: this client is Binex {VERSION}; after `binex daemon stop`, the next command starts that version"
        );
    }
}
