//! `binex daemon`: starts and stops the daemon, shows its log, and installs it as a service.
//!
//! `status`, `stop` and `logs` never start a daemon, which nearly every other command does when none is running.

mod logs;
mod service;

use binex_proto::{Client, Daemon, Empty, Error, Result, ServiceUnit, VERSION};
use serde_json::json;

use self::service::{ManagerChoice, ServiceFile};
use crate::exit::Exit;
use crate::print::{self, note, out, safe};
use crate::session::Session;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Start the daemon, and give it this shell's PATH, locale, proxy and CA settings
    Start,
    /// Stop the daemon once its calls in flight have finished; runs carry on at the next start
    Stop,
    /// Stop the daemon and start it again, as after an upgrade
    Restart,
    /// Show whether the daemon is running; exit 1 if not
    Status,
    /// Show the end of the daemon's log
    Logs(logs::Args),
    /// Run the daemon as a service that starts at login and after a failure
    Install {
        /// Print the service's file, and change nothing
        #[arg(long)]
        print: bool,
        /// [default: this system's]
        #[arg(long)]
        manager: Option<ManagerChoice>,
    },
    /// Remove the service; runs and history stay
    Uninstall,
}

pub(crate) async fn execute(session: &Session, command: Command) -> Result<Exit> {
    match command {
        Command::Start => start(session).await?,
        Command::Stop => match stop(session).await? {
            Some(pid) => session.show(&json!({"stopped": true, "pid": pid}), |_| out!("binexd has stopped.")),
            None => session.show(&json!({"stopped": false}), |_| out!("binexd is not running.")),
        },
        Command::Restart => {
            stop(session).await?;
            show_status(session, session.daemon().await?).await?;
        }
        Command::Status => {
            let Some(daemon) = binex_proto::connect(&session.home).await? else {
                return Err(Error::unavailable("binexd is not running").with_hint("`binex daemon start` starts it"));
            };
            show_status(session, daemon).await?;
        }
        Command::Logs(args) => logs::execute(session, args).await?,
        Command::Install { print: true, manager } => {
            let ServiceFile { unit, text } = ServiceFile::new(session, manager)?;
            session.show(&json!({"file": unit.file, "text": text}), |_| print::write_out(&text));
        }
        Command::Install { print: false, manager } => install(session, manager).await?,
        Command::Uninstall => uninstall(session)?,
    }
    Ok(Exit::Success)
}

async fn start(session: &Session) -> Result<()> {
    let mut daemon = session.daemon().await?;
    daemon.set_base_environment(session.caller.clone()).await?;
    show_status(session, daemon).await
}

/// Returns once the daemon has exited, with its process id, or with `None` if none was running.
pub(super) async fn stop(session: &Session) -> Result<Option<u32>> {
    let Some(mut daemon) = binex_proto::connect(&session.home).await? else { return Ok(None) };
    let stopped = daemon.stop_daemon(Empty {}).await?.into_inner();
    drop(daemon);
    let home = session.home.clone();
    // The wait is on another thread so that this one can close the connection, which the daemon waits for.
    let waited = tokio::task::spawn_blocking(move || binex_proto::wait_until_stopped(&home)).await;
    waited.map_err(|cause| Error::internal(cause.to_string()))??;
    Ok(Some(stopped.pid))
}

async fn install(session: &Session, manager: Option<ManagerChoice>) -> Result<()> {
    let file = ServiceFile::new(session, manager)?;
    file.require_no_other_manager(&session.home)?;
    stop(session).await?;
    file.install(&session.home)?;
    note!("Installed {}.", safe(&file.unit.file.to_string_lossy()));
    start(session).await
}

fn uninstall(session: &Session) -> Result<()> {
    match ServiceUnit::of(&session.home) {
        Some(unit) => {
            service::uninstall(&session.home, &unit)?;
            session.show(&json!({"uninstalled": true}), |_| out!("The service is removed."));
        }
        None => session.show(&json!({"uninstalled": false}), |_| out!("No service is installed.")),
    }
    Ok(())
}

async fn show_status(session: &Session, mut daemon: Client) -> Result<()> {
    let status = daemon.get_daemon(Empty {}).await?.into_inner();
    session.show(&status, print_status);
    Ok(())
}

fn print_status(daemon: &Daemon) {
    out!("binexd {} is running, pid {}", daemon.version, daemon.pid);
    out!("Home: {}\nHTTP: {}\nUnfinished runs: {}", daemon.home, daemon.http_url, daemon.live_runs);
    if daemon.version != VERSION {
        note!("warning: this client is Binex {VERSION}; `binex daemon restart` starts that version");
    }
}
