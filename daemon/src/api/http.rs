use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use binex_proto::{self as api, Error};
use serde_json::json;

use crate::service::Service;

pub(super) const MAX_REQUEST_BYTES: usize = 16 << 20;

pub(super) fn router(service: Arc<Service>) -> Router {
    Router::new()
        .route("/healthz", get(async || Json(json!({"status": "ok", "version": api::VERSION}))))
        .route("/v1/runs", post(start_run))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(service)
}

async fn start_run(
    State(service): State<Arc<Service>>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Option<api::Run>>, HttpError> {
    let body =
        body.map_err(|_| Error::invalid(format!("the body is cut off, or over {} MB", MAX_REQUEST_BYTES >> 20)))?;
    let request = serde_json::from_slice(&body).map_err(|cause| {
        Error::invalid(format!("the body is not a run request: {cause}"))
            .with_hint(r#"send {"path": "/abs/workflow.yaml", "vars": {}, "wait": true}"#)
    })?;
    Ok(Json(service.start_run(request).await?.run))
}

pub(super) async fn no_such_route(uri: Uri) -> HttpError {
    Error::not_found(format!("there is no {}", uri.path())).into()
}

pub(super) struct HttpError(Error);

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.kind().http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, Json(self.0)).into_response()
    }
}
