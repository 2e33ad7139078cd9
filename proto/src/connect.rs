//! Connecting to a home's daemon: gRPC over the Unix socket in the home.

use std::io;
use std::os::unix::net::UnixStream;

use hyper_util::rt::TokioIo;
use tonic::metadata::MetadataValue;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};

use crate::binex_client::BinexClient;
use crate::start::start_daemon;
use crate::{Error, Home, Result, VERSION, VERSION_HEADER};

pub type Client = BinexClient<InterceptedService<Channel, Interceptor>>;
type Interceptor = fn(Request<()>) -> Result<Request<()>, Status>;

/// Connects to the home's daemon, if one is running.
pub async fn connect(home: &Home) -> Result<Option<Client>> {
    match home.connect_socket()? {
        Some(socket) => Ok(Some(grpc_client(socket).await?)),
        None => Ok(None),
    }
}

/// Connects to the home's daemon, and first starts one if none is running.
pub async fn connect_or_start(home: &Home) -> Result<Client> {
    if let Some(client) = connect(home).await? {
        return Ok(client);
    }
    let home = home.clone();
    let started = tokio::task::spawn_blocking(move || start_daemon(&home)).await;
    let socket = started.map_err(|cause| Error::internal(cause.to_string()))??;
    grpc_client(socket).await
}

/// Blocks until no daemon holds the home.
pub fn wait_until_stopped(home: &Home) -> Result<()> {
    home.daemon_lock()?.lock_shared().map_err(|cause| home.unusable(&cause))
}

async fn grpc_client(socket: UnixStream) -> Result<Client> {
    // The connector has only this one socket, so a client never reconnects by itself.
    let mut unused_socket = Some(socket);
    let connector = tower::service_fn(move |_| {
        let socket = unused_socket.take().ok_or(io::ErrorKind::NotConnected);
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
    let interceptor: Interceptor = add_version_header;
    Ok(BinexClient::with_interceptor(channel, interceptor).max_decoding_message_size(usize::MAX))
}

fn add_version_header(mut request: Request<()>) -> Result<Request<()>, Status> {
    request.metadata_mut().insert(VERSION_HEADER, MetadataValue::from_static(VERSION));
    Ok(request)
}
