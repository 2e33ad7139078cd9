//! The workers of a large fan-out get a few lines between them, where other nodes get a line each.

use std::collections::{BTreeMap, HashSet};

use binex_proto::{FanOut, NodeStatus, NodeSummary};

use crate::print::{FAILURES_SHOWN, is_large};

/// How many times a fan-out says how far it is.
const SUMMARIES_PER_FAN_OUT: u32 = 4;

#[derive(Default)]
pub(super) struct Folding {
    /// The counts of the fan-outs that are under way, by `foreach` node.
    tallies: BTreeMap<String, Tally>,
    running_workers: HashSet<String>,
}

/// What to show of a change in a node.
pub(super) struct Shown<'a> {
    pub(super) has_own_line: bool,
    pub(super) summary: Option<Summary<'a>>,
}

/// A line that says how far a fan-out is.
pub(super) struct Summary<'a> {
    pub(super) foreach_node: &'a str,
    pub(super) status: NodeStatus,
    pub(super) text: String,
}

impl Shown<'_> {
    pub(super) const OWN_LINE: Self = Self { has_own_line: true, summary: None };
    const NOTHING: Self = Self { has_own_line: false, summary: None };
}

impl Folding {
    /// Counts a change in a worker of a fan-out.
    pub(super) fn count<'a>(&mut self, worker: &NodeSummary, fan_out: &'a FanOut) -> Shown<'a> {
        if !is_large(fan_out) {
            return Shown::OWN_LINE;
        }
        let tally = self.tallies.entry(fan_out.node.clone()).or_default();
        match worker.status() {
            NodeStatus::Completed => tally.completed += 1,
            NodeStatus::Failed | NodeStatus::TimedOut => tally.failed += 1,
            NodeStatus::Cancelled | NodeStatus::Skipped | NodeStatus::Blocked => tally.not_run += 1,
            NodeStatus::Requested | NodeStatus::Running | NodeStatus::Waiting | NodeStatus::Interrupted => {
                self.running_workers.insert(worker.node_id.clone());
                return Shown::NOTHING;
            }
        }
        self.running_workers.remove(&worker.node_id);
        let has_own_line = worker.error.is_some() && tally.failed <= FAILURES_SHOWN;
        let summary = tally.summary_if_due(fan_out);
        if tally.ended() >= fan_out.items {
            self.tallies.remove(&fan_out.node);
        }
        Shown { has_own_line, summary }
    }

    /// Whether a node is a running worker of a large fan-out, and so gets no lines.
    pub(super) fn hides(&self, node: &str) -> bool {
        self.running_workers.contains(node)
    }
}

/// How the workers of one fan-out have ended so far.
#[derive(Default)]
struct Tally {
    completed: u32,
    failed: u32,
    not_run: u32,
}

impl Tally {
    fn ended(&self) -> u32 {
        self.completed + self.failed + self.not_run
    }

    /// A summary is due at even steps, and when the last worker has ended.
    fn summary_if_due<'a>(&self, fan_out: &'a FanOut) -> Option<Summary<'a>> {
        let step = fan_out.items.div_ceil(SUMMARIES_PER_FAN_OUT);
        let status = if self.ended() >= fan_out.items {
            if self.completed == self.ended() { NodeStatus::Completed } else { NodeStatus::Failed }
        } else if self.ended().is_multiple_of(step) {
            NodeStatus::Running
        } else {
            return None;
        };
        let mut text = format!("{} of {} items completed", self.completed, fan_out.items);
        if self.failed > 0 {
            text += &format!(", {} failed", self.failed);
        }
        if self.not_run > 0 {
            text += &format!(", {} did not run", self.not_run);
        }
        Some(Summary { foreach_node: &fan_out.node, status, text })
    }
}
