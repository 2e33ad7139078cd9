//! The workers of a large fan-out get a few lines between them, where other nodes get a line each.

use std::collections::{BTreeMap, HashSet};

use binex_proto::{FanOut, NodeStatus, NodeSummary};

use crate::print::{FAILURES_SHOWN, is_large};

/// How many times a fan-out says how far it is.
const REPORTS: u32 = 4;

#[derive(Default)]
pub(super) struct Folding {
    /// By `foreach` node, for the fan-outs that are under way.
    tallies: BTreeMap<String, Tally>,
    running: HashSet<String>,
}

#[derive(Default)]
struct Tally {
    completed: u32,
    failed: u32,
    others: u32,
}

/// What to show of a change in a node.
pub(super) struct Shown {
    pub(super) has_own_line: bool,
    /// A line for its `foreach` node.
    pub(super) summary: Option<(NodeStatus, String)>,
}

impl Folding {
    pub(super) fn count(&mut self, node: &NodeSummary, fan_out: &FanOut) -> Shown {
        if !is_large(fan_out) {
            return Shown { has_own_line: true, summary: None };
        }
        let tally = self.tallies.entry(fan_out.node.clone()).or_default();
        match node.status() {
            NodeStatus::Completed => tally.completed += 1,
            NodeStatus::Failed | NodeStatus::TimedOut => tally.failed += 1,
            NodeStatus::Cancelled | NodeStatus::Skipped | NodeStatus::Blocked => tally.others += 1,
            NodeStatus::Requested | NodeStatus::Running | NodeStatus::Waiting | NodeStatus::Interrupted => {
                self.running.insert(node.node_id.clone());
                return Shown { has_own_line: false, summary: None };
            }
        }
        self.running.remove(&node.node_id);
        let has_own_line = node.error.is_some() && tally.failed <= FAILURES_SHOWN;
        let (ended, items) = (tally.completed + tally.failed + tally.others, fan_out.items);
        let mut text = format!("{} of {items} items completed", tally.completed);
        for (count, what) in [(tally.failed, "failed"), (tally.others, "did not run")] {
            if count > 0 {
                text += &format!(", {count} {what}");
            }
        }
        let summary = if ended >= items {
            let status = if tally.completed == ended { NodeStatus::Completed } else { NodeStatus::Failed };
            self.tallies.remove(&fan_out.node);
            Some((status, text))
        } else if ended % items.div_ceil(REPORTS) == 0 {
            Some((NodeStatus::Running, text))
        } else {
            None
        };
        Shown { has_own_line, summary }
    }

    /// Whether a node in flight is one of those that get no lines.
    pub(super) fn hides(&self, node: &str) -> bool {
        self.running.contains(node)
    }
}
