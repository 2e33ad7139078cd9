//! The routes by which a gateway passes work on to its agents, and reports their health.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use binex_proto::{self as api, Error};
use serde_json::{Value, json};

use super::server::Server;
use crate::api::error::HttpError;
use crate::api::headers::header_text;
use crate::gateway::Routed;
use crate::gateway::wire::execute::RouteReply;
use crate::service::{RelayRefusal, Relayed};

pub(super) async fn route(
    State(server): State<Arc<Server>>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, HttpError> {
    let malformed = |cause| Error::invalid(format!("the body is not a routing request: {cause}"));
    // One JSON object holds both the work and the directions for routing it.
    let work = serde_json::from_slice(&body).map_err(malformed)?;
    let directions = serde_json::from_slice(&body).map_err(malformed)?;
    let key = header_text(&headers, "idempotency-key");
    let Relayed { tries, outcome } = server.relay.route(&work, directions, key).await;
    let attempts = tries.iter().filter(|tried| tried.was_called).count();
    let mut reply = RouteReply { attempts, tries, ..RouteReply::default() };
    let status = match outcome {
        Ok(Routed { returned, agent, endpoint }) => {
            reply.artifacts = returned.artifacts;
            reply.cost = returned.cost;
            reply.stderr = returned.stderr;
            reply.asking = returned.asking;
            reply.routed_to = Some(agent);
            reply.endpoint = Some(endpoint);
            StatusCode::OK
        }
        Err(refusal) => {
            let status = status_of(&refusal);
            let failure = refusal.into_failure();
            reply.error = Some(failure.message);
            reply.error_kind = Some(failure.kind);
            status
        }
    };
    Ok((status, Json(reply)).into_response())
}

fn status_of(refusal: &RelayRefusal) -> StatusCode {
    match refusal {
        RelayRefusal::Unregistered => StatusCode::FORBIDDEN,
        RelayRefusal::NoAgent(_) => StatusCode::NOT_FOUND,
        RelayRefusal::AllFailed(_) | RelayRefusal::NeedsInput => StatusCode::BAD_GATEWAY,
    }
}

pub(super) async fn cancel(State(server): State<Arc<Server>>, body: Bytes) -> Result<Json<Value>, HttpError> {
    let asking = serde_json::from_slice(&body)
        .map_err(|cause| Error::invalid(format!("the body is not an `asking` object: {cause}")))?;
    server.relay.withdraw(&asking).await;
    Ok(Json(json!({})))
}

/// Leaves out the agents, since this route needs no key.
pub(super) async fn health(State(server): State<Arc<Server>>) -> Json<api::GatewayStatus> {
    Json(api::GatewayStatus { agents: Vec::new(), ..server.relay.status() })
}

pub(super) async fn agents(State(server): State<Arc<Server>>) -> Json<Value> {
    Json(json!({"agents": server.relay.gateway.agents()}))
}

pub(super) async fn agent(
    State(server): State<Arc<Server>>,
    Path(name): Path<String>,
) -> Result<Json<api::GatewayAgent>, HttpError> {
    let found = server.relay.gateway.agents().into_iter().find(|agent| agent.name == name);
    Ok(Json(found.ok_or_else(|| Error::not_found(format!("there is no agent `{name}`")))?))
}

pub(super) async fn refresh(State(server): State<Arc<Server>>) -> Json<Value> {
    server.relay.gateway.refresh().await;
    let results: serde_json::Map<_, _> =
        server.relay.gateway.agents().into_iter().map(|agent| (agent.name, agent.health.into())).collect();
    Json(json!({"refreshed": results.len(), "results": results}))
}
