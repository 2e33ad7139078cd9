//! One operation of the HTTP API: its route, the schemas of its request and its reply, and how it is called.

use std::sync::Arc;

use axum::Json;
use axum::http::{Method, header};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use binex_proto::{self as api, Error, Result};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, StreamExt};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model;
use crate::service::Service;

/// The limit on a request's body, over HTTP and gRPC alike.
pub(super) const MAX_REQUEST_BYTES: usize = 16 << 20;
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
    pub(super) has_timeout: bool,
    pub(super) call: Box<Call>,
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

pub(super) fn unreadable(cause: serde_json::Error) -> Error {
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
