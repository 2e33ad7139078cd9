//! When each node of a run was ready, and when it ran.

use std::collections::HashSet;

use binex_proto as api;

use crate::analysis::graph;
use crate::model::{NodeIndex, RunInfo, RunState};
use crate::service::views;

pub(super) fn of(info: &RunInfo, state: &RunState) -> api::Timeline {
    let critical: HashSet<_> = graph::critical_path(state).into_iter().collect();
    let entry = |index: NodeIndex| {
        let (node, summary) = (&state.nodes[index], views::node_summary(state, index));
        api::TimelineEntry {
            task_id: summary.node_id,
            agent_id: summary.agent_id,
            status: summary.status,
            latency_ms: summary.latency_ms,
            timestamp: node.ended_at().map(Into::into),
            input_artifact_refs: views::input_ids(node),
            output_artifact_refs: node.outputs().iter().map(|artifact| artifact.id.to_string()).collect(),
            error: summary.error,
            started_at: node.attempts.first().map(|attempt| attempt.started_at.into()),
            critical: critical.contains(&index),
            ready_at: node
                .plan
                .after
                .iter()
                .map(|&before| state.nodes[before].ended_at())
                .try_fold(info.started_at, |last, at| Some(last.max(at?)))
                .map(Into::into),
            attempts: node.attempts.iter().map(views::span).collect(),
        }
    };
    let mut entries: Vec<_> = state.dependency_order().into_iter().map(entry).collect();
    entries.sort_by_key(|entry| entry.started_at.or(entry.timestamp).map_or(i64::MAX, |at| at.unix_micros));
    api::Timeline { run: Some(views::run(info, &state.progress)), entries }
}
