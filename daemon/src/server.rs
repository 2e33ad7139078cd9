//! The life of the daemon: take the home, open the store, recover, serve, drain.

use std::fs::{File, Permissions};

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use binex_proto::{Error, Home, Result};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::adapters::Adapters;
use crate::api;
use crate::config::ConfigFile;
use crate::home_watch::{OwnFile, until_one_is_gone};
use crate::runtime::Runtime;
use crate::service::Service;
use crate::store::{Restored, Store};

const DEFAULT_HTTP_PORT: u16 = 8421;
/// A daemon that was killed a moment ago, or a client that is checking for one, may still hold the lock.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);
/// For the last replies to reach their clients.
const FAREWELL: Duration = Duration::from_millis(500);
/// The systemd unit does not restart the daemon after this exit code, since that would make a new home.
const EXIT_HOME_GONE: u8 = 3;

/// Why the daemon has ended, if not by an error.
enum Ending {
    Done,
    HomeGone,
}

/// The Binex daemon. It runs in the foreground, and keeps its data in $BINEX_HOME (default ~/.binex).
#[derive(Parser)]
#[command(name = "binexd", version)]
struct Arguments {
    /// Leave the terminal's session. Clients pass this when they start the daemon.
    #[arg(long, hide = true)]
    detached: bool,
    /// Put a backup in place of the store, and exit. `binex restore` does this.
    #[arg(long, hide = true)]
    restore: Option<std::path::PathBuf>,
}

pub fn main() -> ExitCode {
    let Arguments { detached, restore } = Arguments::parse();
    if detached {
        let _ = rustix::process::setsid();
    }
    let outcome = Home::locate().and_then(|home| {
        // The lock must outlast the store, which stays open until the process ends.
        std::mem::forget(take_home(&home)?);
        if let Some(backup) = restore {
            let Restored { replaced, interrupted } = crate::runtime::restore_backup(home.path(), &backup)?;
            let interrupted = Vec::from_iter(interrupted.iter().map(ToString::to_string));
            println!("{}", serde_json::json!({"replaced": replaced.map(|path| path.display().to_string()), "interrupted": interrupted}));
            return Ok(Ending::Done);
        }
        crate::logging::start(&home, detached);
        let tokio = tokio::runtime::Runtime::new().map_err(|cause| Error::internal(cause.to_string()))?;
        let outcome = tokio.block_on(serve(home));
        // Attempts that outlasted the drain must end as after a crash, without cancelling their agents.
        std::mem::forget(tokio);
        // A detached daemon's stderr is its log already.
        outcome.inspect_err(|error| {
            if !detached {
                tracing::error!("{error}")
            }
        })
    });
    match outcome {
        Ok(Ending::Done) => ExitCode::SUCCESS,
        Ok(Ending::HomeGone) => ExitCode::from(EXIT_HOME_GONE),
        Err(error) => {
            eprintln!("Error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(home: Home) -> Result<Ending> {
    let unusable = |cause| home.unusable(&cause);
    let lock = OwnFile::open(home.lock_file()).map_err(unusable)?;
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate()).map_err(unusable)?, signal(SignalKind::interrupt()).map_err(unusable)?);
    raise_file_limit();
    let config = ConfigFile::open(home.path().join("config.yaml"))?;
    let tcp = bind_tcp()?;
    let port = tcp.local_addr().map_err(unusable)?.port();
    let token = crate::files::read_or_create_secret(&home.path().join("token")).map_err(unusable)?;
    let opened_store = Arc::new(Store::open(home.path())?);
    let store = OwnFile::open(home.path().join("store")).map_err(unusable)?;
    let (stop_requested, closing) = (CancellationToken::new(), CancellationToken::new());
    let runtime = Runtime::start(home.path(), opened_store.clone(), config, Adapters::new(home.path()))?;
    let service = Arc::new(Service::new(&runtime, &home, format!("http://127.0.0.1:{port}"), stop_requested.clone()));
    tokio::spawn(service.scheduler.clone().keep_schedules());
    let on_socket = axum::serve(bind_socket(&home).map_err(unusable)?, api::socket_router(service.clone()));
    let socket = OwnFile::bound(home.socket()).map_err(unusable)?;
    let on_socket = on_socket.with_graceful_shutdown(closing.clone().cancelled_owned());
    let on_tcp = axum::serve(tcp, api::tcp_router(service, token, port));
    let on_tcp = on_tcp.with_graceful_shutdown(closing.clone().cancelled_owned());
    let servers = tokio::spawn(async { tokio::join!(on_socket.into_future(), on_tcp.into_future()) });
    tracing::info!("binexd {} is serving {} and port {port}", binex_proto::VERSION, home.socket().display());

    let _ = sd_notify::notify(&[NotifyState::Ready]);
    let mut store_failure = opened_store.failure();
    let (home_files, all_files) = ([&lock, &store], [&lock, &store, &socket]);
    let is_home_gone = || home_files.iter().any(|file| file.is_gone());
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = stop_requested.cancelled() => {}
        _ = store_failure.changed() => {}
        () = until_one_is_gone(&all_files) => {}
    }
    if store_failure.borrow().is_none() && !is_home_gone() {
        tracing::info!("draining");
        let _ = sd_notify::notify(&[NotifyState::Stopping]);
        tokio::select! {
            () = runtime.shutdown.drain(runtime.loader.config().last_good().drain) => {}
            _ = interrupt.recv() => {}
            () = until_one_is_gone(&home_files) => {}
        }
    }
    // Calls in flight get no time to finish, since their output would go to a home that is not this daemon's.
    if is_home_gone() {
        tracing::error!("stopping at once: the home {} has been deleted, moved or replaced", home.path().display());
        return Ok(Ending::HomeGone);
    }
    let is_socket_gone = socket.is_gone();
    if !is_socket_gone {
        let _ = std::fs::remove_file(home.socket());
    }
    closing.cancel();
    let _ = tokio::time::timeout(FAREWELL, servers).await;
    if let Some(failure) = store_failure.borrow().clone() {
        return Err(Error::from(failure)
            .with_hint("free some disk space: runs carry on from their last step at the next start"));
    }
    if is_socket_gone {
        return Err(Error::unavailable(format!("{} has been removed", home.socket().display()))
            .with_hint("any `binex` command starts the daemon again, and its runs carry on"));
    }
    Ok(Ending::Done)
}

fn take_home(home: &Home) -> Result<File> {
    home.create()?;
    std::fs::set_permissions(home.path(), Permissions::from_mode(0o700)).map_err(|cause| home.unusable(&cause))?;
    let (lock, started) = (home.daemon_lock()?, Instant::now());
    while lock.try_lock().is_err() {
        if started.elapsed() > LOCK_PATIENCE {
            return Err(Error::conflict(format!("another binexd is using {}", home.path().display()))
                .with_hint("`binex daemon stop` stops it"));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(lock)
}

/// Every call in flight is a socket, and the usual soft limit is 1,024 or less.
fn raise_file_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // macOS reports no maximum, yet refuses more than 10,240.
    let wanted = maximum.map_or(10_240, |maximum| maximum.min(65_536));
    let _ = setrlimit(Resource::Nofile, Rlimit { current: current.map(|current| current.max(wanted)), maximum });
}

fn bind_tcp() -> Result<tokio::net::TcpListener> {
    let port = match std::env::var("BINEX_HTTP_PORT").as_deref().map(str::trim) {
        Err(_) | Ok("") => DEFAULT_HTTP_PORT,
        Ok(text) => text.parse().map_err(|_| {
            Error::invalid(format!("BINEX_HTTP_PORT cannot be `{text}`"))
                .with_hint("give a port, or 0 for any free one")
        })?,
    };
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .or_else(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
        .and_then(|listener| listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(listener)))
        .map_err(|cause| Error::unavailable(format!("cannot listen on 127.0.0.1: {cause}")))
}

fn bind_socket(home: &Home) -> std::io::Result<UnixListener> {
    // We hold the lock, so a socket that is there is a dead daemon's.
    let _ = std::fs::remove_file(home.socket());
    let listener = home.with_socket_address(|address| UnixListener::bind(address))?;
    std::fs::set_permissions(home.socket(), Permissions::from_mode(0o600))?;
    Ok(listener)
}
