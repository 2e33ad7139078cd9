//! Incoming webhooks and callbacks. Each has a secret of its own, and so needs none of the gateway's keys.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use binex_proto::{self as api, Error};
use serde_json::{Value, json};

use super::admission::bearer_token;
use super::server::Server;
use crate::api::error::HttpError;
use crate::api::headers::header_text;
use crate::service::Delivery;

const ID_HEADERS: [&str; 5] =
    ["x-github-delivery", "x-binex-delivery", "x-delivery-id", "webhook-id", "idempotency-key"];

pub(super) fn routes(server: &Server) -> Router<Arc<Server>> {
    Router::new()
        .route("/webhooks/{name}", post(webhook))
        .route("/callbacks/{run}/{node}/{pass}/{token}", post(callback))
        .layer(DefaultBodyLimit::max(server.relay.limits.file_bytes as usize))
}

async fn webhook(
    State(server): State<Arc<Server>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<(StatusCode, Json<Value>), HttpError> {
    let found = server.relay.gateway.config.webhooks.iter().find(|webhook| webhook.workflow.name == name);
    let webhook = found.ok_or_else(|| Error::not_found(format!("there is no webhook `{name}`")))?;
    let header = |name: &str| header_text(&headers, name);
    let delivery = Delivery {
        body: &body,
        is_form: header(CONTENT_TYPE.as_str())
            .is_some_and(|kind| kind.starts_with("application/x-www-form-urlencoded")),
        signature: header("x-hub-signature-256").or(header("x-binex-signature")),
        bearer: bearer_token(&headers),
        id: ID_HEADERS.into_iter().find_map(header).filter(|id| !id.is_empty()),
        event: header("x-github-event"),
    };
    match server.service.triggers.deliver(webhook, delivery).await {
        Ok(Some(run)) => Ok((StatusCode::ACCEPTED, Json(json!({"run_id": run.to_string()})))),
        Ok(None) => Ok((StatusCode::OK, Json(json!({"run_id": null})))),
        Err(mut error) => {
            // The sender may learn what is wrong with its input, but not the workflow's text.
            let problems = error.diagnostics.drain(..).filter(|it| it.severity() == api::Severity::Error);
            error.message.extend(problems.map(|problem| format!("; {}", problem.message)));
            Err(error.into())
        }
    }
}

async fn callback(
    State(server): State<Arc<Server>>,
    Path((run, node, pass, token)): Path<(String, String, u32, String)>,
    body: String,
) -> Result<Json<api::Signalled>, HttpError> {
    Ok(Json(server.service.runs.call_back((&run, node, pass), &token, body).await?))
}
