//! The tools that change nothing.

use std::time::Duration;

use binex_proto::{ArtifactRef, Error, Result};
use serde_json::json;

use crate::call::{Call, Reply, send};
use crate::catalog::{DebugNode, DiagnoseRun, DiffRuns, GetArtifact, GetRunStatus, ListRuns, ListWorkflows};
use crate::reports;

pub(crate) async fn list_workflows(call: &Call, ListWorkflows { base_dir }: ListWorkflows) -> Result<Reply> {
    Ok(reports::workflows(&call.bridge, &base_dir.unwrap_or_default()).await?.reply())
}

pub(crate) async fn list_runs(call: &Call, ListRuns { limit }: ListRuns) -> Result<Reply> {
    // Far fewer than this fit in a result.
    Ok(reports::runs(&call.bridge, limit.map_or(10, |limit| limit.get().min(10_000))).await?.reply())
}

pub(crate) async fn get_run_status(
    call: &Call,
    GetRunStatus { mut run_id, wait_seconds }: GetRunStatus,
) -> Result<Reply> {
    let patience =
        Duration::try_from_secs_f64(wait_seconds).map_err(|_| Error::invalid("wait_seconds must be 0 or more"))?;
    if !patience.is_zero() {
        // `latest` must not come to mean another run during the wait.
        run_id = send!(call.bridge, get_run(call.bridge.run_ref(&run_id)))?.run_id;
        if let Some(Ok(waited)) = call.in_time(tokio::time::timeout(patience, call.wait_for(&run_id))).await {
            waited?;
        }
    }
    Ok(reports::run(&call.bridge, &run_id).await?.reply())
}

pub(crate) async fn debug_node(call: &Call, DebugNode { run_id, node_id }: DebugNode) -> Result<Reply> {
    Ok(reports::node(&call.bridge, &run_id, &node_id).await?.reply())
}

pub(crate) async fn diagnose_run(call: &Call, DiagnoseRun { run_id }: DiagnoseRun) -> Result<Reply> {
    Ok(reports::diagnosis(&call.bridge, &run_id).await?.reply())
}

pub(crate) async fn diff_runs(call: &Call, DiffRuns { run_id_a, run_id_b }: DiffRuns) -> Result<Reply> {
    Ok(reports::diff(&call.bridge, &run_id_a, &run_id_b).await?.reply())
}

pub(crate) async fn get_artifact(
    call: &Call,
    GetArtifact { artifact_id: id, offset, limit }: GetArtifact,
) -> Result<Reply> {
    let artifact = match id.contains('#') {
        true => reports::part(&call.bridge, &id).await?,
        false => send!(call.bridge, get_artifact(ArtifactRef { id }))?,
    };
    let content = artifact.content.as_ref().filter(|content| content.text != "null");
    let whole = content.map(|content| content.readable()).unwrap_or_default();
    let bytes_of = |text: &str, chars: usize| text.char_indices().nth(chars).map_or(text.len(), |(at, _)| at);
    let rest = &whole[bytes_of(&whole, offset)..];
    let piece = limit.map_or(rest, |limit| &rest[..bytes_of(rest, limit)]);
    Ok(Reply::Done(json!({
        "id": artifact.id, "run_id": artifact.run_id, "type": artifact.r#type, "content": piece,
        "lineage": artifact.lineage, "total_chars": whole.chars().count(),
        "next_offset": limit.filter(|_| piece.len() < rest.len()).map(|limit| offset + limit),
    })))
}
