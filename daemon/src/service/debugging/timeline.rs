//! When each node of a run was ready, and when it ran.

use std::collections::HashSet;

use binex_proto as api;

use crate::analysis::graph;
use crate::model::{NodeIndex, NodeState, RunInfo, RunState, Timestamp};
use crate::service::views;

pub(super) fn of(info: &RunInfo, state: &RunState) -> api::Timeline {
    let critical_path: HashSet<_> = graph::critical_path(state).into_iter().collect();
    let mut entries = Vec::new();
    for node in state.dependency_order() {
        entries.push(entry_of(info, state, node, &critical_path));
    }
    entries.sort_by_key(sort_time);
    api::Timeline { run: Some(views::run(info, &state.progress)), entries }
}

fn entry_of(
    info: &RunInfo,
    state: &RunState,
    index: NodeIndex,
    critical_path: &HashSet<NodeIndex>,
) -> api::TimelineEntry {
    let node = &state.nodes[index];
    let summary = views::node_summary(state, index);
    api::TimelineEntry {
        task_id: summary.node_id,
        agent_id: summary.agent_id,
        status: summary.status,
        latency_ms: summary.latency_ms,
        timestamp: node.ended_at().map(Into::into),
        input_artifact_refs: views::input_ids(node),
        output_artifact_refs: views::output_ids(node),
        error: summary.error,
        started_at: node.attempts.first().map(|attempt| attempt.started_at.into()),
        critical: critical_path.contains(&index),
        ready_at: ready_at(info, state, node).map(Into::into),
        attempts: node.attempts.iter().map(views::span).collect(),
    }
}

/// When the last of a node's dependencies ended, or `None` if one has not ended yet.
fn ready_at(info: &RunInfo, state: &RunState, node: &NodeState) -> Option<Timestamp> {
    let mut latest = info.started_at;
    for &dependency in &node.plan.after {
        latest = latest.max(state.nodes[dependency].ended_at()?);
    }
    Some(latest)
}

/// A node is placed by its start, or by its end if it never ran. A node with neither comes last.
fn sort_time(entry: &api::TimelineEntry) -> i64 {
    entry.started_at.or(entry.timestamp).map_or(i64::MAX, |at| at.unix_micros)
}
