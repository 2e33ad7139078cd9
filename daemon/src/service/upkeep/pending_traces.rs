//! The traces that a collection has not stored yet, and when each is due.
//!
//! A trace is complete once it has its root span, and nothing more has come for the quiet period. The root of a service
//! that was called with a `traceparent` has its parent in the caller, which may never send it, so such a trace is
//! complete when no other parent is missing. A root is sent last, however long its work takes, so the timeout also
//! counts from the latest span. When too much is waiting, the traces that have been silent longest are due at once.
//!
//! A run cannot grow, so spans that come after their trace was stored make another. The outlines of the latest stored
//! traces are kept, so that no span is stored twice and no call is billed twice.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use super::traces::{Completeness, too_many_spans};
use crate::otel::{LogId, LogRecord, Span, Trace};

/// How many spans and log records may wait, unless `limits.nodes` lets one trace have more. As many are remembered.
const MAX_ITEMS: usize = 200_000;
const MAX_BYTES: usize = 1 << 30;

#[derive(Clone, Copy)]
pub(super) struct Waits {
    pub(super) quiet_period: Duration,
    pub(super) timeout: Duration,
}

pub(super) struct PendingTraces {
    waits: Waits,
    max_spans_in_trace: usize,
    by_id: HashMap<String, PendingTrace>,
    size: Size,
    max_size: Size,
    stored: StoredOutlines,
}

/// What became of the spans of one request.
#[derive(Default)]
pub(crate) struct Receipt {
    pub(crate) accepted: usize,
    pub(crate) rejected: usize,
    /// Why spans were rejected, if any were.
    pub(crate) reason: Option<String>,
}

pub(super) struct DueTrace {
    pub(super) trace: Trace,
    pub(super) completeness: Completeness,
}

#[derive(Clone, Copy, Default)]
struct Size {
    /// Spans and log records.
    items: usize,
    bytes: usize,
}

struct PendingTrace {
    trace: Trace,
    /// What was stored of the same trace before.
    earlier: Outline,
    span_ids: HashSet<String>,
    log_ids: HashSet<LogId>,
    /// The parents that have not come, apart from those in other processes.
    missing_parents: HashSet<String>,
    has_root: bool,
    continues_earlier_run: bool,
    is_over_limit: bool,
    size: Size,
    last_seen: Instant,
}

/// A stored trace without its content.
#[derive(Default)]
struct Outline {
    /// The parent of each span.
    parents: HashMap<String, Option<String>>,
    missing_parents: HashSet<String>,
    /// The spans, missing ones too, that have a billed call under them.
    above_calls: HashSet<String>,
}

#[derive(Default)]
struct StoredOutlines {
    by_id: HashMap<String, Outline>,
    /// The id of a trace, and how many spans its outline had, each time that one was kept.
    oldest_first: VecDeque<(String, usize)>,
    span_count: usize,
}

impl PendingTraces {
    pub(super) fn new(waits: Waits, max_spans_in_trace: usize) -> Self {
        Self {
            waits,
            max_spans_in_trace,
            by_id: HashMap::new(),
            size: Size::default(),
            max_size: Size { items: MAX_ITEMS.max(max_spans_in_trace), bytes: MAX_BYTES },
            stored: StoredOutlines::default(),
        }
    }

    pub(super) fn count(&self) -> usize {
        self.by_id.len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.size.items > self.max_size.items || self.size.bytes > self.max_size.bytes
    }

    pub(super) fn add(&mut self, traces: Vec<Trace>, now: Instant) -> Receipt {
        let mut receipt = Receipt::default();
        for Trace { id, mut spans, mut logs } in traces {
            receipt.accepted += spans.len();
            let earlier = self.by_id.get(&id).map(|pending| &pending.earlier).or(self.stored.by_id.get(&id));
            if let Some(Outline { parents, .. }) = earlier {
                spans.retain(|span| !parents.contains_key(&span.id));
                let late_count = logs.extract_if(.., |record| parents.contains_key(&record.span)).count();
                if late_count > 0 {
                    tracing::warn!("{late_count} log records came after their trace was stored; raise --quiet-period");
                }
            }
            if !spans.is_empty() || !logs.is_empty() {
                receipt.rejected += self.add_to_trace(Trace { id, spans, logs }, now);
            }
        }
        if receipt.rejected > 0 {
            receipt.accepted -= receipt.rejected;
            receipt.reason = Some(too_many_spans(self.max_spans_in_trace));
        }
        receipt
    }

    /// Returns how many spans are rejected. What is sent again is kept once.
    fn add_to_trace(&mut self, Trace { id, spans, logs }: Trace, now: Instant) -> usize {
        let pending = self.by_id.entry(id).or_insert_with_key(|id| {
            PendingTrace::new(id.clone(), self.stored.by_id.remove(id).unwrap_or_default(), now)
        });
        let before = pending.size;
        let mut rejected_count = 0;
        for record in logs {
            pending.add_log(record);
        }
        for span in spans {
            if pending.span_ids.len() < self.max_spans_in_trace || pending.span_ids.contains(&span.id) {
                pending.add_span(span);
            } else {
                pending.is_over_limit = true;
                rejected_count += 1;
            }
        }
        if pending.size.items > before.items {
            pending.last_seen = now;
        }
        self.size.items += pending.size.items - before.items;
        self.size.bytes += pending.size.bytes - before.bytes;
        rejected_count
    }

    /// Removes the traces that are to be stored now.
    pub(super) fn take_due(&mut self, now: Instant) -> Vec<DueTrace> {
        let waits = self.waits;
        let due = Vec::from_iter(self.by_id.extract_if(|_, pending| pending.is_due(waits, now)));
        let mut taken: Vec<_> = due.into_iter().filter_map(|(_, pending)| self.close(pending)).collect();
        if self.is_full() {
            let mut ages: Vec<_> = self.by_id.iter().map(|(id, pending)| (pending.last_seen, id.clone())).collect();
            ages.sort();
            for (_, id) in ages {
                if self.is_full()
                    && let Some(pending) = self.by_id.remove(&id)
                {
                    taken.extend(self.close(pending));
                }
            }
        }
        taken
    }

    pub(super) fn take_all(&mut self) -> Vec<DueTrace> {
        std::mem::take(&mut self.by_id).into_values().filter_map(|pending| self.close(pending)).collect()
    }

    /// Log records whose spans never came are dropped.
    fn close(&mut self, pending: PendingTrace) -> Option<DueTrace> {
        self.size.items -= pending.size.items;
        self.size.bytes -= pending.size.bytes;
        let completeness = pending.completeness();
        let PendingTrace { trace, earlier: mut outline, missing_parents, .. } = pending;
        outline.add(&trace.spans, missing_parents);
        self.stored.keep(trace.id.clone(), outline, self.max_size.items);
        if trace.spans.is_empty() { None } else { Some(DueTrace { trace, completeness }) }
    }
}

impl PendingTrace {
    fn new(id: String, earlier: Outline, now: Instant) -> Self {
        Self {
            trace: Trace { id, ..Trace::default() },
            earlier,
            span_ids: HashSet::new(),
            log_ids: HashSet::new(),
            missing_parents: HashSet::new(),
            has_root: false,
            continues_earlier_run: false,
            is_over_limit: false,
            size: Size::default(),
            last_seen: now,
        }
    }

    fn add_log(&mut self, record: LogRecord) {
        if self.log_ids.insert(record.id) {
            self.size.add_item(record.bytes);
            self.trace.logs.push(record);
        }
    }

    fn add_span(&mut self, mut span: Span) {
        if !self.span_ids.insert(span.id.clone()) {
            return;
        }
        self.missing_parents.remove(&span.id);
        self.continues_earlier_run |= self.earlier.missing_parents.contains(&span.id);
        span.has_calls_in_earlier_run = self.earlier.above_calls.contains(&span.id);
        match &span.parent {
            None => self.has_root = true,
            Some(parent) if span.is_local_root() || self.span_ids.contains(parent) => {}
            Some(parent) if self.earlier.parents.contains_key(parent) => self.continues_earlier_run = true,
            Some(parent) => {
                self.missing_parents.insert(parent.clone());
            }
        }
        self.size.add_item(span.bytes);
        self.trace.spans.push(span);
    }

    fn awaits_root(&self) -> bool {
        !self.has_root && (self.span_ids.is_empty() || !self.missing_parents.is_empty())
    }

    fn is_due(&self, waits: Waits, now: Instant) -> bool {
        let silence = now.duration_since(self.last_seen);
        silence >= waits.timeout || (silence >= waits.quiet_period && (self.is_over_limit || !self.awaits_root()))
    }

    fn completeness(&self) -> Completeness {
        if self.is_over_limit {
            Completeness::OverLimit
        } else if self.continues_earlier_run {
            Completeness::Late
        } else if self.awaits_root() {
            Completeness::WithoutRoot
        } else {
            Completeness::Whole
        }
    }
}

impl Size {
    fn add_item(&mut self, bytes: usize) {
        self.items += 1;
        self.bytes += bytes;
    }
}

impl Outline {
    fn add(&mut self, spans: &[Span], missing_parents: HashSet<String>) {
        self.missing_parents.extend(missing_parents);
        self.parents.extend(spans.iter().map(|span| (span.id.clone(), span.parent.clone())));
        for span in spans.iter().filter(|span| span.has_calls_in_earlier_run || span.reports_usage()) {
            let mut above = span.parent.as_ref();
            while let Some(id) = above
                && self.above_calls.insert(id.clone())
            {
                above = self.parents.get(id).and_then(Option::as_ref);
            }
        }
    }
}

impl StoredOutlines {
    fn keep(&mut self, id: String, outline: Outline, max_spans: usize) {
        let span_count = outline.parents.len();
        if span_count == 0 {
            return;
        }
        self.span_count += span_count;
        self.oldest_first.push_back((id.clone(), span_count));
        self.by_id.insert(id, outline);
        while self.span_count > max_spans
            && let Some((id, span_count)) = self.oldest_first.pop_front()
        {
            self.span_count -= span_count;
            // An outline that has grown since has a later place in the queue too.
            if self.by_id.get(&id).is_some_and(|outline| outline.parents.len() == span_count) {
                self.by_id.remove(&id);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::otel::{Format, read_traces};

    /// A collection with the default waits, whose clock the test sets in seconds.
    struct Bench {
        pending: PendingTraces,
        start: Instant,
    }

    impl Bench {
        fn new() -> Self {
            let waits = Waits { quiet_period: Duration::from_secs(10), timeout: Duration::from_secs(300) };
            Self { pending: PendingTraces::new(waits, 1000), start: Instant::now() }
        }

        fn send(&mut self, second: u64, spans: &[Value]) {
            let document = json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]});
            let traces = read_traces(document.to_string().as_bytes(), Format::Json, 1000).unwrap();
            let receipt = self.pending.add(traces, self.start + Duration::from_secs(second));
            assert_eq!(receipt.accepted, spans.len());
        }

        /// How many spans each due trace has, and how complete it is.
        fn due(&mut self, second: u64) -> Vec<(usize, Completeness)> {
            let due = self.pending.take_due(self.start + Duration::from_secs(second));
            due.iter().map(|due| (due.trace.spans.len(), due.completeness)).collect()
        }
    }

    /// The parent 0 is none.
    fn span(trace: u8, number: u8, parent: u8) -> Value {
        let (id, parent) = (format!("{number:016x}"), format!("{parent:016x}"));
        json!({"traceId": format!("{trace:032x}"), "spanId": id, "parentSpanId": parent})
    }

    #[test]
    fn a_trace_that_goes_on_for_longer_than_the_timeout_is_one_run() {
        let mut bench = Bench::new();
        for (number, second) in [(2, 0), (3, 200), (4, 400)] {
            bench.send(second, &[span(1, number, 1)]);
            assert_eq!(bench.due(second + 199), []);
        }
        bench.send(600, &[span(1, 1, 0)]);
        assert_eq!(bench.due(610), [(4, Completeness::Whole)]);
    }

    #[test]
    fn spans_that_are_sent_again_after_their_trace_was_stored_make_no_run() {
        let mut bench = Bench::new();
        bench.send(0, &[span(1, 2, 1), span(1, 1, 0)]);
        assert_eq!(bench.due(10), [(2, Completeness::Whole)]);
        bench.send(20, &[span(1, 2, 1)]);
        assert_eq!(bench.due(1000), []);
    }

    #[test]
    fn a_late_span_does_not_wait_for_a_parent_that_is_stored() {
        let mut bench = Bench::new();
        bench.send(0, &[span(1, 1, 0)]);
        assert_eq!(bench.due(10), [(1, Completeness::Whole)]);
        bench.send(20, &[span(1, 1, 0), span(1, 2, 1)]);
        assert_eq!(bench.due(30), [(1, Completeness::Late)]);
    }

    #[test]
    fn each_request_to_a_service_under_one_traceparent_is_whole() {
        let mut bench = Bench::new();
        for (number, second) in [(2, 0), (3, 20)] {
            let mut served = span(1, number, 1);
            served["flags"] = json!(0x301);
            bench.send(second, &[served]);
            assert_eq!(bench.due(second + 10), [(1, Completeness::Whole)]);
        }
    }

    #[test]
    fn when_too_much_waits_the_trace_that_was_silent_longest_makes_room() {
        for max_size in [Size { items: 2, bytes: MAX_BYTES }, Size { items: MAX_ITEMS, bytes: 250 }] {
            let mut bench = Bench::new();
            bench.pending.max_size = max_size;
            bench.send(0, &[span(1, 2, 1), span(1, 3, 1)]);
            bench.send(1, &[span(2, 2, 1)]);
            assert!(bench.pending.is_full());
            assert_eq!(bench.due(2), [(2, Completeness::WithoutRoot)]);
            assert!(!bench.pending.is_full());
        }
    }

    #[test]
    fn only_the_latest_stored_traces_are_remembered() {
        let mut bench = Bench::new();
        bench.pending.max_size.items = 2;
        for trace in 1..=5 {
            bench.send(0, &[span(trace, 1, 0)]);
            assert_eq!(bench.due(10).len(), 1);
        }
        assert_eq!(bench.pending.stored.by_id.len(), 2);
    }
}
