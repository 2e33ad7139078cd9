//! What `binex debug` shows: each node's prompt, attempts and output. This blocks.

use std::collections::BTreeSet;

use binex_proto::{self as api, Result};

use crate::model::{BinaryEnvelope, ByNode, Ending, Json, NodeIndex, RunInfo, RunState, Timestamp, excerpt};
use crate::runtime::RunReader;
use crate::service::lookup::find_caller;
use crate::service::views::{self, Calls, Views, fan_out_of};

const PREVIEW_CHARS: usize = 500;
const MAX_BLOCKERS: usize = 20;

pub(super) fn of(
    reader: &RunReader,
    info: &RunInfo,
    state: &RunState,
    request: api::DebugRequest,
) -> Result<api::DebugReport> {
    let views = Views::of(reader, info, state);
    let run = views::run_with_successor(reader.store(), info, &state.progress)?;
    let (mut chosen, calls) = if request.node.is_some() || request.call.is_some() {
        (vec![find_caller(state, request.node.as_deref())?], Calls::of_one_node(request.call))
    } else if info.is_of_a_command() {
        (state.dependency_order(), Calls::WithQuestions)
    } else {
        (state.dependency_order(), Calls::WithReplies)
    };
    if request.errors {
        chosen.retain(|&node| matches!(state.nodes[node].ending(), Some(Ending::Failed { .. })));
    }
    let blockers = blockers(state);
    let ended_at = state.progress.ended_at.unwrap_or_else(Timestamp::now);
    let mut nodes = Vec::new();
    for node in chosen {
        nodes.push(debug_node(views.record(node, calls)?, node, &blockers[node], state));
    }
    Ok(api::DebugReport { duration_ms: ended_at.since(info.started_at).as_millis() as u64, nodes, run: Some(run) })
}

/// For each blocked node, the failed nodes that it would have needed.
fn blockers(state: &RunState) -> ByNode<Vec<NodeIndex>> {
    let mut blockers = ByNode::from(vec![Vec::new(); state.nodes.len()]);
    for node in state.dependency_order() {
        if !matches!(state.nodes[node].ending(), Some(Ending::Blocked(_))) {
            continue;
        }
        let mut failed = BTreeSet::new();
        for &dependency in &state.nodes[node].plan.after {
            if state.nodes[dependency].failure().is_some() {
                failed.insert(dependency);
            } else {
                failed.extend(&blockers[dependency]);
            }
        }
        blockers[node] = failed.into_iter().take(MAX_BLOCKERS).collect();
    }
    blockers
}

fn debug_node(record: api::Record, index: NodeIndex, blockers: &[NodeIndex], state: &RunState) -> api::DebugNode {
    api::DebugNode {
        node_id: record.task_id,
        agent_id: record.agent_id,
        status: record.status,
        latency_ms: record.latency_ms,
        prompt: record.prompt,
        thinking: record.thinking,
        model: record.model,
        error: record.error,
        blocked_by: blockers.iter().map(|&node| state.nodes[node].plan.id.clone()).collect(),
        input_artifacts: record.input_artifact_refs,
        output_artifacts: record.outputs.into_iter().map(preview).collect(),
        reason: record.reason,
        cost: record.cost,
        unpriced_calls: record.costs.iter().filter(|cost| cost.cost.is_none()).count() as u32,
        attempts: record.attempts,
        reused_from: record.reused_from,
        tool_calls: record.tool_calls,
        calls: record.calls,
        cached_from: record.cached_from,
        child_run_id: record.child_run_id,
        fan_out: fan_out_of(state, index),
    }
}

fn preview(artifact: api::Artifact) -> api::ArtifactPreview {
    let content = artifact.content.and_then(|content| Json::parse(content.text).ok()).unwrap_or_else(Json::null);
    let text = content.text();
    let start = excerpt(&text, PREVIEW_CHARS);
    let mut preview = api::ArtifactPreview {
        id: artifact.id,
        r#type: artifact.r#type,
        content: if start == text { start } else { format!("{}...", start.trim_end_matches('…')) },
        ..api::ArtifactPreview::default()
    };
    if let Some(envelope) = BinaryEnvelope::of(&content) {
        preview.binary = Some(true);
        preview.size = Some(envelope.size);
        preview.mime = Some(envelope.mime);
    }
    preview
}
