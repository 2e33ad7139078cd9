//! What `binex debug` shows: each node's prompt, attempts and output. This blocks.

use binex_proto::{self as api, Result};

use crate::model::{BinaryEnvelope, ByNode, Ending, Json, NodeIndex, RunInfo, RunState, excerpt};
use crate::runtime::RunReader;
use crate::service::lookup::find_node;
use crate::service::views::{self, Views, fan_out_of};

const PREVIEW_CHARS: usize = 500;

pub(super) fn of(
    reader: &RunReader,
    info: &RunInfo,
    state: &RunState,
    request: api::DebugRequest,
) -> Result<api::DebugReport> {
    let api::DebugRequest { node, errors, .. } = request;
    let views = Views::of(reader, info, state);
    let resumed_by = reader.store().successor(info.id)?.map(|run| run.to_string());
    let run = api::Run { resumed_by, ..views::run(info, &state.progress) };
    let mut chosen =
        node.map_or_else(|| Ok(state.dependency_order()), |id| find_node(state, &id).map(|node| vec![node]))?;
    chosen.retain(|&node| !errors || matches!(state.nodes[node].ending(), Some(Ending::Failed { .. })));
    let blockers = blockers(state);
    let nodes = chosen.into_iter().map(|node| Ok(debug_node(views.record(node)?, node, &blockers[node], state)));
    let ended = state.progress.ended_at.unwrap_or_else(crate::model::Timestamp::now);
    Ok(api::DebugReport {
        duration_ms: ended.since(info.started_at).as_millis() as u64,
        nodes: nodes.collect::<Result<_>>()?,
        run: Some(run),
    })
}

/// For each blocked node, the failed nodes that it would have needed.
fn blockers(state: &RunState) -> ByNode<Vec<NodeIndex>> {
    const MAX_NAMED: usize = 20;
    let mut found = ByNode::from(vec![Vec::new(); state.nodes.len()]);
    for node in state
        .dependency_order()
        .into_iter()
        .filter(|&node| matches!(state.nodes[node].ending(), Some(Ending::Blocked(_))))
    {
        let causes = |&before: &NodeIndex| {
            if state.nodes[before].failure().is_some() { vec![before] } else { found[before].clone() }
        };
        let all: std::collections::BTreeSet<_> = state.nodes[node].plan.after.iter().flat_map(causes).collect();
        found[node] = all.into_iter().take(MAX_NAMED).collect();
    }
    found
}

fn debug_node(record: api::Record, index: NodeIndex, blockers: &[NodeIndex], state: &RunState) -> api::DebugNode {
    let preview = |artifact: api::Artifact| {
        let content = artifact.content.and_then(|content| Json::parse(content.text).ok()).unwrap_or_else(Json::null);
        let (envelope, text) = (BinaryEnvelope::of(&content), content.text());
        let cut = excerpt(&text, PREVIEW_CHARS);
        api::ArtifactPreview {
            id: artifact.id,
            r#type: artifact.r#type,
            content: if cut == text { cut } else { format!("{}...", cut.trim_end_matches('…')) },
            binary: envelope.as_ref().map(|_| true),
            size: envelope.as_ref().map(|envelope| envelope.size),
            mime: envelope.map(|envelope| envelope.mime),
        }
    };
    api::DebugNode {
        node_id: record.task_id,
        agent_id: record.agent_id,
        status: record.status,
        latency_ms: record.latency_ms,
        prompt: record.prompt,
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
        cached_from: record.cached_from,
        child_run_id: record.child_run_id,
        fan_out: fan_out_of(state, index),
    }
}
