//! Two runs, node by node.

use binex_proto::{self as api, name_of};

use super::similarity::{compare_structures, compare_texts, unified_diff};
use super::{Digest, NodeDigest};
use crate::model::{Json, rounded};

pub(crate) fn diff(a: &Digest, b: &Digest) -> api::Diff {
    let ids = a.nodes.keys().chain(b.nodes.keys().filter(|id| !a.nodes.contains_key(*id)));
    let mut steps: Vec<_> = ids.map(|id| step(id, a, b)).collect();
    steps.sort_by(|x, y| x.task_id.cmp(&y.task_id));
    let changed_nodes = steps.iter().filter(|step| step.status_changed || step.artifacts_changed).count() as u32;
    let latency_delta = |step: &api::DiffStep| Some(step.latency_b? as i64 - step.latency_a? as i64);
    let similarity = steps.iter().map(|step| step.content_similarity).sum::<f64>() / steps.len().max(1) as f64;
    let is_all_alike = steps.iter().all(|step| step.content_similarity == 1.0);
    let known_cost = |run: &Digest| run.nodes.values().map(|node| node.cost).sum::<f64>();
    let summary = api::DiffSummary {
        total_nodes: steps.len() as u32,
        changed_nodes,
        unchanged_nodes: steps.len() as u32 - changed_nodes,
        latency_delta_ms: steps.iter().filter_map(latency_delta).sum(),
        cost_delta: rounded(known_cost(b) - known_cost(a)),
        unpriced_calls: a.nodes.values().chain(b.nodes.values()).map(|node| node.unpriced_calls).sum(),
        content_similarity: if is_all_alike { 1.0 } else { four_decimals(similarity).min(0.9999) },
    };
    api::Diff {
        run_a: a.run_id.clone(),
        run_b: b.run_id.clone(),
        workflow_a: a.workflow.clone(),
        workflow_b: b.workflow.clone(),
        status_a: name_of(a.status),
        status_b: name_of(b.status),
        summary: Some(summary),
        steps,
        ..api::Diff::default()
    }
}

fn four_decimals(ratio: f64) -> f64 {
    (ratio * 1e4).round() / 1e4
}

fn step(id: &str, run_a: &Digest, run_b: &Digest) -> api::DiffStep {
    let (a, b) = (run_a.nodes.get(id), run_b.nodes.get(id));
    let (content_a, content_b) = (a.and_then(NodeDigest::content), b.and_then(NodeDigest::content));
    let text = |content: &Option<Json>| content.as_ref().map(|content| content.text().into_owned());
    let both = |field: fn(&NodeDigest) -> Option<String>| (a.and_then(field), b.and_then(field));
    let ((status_a, status_b), (agent_a, agent_b)) =
        (both(|it| Some(it.status.clone())), both(|it| Some(it.agent.clone())));
    let mut step = api::DiffStep {
        task_id: id.to_owned(),
        status_changed: status_a != status_b,
        agent_changed: agent_a != agent_b,
        artifacts_changed: content_a != content_b,
        latency_a: a.map(|it| it.latency_ms),
        latency_b: b.map(|it| it.latency_ms),
        cost_a: a.and_then(NodeDigest::whole_cost),
        cost_b: b.and_then(NodeDigest::whole_cost),
        content_a: text(&content_a),
        content_b: text(&content_b),
        content_similarity: 1.0,
        status_a,
        status_b,
        agent_a,
        agent_b,
        ..api::DiffStep::default()
    };
    (step.error_a, step.error_b) = both(|it| it.error.clone());
    if let Some((ratio, changes)) =
        content_a.as_ref().zip(content_b.as_ref()).and_then(|(a, b)| compare_structures(a, b))
    {
        let shown = |side: &Option<api::Json>| side.as_ref().map_or("(absent)".into(), |json| json.text.clone());
        let lines: Vec<_> =
            changes.iter().map(|it| format!("{}: {} -> {}", it.path, shown(&it.before), shown(&it.after))).collect();
        (step.content_similarity, step.artifacts_changed) = (four_decimals(ratio), !changes.is_empty());
        step.artifact_diff = step.artifacts_changed.then(|| lines.join("\n"));
        step.field_changes = Some(api::FieldChanges { changes });
    } else if step.artifacts_changed {
        let (a, b) = (step.content_a.as_deref().unwrap_or(""), step.content_b.as_deref().unwrap_or(""));
        let (ratio, words) = compare_texts(a, b);
        step.artifact_diff =
            Some(unified_diff(a, b, &format!("{}/{id}", run_a.run_id), &format!("{}/{id}", run_b.run_id)));
        step.content_similarity = if content_a.is_some() && content_b.is_some() { four_decimals(ratio) } else { 0.0 };
        step.words = words;
    }
    step
}
