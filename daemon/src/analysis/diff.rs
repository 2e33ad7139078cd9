//! Compares two runs, node by node.

use binex_proto::{self as api, name_of};

use super::digest::{Digest, NodeDigest, ids_in_either};
use super::json_similarity::{StructureComparison, compare_structures};
use super::ratio::{below_one, four_decimals};
use super::text_similarity::{compare_texts, unified_diff};
use crate::model::rounded;

/// The diff has one step for each node of either run, sorted by id.
pub(crate) fn diff(a: &Digest, b: &Digest) -> api::Diff {
    let mut steps: Vec<_> = ids_in_either(&a.nodes, &b.nodes).map(|id| step(id, a, b)).collect();
    steps.sort_by(|first, second| first.task_id.cmp(&second.task_id));
    api::Diff {
        run_a: a.run_id.clone(),
        run_b: b.run_id.clone(),
        workflow_a: a.workflow.clone(),
        workflow_b: b.workflow.clone(),
        status_a: name_of(a.status),
        status_b: name_of(b.status),
        summary: Some(summary(&steps, a, b)),
        steps,
        ..api::Diff::default()
    }
}

fn summary(steps: &[api::DiffStep], a: &Digest, b: &Digest) -> api::DiffSummary {
    let total_nodes = steps.len() as u32;
    let changed_nodes = steps.iter().filter(|step| step.status_changed || step.artifacts_changed).count() as u32;
    api::DiffSummary {
        total_nodes,
        changed_nodes,
        unchanged_nodes: total_nodes - changed_nodes,
        latency_delta_ms: steps.iter().filter_map(latency_delta_ms).sum(),
        cost_delta: rounded(known_cost(b) - known_cost(a)),
        unpriced_calls: a.nodes.values().chain(b.nodes.values()).map(|node| node.unpriced_calls).sum(),
        content_similarity: mean_similarity(steps),
    }
}

/// Returns `None` for a node that only one of the runs has.
fn latency_delta_ms(step: &api::DiffStep) -> Option<i64> {
    Some(step.latency_b? as i64 - step.latency_a? as i64)
}

fn known_cost(run: &Digest) -> f64 {
    run.nodes.values().map(|node| node.cost).sum()
}

fn mean_similarity(steps: &[api::DiffStep]) -> f64 {
    if steps.iter().all(|step| step.content_similarity == 1.0) {
        return 1.0;
    }
    let sum: f64 = steps.iter().map(|step| step.content_similarity).sum();
    below_one(four_decimals(sum / steps.len() as f64))
}

fn step(id: &str, run_a: &Digest, run_b: &Digest) -> api::DiffStep {
    let a = run_a.nodes.get(id);
    let b = run_b.nodes.get(id);
    let content_a = a.and_then(NodeDigest::content);
    let content_b = b.and_then(NodeDigest::content);
    let status_a = a.map(|node| name_of(node.status));
    let status_b = b.map(|node| name_of(node.status));
    let agent_a = a.map(|node| node.agent.clone());
    let agent_b = b.map(|node| node.agent.clone());
    let mut step = api::DiffStep {
        task_id: id.to_owned(),
        status_changed: status_a != status_b,
        agent_changed: agent_a != agent_b,
        artifacts_changed: content_a != content_b,
        status_a,
        status_b,
        agent_a,
        agent_b,
        latency_a: a.map(|node| node.latency_ms),
        latency_b: b.map(|node| node.latency_ms),
        cost_a: a.and_then(NodeDigest::whole_cost),
        cost_b: b.and_then(NodeDigest::whole_cost),
        error_a: a.and_then(|node| node.error.clone()),
        error_b: b.and_then(|node| node.error.clone()),
        content_a: content_a.as_ref().map(|content| content.text().into_owned()),
        content_b: content_b.as_ref().map(|content| content.text().into_owned()),
        content_similarity: 1.0,
        ..api::DiffStep::default()
    };
    if let Some(content_a) = &content_a
        && let Some(content_b) = &content_b
        && let Some(comparison) = compare_structures(content_a, content_b)
    {
        add_field_changes(&mut step, comparison);
    } else if step.artifacts_changed {
        add_text_changes(&mut step, &format!("{}/{id}", run_a.run_id), &format!("{}/{id}", run_b.run_id));
    }
    step
}

fn add_field_changes(step: &mut api::DiffStep, StructureComparison { ratio, changes }: StructureComparison) {
    step.content_similarity = four_decimals(ratio);
    // Two structures with the same leaves are unchanged, even if their text differs.
    step.artifacts_changed = !changes.is_empty();
    if step.artifacts_changed {
        let lines: Vec<_> = changes.iter().map(line_for_change).collect();
        step.artifact_diff = Some(lines.join("\n"));
    }
    step.field_changes = Some(api::FieldChanges { changes });
}

fn line_for_change(change: &api::FieldChange) -> String {
    let before = change.before.as_ref().map_or("(absent)", |json| &json.text);
    let after = change.after.as_ref().map_or("(absent)", |json| &json.text);
    format!("{}: {before} -> {after}", change.path)
}

fn add_text_changes(step: &mut api::DiffStep, header_a: &str, header_b: &str) {
    let a = step.content_a.as_deref().unwrap_or("");
    let b = step.content_b.as_deref().unwrap_or("");
    let comparison = compare_texts(a, b);
    let both_have_content = step.content_a.is_some() && step.content_b.is_some();
    step.artifact_diff = Some(unified_diff(a, b, header_a, header_b));
    step.content_similarity = if both_have_content { four_decimals(comparison.ratio) } else { 0.0 };
    step.words = comparison.spans;
}
