//! The browser's pages. They call the same service functions as the CLI, and every text in them is escaped by maud.
//!
//! A link from `binex ui` signs a browser in (`session.rs`). After that, every address is `/ui/FOLDER/NAME`. A GET goes
//! to `show`, where the file for that name makes the page's body and `frame.rs` wraps it. A POST comes from a form, goes
//! to `actions.rs`, and ends in a redirect. An open page listens to `live.rs`, and fetches itself again after a change.

mod actions;
mod compare;
mod components;
mod content;
mod costs;
mod error;
mod evals;
mod frame;
mod gateway;
mod graph;
mod live;
mod node;
mod replay_form;
mod request;
mod run;
mod runs;
mod schedules;
mod session;
mod table;
mod timeline;
mod workflows;

use std::sync::Arc;

use axum::extract::{Form, Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Router, middleware};
use binex_proto::{Error, Result};

use self::components::error_card;
use self::error::plain_text_error;
use self::frame::Page;
use self::request::{Fields, PageRequest};
use self::session::Session;
use super::access::Access;
use super::error::status_of;
use crate::service::Service;

pub(super) fn router(service: Arc<Service>, access: Arc<Access>) -> Router {
    let session = Arc::new(Session::new(service.clone(), access));
    // A layer covers only the routes above it, so signing in needs no cookie.
    Router::new()
        .route("/ui/{folder}/{page}", get(show).post(submit))
        .route_layer(middleware::from_fn_with_state(session.clone(), session::require_cookie))
        .route("/ui", get(session::sign_in).with_state(session.clone()))
        .route_layer(middleware::from_fn_with_state(session, session::isolate_from_other_sites))
        .with_state(service)
}

async fn show(
    State(service): State<Arc<Service>>,
    Path((_folder, page)): Path<(String, String)>,
    Query(fields): Query<Fields>,
) -> Response {
    let request = PageRequest { service, page, fields };
    match request.page.as_str() {
        "ui.css" => asset("text/css", include_str!("ui.css")),
        "ui.js" => asset("text/javascript", include_str!("ui.js")),
        "gestures.js" => asset("text/javascript", include_str!("gestures.js")),
        "icon.svg" => asset("image/svg+xml", include_str!("icon.svg")),
        "live" => live::events(&request).await.unwrap_or_else(plain_text_error),
        "content" => content::download(&request).await.unwrap_or_else(plain_text_error),
        _ => html_response(&request).await,
    }
}

fn asset(content_type: &'static str, text: &'static str) -> Response {
    ([(header::CONTENT_TYPE, content_type)], text).into_response()
}

/// The requested page in its frame, or else a page that shows the error.
async fn html_response(request: &PageRequest) -> Response {
    let (status, page) = match requested_page(request).await {
        Ok(page) => (StatusCode::OK, page),
        Err(error) => (status_of(&error), Page::new("Error", error_card(&error))),
    };
    (status, frame::document(request, page).await).into_response()
}

async fn requested_page(request: &PageRequest) -> Result<Page> {
    match request.page.as_str() {
        "runs" => runs::page(request).await,
        "run" => run::page(request).await,
        "compare" => compare::page(request).await,
        "workflows" => workflows::list(request).await,
        "workflow" => workflows::page(request).await,
        "evals" => evals::list(request).await,
        "eval" => evals::page(request).await,
        "costs" => costs::page(request).await,
        "gateway" => gateway::page(request).await,
        "schedules" => schedules::page(request).await,
        _ => Err(Error::not_found("There is no such page").with_hint("Pick one above.")),
    }
}

async fn submit(
    State(service): State<Arc<Service>>,
    Path((_folder, page)): Path<(String, String)>,
    Form(fields): Form<Fields>,
) -> Response {
    match actions::perform(&PageRequest { service, page, fields }).await {
        Ok(next_page) => Redirect::to(&next_page).into_response(),
        Err(error) => plain_text_error(error),
    }
}
