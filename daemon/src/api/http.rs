//! HTTP: a request's body, query, path and headers become one API message, and the reply becomes JSON or events.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::body::Bytes;
use axum::error_handling::HandleErrorLayer;
use axum::extract::{DefaultBodyLimit, FromRequest, Query, RawPathParams, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::routing::{MethodFilter, get, on};
use axum::{Json, RequestExt, Router};
use binex_proto::{self as api, Error, Result};
use indexmap::IndexMap;
use schemars::SchemaGenerator;
use serde_json::{Map, Value, json};
use tower::ServiceBuilder;

use super::error::HttpError;
use super::operation::{HEADERS, MAX_REQUEST_BYTES, Operation, unreadable};
use crate::model;
use crate::service::Service;

const TIMEOUT: Duration = Duration::from_secs(120);

static OPERATIONS: LazyLock<Vec<Operation>> = LazyLock::new(super::routes::operations);

pub(super) fn router(service: Arc<Service>) -> Router {
    let metrics = async |State(service): State<Arc<Service>>| {
        (
            [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
            service.daemon.metrics(),
        )
    };
    let mut router = Router::new()
        .route("/healthz", get(async || Json(json!({"status": "ok", "version": api::VERSION}))))
        .route("/openapi.json", get(async || Json(super::openapi::document(&OPERATIONS))))
        .route("/metrics", get(metrics));
    for operation in OPERATIONS.iter() {
        let handler = async move |State(service): State<Arc<Service>>, request: Request| {
            let message = message_of(operation, request).await?;
            (operation.call)(service, &message).await.map_err(HttpError::from)
        };
        let mut route = on(MethodFilter::try_from(operation.method.clone()).expect("a common method"), handler);
        if operation.has_timeout {
            let late =
                async |_| HttpError::from(Error::unavailable(format!("no reply within {} s", TIMEOUT.as_secs())));
            route = route.route_layer(ServiceBuilder::new().layer(HandleErrorLayer::new(late)).timeout(TIMEOUT));
        }
        router = router.route(operation.path, route);
    }
    let wrong_method = async |method: Method| {
        (StatusCode::METHOD_NOT_ALLOWED, Json(Error::invalid(format!("this route does not take {method}"))))
    };
    router.method_not_allowed_fallback(wrong_method).layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES)).with_state(service)
}

/// The request's message, as JSON. The values of the body are passed on as written.
async fn message_of(operation: &Operation, mut request: Request) -> Result<Bytes> {
    let malformed = |cause: &dyn std::fmt::Display| Error::invalid(format!("the URL cannot be read: {cause}"));
    let Query(mut given) =
        Query::<Map<String, Value>>::try_from_uri(request.uri()).map_err(|cause| malformed(&cause))?;
    let in_path = request.extract_parts::<RawPathParams>().await.map_err(|cause| malformed(&cause))?;
    given.extend(in_path.iter().map(|(name, value)| (name.to_owned(), value.into())));
    let headers =
        HEADERS.map(|(header, field)| Some((field, request.headers().get(header)?.to_str().ok()?.to_owned())));
    let body = tokio::time::timeout(TIMEOUT, Bytes::from_request(request, &())).await.ok().and_then(Result::ok);
    let body =
        body.ok_or_else(|| Error::invalid(format!("the body is cut off, or over {} MB", MAX_REQUEST_BYTES >> 20)))?;
    let body = if body.trim_ascii().is_empty() { Bytes::from("{}") } else { body };
    if given.is_empty() && headers.iter().all(Option::is_none) && body.starts_with(b"{") {
        return Ok(body);
    }
    let schema = (operation.request)(&mut SchemaGenerator::default()).to_value();
    let has = |field: &str| schema["properties"].get(field).is_some();
    let mut fields: IndexMap<String, model::Json> = serde_json::from_slice(&body).map_err(unreadable)?;
    given.extend(
        headers
            .into_iter()
            .flatten()
            .filter(|(field, _)| has(field))
            .map(|(field, value)| (field.into(), value.into())),
    );
    if let Some(cwd) = has("caller").then(|| given.remove("cwd")).flatten() {
        given.insert("caller".into(), json!({"cwd": cwd}));
    }
    schema.as_object().inspect(|schema| api::coerce_arguments(&mut given, schema));
    fields.extend(given.into_iter().map(|(name, value)| (name, model::Json::of(&value))));
    Ok(model::Json::of(&fields).raw().to_owned().into())
}
