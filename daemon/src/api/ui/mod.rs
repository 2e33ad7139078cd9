//! The browser's pages. They call the same service functions as the CLI, and every text in them is escaped by maud.

mod actions;
mod compare;
mod content;
mod costs;
mod evals;
mod frame;
mod graph;
mod live;
mod node;
mod operations;
mod run;
mod runs;
mod session;
mod timeline;
mod workflows;

use std::sync::Arc;

use axum::extract::{Form, Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Router, middleware};
use binex_proto::{self as api, Error};
use indexmap::IndexMap;

use super::access::Access;
use crate::service::Service;

/// The fields of a query or a form.
type Fields = IndexMap<String, String>;

/// A request for a page. All pages are in one folder, so every link is relative.
struct Visit {
    service: Arc<Service>,
    page: String,
    fields: Fields,
}

pub(super) fn router(service: Arc<Service>, access: Arc<Access>) -> Router {
    let session = Arc::new(session::Session::new(access));
    let pages = Router::new().route("/ui/{folder}/{page}", get(show).post(act));
    let (door, signing_in) = (session.clone(), service.clone());
    pages
        .route_layer(middleware::from_fn_with_state(session.clone(), session::require_cookie))
        .route("/ui", get(async move |Query(fields): Query<Fields>| door.sign_in(&signing_in, &fields)))
        .route_layer(middleware::from_fn_with_state(session, session::confine))
        .with_state(service)
}

async fn show(
    State(service): State<Arc<Service>>,
    Path((_, page)): Path<(String, String)>,
    Query(fields): Query<Fields>,
) -> Response {
    let visit = &Visit { service, page, fields };
    let asset = |kind, text| ([(header::CONTENT_TYPE, kind)], text).into_response();
    let page = match visit.page.as_str() {
        "ui.css" => return asset("text/css", include_str!("ui.css")),
        "ui.js" => return asset("text/javascript", include_str!("ui.js")),
        "gestures.js" => return asset("text/javascript", include_str!("gestures.js")),
        "icon.svg" => return asset("image/svg+xml", include_str!("icon.svg")),
        "live" => return live::events(visit).await.unwrap_or_else(refusal),
        "content" => return content::download(visit).await.unwrap_or_else(refusal),
        "runs" => runs::page(visit).await,
        "run" => run::page(visit).await,
        "compare" => compare::page(visit).await,
        "workflows" => workflows::list(visit).await,
        "workflow" => workflows::page(visit).await,
        "evals" => evals::list(visit).await,
        "eval" => evals::page(visit).await,
        "costs" => costs::page(visit).await,
        "gateway" => operations::gateway(visit).await,
        "schedules" => operations::schedules(visit).await,
        _ => Err(Error::not_found("There is no such page").with_hint("Pick one above.")),
    };
    let status = page.as_ref().map_or_else(status_of, |_| StatusCode::OK);
    (status, frame::document(visit, page.unwrap_or_else(|error| frame::failure(&error))).await).into_response()
}

async fn act(
    State(service): State<Arc<Service>>,
    Path((_, page)): Path<(String, String)>,
    Form(fields): Form<Fields>,
) -> Response {
    actions::perform(&Visit { service, page, fields })
        .await
        .map_or_else(refusal, |next| Redirect::to(&next).into_response())
}

fn status_of(error: &Error) -> StatusCode {
    StatusCode::from_u16(error.kind().http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

fn refusal(error: Error) -> Response {
    let details = error.diagnostics.iter().filter(|found| found.severity() == api::Severity::Error).skip(1);
    (status_of(&error), details.fold(error.to_string(), |text, found| format!("{text}\n{}", found.message)))
        .into_response()
}

impl Visit {
    /// Empty if it is absent.
    fn get(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    fn given(&self, name: &str) -> Option<String> {
        Some(self.get(name).replace("\r\n", "\n")).filter(|text| !text.is_empty())
    }

    fn caller(&self) -> api::Caller {
        api::Caller { cwd: self.given("project").unwrap_or("/".into()), ..Default::default() }
    }

    /// Another page, within the same project.
    fn link(&self, page: &str, fields: &[(&str, &str)]) -> String {
        link(page, fields.iter().copied().chain([("project", self.get("project"))]))
    }

    /// This page, with some fields changed.
    fn with(&self, changes: &[(&str, &str)]) -> String {
        let kept = self.fields.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        link(&self.page, IndexMap::<_, _>::from_iter(kept.chain(changes.iter().copied())))
    }
}

fn link<'a>(page: &str, fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(fields.into_iter().filter(|(_, value)| !value.is_empty()));
    format!("{page}?{}", query.finish()).trim_end_matches('?').to_owned()
}

fn run_ref(run: &str) -> api::RunRef {
    api::RunRef { run: run.to_owned(), caller: None }
}
