//! `binex collect`: spans are held until their trace is complete, and each trace is then stored as a run.
//!
//! A trace is complete once it has its root span, and no more spans have come for the quiet period. One that is older
//! than the timeout is stored as it is, and so is every trace when the collection ends.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use binex_proto::{self as api, Error, Result};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::traces::{Completeness, TraceImports};
use crate::otel::Span;
use crate::runtime::Shutdown;

const TICK: Duration = Duration::from_millis(100);
const BACKLOG: usize = 64;
const MAX_PENDING_SPANS: usize = 200_000;

#[derive(Clone)]
pub(crate) struct Collector {
    traces: TraceImports,
    shutdown: Shutdown,
}

/// One `binex collect`. It lasts until `events` is dropped, or the daemon stops.
pub(crate) struct Collection {
    /// Where received spans are to be put.
    pub(crate) pending: Arc<PendingTraces>,
    /// First the collection's address, and then each run that it stores.
    pub(crate) events: mpsc::Receiver<Result<api::Collected>>,
}

/// The traces that a collection has not stored yet.
#[derive(Default)]
pub(crate) struct PendingTraces {
    by_id: Mutex<HashMap<String, PendingTrace>>,
    finalized: AtomicUsize,
    ended: CancellationToken,
}

struct PendingTrace {
    spans: Vec<Span>,
    has_root: bool,
    first_seen: Instant,
    last_seen: Instant,
}

impl Collector {
    pub(in crate::service) fn new(traces: TraceImports, shutdown: Shutdown) -> Self {
        Self { traces, shutdown }
    }

    /// `url` is where the spans are received.
    pub(crate) fn start(&self, url: String, request: api::CollectRequest) -> Collection {
        let pending = Arc::new(PendingTraces::default());
        let (sender, events) = mpsc::channel(BACKLOG);
        tokio::spawn(self.clone().store_traces(url, request, pending.clone(), sender));
        Collection { pending, events }
    }

    async fn store_traces(
        self,
        url: String,
        request: api::CollectRequest,
        pending: Arc<PendingTraces>,
        events: mpsc::Sender<Result<api::Collected>>,
    ) {
        let quiet_period = Duration::try_from_secs_f64(request.quiet_period).unwrap_or_default();
        let timeout = Duration::try_from_secs_f64(request.timeout).unwrap_or_default();
        let caller = request.caller.unwrap_or_default();
        let _ = events.send(Ok(api::Collected { url, run: None })).await;
        while !pending.ended.is_cancelled() {
            tokio::select! {
                () = tokio::time::sleep(TICK) => {}
                () = events.closed() => pending.ended.cancel(),
                () = self.shutdown.begun() => pending.ended.cancel(),
            }
            for trace in pending.take_due(quiet_period, timeout) {
                let completeness = if trace.has_root { Completeness::Whole } else { Completeness::Partial };
                let stored = self.traces.store_trace(trace.spans, completeness, &caller).await;
                pending.finalized.fetch_add(1, Ordering::Relaxed);
                let _ = events.send(stored.map(|run| api::Collected { url: String::new(), run: Some(run) })).await;
            }
        }
        let _ = events.send(Err(Error::stopping())).await;
    }
}

impl PendingTraces {
    /// Spans that are accepted are sure to be stored.
    pub(crate) fn add(&self, spans: Vec<Span>) -> Result<()> {
        let now = Instant::now();
        let mut by_id = crate::lock(&self.by_id);
        // The last traces are taken after the end and under this lock, so no span can come in behind them.
        if self.ended.is_cancelled() {
            return Err(Error::unavailable("the collector has stopped"));
        }
        let pending_spans: usize = by_id.values().map(|trace| trace.spans.len()).sum();
        if pending_spans > MAX_PENDING_SPANS {
            return Err(Error::unavailable(format!(
                "over {MAX_PENDING_SPANS} spans are waiting for their traces to end"
            )));
        }
        for span in spans {
            let trace = by_id.entry(span.trace.clone()).or_insert_with(|| PendingTrace {
                spans: Vec::new(),
                has_root: false,
                first_seen: now,
                last_seen: now,
            });
            if span.parent.is_none() {
                trace.has_root = true;
            }
            trace.last_seen = now;
            trace.spans.push(span);
        }
        Ok(())
    }

    pub(crate) fn count(&self) -> usize {
        crate::lock(&self.by_id).len()
    }

    /// How many traces have been handed to the store.
    pub(crate) fn finalized_count(&self) -> usize {
        self.finalized.load(Ordering::Relaxed)
    }

    /// Completes when the collection takes no more spans.
    pub(crate) async fn ended(&self) {
        self.ended.cancelled().await;
    }

    /// Removes the traces that are to be stored now.
    fn take_due(&self, quiet_period: Duration, timeout: Duration) -> Vec<PendingTrace> {
        let has_ended = self.ended.is_cancelled();
        let mut by_id = crate::lock(&self.by_id);
        let due = by_id.extract_if(|_, trace| {
            has_ended || trace.is_complete(quiet_period) || trace.first_seen.elapsed() >= timeout
        });
        due.map(|(_, trace)| trace).collect()
    }
}

impl PendingTrace {
    fn is_complete(&self, quiet_period: Duration) -> bool {
        self.has_root && self.last_seen.elapsed() >= quiet_period
    }
}
