//! HTTP: a request's body, query, path and headers become one API message, and the reply becomes JSON or events.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::body::Bytes;
use axum::error_handling::HandleErrorLayer;
use axum::extract::{DefaultBodyLimit, FromRequest, Query, RawPathParams, Request, State};
use axum::http::{Method, StatusCode, Uri, header};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use axum::routing::{MethodFilter, get, on};
use axum::{Json, RequestExt, Router};
use binex_proto::{self as api, Error, Result};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, StreamExt};
use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tower::ServiceBuilder;

use crate::model;
use crate::service::Service;

pub(super) const MAX_REQUEST_BYTES: usize = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(120);
/// The headers that stand for a field, in a request that has it.
pub(super) const HEADERS: [(&str, &str); 2] = [("Idempotency-Key", "idempotency_key"), ("Last-Event-ID", "after")];

type Call = dyn Fn(Arc<Service>, &[u8]) -> BoxFuture<'static, Result<Response>> + Send + Sync;
type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

pub(super) struct Operation {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) name: &'static str,
    pub(super) summary: &'static str,
    pub(super) request: SchemaOf,
    pub(super) reply: Reply,
    has_timeout: bool,
    call: Box<Call>,
}

pub(super) enum Reply {
    Json(SchemaOf),
    Events(SchemaOf),
    Bytes,
}

/// A constructor of `Operation` for one kind of reply.
macro_rules! kind {
    ($kind:ident<$($generic:ident: $bound:path),*>($output:ty) $(where $stream:ident: $item:path)?, $reply:expr, $has_timeout:expr, $respond:expr) => {
        pub(super) fn $kind<Q, F, $($generic: $bound + Send + 'static,)* $($stream: $item + Send + 'static)?>(
            method: Method,
            path: &'static str,
            name: &'static str,
            summary: &'static str,
            call: fn(Arc<Service>, Q) -> F,
        ) -> Self
        where
            Q: DeserializeOwned + JsonSchema + Send + 'static,
            F: Future<Output = Result<$output>> + Send + 'static,
        {
            let call = Box::new(move |service, body: &[u8]| {
                let request = serde_json::from_slice(body).map_err(unreadable);
                async move { Ok($respond(call(service, request?).await?).into_response()) }.boxed()
            });
            Self { method, path, name, summary, request: Q::json_schema, reply: $reply, has_timeout: $has_timeout, call }
        }
    };
}

pub(super) trait Message: Serialize + JsonSchema {}
impl<T: Serialize + JsonSchema> Message for T {}

impl Operation {
    kind!(replies<R: Message>(R), Reply::Json(SchemaGenerator::subschema_for::<R>), true, Json);
    kind!(waits<R: Message>(R), Reply::Json(SchemaGenerator::subschema_for::<R>), false, Json);
    kind!(streams<R: Message>(S) where S: Stream<Item = Result<R>>, Reply::Events(SchemaGenerator::subschema_for::<R>), false, events);
    kind!(sends<>(Vec<api::Chunk>), Reply::Bytes, true, download);
}

fn unreadable(cause: serde_json::Error) -> Error {
    Error::invalid(format!("the request cannot be read: {cause}")).with_hint("/openapi.json describes every request")
}

/// An event's `cursor` is also its id, which a client that comes back sends as `Last-Event-ID`.
fn events<R: Serialize>(stream: impl Stream<Item = Result<R>> + Send + 'static) -> Response {
    let event = |item: Result<R>| match item.map(|item| model::Json::of(&item)) {
        Ok(json) => {
            let cursor = json.raw().strip_prefix(r#"{"cursor":"#).and_then(|rest| rest.split([',', '}']).next());
            Ok(cursor.into_iter().fold(Event::default(), Event::id).data(json.raw()))
        }
        Err(error) => Event::default().event("error").json_data(error),
    };
    Sse::new(stream.map(event)).keep_alive(KeepAlive::default()).into_response()
}

fn download(chunks: Vec<api::Chunk>) -> impl IntoResponse {
    ([(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], Vec::from_iter(chunks.into_iter().map(|chunk| chunk.data)).concat())
}

static OPERATIONS: LazyLock<Vec<Operation>> = LazyLock::new(super::routes::operations);

pub(super) fn router(service: Arc<Service>) -> Router {
    let metrics = async |State(service): State<Arc<Service>>| {
        ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], service.metrics())
    };
    let mut router = Router::new()
        .route("/healthz", get(async || Json(json!({"status": "ok", "version": api::VERSION}))))
        .route("/openapi.json", get(async || Json(super::openapi::document(&OPERATIONS))))
        .route("/metrics", get(metrics));
    for operation in OPERATIONS.iter() {
        let handler = async move |State(service): State<Arc<Service>>, request: Request| {
            let message = message_of(operation, request).await?;
            (operation.call)(service, &message).await.map_err(HttpError)
        };
        let mut route = on(MethodFilter::try_from(operation.method.clone()).expect("a common method"), handler);
        if operation.has_timeout {
            let late = async |_| HttpError(Error::unavailable(format!("no reply within {} s", TIMEOUT.as_secs())));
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
