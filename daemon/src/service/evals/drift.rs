//! How far a run is from its baseline, and which thresholds that breaks.

use super::suite::Thresholds;
use crate::analysis::{Digest, Likeness, NodeDigest, likeness};
use crate::model::{Spend, rounded};

/// Growth is positive, and only growth is held against a run.
pub(super) struct Drift {
    likeness: Likeness,
    old_spend: Spend,
    new_spend: Spend,
    pub(super) latency_ms: i64,
    /// Each approval at which only one of the two stops, in words.
    other_stops: Vec<String>,
}

impl Drift {
    pub(super) fn between(baseline: &Digest, run: &Digest) -> Self {
        let ((old_spend, old_ms), (new_spend, new_ms)) = (measures(baseline, baseline), measures(run, baseline));
        let (old_stops, new_stops) = (baseline.questions(), run.questions());
        let mut other_stops = Vec::new();
        // A worker that the other side lacks has only been renamed.
        let is_renamed = |id: &str, other: &Digest| id.contains("::") && !other.nodes.contains_key(id);
        for id in new_stops.difference(&old_stops).filter(|id| old_stops.is_empty() || !is_renamed(id, baseline)) {
            other_stops.push(format!("`{id}` asks for an approval, and the baseline does not end there"));
        }
        for id in old_stops.difference(&new_stops).filter(|id| new_stops.is_empty() || !is_renamed(id, run)) {
            other_stops.push(format!("the baseline ends at the approval of `{id}`, and this run does not"));
        }
        Self { likeness: likeness(baseline, run), old_spend, new_spend, latency_ms: new_ms - old_ms, other_stops }
    }

    pub(super) fn similarity(&self) -> f64 {
        self.likeness.ratio
    }

    /// `None` if a call on either side has no price.
    pub(super) fn cost(&self) -> Option<f64> {
        if self.old_spend.unpriced_calls + self.new_spend.unpriced_calls > 0 { None } else { Some(self.known_cost()) }
    }

    fn known_cost(&self) -> f64 {
        rounded(self.new_spend.known - self.old_spend.known)
    }

    pub(super) fn violations(&self, limits: Thresholds) -> Vec<String> {
        let mut violations = self.other_stops.clone();
        if let (Some(least), Some(node)) = (limits.min_similarity, &self.likeness.node)
            && self.similarity() < least
        {
            violations.push(format!("min_similarity: {} < {least}, at `{node}`", self.similarity()));
        }
        if let Some(most) = limits.max_cost_delta {
            // The baseline's unpriced calls can only make the growth smaller than the known one.
            let is_over = self.known_cost() > most;
            if self.new_spend.unpriced_calls > 0 || is_over && self.cost().is_none() {
                violations.push(
                    "max_cost_delta: a call's cost is unknown; add its model to `prices` in config.yaml, and bless again"
                        .to_owned(),
                );
            } else if is_over {
                violations.push(format!("max_cost_delta: {} > {most}", self.known_cost()));
            }
        }
        if let Some(most) = limits.max_latency_delta_ms
            && self.latency_ms > most.into()
        {
            violations.push(format!("max_latency_delta_ms: {} > {most}", self.latency_ms));
        }
        violations
    }
}

/// The cost and the milliseconds of the nodes for which the baseline knows them.
fn measures(run: &Digest, baseline: &Digest) -> (Spend, i64) {
    let (mut spend, mut latency_ms) = (Spend::default(), 0);
    for (id, node) in &run.nodes {
        if !baseline.nodes.get(id).is_some_and(|old| old.reused) {
            spend.known += node.cost;
            spend.unpriced_calls += node.unpriced_calls;
            latency_ms += node.latency_ms as i64;
        }
    }
    (spend, latency_ms)
}

/// The first node of an offline run with a `judge` assertion that is not known to pass.
pub(super) fn first_unjudged<'a>(baseline: &Digest, run: &'a Digest) -> Option<&'a str> {
    let is_known = |new: &NodeDigest, old: &NodeDigest| match baseline.format {
        // The first baselines do not say which rubrics their outputs passed, only that they did.
        0 => new.text() == old.text(),
        _ => new.unjudged.iter().all(|fingerprint| old.judged.contains(fingerprint)),
    };
    for (id, node) in &run.nodes {
        if !node.unjudged.is_empty() && !baseline.nodes.get(id).is_some_and(|old| is_known(node, old)) {
            return Some(id);
        }
    }
    None
}
