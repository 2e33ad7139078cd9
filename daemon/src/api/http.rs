//! HTTP: a request's body, query, path and headers become one API message, and the reply becomes JSON or events.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::body::Bytes;
use axum::error_handling::HandleErrorLayer;
use axum::extract::{DefaultBodyLimit, FromRequest, Query, RawPathParams, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{MethodFilter, MethodRouter, get, on};
use axum::{BoxError, Json, RequestExt, Router};
use binex_proto::{self as api, Error, Result};
use indexmap::IndexMap;
use schemars::SchemaGenerator;
use serde_json::{Map, Value, json};
use tower::ServiceBuilder;

use super::error::HttpError;
use super::headers::header_text;
use super::operation::{FIELD_HEADERS, FieldHeader, MAX_REQUEST_BYTES, Operation, unreadable_request};
use crate::model;
use crate::service::Service;

const TIMEOUT: Duration = Duration::from_secs(120);

static OPERATIONS: LazyLock<Vec<Operation>> = LazyLock::new(super::routes::operations);

pub(super) fn router(service: Arc<Service>) -> Router {
    let mut router = Router::new()
        .route("/healthz", get(health))
        .route("/openapi.json", get(openapi_document))
        .route("/metrics", get(metrics));
    for operation in OPERATIONS.iter() {
        router = router.route(operation.route.path, method_router(operation));
    }
    router.method_not_allowed_fallback(wrong_method).layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES)).with_state(service)
}

fn method_router(operation: &'static Operation) -> MethodRouter<Arc<Service>> {
    let method = MethodFilter::try_from(operation.route.method.clone()).expect("a common method");
    let router = on(method, async move |State(service): State<Arc<Service>>, request: Request| {
        let message = message_of(operation, request).await?;
        (operation.handler)(service, &message).await.map_err(HttpError::from)
    });
    if !operation.has_timeout {
        return router;
    }
    router.route_layer(ServiceBuilder::new().layer(HandleErrorLayer::new(timed_out)).timeout(TIMEOUT))
}

async fn health() -> Json<Value> {
    Json(json!({"status": "ok", "version": api::VERSION}))
}

async fn openapi_document() -> Json<Value> {
    Json(super::openapi::document(&OPERATIONS))
}

async fn metrics(State(service): State<Arc<Service>>) -> impl IntoResponse {
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(header::CONTENT_TYPE, content_type)], service.daemon.metrics())
}

async fn timed_out(_: BoxError) -> HttpError {
    Error::unavailable(format!("no reply within {} s", TIMEOUT.as_secs())).into()
}

async fn wrong_method(method: Method) -> impl IntoResponse {
    (StatusCode::METHOD_NOT_ALLOWED, Json(Error::invalid(format!("this route does not take {method}"))))
}

/// The request's message, as JSON. The values of the body are passed on as written. A field in the URL or in a header
/// takes the place of the same field in the body.
async fn message_of(operation: &Operation, mut request: Request) -> Result<Bytes> {
    let mut arguments = fields_in_url(&mut request).await?;
    let header_fields = fields_in_headers(&request);
    let body = read_body(request).await?;
    if arguments.is_empty() && header_fields.is_empty() && body.starts_with(b"{") {
        return Ok(body);
    }

    let mut message: IndexMap<String, model::Json> = serde_json::from_slice(&body).map_err(unreadable_request)?;
    let schema = (operation.request)(&mut SchemaGenerator::default()).to_value();
    let has_field = |field: &str| schema["properties"].get(field).is_some();
    for (field, value) in header_fields {
        if has_field(&field) {
            arguments.insert(field, value);
        }
    }
    // A URL cannot hold a nested object, so `cwd` stands for `caller.cwd`.
    if has_field("caller")
        && let Some(cwd) = arguments.remove("cwd")
    {
        arguments.insert("caller".into(), json!({"cwd": cwd}));
    }
    if let Some(schema) = schema.as_object() {
        api::coerce_arguments(&mut arguments, schema);
    }
    for (field, value) in arguments {
        message.insert(field, model::Json::of(&value));
    }
    Ok(model::Json::of(&message).raw().to_owned().into())
}

/// The fields of the query and of the path. Where both have a field, the path's counts.
async fn fields_in_url(request: &mut Request) -> Result<Map<String, Value>> {
    let Query(mut fields) = Query::<Map<String, Value>>::try_from_uri(request.uri()).map_err(unreadable_url)?;
    let in_path = request.extract_parts::<RawPathParams>().await.map_err(unreadable_url)?;
    for (name, value) in &in_path {
        fields.insert(name.to_owned(), value.into());
    }
    Ok(fields)
}

fn unreadable_url(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the URL cannot be read: {cause}"))
}

fn fields_in_headers(request: &Request) -> Map<String, Value> {
    let mut fields = Map::new();
    for FieldHeader { header, field } in FIELD_HEADERS {
        if let Some(value) = header_text(request.headers(), header) {
            fields.insert(field.to_owned(), value.into());
        }
    }
    fields
}

/// A blank body counts as an empty object.
async fn read_body(request: Request) -> Result<Bytes> {
    let Ok(Ok(body)) = tokio::time::timeout(TIMEOUT, Bytes::from_request(request, &())).await else {
        return Err(Error::invalid(format!("the body is cut off, or over {} MB", MAX_REQUEST_BYTES >> 20)));
    };
    if body.trim_ascii().is_empty() { Ok(Bytes::from("{}")) } else { Ok(body) }
}
