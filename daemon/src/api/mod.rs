//! The protocols. They translate to and from the service, and hold no rules of their own.
//!
//! The daemon listens in two places. Its socket serves gRPC (`grpc.rs`) and HTTP (`http.rs`, with the table in
//! `routes.rs`). Its loopback port serves the same HTTP behind a token (`access.rs`), and the browser's pages (`ui/`).
//! A client can have it open further ports, for a trace collector (`collector.rs`) or a gateway (`gateway/`).

mod access;
mod collector;
mod error;
mod gateway;
mod grpc;
mod headers;
mod http;
mod openapi;
mod operation;
mod port;
mod routes;
mod ui;

use std::sync::Arc;

use axum::Router;

pub(crate) use self::gateway::serve_kept_gateways;
use crate::service::Service;

/// gRPC and HTTP, for the socket, which only its owner can reach.
pub(crate) fn socket_router(service: Arc<Service>) -> Router {
    grpc::router(service.clone()).merge(http::router(service)).fallback(error::no_such_route)
}

/// HTTP, for the loopback port, which every user and web page on the machine can reach.
pub(crate) fn tcp_router(service: Arc<Service>, token: String, port: u16) -> Router {
    let access = Arc::new(access::Access::new(token, port));
    let http = http::router(service.clone()).fallback(error::no_such_route);
    access::guard(http, access.clone()).merge(ui::router(service, access))
}
