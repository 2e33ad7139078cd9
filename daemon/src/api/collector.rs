//! An OTLP/HTTP receiver. It lives in the daemon, for as long as the `binex collect` that asked for it.

use std::io::Read;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use binex_proto::{self as api, Error, ErrorKind, Result};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse};
use prost::Message;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_stream::wrappers::ReceiverStream;

use super::error::{no_such_route, status_of};
use super::headers::header_text;
use crate::api::port::port_of;
use crate::blocking::blocking;
use crate::otel::{Format, RpcStatus};
use crate::service::{Collection, Receipt, Service, TraceInbox};

/// A request's body, unless it is too large or broke off.
type Body = Result<Bytes, BytesRejection>;

/// Starts a receiver. The stream gives its address and then each run that it stores. Dropping the stream stops it.
pub(super) async fn start(
    service: Arc<Service>,
    request: api::CollectRequest,
) -> Result<ReceiverStream<Result<api::Collected>>> {
    let (listener, url) = listen(&request.host, port_of(request.port)?).await.map_err(|cause| {
        Error::unavailable(format!("cannot listen on {}:{}: {cause}", request.host, request.port))
            .with_hint("pass another --port")
    })?;
    let Collection { inbox, events } = service.collector.start(url, request).await?;
    let router = Router::new()
        .route("/v1/traces", post(receive_spans))
        // Langfuse's SDK adds this path to its base URL.
        .route("/api/public/otel/v1/traces", post(receive_spans))
        .route("/v1/logs", post(receive_logs))
        .route("/v1/metrics", post(discard_metrics))
        .route("/health", get(health))
        .fallback(no_such_route)
        .layer(DefaultBodyLimit::max(inbox.max_request_bytes))
        .with_state(inbox.clone());
    let ended = async move { inbox.ended().await };
    tokio::spawn(axum::serve(listener, router).with_graceful_shutdown(ended).into_future());
    Ok(ReceiverStream::new(events))
}

/// Returns the listener and its URL.
async fn listen(host: &str, port: u16) -> std::io::Result<(TcpListener, String)> {
    let listener = TcpListener::bind((host, port)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    Ok((listener, url))
}

async fn health(State(inbox): State<Arc<TraceInbox>>) -> Json<serde_json::Value> {
    let finalized_count = inbox.finalized_count();
    let pending_count = blocking(move || inbox.pending_count()).await;
    Json(json!({"status": "ok", "pending_traces": pending_count, "finalized_traces": finalized_count}))
}

async fn receive_spans(State(inbox): State<Arc<TraceInbox>>, headers: HeaderMap, body: Body) -> Response {
    let format = format_of(&headers, Format::TracesProtobuf);
    let Receipt { accepted, rejected, reason } = match receive(inbox, &headers, body, format).await {
        Ok(receipt) => receipt,
        Err(error) => return refusal(&headers, &error),
    };
    let partial_success =
        reason.map(|error_message| ExportTracePartialSuccess { rejected_spans: rejected as i64, error_message });
    if format != Format::Json {
        return protobuf_reply(ExportTraceServiceResponse { partial_success }.encode_to_vec());
    }
    let mut reply = json!({"accepted": accepted});
    if let Some(partial_success) = partial_success {
        reply["partialSuccess"] = json!(partial_success);
    }
    Json(reply).into_response()
}

async fn receive_logs(State(inbox): State<Arc<TraceInbox>>, headers: HeaderMap, body: Body) -> Response {
    match receive(inbox, &headers, body, format_of(&headers, Format::LogsProtobuf)).await {
        Ok(_) => plain_success(&headers),
        Err(error) => refusal(&headers, &error),
    }
}

/// OTLP's `Status`, in the format of the request.
fn refusal(headers: &HeaderMap, error: &Error) -> Response {
    let message = match &error.hint {
        Some(hint) => format!("{}; {hint}", error.message),
        None => error.message.clone(),
    };
    let body = if is_protobuf(headers) {
        protobuf_reply(RpcStatus::saying(message))
    } else {
        Json(json!({"message": message})).into_response()
    };
    (status_of(error), body).into_response()
}

/// An empty message, in the format of the request.
fn plain_success(headers: &HeaderMap) -> Response {
    if is_protobuf(headers) { protobuf_reply(Vec::new()) } else { Json(json!({})).into_response() }
}

/// SDKs send metrics to the same address as spans, and log an error each time that it is refused.
async fn discard_metrics(headers: HeaderMap, _body: Bytes) -> Response {
    plain_success(&headers)
}

fn protobuf_reply(message: Vec<u8>) -> Response {
    ([("content-type", "application/x-protobuf")], message).into_response()
}

fn is_protobuf(headers: &HeaderMap) -> bool {
    header_text(headers, "content-type").is_some_and(|content_type| content_type.contains("protobuf"))
}

fn format_of(headers: &HeaderMap, if_protobuf: Format) -> Format {
    if is_protobuf(headers) { if_protobuf } else { Format::Json }
}

async fn receive(inbox: Arc<TraceInbox>, headers: &HeaderMap, body: Body, format: Format) -> Result<Receipt> {
    if header_text(headers, "origin").is_some_and(|origin| !origin.is_empty()) {
        return Err(Error::new(ErrorKind::Forbidden, "web pages may not send traces here"));
    }
    let compression = header_text(headers, "content-encoding").unwrap_or("").to_lowercase();
    let max_bytes = inbox.max_request_bytes;
    let body = body.map_err(|cause| {
        if cause.status() == StatusCode::PAYLOAD_TOO_LARGE {
            too_large(max_bytes)
        } else {
            Error::invalid(cause.body_text())
        }
    })?;
    blocking(move || inbox.add(&unpacked(body, &compression, max_bytes)?, format)).await
}

/// A large body takes long, so call this off the async threads.
fn unpacked(body: Bytes, compression: &str, max_bytes: usize) -> Result<Bytes> {
    let decoder: Box<dyn Read> = match compression {
        "" | "identity" => return Ok(body),
        "gzip" => Box::new(MultiGzDecoder::new(&body[..])),
        "deflate" => Box::new(ZlibDecoder::new(&body[..])),
        other => return Err(Error::invalid(format!("cannot unpack `{other}`")).with_hint("use gzip or deflate")),
    };
    let mut bytes = Vec::new();
    let read = decoder.take(max_bytes as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|cause| Error::invalid(format!("the body is not {compression}: {cause}")))?;
    if bytes.len() > max_bytes { Err(too_large(max_bytes)) } else { Ok(bytes.into()) }
}

fn too_large(max_bytes: usize) -> Error {
    Error::invalid(format!("the request is larger than the limit of {} MiB", max_bytes >> 20))
        .with_hint("lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE in the sender, or raise `limits.artifact_mb` in config.yaml")
}
