//! An OTLP/HTTP receiver. It lives in the daemon, for as long as the `binex collect` that asked for it.

use std::collections::HashMap;
use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use binex_proto::{self as api, Error, ErrorKind, Result};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::http::{HttpError, MAX_REQUEST_BYTES, no_such_route};
use crate::otel::{Span, read_spans};
use crate::service::Service;

const TICK: Duration = Duration::from_millis(100);
const MAX_PENDING_SPANS: usize = 200_000;

#[derive(Default)]
struct Collector {
    pending: Mutex<HashMap<String, Pending>>,
    finalized: AtomicUsize,
}

struct Pending {
    spans: Vec<Span>,
    has_root: bool,
    first_seen: Instant,
    last_seen: Instant,
}

/// Tells of its address, and then of each run that it stores, until nobody listens.
pub(super) async fn start(
    service: Arc<Service>,
    request: api::CollectRequest,
) -> Result<mpsc::Receiver<Result<api::Collected>>> {
    let cannot_listen = |cause| {
        Error::unavailable(format!("cannot listen on {}:{}: {cause}", request.host, request.port))
            .with_hint("pass another --port")
    };
    let listener =
        tokio::net::TcpListener::bind((request.host.as_str(), request.port as u16)).await.map_err(cannot_listen)?;
    let url = format!("http://{}", listener.local_addr().map_err(cannot_listen)?);
    let collector = Arc::new(Collector::default());
    let router = Router::new().route("/v1/traces", post(receive)).route("/health", get(health)).fallback(no_such_route);
    let router = router.layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES)).with_state(collector.clone());
    let closed = tokio_util::sync::CancellationToken::new();
    tokio::spawn(axum::serve(listener, router).with_graceful_shutdown(closed.clone().cancelled_owned()).into_future());

    let (events, receiver) = mpsc::channel(64);
    let seconds = |value: f64| Duration::try_from_secs_f64(value).unwrap_or_default();
    let (quiet, timeout, caller) =
        (seconds(request.quiet_period), seconds(request.timeout), request.caller.unwrap_or_default());
    tokio::spawn(async move {
        let _ = events.send(Ok(api::Collected { url, run: None })).await;
        while !closed.is_cancelled() {
            tokio::select! {
                () = tokio::time::sleep(TICK) => {}
                () = events.closed() => closed.cancel(),
                () = service.stopping() => closed.cancel(),
            }
            // At the end, all that was accepted is stored, whole or not.
            let is_due = |trace: &Pending| {
                closed.is_cancelled()
                    || trace.has_root && trace.last_seen.elapsed() >= quiet
                    || trace.first_seen.elapsed() >= timeout
            };
            let due: Vec<_> = crate::lock(&collector.pending).extract_if(|_, trace| is_due(trace)).collect();
            for (_, trace) in due {
                let stored = service.store_trace(trace.spans, !trace.has_root, &caller).await;
                collector.finalized.fetch_add(1, Ordering::Relaxed);
                let _ = events.send(stored.map(|run| api::Collected { url: String::new(), run: Some(run) })).await;
            }
        }
        events.send(Err(crate::runtime::stopping())).await
    });
    Ok(receiver)
}

async fn health(State(collector): State<Arc<Collector>>) -> Json<serde_json::Value> {
    let (pending, finalized) = (crate::lock(&collector.pending).len(), collector.finalized.load(Ordering::Relaxed));
    Json(json!({"status": "ok", "pending_traces": pending, "finalized_traces": finalized}))
}

async fn receive(
    State(collector): State<Arc<Collector>>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, HttpError> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("");
    if !header("origin").is_empty() {
        return Err(Error::new(ErrorKind::Forbidden, "web pages may not send traces here").into());
    }
    let malformed = |cause: String| Error::invalid(format!("the body is not OTLP: {cause}"));
    let mut unpacked = Vec::new();
    if header("content-encoding") == "gzip" {
        let mut gzip = flate2::read::GzDecoder::new(&body[..]).take(4 * MAX_REQUEST_BYTES as u64);
        gzip.read_to_end(&mut unpacked).map_err(|cause| malformed(cause.to_string()))?;
    }
    let is_json = !header("content-type").contains("protobuf");
    let spans = read_spans(if unpacked.is_empty() { &body } else { &unpacked }, is_json).map_err(malformed)?;
    let (accepted, now, mut pending) = (spans.len(), Instant::now(), crate::lock(&collector.pending));
    if pending.values().map(|trace| trace.spans.len()).sum::<usize>() > MAX_PENDING_SPANS {
        return Err(
            Error::unavailable(format!("over {MAX_PENDING_SPANS} spans are waiting for their traces to end")).into()
        );
    }
    for span in spans {
        let trace = pending.entry(span.trace.clone()).or_insert_with(|| Pending {
            spans: Vec::new(),
            has_root: false,
            first_seen: now,
            last_seen: now,
        });
        (trace.has_root, trace.last_seen) = (trace.has_root || span.parent.is_none(), now);
        trace.spans.push(span);
    }
    // An empty protobuf message is OTLP's plain success.
    Ok(if is_json {
        Json(json!({"accepted": accepted})).into_response()
    } else {
        [("content-type", "application/x-protobuf")].into_response()
    })
}
