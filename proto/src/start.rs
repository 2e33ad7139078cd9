//! Starting a home's daemon when none is running.
//!
//! Clients that arrive together take turns through `start.lock`: the first starts the daemon, and the rest find it
//! running. The client whose turn it is polls the socket until a daemon listens. Meanwhile, as soon as no earlier
//! daemon holds the home, it asks the home's service to start, or spawns `binexd` itself if there is no service. When a
//! start fails, the error quotes what the daemon has logged.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::{Caller, DAEMON_VARIABLES, Error, Home, Result, ServiceUnit, is_base_variable};

/// Long enough for an earlier daemon to finish draining, and for a large store to open.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a service that has been started may take to hold the home. launchd leaves ten seconds between starts.
const SERVICE_TIMEOUT: Duration = Duration::from_secs(15);
/// A service manager ignores a start until it has seen the last daemon end, so it is asked again after this long.
const SERVICE_RETRY: Duration = Duration::from_secs(1);
const POLL_PERIOD: Duration = Duration::from_millis(1);

/// Blocks until a daemon listens, and returns a connection to it.
pub(crate) fn start_daemon(home: &Home) -> Result<UnixStream> {
    home.create()?;
    let start_lock = home.open_for_append("start.lock")?;
    start_lock.lock().map_err(|cause| home.unusable(&cause))?;
    let deadline = Instant::now() + START_TIMEOUT;
    let mut startup = match ServiceUnit::of(home) {
        Some(unit) => Startup::ByService(ServiceStart::new(home, unit)),
        None => Startup::WaitingToSpawn,
    };
    loop {
        if let Some(socket) = home.connect_socket()? {
            // A client that outlives the daemon that it spawned must reap it.
            if let Startup::Spawned { mut daemon, .. } = startup {
                std::thread::spawn(move || daemon.wait());
            }
            return Ok(socket);
        }
        match &mut startup {
            Startup::ByService(service) => service.request_if_due(home)?,
            Startup::WaitingToSpawn => {
                if is_free(home)? {
                    let log_start = log_length(home);
                    startup = Startup::Spawned { daemon: spawn_daemon(home)?, log_start };
                }
            }
            Startup::Spawned { daemon, log_start } => {
                let has_exited = daemon.try_wait().map_err(|cause| home.unusable(&cause))?.is_some();
                if has_exited {
                    return home.connect_socket()?.ok_or_else(|| spawned_daemon_failed(home, *log_start));
                }
            }
        }
        if Instant::now() > deadline {
            return Err(Error::unavailable("binexd did not come up").with_hint(format!("see {}", home.log().display())));
        }
        std::thread::sleep(POLL_PERIOD);
    }
}

/// How the daemon is being started.
enum Startup {
    /// The home has a service, so the client spawns no daemon: nothing would restart that one, and it would keep the
    /// service from starting.
    ByService(ServiceStart),
    /// The client will spawn the daemon once the home is free.
    WaitingToSpawn,
    /// The client has spawned the daemon, when the log had the length `log_start`.
    Spawned { daemon: Child, log_start: u64 },
}

/// The requests to a service manager to start the daemon.
struct ServiceStart {
    unit: ServiceUnit,
    /// The length of the log before the first request.
    log_start: u64,
    first_request: Option<Instant>,
    next_request: Instant,
}

impl ServiceStart {
    fn new(home: &Home, unit: ServiceUnit) -> Self {
        Self { unit, log_start: log_length(home), first_request: None, next_request: Instant::now() }
    }

    /// Asks the manager to start the service, unless it was asked a moment ago or a daemon holds the home.
    fn request_if_due(&mut self, home: &Home) -> Result<()> {
        if Instant::now() < self.next_request || !is_free(home)? {
            return Ok(());
        }
        let first_request = self.first_request.get_or_insert_with(Instant::now);
        if first_request.elapsed() > SERVICE_TIMEOUT {
            return Err(self.failure(home, "it ended, or runs with another home"));
        }
        self.unit.start().map_err(|error| self.failure(home, &error.message))?;
        self.next_request = Instant::now() + SERVICE_RETRY;
        Ok(())
    }

    fn failure(&self, home: &Home, reason: &str) -> Error {
        let log = log_since(home, self.log_start);
        let message = format!("the service {} could not start: {reason}\n{log}", self.unit.name);
        Error::unavailable(message.trim_end())
            .with_hint("mend that, or run `binex daemon uninstall` to have commands start the daemon themselves")
    }
}

/// Whether no daemon holds the home. One that holds it without listening is still starting, or already stopping.
fn is_free(home: &Home) -> Result<bool> {
    Ok(home.daemon_lock()?.try_lock_shared().is_ok())
}

/// The `binexd` beside this program if there is one, else the one on `PATH`.
pub fn daemon_program() -> PathBuf {
    if let Ok(client) = std::env::current_exe() {
        let beside_client = client.with_file_name("binexd");
        if beside_client.exists() {
            return beside_client;
        }
    }
    PathBuf::from("binexd")
}

fn spawn_daemon(home: &Home) -> Result<Child> {
    let program = daemon_program();
    // The daemon serves every project, so it must not inherit this one's keys.
    let mut inherited = Caller::current()?.env;
    inherited.retain(|name, value| is_base_variable(name, value) || DAEMON_VARIABLES.contains(&name.as_str()));
    Command::new(&program)
        .arg("--detached")
        .env_clear()
        .envs(inherited)
        .env("BINEX_HOME", home.path())
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(home.open_for_append(home.log())?)
        .spawn()
        .map_err(|cause| {
            Error::unavailable(format!("cannot start {}: {cause}", program.display()))
                .with_hint("install binexd beside binex, or on PATH")
        })
}

fn spawned_daemon_failed(home: &Home, log_start: u64) -> Error {
    Error::unavailable(format!("binexd could not start: {}", log_since(home, log_start)))
}

fn log_length(home: &Home) -> u64 {
    home.log().metadata().map_or(0, |log| log.len())
}

/// The text that has been added to the log since it had the length `log_start`. It is empty if the log cannot be read.
fn log_since(home: &Home, log_start: u64) -> String {
    let mut text = String::new();
    if let Ok(mut log) = File::open(home.log())
        && log.seek(SeekFrom::Start(log_start)).is_ok()
    {
        let _ = log.read_to_string(&mut text);
    }
    text.trim().trim_start_matches("Error: ").to_owned()
}
