//! Who may see the pages. A cookie goes to every port of a host, so ours is tied to a folder that nobody can guess.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use binex_proto::{Error, ErrorKind};

use super::{Fields, link, refusal};
use crate::api::access::{Access, is_same_secret};
use crate::service::Service;

const COOKIE_SECONDS: u32 = 30 * 24 * 3600;
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    // The folder's name must not travel with a link that is followed.
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-dns-prefetch-control", "off"),
    ("cache-control", "no-store"),
];

pub(super) struct Session {
    access: Arc<Access>,
    folder: String,
    cookie: String,
}

impl Session {
    pub(super) fn new(access: Arc<Access>) -> Self {
        Self {
            folder: format!("/ui/{}/", access.derive("binex ui folder")),
            cookie: format!("binex={}", access.derive("binex ui cookie")),
            access,
        }
    }

    pub(super) fn sign_in(&self, service: &Service, fields: &Fields) -> Response {
        let Some(project) = fields.get("code").and_then(|code| service.sign_in.redeem_ui_link(code)) else {
            return signed_out();
        };
        let cookie = format!("{}; Path={}; Max-Age={COOKIE_SECONDS}; HttpOnly; SameSite=Lax", self.cookie, self.folder);
        (
            [(header::SET_COOKIE, cookie)],
            Redirect::to(&(self.folder.clone() + &link("runs", [("project", project.as_str())]))),
        )
            .into_response()
    }
}

fn signed_out() -> Response {
    (
        StatusCode::UNAUTHORIZED,
        "This browser is not signed in, or the link has been used. Run `binex ui` for a new one.",
    )
        .into_response()
}

pub(super) async fn require_cookie(State(session): State<Arc<Session>>, request: Request, next: Next) -> Response {
    let mut cookies =
        request.headers().get_all(header::COOKIE).iter().flat_map(|line| line.to_str().unwrap_or("").split(';'));
    let is_inside =
        request.uri().path().get(..session.folder.len()).is_some_and(|start| is_same_secret(start, &session.folder));
    let is_signed_in = is_inside && cookies.any(|cookie| is_same_secret(cookie.trim(), &session.cookie));
    if is_signed_in { next.run(request).await } else { signed_out() }
}

/// To a browser, another port on loopback is the same site, so only the origin tells its pages from ours.
pub(super) async fn confine(State(session): State<Arc<Session>>, request: Request, next: Next) -> Response {
    let is_vouched_for = request.method() == Method::GET || request.headers().contains_key(header::ORIGIN);
    let mut response = match session.access.require_own_origin(&request) {
        Ok(()) if is_vouched_for => next.run(request).await,
        Ok(()) => refusal(Error::new(ErrorKind::Forbidden, "the request has no Origin")),
        Err(error) => refusal(error),
    };
    HEADERS
        .into_iter()
        .for_each(|(name, value)| _ = response.headers_mut().insert(name, HeaderValue::from_static(value)));
    response
}
