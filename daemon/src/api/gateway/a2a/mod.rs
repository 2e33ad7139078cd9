//! Serves published workflows as standard A2A agents, in versions 1.0 and 0.3.
//!
//! A binding (`json_rpc.rs` or `http_json.rs`) finds a request's operation, its parameters and its `Dialect`. From there
//! all take one path: `request.rs` checks the parameters, `perform.rs` calls the service, and `reply.rs` writes the result.
//! The binding then wraps that, or an error, in its own form.

mod card;
mod dialect;
mod error;
mod fields;
mod http_json;
mod incoming;
mod json_rpc;
mod parts;
mod perform;
mod reply;
mod request;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use axum::Router;
use axum::routing::{any, get, post};

use super::server::Server;

/// These routes check keys themselves, since cards need none, and each binding has its own form for a refusal.
pub(super) fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/.well-known/agent-card.json", get(card::of_sole_workflow))
        .route("/workflows/{name}/.well-known/agent-card.json", get(card::of_workflow))
        .route("/workflows/{name}", post(json_rpc::serve))
        .route("/workflows/{name}/", post(json_rpc::serve))
        .route("/workflows/{name}/{*path}", any(http_json::serve))
}
