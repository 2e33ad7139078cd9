//! Counts since the daemon started, in Prometheus's form.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use binex_proto::name_of;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::model::{Change, Event, Note, RunState};
use crate::store::Store;

type ByStatus<M> = Family<[(&'static str, String); 1], M>;

pub(crate) struct Metrics {
    store: Arc<Store>,
    runs: ByStatus<Counter>,
    nodes: ByStatus<Counter>,
    dollars: Counter<f64, AtomicU64>,
    node_seconds: Histogram,
    commit_seconds: Histogram,
}

impl Metrics {
    pub(super) fn new(store: Arc<Store>) -> Self {
        let seconds_from = |smallest| Histogram::new(exponential_buckets(smallest, 4.0, 10));
        Self {
            store,
            runs: ByStatus::default(),
            nodes: ByStatus::default(),
            dollars: Counter::default(),
            node_seconds: seconds_from(0.001),
            commit_seconds: seconds_from(0.0001),
        }
    }

    /// Counts one commit. `state` is the run's after these events.
    pub(super) fn count(&self, events: &[Event], state: &RunState, commit_time: Duration) {
        self.commit_seconds.observe(commit_time.as_secs_f64());
        for Event(_, change) in events {
            if let Change::StatusChanged { status, .. } = change
                && status.is_final()
            {
                self.runs.get_or_create(&[("status", name_of(status))]).inc();
            } else if let Change::NodeEnded { node, ending } = change {
                self.nodes.get_or_create(&[("status", name_of(ending.status()))]).inc();
                if let Some(attempt) = state.nodes[*node].attempts.last() {
                    self.node_seconds.observe(attempt.latency().as_secs_f64());
                }
            } else if let Change::Noted { note: Note::Cost(cost), .. } = change {
                self.dollars.inc_by(cost.amount.unwrap_or(0.0));
            }
        }
    }

    pub(crate) fn text(&self) -> String {
        let live = ByStatus::<Gauge>::default();
        for (status, count) in self.store.unfinished_counts() {
            live.get_or_create(&[("status", name_of(status))]).set(count as i64);
        }
        let mut registry = Registry::with_prefix("binex");
        registry.register("live_runs", "Runs that have not ended", live);
        registry.register("runs", "Runs that have ended", self.runs.clone());
        registry.register("nodes", "Nodes that have ended", self.nodes.clone());
        registry.register("cost_dollars", "The known cost of all calls", self.dollars.clone());
        registry.register("node_seconds", "The time of each node's last attempt", self.node_seconds.clone());
        registry.register("commit_seconds", "The time that a step took to reach the disk", self.commit_seconds.clone());
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}
