//! `binex collect`: spans are held until their trace is complete, and each trace is then stored as a run.
//!
//! A trace is complete once it has its root span, and nothing more has come for the quiet period. The root of a service
//! that was called with a `traceparent` has its parent in the caller, which may never send it, so such a trace is
//! complete when no other parent is missing. One that is older than the timeout is stored as it is, and so is every
//! trace when the collection ends.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use binex_proto::{self as api, Error, Result};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::traces::{Completeness, TraceImports, too_many_spans};
use crate::blocking::blocking;
use crate::otel::{self, Format, Span, Trace};
use crate::runtime::Shutdown;

const TICK: Duration = Duration::from_millis(100);
const BACKLOG: usize = 64;
/// How many spans and log records may wait, unless `limits.nodes` lets one trace have more.
const MAX_PENDING: usize = 200_000;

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
    max_spans_in_trace: usize,
    by_id: Mutex<HashMap<String, PendingTrace>>,
    finalized: AtomicUsize,
    ended: CancellationToken,
}

/// What became of the spans of one request.
#[derive(Default)]
pub(crate) struct Receipt {
    pub(crate) accepted: usize,
    pub(crate) rejected: usize,
    /// Why spans were rejected, if any were.
    pub(crate) reason: Option<String>,
}

struct PendingTrace {
    trace: Trace,
    span_ids: HashSet<String>,
    /// The parents that have not come, apart from those in other processes.
    missing_parents: HashSet<String>,
    has_root: bool,
    is_over_limit: bool,
    first_seen: Instant,
    last_seen: Instant,
}

impl Collector {
    pub(in crate::service) fn new(traces: TraceImports, shutdown: Shutdown) -> Self {
        Self { traces, shutdown }
    }

    /// `url` is where the spans are received.
    pub(crate) async fn start(&self, url: String, request: api::CollectRequest) -> Result<Collection> {
        let traces = self.traces.clone();
        let max_spans_in_trace = blocking(move || traces.max_spans()).await?;
        let pending = Arc::new(PendingTraces { max_spans_in_trace, ..PendingTraces::default() });
        let (sender, events) = mpsc::channel(BACKLOG);
        tokio::spawn(self.clone().store_traces(url, request, pending.clone(), sender));
        Ok(Collection { pending, events })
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
            for due in pending.take_due(quiet_period, timeout) {
                let completeness = due.completeness();
                let stored = self.traces.store_trace(due.trace, completeness, &caller).await;
                pending.finalized.fetch_add(1, Ordering::Relaxed);
                let _ = events.send(stored.map(|run| api::Collected { url: String::new(), run: Some(run) })).await;
            }
        }
        let _ = events.send(Err(Error::stopping())).await;
    }
}

impl PendingTraces {
    /// Takes one request of OTLP. Spans that are accepted are sure to be stored. This blocks.
    pub(crate) fn add(&self, otlp: &[u8], format: Format) -> Result<Receipt> {
        let traces = otel::read_traces(otlp, format, self.max_spans_in_trace).map_err(|problem| match problem {
            otel::Unreadable::Malformed(cause) => Error::invalid(format!("the body is not OTLP: {cause}")),
            otel::Unreadable::TooManySpans => Error::invalid(too_many_spans(self.max_spans_in_trace)),
        })?;
        let now = Instant::now();
        let mut by_id = crate::lock(&self.by_id);
        // The last traces are taken after the end and under this lock, so no span can come in behind them.
        if self.ended.is_cancelled() {
            return Err(Error::unavailable("the collector has stopped"));
        }
        let max_pending = MAX_PENDING.max(self.max_spans_in_trace);
        let waiting: usize = by_id.values().map(|pending| pending.trace.spans.len() + pending.trace.logs.len()).sum();
        if waiting > max_pending {
            return Err(Error::unavailable(format!(
                "over {max_pending} spans and log records are waiting for their traces to end"
            )));
        }
        let mut receipt = Receipt::default();
        for Trace { id, spans, logs } in traces {
            let pending = by_id.entry(id.clone()).or_insert_with(|| PendingTrace::new(id, now));
            pending.last_seen = now;
            pending.trace.logs.extend(logs);
            for span in spans {
                if pending.span_ids.len() < self.max_spans_in_trace || pending.span_ids.contains(&span.id) {
                    pending.add(span);
                    receipt.accepted += 1;
                } else {
                    pending.is_over_limit = true;
                    receipt.rejected += 1;
                }
            }
        }
        if receipt.rejected > 0 {
            receipt.reason = Some(too_many_spans(self.max_spans_in_trace));
        }
        Ok(receipt)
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

    /// Removes the traces that are to be stored now. Log records whose spans never came are dropped.
    fn take_due(&self, quiet_period: Duration, timeout: Duration) -> Vec<PendingTrace> {
        let has_ended = self.ended.is_cancelled();
        let mut by_id = crate::lock(&self.by_id);
        let due = by_id.extract_if(|_, pending| {
            let is_quiet = pending.last_seen.elapsed() >= quiet_period;
            let awaits_spans = pending.completeness() == Completeness::WithoutRoot;
            has_ended || (is_quiet && !awaits_spans) || pending.first_seen.elapsed() >= timeout
        });
        due.map(|(_, pending)| pending).filter(|pending| !pending.trace.spans.is_empty()).collect()
    }
}

impl PendingTrace {
    fn new(id: String, now: Instant) -> Self {
        Self {
            trace: Trace { id, ..Trace::default() },
            span_ids: HashSet::new(),
            missing_parents: HashSet::new(),
            has_root: false,
            is_over_limit: false,
            first_seen: now,
            last_seen: now,
        }
    }

    /// A span that is sent again is kept once.
    fn add(&mut self, span: Span) {
        if !self.span_ids.insert(span.id.clone()) {
            return;
        }
        self.missing_parents.remove(&span.id);
        match &span.parent {
            None => self.has_root = true,
            Some(parent) if span.is_local_root() || self.span_ids.contains(parent) => {}
            Some(parent) => {
                self.missing_parents.insert(parent.clone());
            }
        }
        self.trace.spans.push(span);
    }

    fn completeness(&self) -> Completeness {
        if self.is_over_limit {
            Completeness::OverLimit
        } else if self.has_root || (!self.span_ids.is_empty() && self.missing_parents.is_empty()) {
            Completeness::Whole
        } else {
            Completeness::WithoutRoot
        }
    }
}
