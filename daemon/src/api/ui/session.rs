//! Who may see the pages.
//!
//! `binex ui` opens a link with a code that works once. The browser gets a cookie for it, and is sent to the folder of
//! the pages. A browser sends a cookie to every port of a host, so the cookie is tied to that folder, whose name nobody
//! can guess. Both the name and the cookie are derived from the daemon's token, so they outlast a restart.

use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use binex_proto::{Error, ErrorKind, Result};

use super::error::plain_text_error;
use super::request::{Fields, link};
use crate::api::access::{Access, is_same_secret};
use crate::service::Service;

const COOKIE_SECONDS: u32 = 30 * 24 * 3600;
const SECURITY_HEADERS: [(&str, &str); 6] = [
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
    service: Arc<Service>,
    access: Arc<Access>,
    /// The path of the pages' folder, with a slash at each end.
    folder: String,
    /// The cookie as `name=value`.
    cookie: String,
}

impl Session {
    pub(super) fn new(service: Arc<Service>, access: Arc<Access>) -> Self {
        let folder = format!("/ui/{}/", access.derive_secret("binex ui folder"));
        let cookie = format!("binex={}", access.derive_secret("binex ui cookie"));
        Self { service, access, folder, cookie }
    }

    fn is_for_own_folder(&self, request: &Request) -> bool {
        let path_start = request.uri().path().get(..self.folder.len());
        path_start.is_some_and(|start| is_same_secret(start, &self.folder))
    }

    fn has_own_cookie(&self, request: &Request) -> bool {
        let lines = request.headers().get_all(header::COOKIE);
        let mut cookies = lines.iter().flat_map(|line| line.to_str().unwrap_or("").split(';'));
        cookies.any(|cookie| is_same_secret(cookie.trim(), &self.cookie))
    }

    /// To a browser, another port on loopback is the same site, so only the Origin tells its pages from the daemon's.
    /// Any request but a GET must therefore have one.
    fn check_origin(&self, request: &Request) -> Result<()> {
        self.access.require_own_origin(request)?;
        if request.method() != Method::GET && !request.headers().contains_key(header::ORIGIN) {
            return Err(Error::new(ErrorKind::Forbidden, "the request has no Origin"));
        }
        Ok(())
    }
}

/// Trades the code of a link for the cookie, and sends the browser on to the list of runs.
pub(super) async fn sign_in(State(session): State<Arc<Session>>, Query(fields): Query<Fields>) -> Response {
    let Some(code) = fields.get("code") else { return signed_out() };
    let Some(project) = session.service.sign_in.redeem_ui_link(code) else { return signed_out() };
    let Session { folder, cookie, .. } = &*session;
    let set_cookie = format!("{cookie}; Path={folder}; Max-Age={COOKIE_SECONDS}; HttpOnly; SameSite=Lax");
    let first_page = format!("{folder}{}", link("runs", [("project", project.as_str())]));
    ([(header::SET_COOKIE, set_cookie)], Redirect::to(&first_page)).into_response()
}

pub(super) async fn require_cookie(State(session): State<Arc<Session>>, request: Request, next: Next) -> Response {
    let is_signed_in = session.is_for_own_folder(&request) && session.has_own_cookie(&request);
    if is_signed_in { next.run(request).await } else { signed_out() }
}

/// Refuses requests from other sites' pages, and puts the security headers on every response.
pub(super) async fn isolate_from_other_sites(
    State(session): State<Arc<Session>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match session.check_origin(&request) {
        Ok(()) => next.run(request).await,
        Err(error) => plain_text_error(error),
    };
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn signed_out() -> Response {
    let advice = "This browser is not signed in, or the link has been used. Run `binex ui` for a new one.";
    (StatusCode::UNAUTHORIZED, advice).into_response()
}
