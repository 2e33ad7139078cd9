//! The life of the daemon's process.
//!
//! The daemon locks its home, opens the store, takes up the unfinished runs, and serves the socket and a loopback port.
//! A signal, a client's request, a failed store or the loss of one of its files makes it stop. It then drains: the
//! attempts in flight get some time to finish, unless the store has failed or the home is gone, since their results
//! could not be kept. Whatever is still running at the end stops as in a crash, and the next daemon recovers it.

use std::fs::{File, Permissions};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use binex_proto::{Error, Home, Result};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::net::UnixListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::adapters::Adapters;
use crate::api;
use crate::config::ConfigFile;
use crate::home_watch::{OwnFile, until_one_is_gone};
use crate::project::ProcessGroup;
use crate::runtime::Runtime;
use crate::service::Service;
use crate::store::{Restored, Store, StoreError};

const DEFAULT_HTTP_PORT: u16 = 8421;
/// A daemon that was killed a moment ago, or a client that is checking for one, may still hold the lock.
const LOCK_TIMEOUT: Duration = Duration::from_millis(500);
/// How long the last replies get to reach their clients.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);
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
    restore: Option<PathBuf>,
}

pub fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(Ending::Done) => ExitCode::SUCCESS,
        Ok(Ending::HomeGone) => ExitCode::from(EXIT_HOME_GONE),
        Err(error) => {
            eprintln!("Error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(Arguments { detached, restore }: Arguments) -> Result<Ending> {
    if detached {
        let _ = rustix::process::setsid();
    }
    let home = Home::locate()?;
    // The lock must outlast the store, which stays open until the process ends.
    std::mem::forget(lock_home(&home)?);
    if let Some(backup) = restore {
        restore_backup(&home, &backup)?;
        return Ok(Ending::Done);
    }

    crate::logging::start(&home, detached);
    let tokio = tokio::runtime::Runtime::new().map_err(|cause| Error::internal(cause.to_string()))?;
    let outcome = tokio.block_on(serve(home));
    // Attempts that outlasted the drain must end as after a crash, without cancelling their agents.
    std::mem::forget(tokio);
    // `main` prints the error to stderr, which for a detached daemon is the log already.
    if let Err(error) = &outcome
        && !detached
    {
        tracing::error!("{error}");
    }
    outcome
}

/// Puts a backup in place of the store, and prints the outcome as JSON for `binex restore` to read.
fn restore_backup(home: &Home, backup: &Path) -> Result<()> {
    let Restored { replaced, interrupted } = crate::runtime::restore_backup(home.path(), backup)?;
    let replaced = replaced.map(|path| path.display().to_string());
    let interrupted: Vec<String> = interrupted.iter().map(ToString::to_string).collect();
    println!("{}", serde_json::json!({"replaced": replaced, "interrupted": interrupted}));
    Ok(())
}

async fn serve(home: Home) -> Result<Ending> {
    let mut daemon = Daemon::start(home)?;
    let _ = sd_notify::notify(&[NotifyState::Ready]);

    daemon.wait_for_reason_to_stop().await;
    if daemon.store_failure().is_none() && !daemon.is_home_gone() {
        daemon.drain().await;
        ProcessGroup::finish_gentle_stops().await;
    }
    // Calls in flight get no time to finish, since their output would go to a home that is not this daemon's.
    if daemon.is_home_gone() {
        let home = daemon.home.path().display();
        tracing::error!("stopping at once: the home {home} has been deleted, moved or replaced");
        return Ok(Ending::HomeGone);
    }
    daemon.close().await?;
    Ok(Ending::Done)
}

/// All that a serving daemon holds until it has stopped.
struct Daemon {
    home: Home,
    runtime: Runtime,
    store_failure: watch::Receiver<Option<StoreError>>,
    /// The task that serves the socket and the port.
    servers: JoinHandle<()>,
    /// Cancelling this makes the servers finish their replies and end.
    closing: CancellationToken,
    /// The service cancels this when a client asks the daemon to stop.
    stop_requested: CancellationToken,
    terminate: Signal,
    interrupt: Signal,
    lock_file: OwnFile,
    store_folder: OwnFile,
    socket_file: OwnFile,
}

impl Daemon {
    /// Opens the store, recovers the runs and starts serving. The caller must hold the home's lock.
    fn start(home: Home) -> Result<Self> {
        let unusable = |cause| home.unusable(&cause);
        let lock_file = OwnFile::open(home.lock_file()).map_err(unusable)?;
        let terminate = signal(SignalKind::terminate()).map_err(unusable)?;
        let interrupt = signal(SignalKind::interrupt()).map_err(unusable)?;
        raise_file_limit();

        let config = ConfigFile::open(home.path().join("config.yaml"))?;
        let tcp_listener = bind_tcp()?;
        let port = tcp_listener.local_addr().map_err(unusable)?.port();
        let token = crate::files::read_or_create_secret(&home.path().join("token")).map_err(unusable)?;
        let store = Arc::new(Store::open(home.path())?);
        let store_folder = OwnFile::open(home.path().join("store")).map_err(unusable)?;

        let runtime = Runtime::start(home.path(), store.clone(), config, Adapters::new(home.path()))?;
        let stop_requested = CancellationToken::new();
        let http_url = format!("http://127.0.0.1:{port}");
        let service = Arc::new(Service::new(&runtime, &home, http_url, stop_requested.clone()));
        tokio::spawn(service.scheduler.clone().keep_schedules());
        tokio::spawn(api::serve_kept_gateways(service.clone()));

        let closing = CancellationToken::new();
        let socket_listener = bind_socket(&home).map_err(unusable)?;
        let socket_server = axum::serve(socket_listener, api::socket_router(service.clone()))
            .with_graceful_shutdown(closing.clone().cancelled_owned());
        let socket_file = OwnFile::bound(home.socket()).map_err(unusable)?;
        let tcp_server = axum::serve(tcp_listener, api::tcp_router(service, token, port))
            .with_graceful_shutdown(closing.clone().cancelled_owned());
        let servers = tokio::spawn(async {
            let _ = tokio::join!(socket_server.into_future(), tcp_server.into_future());
        });
        tracing::info!("binexd {} is serving {} and port {port}", binex_proto::VERSION, home.socket().display());

        Ok(Self {
            home,
            runtime,
            store_failure: store.failure(),
            servers,
            closing,
            stop_requested,
            terminate,
            interrupt,
            lock_file,
            store_folder,
            socket_file,
        })
    }

    async fn wait_for_reason_to_stop(&mut self) {
        let own_files = [&self.lock_file, &self.store_folder, &self.socket_file];
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
            () = self.stop_requested.cancelled() => {}
            _ = self.store_failure.wait_for(Option::is_some) => {}
            () = until_one_is_gone(&own_files) => {}
        }
    }

    /// Gives the attempts in flight time to finish. Ctrl-C, or the loss of the home, cuts that time short.
    async fn drain(&mut self) {
        tracing::info!("draining");
        let _ = sd_notify::notify(&[NotifyState::Stopping]);
        let time_limit = self.runtime.loader.config().last_good().drain;
        let home_files = [&self.lock_file, &self.store_folder];
        tokio::select! {
            () = self.runtime.shutdown.drain(time_limit) => {}
            _ = self.interrupt.recv() => {}
            () = until_one_is_gone(&home_files) => {}
        }
    }

    /// Stops serving. Returns an error if the store has failed, or if someone else has removed the socket.
    async fn close(mut self) -> Result<()> {
        let is_socket_gone = self.socket_file.is_gone();
        if !is_socket_gone {
            let _ = std::fs::remove_file(self.home.socket());
        }
        self.closing.cancel();
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, &mut self.servers).await;
        // An error here is the store's failure, which is reported below.
        let _ = self.runtime.reader.store().save_index();
        if let Some(failure) = self.store_failure() {
            return Err(Error::from(failure)
                .with_hint("free some disk space: runs carry on from their last step at the next start"));
        }
        if is_socket_gone {
            return Err(Error::unavailable(format!("{} has been removed", self.home.socket().display()))
                .with_hint("any `binex` command starts the daemon again, and its runs carry on"));
        }
        Ok(())
    }

    fn store_failure(&self) -> Option<StoreError> {
        self.store_failure.borrow().clone()
    }

    fn is_home_gone(&self) -> bool {
        self.lock_file.is_gone() || self.store_folder.is_gone()
    }
}

/// Creates the home if need be, makes it private, and locks it. The lock is held while the returned file is open.
fn lock_home(home: &Home) -> Result<File> {
    home.create()?;
    std::fs::set_permissions(home.path(), Permissions::from_mode(0o700)).map_err(|cause| home.unusable(&cause))?;
    let lock = home.daemon_lock()?;
    let started = Instant::now();
    while lock.try_lock().is_err() {
        if started.elapsed() > LOCK_TIMEOUT {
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
    let wanted = match maximum {
        Some(maximum) => maximum.min(65_536),
        // macOS reports no maximum, yet refuses more than 10,240.
        None => 10_240,
    };
    let _ = setrlimit(Resource::Nofile, Rlimit { current: current.map(|current| current.max(wanted)), maximum });
}

fn bind_tcp() -> Result<tokio::net::TcpListener> {
    listen_on_loopback(preferred_port()?)
        .map_err(|cause| Error::unavailable(format!("cannot listen on 127.0.0.1: {cause}")))
}

fn preferred_port() -> Result<u16> {
    let setting = std::env::var("BINEX_HTTP_PORT").unwrap_or_default();
    let text = setting.trim();
    if text.is_empty() {
        return Ok(DEFAULT_HTTP_PORT);
    }
    text.parse().map_err(|_| {
        Error::invalid(format!("BINEX_HTTP_PORT cannot be `{text}`")).with_hint("give a port, or 0 for any free one")
    })
}

/// Takes any free port if the preferred one cannot be had.
fn listen_on_loopback(preferred_port: u16) -> io::Result<tokio::net::TcpListener> {
    let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, preferred_port)) {
        Ok(listener) => listener,
        Err(_) => TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
    };
    listener.set_nonblocking(true)?;
    tokio::net::TcpListener::from_std(listener)
}

fn bind_socket(home: &Home) -> io::Result<UnixListener> {
    // This daemon holds the lock, so a socket that is there is a dead daemon's.
    let _ = std::fs::remove_file(home.socket());
    let listener = home.with_socket_address(|address| UnixListener::bind(address))?;
    std::fs::set_permissions(home.socket(), Permissions::from_mode(0o600))?;
    Ok(listener)
}
