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

pub(super) struct Access {
    token: String,
    hosts: [String; 2],
}

pub(super) fn guard(router: Router, access: Arc<Access>) -> Router {
    router.layer(middleware::from_fn_with_state(access, check))
}

async fn check(State(access): State<Arc<Access>>, request: Request, next: Next) -> Result<Response, HttpError> {
    if request.uri().path() != "/healthz" {
        access.admit(&request)?;
    }
    Ok(next.run(request).await)
}

pub(super) fn is_same_secret(offered: &str, real: &str) -> bool {
    offered.as_bytes().ct_eq(real.as_bytes()).into()
}

impl Access {
    pub(super) fn new(token: String, port: u16) -> Self {
        Self { token, hosts: [format!("127.0.0.1:{port}"), format!("localhost:{port}")] }
    }

    /// A secret that lasts as long as the token, and does not reveal it.
    pub(super) fn derive(&self, purpose: &str) -> String {
        blake3::Hash::from(blake3::derive_key(purpose, self.token.as_bytes())).to_hex()[..32].to_owned()
    }

    pub(super) fn require_own_origin(&self, request: &Request) -> Result<(), Error> {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or(""));
        let is_ours = |host: &str| self.hosts.iter().any(|ours| ours.eq_ignore_ascii_case(host));
        // A foreign Host means DNS rebinding; a foreign Origin means another site's page.
        let host = header(HOST).or(request.uri().authority().map(|authority| authority.as_str()));
        let origin_is_ours = header(ORIGIN).is_none_or(|origin| origin.strip_prefix("http://").is_some_and(is_ours));
        if !host.is_some_and(is_ours) || !origin_is_ours {
            return Err(Error::new(ErrorKind::Forbidden, "the request's Host or Origin is not this daemon"));
        }
        Ok(())
    }

    fn admit(&self, request: &Request) -> Result<(), Error> {
        self.require_own_origin(request)?;
        let offered = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let offered =
            offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token);
        if is_same_secret(offered.trim(), &self.token) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Unauthorized, "the token is missing or wrong")
            .with_hint("send `Authorization: Bearer TOKEN`, with the text of `token` in the Binex home"))
    }
}
