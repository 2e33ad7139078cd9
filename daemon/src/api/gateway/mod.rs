//! The standalone gateway's server. It lives in the daemon, for as long as the `binex gateway` that asked for it.
//!
//! `admission.rs` checks each request's key. `relay.rs` has the routes that pass work on to agents. `rpc.rs` serves
//! published workflows as standard A2A agents, in the JSON that `a2a_json.rs` reads and writes.

mod a2a_json;
mod admission;
mod relay;
mod rpc;
mod server;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use binex_proto::{self as api, Error, Result};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::net::TcpSocket;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::server::Server;
use super::error::no_such_route;
use crate::service::Service;

const BACKLOG: u32 = 4096;

/// A stream of one item. The gateway is served until that is dropped, or the daemon stops.
pub(super) async fn serve(
    service: Arc<Service>,
    request: api::ServeGatewayRequest,
) -> Result<BoxStream<'static, Result<api::GatewayServer>>> {
    let (server, held) = start(service.clone(), request).await?;
    let until_stopped = async move {
        let _held = held;
        service.daemon.stopped().await;
        Err(Error::stopping())
    };
    Ok(stream::iter([Ok(server)]).chain(stream::once(until_stopped)).boxed())
}

/// Serves until the guard is dropped.
async fn start(service: Arc<Service>, request: api::ServeGatewayRequest) -> Result<(api::GatewayServer, DropGuard)> {
    let relay = service.gateways.open(request.caller.unwrap_or_default(), request.config).await?;
    let config = relay.gateway.config.clone();
    let (host, port) =
        (request.host.as_ref().unwrap_or(&config.host), request.port.map_or(config.port, |port| port as u16));
    let cannot_listen = |cause| {
        Error::unavailable(format!("cannot listen on {host}:{port}: {cause}"))
            .with_hint("pass another --host or --port")
    };
    let address = tokio::net::lookup_host((host.as_str(), port)).await.map_err(cannot_listen)?.min();
    let address = address.ok_or_else(|| Error::invalid(format!("`{host}` is not an address")))?;
    if !address.ip().is_loopback() && config.keys.is_empty() {
        return Err(Error::invalid(format!("a gateway on {host} would be open to other machines, and it has no keys"))
            .with_hint("add `auth: {type: api_key, keys: [{name, key}]}`, or pass --host 127.0.0.1"));
    }
    for published in &config.workflows {
        service.published.check(published).await?;
    }
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
    let listener =
        socket.and_then(|socket| socket.set_reuseaddr(true).and(socket.bind(address)).and(socket.listen(BACKLOG)));
    let listener = listener.map_err(cannot_listen)?;
    let url = format!("http://{}", listener.local_addr().map_err(cannot_listen)?);
    let workflows = config.workflows.iter().map(|published| format!("{url}/workflows/{}", published.name)).collect();
    let started = api::GatewayServer {
        agents: relay.gateway.agents().len() as u32,
        warnings: relay.warnings.clone(),
        workflows,
        url,
    };

    let closed = CancellationToken::new();
    let router = router(Arc::new(Server { service, relay, closed: closed.clone() }));
    let serving = axum::serve(listener.tap_io(|socket| _ = socket.set_nodelay(true)), router);
    tokio::spawn(serving.with_graceful_shutdown(closed.clone().cancelled_owned()).into_future());
    Ok((started, closed.drop_guard()))
}

fn router(server: Arc<Server>) -> Router {
    Router::new()
        .route("/route", post(relay::route))
        .route("/route/cancel", post(relay::cancel))
        .route("/agents", get(relay::agents))
        .route("/agents/refresh", post(relay::refresh))
        .route("/agents/{name}", get(relay::agent))
        .route("/workflows/{name}", post(rpc::call))
        .route("/workflows/{name}/", post(rpc::call))
        .route("/workflows/{name}/.well-known/agent-card.json", get(rpc::card))
        .fallback(no_such_route)
        .layer(DefaultBodyLimit::max(server.relay.limits.artifact_bytes))
        .layer(middleware::from_fn_with_state(server.clone(), admission::admit))
        .route("/health", get(relay::health))
        .with_state(server)
}
