//! `binex collect`: spans wait in `pending_traces.rs` until their trace is complete, and each trace is then stored as a
//! run. What is still waiting when the collection ends, or the daemon stops, is stored as it is.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use binex_proto::{self as api, Error, Result};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::pending_traces::{DueTrace, PendingTraces, Receipt, Waits};
use super::traces::{TraceImports, too_many_spans};
use crate::blocking::blocking;
use crate::otel::{self, Format};
use crate::runtime::Shutdown;

const TICK: Duration = Duration::from_millis(100);
const BACKLOG: usize = 1024;

#[derive(Clone)]
pub(crate) struct Collector {
    traces: TraceImports,
    shutdown: Shutdown,
}

/// One `binex collect`. It lasts until `events` is dropped, or the daemon stops.
pub(crate) struct Collection {
    pub(crate) inbox: Arc<TraceInbox>,
    /// First the collection's address, and then each run that it stores.
    pub(crate) events: mpsc::Receiver<Result<api::Collected>>,
}

/// Where received spans are put.
pub(crate) struct TraceInbox {
    pub(crate) max_request_bytes: usize,
    max_spans_in_trace: usize,
    pending: Mutex<PendingTraces>,
    finalized: AtomicUsize,
    ended: CancellationToken,
}

impl Collector {
    pub(in crate::service) fn new(traces: TraceImports, shutdown: Shutdown) -> Self {
        Self { traces, shutdown }
    }

    /// `url` is where the spans are received.
    pub(crate) async fn start(&self, url: String, request: api::CollectRequest) -> Result<Collection> {
        let waits = Waits {
            quiet_period: wait_of("--quiet-period", request.quiet_period)?,
            timeout: wait_of("--timeout", request.timeout)?,
        };
        let traces = self.traces.clone();
        let limits = blocking(move || traces.limits()).await?;
        let inbox = Arc::new(TraceInbox {
            max_request_bytes: limits.artifact_bytes,
            max_spans_in_trace: limits.nodes,
            pending: Mutex::new(PendingTraces::new(waits, limits.nodes)),
            finalized: AtomicUsize::new(0),
            ended: CancellationToken::new(),
        });
        let (sender, events) = mpsc::channel(BACKLOG);
        let _ = sender.try_send(Ok(api::Collected { url, run: None }));
        // A daemon that stops waits for this task, so no span that was accepted is lost.
        self.shutdown.spawn(self.clone().store_traces(request.caller.unwrap_or_default(), inbox.clone(), sender));
        Ok(Collection { inbox, events })
    }

    /// Nothing waits for the client to read an event, since one that is suspended would keep traces from being stored.
    async fn store_traces(
        self,
        caller: api::Caller,
        inbox: Arc<TraceInbox>,
        events: mpsc::Sender<Result<api::Collected>>,
    ) {
        while !inbox.ended.is_cancelled() {
            tokio::select! {
                () = tokio::time::sleep(TICK) => {}
                () = events.closed() => inbox.ended.cancel(),
                () = self.shutdown.begun() => inbox.ended.cancel(),
            }
            let source = inbox.clone();
            for DueTrace { trace, completeness } in blocking(move || source.take_due()).await {
                let stored = self.traces.store_trace(trace, completeness, &caller).await;
                if let Err(error) = &stored {
                    tracing::warn!("a collected trace was not stored: {error}");
                }
                inbox.finalized.fetch_add(1, Ordering::Relaxed);
                let _ = events.try_send(stored.map(|run| api::Collected { url: String::new(), run: Some(run) }));
            }
        }
        let _ = events.try_send(Err(Error::stopping()));
    }
}

fn wait_of(flag: &str, seconds: f64) -> Result<Duration> {
    if seconds.is_nan() || seconds < 0.0 {
        return Err(Error::invalid(format!("{flag} cannot be {seconds}")).with_hint("give 0 or more seconds"));
    }
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

impl TraceInbox {
    /// Takes one request of OTLP. Spans that are accepted are sure to be stored. This blocks.
    pub(crate) fn add(&self, otlp: &[u8], format: Format) -> Result<Receipt> {
        let traces = otel::read_traces(otlp, format, self.max_spans_in_trace).map_err(|problem| match problem {
            otel::Unreadable::Malformed(cause) => Error::invalid(format!("the body is not OTLP: {cause}")),
            otel::Unreadable::TooManySpans => Error::invalid(too_many_spans(self.max_spans_in_trace)),
        })?;
        let mut pending = crate::lock(&self.pending);
        // The last traces are taken after the end and under this lock, so no span can come in behind them.
        if self.ended.is_cancelled() {
            return Err(Error::unavailable("the collector has stopped"));
        }
        if pending.is_full() {
            return Err(Error::unavailable("too many spans are waiting to be stored").with_hint("send these again"));
        }
        Ok(pending.add(traces, Instant::now()))
    }

    /// This blocks.
    pub(crate) fn pending_count(&self) -> usize {
        crate::lock(&self.pending).count()
    }

    /// How many traces have been handed to the store.
    pub(crate) fn finalized_count(&self) -> usize {
        self.finalized.load(Ordering::Relaxed)
    }

    /// Completes when the collection takes no more spans.
    pub(crate) async fn ended(&self) {
        self.ended.cancelled().await;
    }

    /// This blocks.
    fn take_due(&self) -> Vec<DueTrace> {
        let mut pending = crate::lock(&self.pending);
        if self.ended.is_cancelled() { pending.take_all() } else { pending.take_due(Instant::now()) }
    }
}
