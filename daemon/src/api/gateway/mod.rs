//! The standalone gateway's server. It lives in the daemon, for as long as the `binex gateway` that asked for it, or
//! until `binex gateway stop`.
//!
//! `admission.rs` checks each request's key. `relay.rs` has the routes that pass work on to agents. `a2a/` serves
//! published workflows as standard A2A agents. `triggers.rs` takes webhooks and callbacks.

mod a2a;
mod admission;
mod relay;
mod server;
mod triggers;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use binex_proto::{self as api, Error, Result};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::server::Server;
use super::error::no_such_route;
use crate::api::port::port_of;
use crate::service::Service;

const BACKLOG: u32 = 4096;
const TIME_TO_FREE_PORT: std::time::Duration = std::time::Duration::from_millis(100);

/// Starts a gateway, and returns a stream whose first item describes it. The gateway is served until the stream is
/// dropped or the daemon stops.
pub(super) async fn serve(
    service: Arc<Service>,
    request: api::ServeGatewayRequest,
) -> Result<BoxStream<'static, Result<api::GatewayServer>>> {
    if request.keep {
        return Ok(stream::iter([Ok(keep(&service, request).await?)]).boxed());
    }
    let (server, stop_on_drop) = start(service.clone(), request).await?;
    let until_stopped = async move {
        let _stop_on_drop = stop_on_drop;
        service.daemon.stopped().await;
        Err(Error::stopping())
    };
    Ok(stream::iter([Ok(server)]).chain(stream::once(until_stopped)).boxed())
}

/// Takes the place of a kept server of the same file, so that an edit to that file counts.
async fn keep(service: &Arc<Service>, request: api::ServeGatewayRequest) -> Result<api::GatewayServer> {
    let mut request = service.kept_gateways.without_client(request).await?;
    service.gateways.open(api::Caller::default(), request.config.clone()).await?;
    if service.kept_gateways.pause(&request) {
        tokio::time::sleep(TIME_TO_FREE_PORT).await;
    }
    let (server, stop_on_drop) = start(service.clone(), request.clone()).await?;
    // Callers know the port that the system has chosen.
    request.port = server.url.rsplit(':').next().and_then(|port| port.parse().ok());
    service.kept_gateways.keep(&request, stop_on_drop).await?;
    Ok(server)
}

/// For the daemon's start.
pub(crate) async fn serve_kept_gateways(service: Arc<Service>) {
    for request in service.kept_gateways.all().unwrap_or_default() {
        if let Err(error) = keep(&service, request.clone()).await {
            tracing::error!("the gateway of {} cannot be served: {error}", request.config());
        }
    }
}

/// Serves until the guard is dropped.
async fn start(service: Arc<Service>, request: api::ServeGatewayRequest) -> Result<(api::GatewayServer, DropGuard)> {
    let relay = service.gateways.open(request.caller.unwrap_or_default(), request.config).await?;
    let config = relay.gateway.config.clone();
    let host = request.host.as_ref().unwrap_or(&config.host);
    let port = request.port.map_or(Ok(config.port), port_of)?;
    let address = resolve(host, port).await?;
    relay.require_keys_if_reachable(host, address.ip())?;
    for published in config.workflows.iter().chain(config.webhooks.iter().map(|webhook| &webhook.workflow)) {
        service.published.outline(&published.path).await?;
    }

    let listener = listen(address).map_err(|cause| cannot_listen(host, port, &cause))?;
    let bound_address = listener.local_addr().map_err(|cause| cannot_listen(host, port, &cause))?;
    let url = format!("http://{bound_address}");
    let workflows = config.workflows.iter().map(|published| format!("{url}/workflows/{}", published.name)).collect();
    relay.note_served_at(&url);
    let started = api::GatewayServer {
        webhooks: config.webhooks.iter().map(|webhook| format!("{url}/webhooks/{}", webhook.workflow.name)).collect(),
        agents: relay.gateway.agents().len() as u32,
        warnings: relay.warnings.clone(),
        workflows,
        url,
    };

    let closed = CancellationToken::new();
    let router = router(Arc::new(Server { service, relay, closed: closed.clone() }));
    let listener = listener.tap_io(|connection| {
        let _ = connection.set_nodelay(true);
    });
    let serving = axum::serve(listener, router).with_graceful_shutdown(closed.clone().cancelled_owned());
    tokio::spawn(serving.into_future());
    Ok((started, closed.drop_guard()))
}

/// The lowest of a host's addresses, which is an IPv4 one if it has any.
async fn resolve(host: &str, port: u16) -> Result<SocketAddr> {
    let addresses = tokio::net::lookup_host((host, port)).await.map_err(|cause| cannot_listen(host, port, &cause))?;
    addresses.min().ok_or_else(|| Error::invalid(format!("`{host}` is not an address")))
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn cannot_listen(host: &str, port: u16, cause: &io::Error) -> Error {
    Error::unavailable(format!("cannot listen on {host}:{port}: {cause}")).with_hint("pass another --host or --port")
}

fn router(server: Arc<Server>) -> Router {
    Router::new()
        .route("/route", post(relay::route))
        .route("/route/cancel", post(relay::cancel))
        .route("/agents", get(relay::agents))
        .route("/agents/refresh", post(relay::refresh))
        .route("/agents/{name}", get(relay::agent))
        .fallback(no_such_route)
        .layer(DefaultBodyLimit::max(server.relay.limits.artifact_bytes))
        .layer(middleware::from_fn_with_state(server.clone(), admission::admit))
        // A layer covers only the routes above it, so the health check needs no key.
        .route("/health", get(relay::health))
        .merge(a2a::routes())
        .merge(triggers::routes(&server))
        .with_state(server)
}
