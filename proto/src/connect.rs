//! Finding the daemon, and starting one when there is none.

use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use hyper_util::rt::TokioIo;
use tonic::metadata::MetadataValue;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};

use crate::binex_client::BinexClient;
use crate::{Caller, Error, Home, Result, ServiceUnit, VERSION, VERSION_HEADER, is_base_variable};

/// Long enough for an earlier daemon to finish draining, and for a large store to open.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a service that has been started may take to hold the home. launchd leaves ten seconds between starts.
const SERVICE_TIMEOUT: Duration = Duration::from_secs(15);
/// A manager ignores a start while it has not yet seen the last daemon end, so it is asked again.
const SERVICE_RETRY: Duration = Duration::from_secs(1);
/// The settings of the daemon itself.
pub const DAEMON_VARIABLES: &[&str] = &["BINEX_HTTP_PORT", "BINEX_LOG", "BINEX_LOG_FORMAT"];

type Stamp = fn(Request<()>) -> Result<Request<()>, Status>;
pub type Client = BinexClient<InterceptedService<Channel, Stamp>>;

/// Connects to the home's daemon, if one is running.
pub async fn connect(home: &Home) -> Result<Option<Client>> {
    match dial(home)? {
        Some(socket) => Ok(Some(speak_grpc(socket).await?)),
        None => Ok(None),
    }
}

pub async fn connect_or_start(home: &Home) -> Result<Client> {
    let socket = match dial(home)? {
        Some(socket) => socket,
        None => {
            let home = home.clone();
            let started = tokio::task::spawn_blocking(move || start(&home)).await;
            started.map_err(|cause| Error::internal(cause.to_string()))??
        }
    };
    speak_grpc(socket).await
}

/// Blocks until no daemon holds the home.
pub fn wait_until_stopped(home: &Home) -> Result<()> {
    home.daemon_lock()?.lock_shared().map_err(|cause| home.unusable(&cause))
}

fn dial(home: &Home) -> Result<Option<UnixStream>> {
    match home.with_socket_address(|address| UnixStream::connect(address)) {
        Ok(socket) => Ok(Some(socket)),
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => Ok(None),
        Err(cause) => Err(home.unusable(&cause)),
    }
}

fn start(home: &Home) -> Result<UnixStream> {
    home.create()?;
    let unusable = |cause| home.unusable(&cause);
    // Of clients that arrive together, one starts the daemon and the rest find it.
    let turn = home.open_for_append("start.lock")?;
    turn.lock().map_err(unusable)?;
    let deadline = Instant::now() + START_TIMEOUT;
    let log_start = home.log().metadata().map_or(0, |log| log.len());
    let mut starter = match ServiceUnit::of(home) {
        Some(unit) => Starter::Service { unit, first_asked: None, ask_at: Instant::now() },
        None => Starter::Client(None),
    };
    loop {
        if let Some(socket) = dial(home)? {
            // A client that outlives its daemon must collect it.
            if let Starter::Client(Some((mut daemon, _))) = starter {
                std::thread::spawn(move || daemon.wait());
            }
            return Ok(socket);
        }
        match &mut starter {
            Starter::Client(Some((daemon, log_start))) => {
                if daemon.try_wait().map_err(unusable)?.is_some() {
                    let failed = || Error::unavailable(format!("binexd could not start: {}", logged(home, *log_start)));
                    return dial(home)?.ok_or_else(failed);
                }
            }
            Starter::Client(spawned @ None) => {
                if is_free(home)? {
                    let log_start = home.log().metadata().map_or(0, |log| log.len());
                    *spawned = Some((spawn(home)?, log_start));
                }
            }
            Starter::Service { unit, first_asked, ask_at } => {
                if Instant::now() >= *ask_at && is_free(home)? {
                    if first_asked.get_or_insert_with(Instant::now).elapsed() > SERVICE_TIMEOUT {
                        return Err(service_failed(home, unit, "it ended, or runs with another home", log_start));
                    }
                    unit.start().map_err(|error| service_failed(home, unit, &error.message, log_start))?;
                    *ask_at = Instant::now() + SERVICE_RETRY;
                }
            }
        }
        if Instant::now() > deadline {
            return Err(Error::unavailable("binexd did not come up").with_hint(format!("see {}", home.log().display())));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Who starts the daemon. Where there is a service the client never does: nothing would restart that daemon, and it
/// would keep the service from starting.
enum Starter {
    /// Once it has: the process, and where its part of the log begins.
    Client(Option<(Child, u64)>),
    Service {
        unit: ServiceUnit,
        first_asked: Option<Instant>,
        ask_at: Instant,
    },
}

/// While the home is held, its daemon is on the way up or on the way down.
fn is_free(home: &Home) -> Result<bool> {
    Ok(home.daemon_lock()?.try_lock_shared().is_ok())
}

pub fn daemon_program() -> std::path::PathBuf {
    let beside_client = std::env::current_exe().ok().map(|client| client.with_file_name("binexd"));
    beside_client.filter(|path| path.exists()).unwrap_or_else(|| "binexd".into())
}

fn spawn(home: &Home) -> Result<Child> {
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

fn service_failed(home: &Home, unit: &ServiceUnit, why: &str, log_start: u64) -> Error {
    let message = format!("the service {} could not start: {why}\n{}", unit.name, logged(home, log_start));
    Error::unavailable(message.trim_end())
        .with_hint("mend that, or run `binex daemon uninstall` to have commands start the daemon themselves")
}

/// What has been added to the log since it had this length.
fn logged(home: &Home, log_start: u64) -> String {
    let mut said = String::new();
    let _ = std::fs::File::open(home.log())
        .and_then(|mut log| log.seek(SeekFrom::Start(log_start)).and_then(|_| log.read_to_string(&mut said)));
    said.trim().trim_start_matches("Error: ").to_owned()
}

async fn speak_grpc(socket: UnixStream) -> Result<Client> {
    let mut socket = Some(socket);
    let connector = tower::service_fn(move |_| {
        let socket = socket.take().ok_or(io::ErrorKind::NotConnected);
        async move {
            let socket = socket?;
            socket.set_nonblocking(true)?;
            io::Result::Ok(TokioIo::new(tokio::net::UnixStream::from_std(socket)?))
        }
    });
    let channel = Endpoint::from_static("http://localhost")
        .http2_max_header_list_size(u32::MAX) // An error's diagnostics travel in a header.
        .connect_with_connector(connector)
        .await
        .map_err(|cause| Error::unavailable(format!("cannot talk to binexd: {cause}")))?;
    let stamp: Stamp = |mut request| {
        request.metadata_mut().insert(VERSION_HEADER, MetadataValue::from_static(VERSION));
        Ok(request)
    };
    Ok(BinexClient::with_interceptor(channel, stamp).max_decoding_message_size(usize::MAX))
}
