//! Who may use the loopback port. Whoever gets through can run code as the user.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::middleware::{self, Next};
use axum::response::Response;
use binex_proto::{Error, ErrorKind};
use subtle::ConstantTimeEq;

use super::error::HttpError;
use super::headers::header_text;

pub(super) struct Access {
    token: String,
    /// The values of a `Host` header that name this daemon.
    own_hosts: [String; 2],
}

/// Makes every route but the health check require the token.
pub(super) fn guard(router: Router, access: Arc<Access>) -> Router {
    router.layer(middleware::from_fn_with_state(access, check))
}

async fn check(State(access): State<Arc<Access>>, request: Request, next: Next) -> Result<Response, HttpError> {
    if request.uri().path() != "/healthz" {
        access.require_own_origin(&request)?;
        access.require_token(&request)?;
    }
    Ok(next.run(request).await)
}

impl Access {
    pub(super) fn new(token: String, port: u16) -> Self {
        Self { token, own_hosts: [format!("127.0.0.1:{port}"), format!("localhost:{port}")] }
    }

    /// A secret that lasts as long as the token, and does not reveal it.
    pub(super) fn derive_secret(&self, purpose: &str) -> String {
        let key = blake3::derive_key(purpose, self.token.as_bytes());
        blake3::Hash::from(key).to_hex()[..32].to_owned()
    }

    /// Refuses a foreign Host, which means DNS rebinding, and a foreign Origin, which means another site's page.
    pub(super) fn require_own_origin(&self, request: &Request) -> Result<(), Error> {
        // A header that is not text counts as present and foreign.
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or(""));
        let host = header(HOST).or(request.uri().authority().map(|authority| authority.as_str()));
        let is_host_ours = host.is_some_and(|host| self.is_own_host(host));
        let is_origin_ours = header(ORIGIN).is_none_or(|origin| self.is_own_origin(origin));
        if is_host_ours && is_origin_ours {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Forbidden, "the request's Host or Origin is not this daemon"))
    }

    fn is_own_host(&self, host: &str) -> bool {
        self.own_hosts.iter().any(|own| own.eq_ignore_ascii_case(host))
    }

    fn is_own_origin(&self, origin: &str) -> bool {
        origin.strip_prefix("http://").is_some_and(|host| self.is_own_host(host))
    }

    fn require_token(&self, request: &Request) -> Result<(), Error> {
        let offered = bearer_token(request).unwrap_or("");
        if is_same_secret(offered, &self.token) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Unauthorized, "the token is missing or wrong")
            .with_hint("send `Authorization: Bearer TOKEN`, with the text of `token` in the Binex home"))
    }
}

fn bearer_token(request: &Request) -> Option<&str> {
    let (scheme, token) = header_text(request.headers(), AUTHORIZATION)?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") { Some(token.trim()) } else { None }
}

/// Compares in constant time, so that the time taken does not reveal how much of a guess is right.
pub(super) fn is_same_secret(offered: &str, real: &str) -> bool {
    offered.as_bytes().ct_eq(real.as_bytes()).into()
}
