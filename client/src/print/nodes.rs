//! How every command shows a node's status, cost, calls and artifacts. Nothing here prints.

use binex_proto::figures::{cost, dollars};
use binex_proto::{Cost, FanOut, Json, NodeStatus, NodeSummary, Try};
use console::Style;
use serde_json::Value;

/// The type of a `foreach` node's artifacts, each of which is the input of one worker.
pub(crate) const FOREACH_ITEM: &str = "foreach_item";
/// A fan-out with more workers than this is large, and is shown as a summary.
pub(crate) const WORKERS_SHOWN: usize = 20;
/// How many of a large fan-out's failed workers are still shown one by one.
pub(crate) const FAILURES_SHOWN: u32 = 10;

pub(crate) fn is_large(fan_out: &FanOut) -> bool {
    fan_out.items as usize > WORKERS_SHOWN
}

pub(crate) fn node_mark(status: NodeStatus) -> &'static str {
    match status {
        NodeStatus::Completed => "✓",
        NodeStatus::Failed | NodeStatus::TimedOut => "✗",
        NodeStatus::Waiting | NodeStatus::Interrupted => "?",
        NodeStatus::Running => "▸",
        NodeStatus::Requested | NodeStatus::Cancelled | NodeStatus::Skipped | NodeStatus::Blocked => "-",
    }
}

pub(crate) fn node_style(status: NodeStatus) -> Style {
    match status {
        NodeStatus::Completed => Style::new().green(),
        NodeStatus::Failed | NodeStatus::TimedOut => Style::new().red(),
        NodeStatus::Waiting | NodeStatus::Interrupted => Style::new().yellow(),
        NodeStatus::Running => Style::new().cyan(),
        NodeStatus::Requested | NodeStatus::Cancelled | NodeStatus::Skipped | NodeStatus::Blocked => Style::new().dim(),
    }
}

/// Why a node did not complete: its error, or else the reason for which it was skipped or blocked.
pub(crate) fn error_or_reason(node: &NodeSummary) -> Option<&str> {
    node.error.as_deref().or(node.reason.as_deref())
}

/// Returns `None` for a node that made no billed call.
pub(crate) fn node_cost(node: &NodeSummary) -> Option<String> {
    if node.cost.is_none() && node.unpriced_calls == 0 {
        return None;
    }
    Some(cost(node.cost.unwrap_or(0.0), node.unpriced_calls))
}

pub(crate) fn call_cost(call: &Cost) -> String {
    match call.cost {
        Some(amount) => dollars(amount),
        None => "unknown".to_owned(),
    }
}

/// A model's call of a tool, and on a second line its result. The name and the result are cut to `max_width`.
pub(crate) fn tool_call(call: &Json, max_width: usize) -> String {
    let call: Value = serde_json::from_str(&call.text).unwrap_or_default();
    let name = console::truncate_str(call["name"].as_str().unwrap_or(""), max_width, "…");
    let result = console::truncate_str(call["result"].as_str().unwrap_or(""), max_width, "…");
    format!("{name} {}\n→ {result}", call["arguments"])
}

/// How it went when a gateway tried one agent.
pub(crate) fn try_outcome(tried: &Try) -> &str {
    tried.error.as_deref().unwrap_or("served it")
}

/// What a node's artifact of this type is called.
pub(crate) fn artifact_label(artifact_type: &str) -> &'static str {
    if artifact_type == FOREACH_ITEM { "item" } else { "output" }
}
