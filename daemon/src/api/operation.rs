//! One operation of the HTTP API: its route, the schemas of its request and its reply, and how it is called.

use std::sync::Arc;

use axum::Json;
use axum::http::{Method, header};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use binex_proto::{self as api, Error, Result};
use futures_util::future::BoxFuture;
use futures_util::{Stream, StreamExt};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model;
use crate::service::Service;

/// The limit on a request's body, over HTTP and gRPC alike.
pub(super) const MAX_REQUEST_BYTES: usize = 16 << 20;
/// The headers that stand for a field, if the operation's request has that field.
pub(super) const FIELD_HEADERS: [FieldHeader; 2] = [
    FieldHeader { header: "Idempotency-Key", field: "idempotency_key" },
    FieldHeader { header: "Last-Event-ID", field: "after" },
];

pub(super) struct Operation {
    pub(super) route: Route,
    pub(super) request: SchemaOf,
    pub(super) reply: Reply,
    pub(super) has_timeout: bool,
    pub(super) handler: Box<Handler>,
}

/// Where an operation is served, and what the OpenAPI document calls it.
pub(super) struct Route {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) name: &'static str,
    pub(super) summary: &'static str,
}

pub(super) enum Reply {
    Json(SchemaOf),
    Events(SchemaOf),
    Bytes,
}

pub(super) struct FieldHeader {
    pub(super) header: &'static str,
    pub(super) field: &'static str,
}

/// Reads a request from JSON, calls the service, and makes the response.
type Handler = dyn Fn(Arc<Service>, &[u8]) -> BoxFuture<'static, Result<Response>> + Send + Sync;
type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

pub(super) trait RequestMessage: DeserializeOwned + JsonSchema + Send + 'static {}
impl<T: DeserializeOwned + JsonSchema + Send + 'static> RequestMessage for T {}

pub(super) trait ReplyMessage: Serialize + JsonSchema + Send + 'static {}
impl<T: Serialize + JsonSchema + Send + 'static> ReplyMessage for T {}

impl Operation {
    /// An operation that replies with JSON, and is given up after a timeout.
    pub(super) fn replies<Q, R, F>(route: Route, call: fn(Arc<Service>, Q) -> F) -> Self
    where
        Q: RequestMessage,
        R: ReplyMessage,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        Self {
            route,
            request: Q::json_schema,
            reply: Reply::Json(SchemaGenerator::subschema_for::<R>),
            has_timeout: true,
            handler: handler(call, |reply| Json(reply).into_response()),
        }
    }

    /// An operation that replies with JSON, and may last as long as a run or a large job.
    pub(super) fn waits<Q, R, F>(route: Route, call: fn(Arc<Service>, Q) -> F) -> Self
    where
        Q: RequestMessage,
        R: ReplyMessage,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        Self { has_timeout: false, ..Self::replies(route, call) }
    }

    /// An operation that replies with server-sent events.
    pub(super) fn streams<Q, R, S, F>(route: Route, call: fn(Arc<Service>, Q) -> F) -> Self
    where
        Q: RequestMessage,
        R: ReplyMessage,
        S: Stream<Item = Result<R>> + Send + 'static,
        F: Future<Output = Result<S>> + Send + 'static,
    {
        Self {
            route,
            request: Q::json_schema,
            reply: Reply::Events(SchemaGenerator::subschema_for::<R>),
            has_timeout: false,
            handler: handler(call, events_response),
        }
    }

    /// An operation that replies with raw bytes.
    pub(super) fn downloads<Q, F>(route: Route, call: fn(Arc<Service>, Q) -> F) -> Self
    where
        Q: RequestMessage,
        F: Future<Output = Result<Vec<api::Chunk>>> + Send + 'static,
    {
        Self {
            route,
            request: Q::json_schema,
            reply: Reply::Bytes,
            has_timeout: true,
            handler: handler(call, download_response),
        }
    }
}

fn handler<Q, T, F>(call: fn(Arc<Service>, Q) -> F, respond: fn(T) -> Response) -> Box<Handler>
where
    Q: RequestMessage,
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    Box::new(move |service, message: &[u8]| {
        let request = serde_json::from_slice(message).map_err(unreadable_request);
        Box::pin(async move {
            let reply = call(service, request?).await?;
            Ok(respond(reply))
        })
    })
}

pub(super) fn unreadable_request(cause: serde_json::Error) -> Error {
    Error::invalid(format!("the request cannot be read: {cause}")).with_hint("/openapi.json describes every request")
}

fn events_response<R: ReplyMessage>(items: impl Stream<Item = Result<R>> + Send + 'static) -> Response {
    Sse::new(items.map(event_of)).keep_alive(KeepAlive::default()).into_response()
}

/// An item's `cursor` is also the event's id, which a client that reconnects sends as `Last-Event-ID`.
fn event_of<R: Serialize>(item: Result<R>) -> Result<Event, axum::Error> {
    let json = match item {
        Ok(item) => model::Json::of(&item),
        Err(error) => return Event::default().event("error").json_data(error),
    };
    let mut event = Event::default();
    if let Some(cursor) = leading_cursor(json.raw()) {
        event = event.id(cursor);
    }
    Ok(event.data(json.raw()))
}

/// The value of `cursor`, if that is the first field of a JSON object.
fn leading_cursor(json: &str) -> Option<&str> {
    json.strip_prefix(r#"{"cursor":"#)?.split([',', '}']).next()
}

fn download_response(chunks: Vec<api::Chunk>) -> Response {
    ([(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], join_chunks(chunks)).into_response()
}

pub(super) fn join_chunks(chunks: Vec<api::Chunk>) -> Vec<u8> {
    let pieces: Vec<_> = chunks.into_iter().map(|chunk| chunk.data).collect();
    pieces.concat()
}
