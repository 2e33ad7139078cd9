//! Counts since the daemon started, in Prometheus's form.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use binex_proto::name_of;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::Runtime;
use crate::model::{Change, Event, Note, RunState};

type ByStatus<M> = Family<[(&'static str, String); 1], M>;

pub(crate) struct Metrics {
    runs: ByStatus<Counter>,
    nodes: ByStatus<Counter>,
    dollars: Counter<f64, AtomicU64>,
    node_seconds: Histogram,
    commit_seconds: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        let (runs, nodes, dollars) = Default::default();
        let seconds = |from| Histogram::new(exponential_buckets(from, 4.0, 10));
        Self { runs, nodes, dollars, node_seconds: seconds(0.001), commit_seconds: seconds(0.0001) }
    }
}

impl Metrics {
    pub(super) fn count(&self, events: &[Event], state: &RunState, commit_time: Duration) {
        self.commit_seconds.observe(commit_time.as_secs_f64());
        for Event(_, change) in events {
            match change {
                Change::StatusChanged { status, .. } if status.is_final() => {
                    self.runs.get_or_create(&[("status", name_of(status))]).inc();
                }
                Change::NodeEnded { node, ending } => {
                    self.nodes.get_or_create(&[("status", name_of(ending.status()))]).inc();
                    if let Some(attempt) = state.nodes[*node].attempts.last() {
                        self.node_seconds.observe(attempt.latency().as_secs_f64());
                    }
                }
                Change::Noted { note: Note::Cost(cost), .. } => _ = self.dollars.inc_by(cost.amount.unwrap_or(0.0)),
                _ => {}
            }
        }
    }
}

impl Runtime {
    pub(crate) fn metrics_text(&self) -> String {
        let (Metrics { runs, nodes, dollars, node_seconds, commit_seconds }, live) =
            (&self.metrics, ByStatus::<Gauge>::default());
        for run in self.live_runs() {
            live.get_or_create(&[("status", name_of(run.committed().progress.status))]).inc();
        }
        let mut registry = Registry::with_prefix("binex");
        registry.register("live_runs", "Runs that have not ended", live);
        registry.register("runs", "Runs that have ended", runs.clone());
        registry.register("nodes", "Nodes that have ended", nodes.clone());
        registry.register("cost_dollars", "The known cost of all calls", dollars.clone());
        registry.register("node_seconds", "The time of each node's last attempt", node_seconds.clone());
        registry.register("commit_seconds", "The time that a step took to reach the disk", commit_seconds.clone());
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}
