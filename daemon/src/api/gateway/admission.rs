//! Who may use a standalone gateway: the holder of one of its keys or, if it has none, a program on this machine.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::middleware::Next;
use axum::response::Response;
use binex_proto::{Error, ErrorKind, Result};
use subtle::ConstantTimeEq;

use super::server::Server;
use crate::api::error::HttpError;

/// The name of the key that a request presented.
#[derive(Clone)]
pub(super) struct KeyOwner(pub(super) String);

pub(super) async fn admit(
    State(server): State<Arc<Server>>,
    mut request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    let owner = owner_of(request.headers(), &server.relay.gateway.config.keys)?;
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
