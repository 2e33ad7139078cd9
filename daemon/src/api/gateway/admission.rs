//! Who may use a standalone gateway: the holder of one of its keys or, if it has none, a program on this machine.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::middleware::Next;
use axum::response::Response;
use binex_proto::{Error, ErrorKind, Result};

use super::server::Server;
use crate::api::access::is_same_secret;
use crate::api::error::HttpError;
use crate::api::headers::header_text;

pub(super) const KEY_HEADER: &str = "X-API-Key";

/// Checks a request. One that is still running when the gateway stops is cut short.
pub(super) async fn admit(
    State(server): State<Arc<Server>>,
    request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    key_owner(&server, request.headers())?;
    let response = server.closed.run_until_cancelled(next.run(request)).await;
    Ok(response.ok_or_else(|| Error::unavailable("the gateway has stopped"))?)
}

/// The name of the key that a request presents, or the reason to refuse the request.
pub(super) fn key_owner(server: &Server, headers: &HeaderMap) -> Result<String> {
    let keys = &server.relay.gateway.config.keys;
    if !keys.is_empty() {
        return require_key(headers, keys);
    }
    require_local_program(headers)?;
    Ok("local".to_owned())
}

/// Without keys, a web page differs from a program on this machine only by its Origin or, after DNS rebinding, its Host.
pub(super) fn require_local_program(headers: &HeaderMap) -> Result<()> {
    if has_foreign_host(headers) || header_text(headers, ORIGIN).is_some() {
        return Err(Error::new(ErrorKind::Forbidden, "a gateway without keys serves only programs on this machine"));
    }
    Ok(())
}

/// A Host that is absent or cannot be read does not count as foreign.
fn has_foreign_host(headers: &HeaderMap) -> bool {
    let Some(authority) = header_text(headers, HOST) else { return false };
    let Ok(url) = reqwest::Url::parse(&format!("http://{authority}")) else { return false };
    let Some(host) = url.host_str() else { return false };
    let host = host.trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    !is_local
}

fn require_key(headers: &HeaderMap, keys: &[(String, String)]) -> Result<String> {
    let offered = offered_key(headers).unwrap_or("");
    let mut owner = None;
    // Every key is compared, so that the time taken does not reveal which one matched.
    for (name, key) in keys {
        if is_same_secret(offered, key) && owner.is_none() {
            owner = Some(name);
        }
    }
    match owner {
        Some(name) => Ok(name.clone()),
        None => Err(Error::new(ErrorKind::Unauthorized, "the X-API-Key header or bearer token is missing or wrong")),
    }
}

fn offered_key(headers: &HeaderMap) -> Option<&str> {
    if let Some(key) = header_text(headers, KEY_HEADER) {
        return Some(key);
    }
    bearer_token(headers)
}

pub(super) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header_text(headers, AUTHORIZATION)?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("Bearer") { Some(token.trim_start()) } else { None }
}
