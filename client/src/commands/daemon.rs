use std::io::{Read, Seek};
use std::time::Duration;

use binex_proto::{Daemon, Empty, Error, Result, ServiceUnit, VERSION};
use serde_json::json;

use super::service;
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
    Logs {
        #[arg(short = 'n', long, default_value_t = 50)]
        lines: usize,
        /// Keep showing what is added
        #[arg(short, long)]
        follow: bool,
    },
    /// Run the daemon as a service that starts at login and after a failure
    Install {
        /// Print the service's file, and change nothing
        #[arg(long)]
        print: bool,
        /// [default: this system's]
        #[arg(long, value_parser = ["systemd", "launchd"])]
        manager: Option<String>,
    },
    /// Remove the service; runs and history stay
    Uninstall,
}

pub(crate) async fn execute(session: &Session, command: Command) -> Result<u8> {
    match command {
        Command::Start => start(session).await?,
        Command::Stop => match stop(session).await? {
            Some(pid) => session.show(&json!({"stopped": true, "pid": pid}), |_| out!("binexd has stopped.")),
            None => session.show(&json!({"stopped": false}), |_| out!("binexd is not running.")),
        },
        Command::Restart => {
            stop(session).await?;
            session.show(&session.daemon().await?.get_daemon(Empty {}).await?.into_inner(), describe);
        }
        Command::Status => {
            let running = binex_proto::connect(&session.home).await?;
            let mut daemon = running.ok_or_else(|| {
                Error::unavailable("binexd is not running").with_hint("`binex daemon start` starts it")
            })?;
            session.show(&daemon.get_daemon(Empty {}).await?.into_inner(), describe);
        }
        Command::Logs { lines, follow } => logs(session, lines, follow).await?,
        Command::Install { print, manager } => {
            let (unit, text) = service::describe(session, manager.as_deref())?;
            if print {
                session.show(&json!({"file": unit.file, "text": text}), |_| print::write_out(&text));
                return Ok(0);
            }
            stop(session).await?;
            service::install(session, &unit, &text)?;
            note!("Installed {}.", safe(&unit.file.to_string_lossy()));
            start(session).await?;
        }
        Command::Uninstall => {
            let unit = ServiceUnit::of(&session.home);
            unit.iter().try_for_each(|unit| service::uninstall(session, unit))?;
            session.show(&json!({"uninstalled": unit.is_some()}), |_| {
                out!("{}", if unit.is_some() { "The service is removed." } else { "No service is installed." })
            });
        }
    }
    Ok(0)
}

async fn start(session: &Session) -> Result<()> {
    let mut daemon = session.daemon().await?;
    daemon.set_base_environment(session.caller.clone()).await?;
    session.show(&daemon.get_daemon(Empty {}).await?.into_inner(), describe);
    Ok(())
}

/// Gives the process id of the daemon that was running.
pub(super) async fn stop(session: &Session) -> Result<Option<u32>> {
    let Some(mut daemon) = binex_proto::connect(&session.home).await? else { return Ok(None) };
    let stopped = daemon.stop_daemon(Empty {}).await?.into_inner();
    drop(daemon);
    let home = session.home.clone();
    // The connection must be served meanwhile, or the daemon would wait for it to close.
    let gone = tokio::task::spawn_blocking(move || binex_proto::wait_until_stopped(&home));
    gone.await.map_err(|cause| Error::internal(cause.to_string()))??;
    Ok(Some(stopped.pid))
}

async fn logs(session: &Session, count: usize, follow: bool) -> Result<()> {
    let mut seen = 0;
    let mut read_on = || {
        let (mut file, mut text) = (std::fs::File::open(session.home.log())?, String::new());
        // A shorter file is the next one.
        let from = file.seek(std::io::SeekFrom::Start(if file.metadata()?.len() < seen { 0 } else { seen }))?;
        seen = from + file.read_to_string(&mut text)? as u64;
        std::io::Result::Ok(text)
    };
    let text = read_on()
        .map_err(|cause| Error::not_found(format!("cannot read {}: {cause}", session.home.log().display())))?;
    let lines: Vec<_> = text.lines().collect();
    session
        .show(&&lines[lines.len().saturating_sub(count)..], |last| last.iter().for_each(|line| out!("{}", safe(line))));
    if follow && !session.json {
        loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            print::write_out(safe(&read_on().unwrap_or_default()));
        }
    }
    Ok(())
}

fn describe(daemon: &Daemon) {
    out!("binexd {} is running, pid {}", daemon.version, daemon.pid);
    out!("Home: {}\nHTTP: {}\nUnfinished runs: {}", daemon.home, daemon.http_url, daemon.live_runs);
    if daemon.version != VERSION {
        note!("warning: this client is Binex {VERSION}; `binex daemon restart` starts that version");
    }
}
