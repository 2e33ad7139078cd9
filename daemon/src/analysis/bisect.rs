//! Finds the first node at which a bad run differs from a good one.
//!
//! `node_map` compares each node, and puts the nodes in the order in which they can affect each other. The caller may
//! then have a judge overrule some of these comparisons. `conclude` takes the first node that still differs.

use std::collections::{HashMap, HashSet};

use binex_proto as api;

use super::{diagnose, graph};
use crate::model::{ByNode, NodeIndex, RunState};

/// How a node compares in the two runs. The API has its name in `BisectNode::status`.
#[derive(Clone, Copy)]
pub(crate) enum Comparison {
    Match,
    ContentDiff,
    StatusDiff,
    MissingInGood,
    MissingInBad,
}

impl Comparison {
    fn of(step: &api::DiffStep, min_similarity: f64) -> Self {
        if step.status_a.is_none() {
            Self::MissingInGood
        } else if step.status_b.is_none() {
            Self::MissingInBad
        } else if step.status_changed {
            Self::StatusDiff
        } else if step.content_similarity < min_similarity {
            Self::ContentDiff
        } else {
            Self::Match
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Match => "match",
            Self::ContentDiff => "content_diff",
            Self::StatusDiff => "status_diff",
            Self::MissingInGood => "missing_in_good",
            Self::MissingInBad => "missing_in_bad",
        }
    }
}

/// Each node of the two runs, by depth in the graph and then by id. Content differs if it is less alike than
/// `threshold`.
pub(crate) fn node_map(diff: &api::Diff, runs: [&RunState; 2], threshold: f64) -> Vec<api::BisectNode> {
    let depths = depths_by_id(runs);
    let mut nodes: Vec<_> = diff.steps.iter().map(|step| node_of_step(step, threshold)).collect();
    nodes.sort_by_key(|node| depths.get(node.node_id.as_str()).copied());
    nodes
}

/// The length of the longest chain of dependencies before each node, in the first of the runs that has the node.
fn depths_by_id(runs: [&RunState; 2]) -> HashMap<&str, u32> {
    let mut by_id = HashMap::new();
    for state in runs {
        let mut depths = ByNode::from(vec![0; state.nodes.len()]);
        for node in state.dependency_order() {
            let plan = &state.nodes[node].plan;
            depths[node] = plan.after.iter().map(|&dependency| depths[dependency] + 1).max().unwrap_or(0);
            by_id.entry(plan.id.as_str()).or_insert(depths[node]);
        }
    }
    by_id
}

fn node_of_step(step: &api::DiffStep, threshold: f64) -> api::BisectNode {
    api::BisectNode {
        node_id: step.task_id.clone(),
        status: Comparison::of(step, threshold).name().to_owned(),
        good_status: step.status_a.clone(),
        bad_status: step.status_b.clone(),
        similarity: step.content_similarity,
        latency_good_ms: step.latency_a,
        latency_bad_ms: step.latency_b,
        content_diff: step.artifact_diff.as_deref().unwrap_or("").lines().map(String::from).collect(),
        semantic_verdict: None,
        field_changes: step.field_changes.clone(),
    }
}

pub(crate) fn conclude(diff: api::Diff, node_map: Vec<api::BisectNode>, [good, bad]: [&RunState; 2]) -> api::Bisection {
    let mut bisection = api::Bisection {
        good_run_id: diff.run_a,
        bad_run_id: diff.run_b,
        workflow_name: diff.workflow_a,
        ..api::Bisection::default()
    };
    if let Some(first) = node_map.iter().find(|node| differs(node))
        && let Some((state, node)) = locate(&first.node_id, [bad, good])
    {
        let step = diff.steps.into_iter().find(|step| step.task_id == first.node_id);
        let call = step.and_then(|step| step.calls.into_iter().next());
        bisection.divergence = Some(api::Divergence { call, ..divergence_at(first, state, node) });
        if state.id == bad.id {
            bisection.error_context = diagnose::root_cause(state, node);
        }
        bisection.downstream_impact = differing_descendants(&node_map, state, node);
    } else {
        bisection.message = Some("No divergence found".into());
    }
    bisection.node_map = node_map;
    bisection
}

fn differs(node: &api::BisectNode) -> bool {
    node.status != Comparison::Match.name()
}

/// The first of the runs that has a node of this id, and the node's index in it.
fn locate<'a>(id: &str, runs: [&'a RunState; 2]) -> Option<(&'a RunState, NodeIndex)> {
    for state in runs {
        if let Some(node) = state.node_named(id) {
            return Some((state, node));
        }
    }
    None
}

fn divergence_at(first: &api::BisectNode, state: &RunState, node: NodeIndex) -> api::Divergence {
    let is_in_content = first.status == Comparison::ContentDiff.name();
    let dependencies = &state.nodes[node].plan.after;
    api::Divergence {
        node_id: first.node_id.clone(),
        divergence_type: if is_in_content { "content" } else { "status" }.into(),
        similarity: first.similarity,
        good_status: first.good_status.clone().unwrap_or("missing".into()),
        bad_status: first.bad_status.clone().unwrap_or("missing".into()),
        upstream_context: dependencies.iter().map(|&dependency| state.nodes[dependency].plan.id.clone()).collect(),
        semantic_reason: first.semantic_verdict.as_ref().and_then(|verdict| verdict.summary.clone()),
        call: None,
    }
}

fn differing_descendants(node_map: &[api::BisectNode], state: &RunState, root: NodeIndex) -> Vec<String> {
    let descendants = graph::descendants(state, &state.dependency_order(), root);
    let ids: HashSet<_> = descendants.iter().map(|&node| &state.nodes[node].plan.id).collect();
    let differing = node_map.iter().filter(|node| differs(node) && ids.contains(&node.node_id));
    differing.map(|node| node.node_id.clone()).collect()
}
