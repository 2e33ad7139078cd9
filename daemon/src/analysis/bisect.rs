//! The first node at which a bad run parts from a good one.

use std::collections::{HashMap, HashSet};

use binex_proto as api;

use super::{diagnose, graph};
use crate::model::{ByNode, NodeIndex, RunState};

/// Each node of the two runs, level by level, and by id within a level.
pub(crate) fn node_map(diff: &api::Diff, runs: [&RunState; 2], threshold: f64) -> Vec<api::BisectNode> {
    let mut levels = HashMap::new();
    for state in runs {
        let mut level = ByNode::from(vec![0; state.nodes.len()]);
        for node in state.dependency_order() {
            level[node] = state.nodes[node].plan.after.iter().map(|&before| level[before] + 1).max().unwrap_or(0);
            levels.entry(state.nodes[node].plan.id.as_str()).or_insert(level[node]);
        }
    }
    let describe = |step: &api::DiffStep| api::BisectNode {
        node_id: step.task_id.clone(),
        status: match (&step.status_a, &step.status_b) {
            (None, _) => "missing_in_good",
            (_, None) => "missing_in_bad",
            _ if step.status_changed => "status_diff",
            _ if step.content_similarity < threshold => "content_diff",
            _ => "match",
        }
        .into(),
        good_status: step.status_a.clone(),
        bad_status: step.status_b.clone(),
        similarity: step.content_similarity,
        latency_good_ms: step.latency_a,
        latency_bad_ms: step.latency_b,
        content_diff: step.artifact_diff.iter().flat_map(|diff| diff.lines()).map(String::from).collect(),
        semantic_verdict: None,
        field_changes: step.field_changes.clone(),
    };
    let mut nodes: Vec<_> = diff.steps.iter().map(describe).collect();
    nodes.sort_by_key(|node| levels.get(node.node_id.as_str()).copied());
    nodes
}

pub(crate) fn conclude(diff: api::Diff, node_map: Vec<api::BisectNode>, [good, bad]: [&RunState; 2]) -> api::Bisection {
    let mut found = api::Bisection {
        good_run_id: diff.run_a,
        bad_run_id: diff.run_b,
        workflow_name: diff.workflow_a,
        ..Default::default()
    };
    let first = node_map.iter().find(|node| node.status != "match");
    let place = first
        .and_then(|first| [bad, good].into_iter().find_map(|state| Some((state, state.node_named(&first.node_id)?))));
    if let Some((first, (state, node))) = first.zip(place) {
        let name = |&node: &NodeIndex| state.nodes[node].plan.id.clone();
        found.divergence = Some(api::Divergence {
            node_id: first.node_id.clone(),
            divergence_type: if first.status == "content_diff" { "content" } else { "status" }.into(),
            similarity: first.similarity,
            good_status: first.good_status.clone().unwrap_or("missing".into()),
            bad_status: first.bad_status.clone().unwrap_or("missing".into()),
            upstream_context: state.nodes[node].plan.after.iter().map(name).collect(),
            semantic_reason: first.semantic_verdict.as_ref().and_then(|verdict| verdict.summary.clone()),
        });
        found.error_context = diagnose::root_cause(state, node).filter(|_| state.id == bad.id);
        let after: HashSet<_> = graph::descendants(state, &state.dependency_order(), node).iter().map(name).collect();
        let affected = node_map.iter().filter(|node| node.status != "match" && after.contains(&node.node_id));
        found.downstream_impact = affected.map(|node| node.node_id.clone()).collect();
    } else {
        found.message = Some("No divergence found".into());
    }
    api::Bisection { node_map, ..found }
}
