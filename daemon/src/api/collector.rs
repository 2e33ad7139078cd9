//! An OTLP/HTTP receiver. It lives in the daemon, for as long as the `binex collect` that asked for it.

use std::io::Read;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use binex_proto::{self as api, Error, ErrorKind, Result};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_stream::wrappers::ReceiverStream;

use super::error::{HttpError, no_such_route};
use super::headers::header_text;
use super::operation::MAX_REQUEST_BYTES;
use crate::api::port::port_of;
use crate::blocking::blocking;
use crate::otel::{Span, read_spans};
use crate::service::{Collection, PendingTraces, Service};

const MAX_UNPACKED_BYTES: u64 = 4 * MAX_REQUEST_BYTES as u64;

/// Starts a receiver. The stream gives its address and then each run that it stores. Dropping the stream stops it.
pub(super) async fn start(
    service: Arc<Service>,
    request: api::CollectRequest,
) -> Result<ReceiverStream<Result<api::Collected>>> {
    let (listener, url) = listen(&request.host, port_of(request.port)?).await.map_err(|cause| {
        Error::unavailable(format!("cannot listen on {}:{}: {cause}", request.host, request.port))
            .with_hint("pass another --port")
    })?;
    let Collection { pending, events } = service.collector.start(url, request);
    let router = Router::new()
        .route("/v1/traces", post(receive))
        .route("/health", get(health))
        .fallback(no_such_route)
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(pending.clone());
    let ended = async move { pending.ended().await };
    tokio::spawn(axum::serve(listener, router).with_graceful_shutdown(ended).into_future());
    Ok(ReceiverStream::new(events))
}

/// Returns the listener and its URL.
async fn listen(host: &str, port: u16) -> std::io::Result<(TcpListener, String)> {
    let listener = TcpListener::bind((host, port)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    Ok((listener, url))
}

async fn health(State(pending): State<Arc<PendingTraces>>) -> Json<serde_json::Value> {
    Json(json!({"status": "ok", "pending_traces": pending.count(), "finalized_traces": pending.finalized_count()}))
}

async fn receive(
    State(pending): State<Arc<PendingTraces>>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, HttpError> {
    let header = |name| header_text(&headers, name).unwrap_or("");
    if !header("origin").is_empty() {
        return Err(Error::new(ErrorKind::Forbidden, "web pages may not send traces here").into());
    }
    let encoding = Encoding {
        is_gzipped: header("content-encoding") == "gzip",
        is_json: !header("content-type").contains("protobuf"),
    };
    let spans = blocking(move || spans_in(&body, encoding)).await;
    let spans = spans.map_err(|cause| Error::invalid(format!("the body is not OTLP: {cause}")))?;
    let accepted = spans.len();
    pending.add(spans)?;
    if encoding.is_json {
        return Ok(Json(json!({"accepted": accepted})).into_response());
    }
    // An empty protobuf message is OTLP's plain success.
    Ok([("content-type", "application/x-protobuf")].into_response())
}

#[derive(Clone, Copy)]
struct Encoding {
    is_gzipped: bool,
    /// A body that is not JSON is protobuf.
    is_json: bool,
}

/// Unpacks and parses a body. A large one takes long, so call this off the async threads.
fn spans_in(body: &[u8], encoding: Encoding) -> Result<Vec<Span>, String> {
    let mut unpacked = Vec::new();
    if encoding.is_gzipped {
        let mut gzip = flate2::read::GzDecoder::new(body).take(MAX_UNPACKED_BYTES);
        gzip.read_to_end(&mut unpacked).map_err(|cause| cause.to_string())?;
    }
    let bytes = if unpacked.is_empty() { body } else { &unpacked };
    read_spans(bytes, encoding.is_json)
}
