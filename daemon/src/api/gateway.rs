//! The standalone gateway's server. It lives in the daemon, for as long as the `binex gateway` that asked for it.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Extension, Path, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use binex_proto::{self as api, Error, ErrorKind, Result};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::net::TcpSocket;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::http::{HttpError, no_such_route};
use crate::gateway::Published;
use crate::gateway::wire::a2a::{Call, Version};
use crate::service::{Service, Standalone, status_of};

const BACKLOG: u32 = 4096;

struct Server {
    service: Arc<Service>,
    via: Standalone,
    closed: CancellationToken,
}

/// The name of the key that a request presented.
#[derive(Clone)]
struct KeyOwner(String);

/// Serves until the guard is dropped.
async fn start(service: Arc<Service>, request: api::ServeGatewayRequest) -> Result<(api::GatewayServer, DropGuard)> {
    let via = service.open_gateway(&request.caller.unwrap_or_default(), request.config.as_deref())?;
    let config = via.gateway.config.clone();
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
        service.outline(published).await?;
    }
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
    let listener =
        socket.and_then(|socket| socket.set_reuseaddr(true).and(socket.bind(address)).and(socket.listen(BACKLOG)));
    let listener = listener.map_err(cannot_listen)?;
    let url = format!("http://{}", listener.local_addr().map_err(cannot_listen)?);
    let workflows = config.workflows.iter().map(|published| format!("{url}/workflows/{}", published.name)).collect();
    let started = api::GatewayServer {
        agents: via.gateway.agents().len() as u32,
        warnings: via.warnings.clone(),
        workflows,
        url,
    };

    let closed = CancellationToken::new();
    let router = router(Arc::new(Server { service, via, closed: closed.clone() }));
    let serving = axum::serve(listener.tap_io(|socket| _ = socket.set_nodelay(true)), router);
    tokio::spawn(serving.with_graceful_shutdown(closed.clone().cancelled_owned()).into_future());
    Ok((started, closed.drop_guard()))
}

fn router(server: Arc<Server>) -> Router {
    Router::new()
        .route("/route", post(route))
        .route("/route/cancel", post(cancel))
        .route(
            "/agents",
            get(async |State(server): State<Arc<Server>>| Json(json!({"agents": server.via.gateway.agents()}))),
        )
        .route("/agents/refresh", post(refresh))
        .route("/agents/{name}", get(agent))
        .route("/workflows/{name}", post(rpc))
        .route("/workflows/{name}/", post(rpc))
        .route("/workflows/{name}/.well-known/agent-card.json", get(card))
        .fallback(no_such_route)
        .layer(DefaultBodyLimit::max(server.via.limits.artifact_bytes))
        .layer(middleware::from_fn_with_state(server.clone(), admit))
        .route("/health", get(health))
        .with_state(server)
}

async fn admit(State(server): State<Arc<Server>>, mut request: Request, next: Next) -> Result<Response, HttpError> {
    let owner = owner_of(request.headers(), &server.via.gateway.config.keys)?;
    request.extensions_mut().insert(owner);
    let response = server.closed.run_until_cancelled(next.run(request)).await;
    Ok(response.ok_or_else(|| Error::unavailable("the gateway has stopped"))?)
}

fn owner_of(headers: &HeaderMap, keys: &[(String, String)]) -> Result<KeyOwner> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let owner = if keys.is_empty() {
        // Without keys, only a web page's Origin and a rebound Host tell it from a program on this machine.
        let host = header(HOST.as_str()).and_then(|host| reqwest::Url::parse(&format!("http://{host}")).ok());
        let host = host.as_ref().and_then(|url| url.host_str()).unwrap_or("localhost").trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
        let refusal =
            || Error::new(ErrorKind::Forbidden, "a gateway without keys serves only programs on this machine");
        (is_local && header(ORIGIN.as_str()).is_none()).then_some("local").ok_or_else(refusal)?
    } else {
        let offered =
            header("x-api-key").or_else(|| header(AUTHORIZATION.as_str())?.strip_prefix("Bearer ")).unwrap_or("");
        let matching = keys.iter().filter(|(_, key)| key.as_bytes().ct_eq(offered.as_bytes()).into());
        let refusal = || Error::new(ErrorKind::Unauthorized, "the X-API-Key header is missing or wrong");
        matching.fold(None, |first, (name, _)| first.or(Some(name))).ok_or_else(refusal)?
    };
    Ok(KeyOwner(owner.to_owned()))
}

async fn route(State(server): State<Arc<Server>>, headers: HeaderMap, body: Bytes) -> Result<Response, HttpError> {
    let malformed = |cause| Error::invalid(format!("the body is not a routing request: {cause}"));
    let (work, directions) =
        (serde_json::from_slice(&body).map_err(malformed)?, serde_json::from_slice(&body).map_err(malformed)?);
    let key = headers.get("idempotency-key").and_then(|key| key.to_str().ok());
    let (status, reply) = server.service.route(&server.via, &work, directions, key).await;
    Ok((StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), Json(reply)).into_response())
}

async fn cancel(State(server): State<Arc<Server>>, body: Bytes) -> Result<Json<Value>, HttpError> {
    let asking = serde_json::from_slice(&body)
        .map_err(|cause| Error::invalid(format!("the body is not an `asking` object: {cause}")))?;
    server.service.withdraw(&server.via, &asking).await;
    Ok(Json(json!({})))
}

async fn health(State(server): State<Arc<Server>>) -> Json<api::GatewayStatus> {
    Json(api::GatewayStatus { agents: Vec::new(), ..status_of(&server.via.gateway) })
}

async fn agent(
    State(server): State<Arc<Server>>,
    Path(name): Path<String>,
) -> Result<Json<api::GatewayAgent>, HttpError> {
    let found = server.via.gateway.agents().into_iter().find(|agent| agent.name == name);
    Ok(Json(found.ok_or_else(|| Error::not_found(format!("there is no agent `{name}`")))?))
}

async fn refresh(State(server): State<Arc<Server>>) -> Json<Value> {
    server.via.gateway.refresh().await;
    let results: serde_json::Map<_, _> =
        server.via.gateway.agents().into_iter().map(|it| (it.name, it.health.into())).collect();
    Json(json!({"refreshed": results.len(), "results": results}))
}

impl Server {
    fn published(&self, name: &str) -> Result<&Published> {
        let found = self.via.gateway.config.workflows.iter().find(|published| published.name == name);
        found.ok_or_else(|| Error::not_found(format!("no workflow is published as `{name}`")))
    }
}

async fn card(
    State(server): State<Arc<Server>>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Value>, HttpError> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let scheme = header("x-forwarded-proto").filter(|&scheme| scheme == "https").unwrap_or("http");
    let url = format!("{scheme}://{}/workflows/{name}", header(HOST.as_str()).unwrap_or("localhost"));
    let card =
        server.service.agent_card(server.published(&name)?, &url, !server.via.gateway.config.keys.is_empty()).await;
    Ok(Json(card.map_err(without_source)?))
}

/// A workflow's own text is not for its callers.
fn without_source(error: Error) -> Error {
    if error.diagnostics.is_empty() && error.kind() != ErrorKind::FileNotFound {
        return error;
    }
    Error::internal("the workflow cannot be loaded; `binex validate` on the agent's side says why")
}

async fn rpc(
    State(server): State<Arc<Server>>,
    Extension(KeyOwner(caller)): Extension<KeyOwner>,
    Path(name): Path<String>,
    body: Bytes,
) -> Result<Json<Value>, HttpError> {
    let (service, published) = (&server.service, server.published(&name)?);
    let request = serde_json::from_slice::<Value>(&body);
    let outcome = match &request {
        Err(cause) => Err((-32700, cause.to_string())),
        Ok(request) => match request["method"].as_str().map(|method| (method, Version::of_method(method))) {
            None => Err((-32600, "this is not a JSON-RPC request".to_owned())),
            Some((method, None)) => {
                let is_standard =
                    ["Task", "Message", "Card", "tasks/", "message/"].iter().any(|word| method.contains(word));
                Err((
                    if is_standard { -32004 } else { -32601 },
                    "this agent can only send a message, and get or cancel a task".to_owned(),
                ))
            }
            Some((_, Some((version, call)))) => {
                let params = &request["params"];
                let outcome = match call {
                    Call::Send => service.send_message(published, &caller, version, params).await,
                    Call::Get => service.get_task(published, &caller, version, params).await,
                    Call::Cancel => service.cancel_task(published, &caller, version, params).await,
                };
                outcome.map_err(without_source).map_err(|error| match error.kind() {
                    ErrorKind::NotFound => (-32001, error.message),
                    ErrorKind::Conflict if call == Call::Cancel => (-32002, error.message),
                    ErrorKind::InvalidInput | ErrorKind::Conflict => (-32602, error.message),
                    _ => (-32603, error.message),
                })
            }
        },
    };
    let id = request.as_ref().map_or(&Value::Null, |request| &request["id"]);
    Ok(Json(match outcome {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err((code, message)) => json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}),
    }))
}

/// A stream of one item. The gateway is served until that is dropped, or the daemon stops.
pub(super) async fn serve(
    service: Arc<Service>,
    request: api::ServeGatewayRequest,
) -> Result<futures_util::stream::BoxStream<'static, Result<api::GatewayServer>>> {
    use futures_util::{StreamExt, stream};
    let (server, held) = start(service.clone(), request).await?;
    let until_stopped = async move {
        let _held = held;
        service.stopped().await;
        Err(crate::runtime::stopping())
    };
    Ok(stream::iter([Ok(server)]).chain(stream::once(until_stopped)).boxed())
}
