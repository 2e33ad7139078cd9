//! How far a run is from its baseline, and which thresholds that breaks.

use super::suite::Thresholds;
use crate::analysis::{Digest, Likeness, NodeDigest, likeness};
use crate::model::{Spend, rounded};

/// A delta is positive if the run took more than its baseline. Only a positive delta can break a threshold.
pub(super) struct Drift {
    likeness: Likeness,
    baseline_spend: Spend,
    run_spend: Spend,
    pub(super) latency_delta_ms: i64,
    /// A message for each approval at which only the run, or only the baseline, stops.
    approval_differences: Vec<String>,
}

impl Drift {
    pub(super) fn between(baseline: &Digest, run: &Digest) -> Self {
        let baseline_totals = Totals::of(baseline, baseline);
        let run_totals = Totals::of(run, baseline);
        let mut approval_differences = Vec::new();
        for id in approvals_only_in(run, baseline) {
            approval_differences.push(format!("`{id}` asks for an approval, and the baseline does not end there"));
        }
        for id in approvals_only_in(baseline, run) {
            approval_differences.push(format!("the baseline ends at the approval of `{id}`, and this run does not"));
        }
        Self {
            likeness: likeness(baseline, run),
            baseline_spend: baseline_totals.spend,
            run_spend: run_totals.spend,
            latency_delta_ms: run_totals.latency_ms - baseline_totals.latency_ms,
            approval_differences,
        }
    }

    pub(super) fn similarity(&self) -> f64 {
        self.likeness.ratio
    }

    /// `None` if a call on either side has no price.
    pub(super) fn cost_delta(&self) -> Option<f64> {
        let has_unpriced_calls = self.baseline_spend.unpriced_calls > 0 || self.run_spend.unpriced_calls > 0;
        if has_unpriced_calls { None } else { Some(self.known_cost_delta()) }
    }

    fn known_cost_delta(&self) -> f64 {
        rounded(self.run_spend.known - self.baseline_spend.known)
    }

    /// A message for each difference that fails the run.
    pub(super) fn violations(&self, thresholds: Thresholds) -> Vec<String> {
        let mut violations = self.approval_differences.clone();
        if let Some(least) = thresholds.min_similarity
            && let Some(node) = &self.likeness.node
            && self.similarity() < least
        {
            violations.push(format!("min_similarity: {} < {least}, at `{node}`", self.similarity()));
        }
        if let Some(most) = thresholds.max_cost_delta
            && let Some(violation) = self.cost_violation(most)
        {
            violations.push(violation);
        }
        if let Some(most) = thresholds.max_latency_delta_ms
            && self.latency_delta_ms > most.into()
        {
            violations.push(format!("max_latency_delta_ms: {} > {most}", self.latency_delta_ms));
        }
        violations
    }

    fn cost_violation(&self, most: f64) -> Option<String> {
        let is_over = self.known_cost_delta() > most;
        // The baseline's unpriced calls can only make the real delta smaller, so they matter only if it seems over.
        let is_undecidable = self.run_spend.unpriced_calls > 0 || (is_over && self.baseline_spend.unpriced_calls > 0);
        if is_undecidable {
            let message =
                "max_cost_delta: a call's cost is unknown; add its model to `prices` in config.yaml, and bless again";
            Some(message.to_owned())
        } else if is_over {
            Some(format!("max_cost_delta: {} > {most}", self.known_cost_delta()))
        } else {
            None
        }
    }
}

/// The nodes at whose approval `run` stops, and `other` does not.
fn approvals_only_in<'a>(run: &'a Digest, other: &Digest) -> Vec<&'a str> {
    let other_approvals = other.questions();
    let mut ids = Vec::new();
    for id in run.questions() {
        // If the other run stops too, and has no worker of this id, the worker's item has only been renamed.
        let is_renamed_worker = !other_approvals.is_empty() && id.contains("::") && !other.nodes.contains_key(id);
        if !other_approvals.contains(id) && !is_renamed_worker {
            ids.push(id);
        }
    }
    ids
}

#[derive(Default)]
struct Totals {
    spend: Spend,
    latency_ms: i64,
}

impl Totals {
    /// Adds up the nodes of `run`, without those that the baseline reused and so has no figures for.
    fn of(run: &Digest, baseline: &Digest) -> Self {
        let mut totals = Self::default();
        for (id, node) in &run.nodes {
            if baseline.nodes.get(id).is_some_and(|in_baseline| in_baseline.reused) {
                continue;
            }
            totals.spend.known += node.cost;
            totals.spend.unpriced_calls += node.unpriced_calls;
            totals.latency_ms += node.latency_ms as i64;
        }
        totals
    }
}

/// The first node of an offline run with a `judge` assertion that is not known to pass.
pub(super) fn first_unjudged<'a>(baseline: &Digest, run: &'a Digest) -> Option<&'a str> {
    for (id, node) in &run.nodes {
        if !node.unjudged.is_empty() && !was_judged_in(baseline, id, node) {
            return Some(id);
        }
    }
    None
}

/// Whether the baseline shows that a node's output passes the `judge` assertions that were not checked.
fn was_judged_in(baseline: &Digest, id: &str, node: &NodeDigest) -> bool {
    let Some(in_baseline) = baseline.nodes.get(id) else { return false };
    // A baseline of format 0 does not say which rubrics its outputs passed, only that they did.
    if baseline.format == 0 {
        return node.text() == in_baseline.text();
    }
    node.unjudged.iter().all(|fingerprint| in_baseline.judged.contains(fingerprint))
}
