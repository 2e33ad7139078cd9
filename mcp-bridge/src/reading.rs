//! The tools that change nothing.

use std::time::Duration;

use binex_proto::{ArtifactRef, Error, Result};
use serde_json::json;

use crate::arguments::{DebugNode, DiagnoseRun, DiffRuns, GetArtifact, GetRunStatus, ListRuns, ListWorkflows};
use crate::bridge::send;
use crate::call::{Call, Reply};
use crate::report_name::RunsQuery;
use crate::reports;

const DEFAULT_RUNS_LISTED: u32 = 10;
/// Far fewer runs than this fit in a result.
const MAX_RUNS_LISTED: u32 = 10_000;

pub(crate) async fn list_workflows(call: &Call, ListWorkflows { base_dir }: ListWorkflows) -> Result<Reply> {
    Ok(reports::workflows(&call.bridge, &base_dir.unwrap_or_default()).await?.into_reply())
}

pub(crate) async fn list_runs(call: &Call, arguments: ListRuns) -> Result<Reply> {
    let ListRuns { limit, grep, since, until, source, status, workflow } = arguments;
    let limit = limit.map_or(DEFAULT_RUNS_LISTED, |limit| limit.get().min(MAX_RUNS_LISTED));
    let [grep, since, until, source, status, workflow] =
        [grep, since, until, source, status, workflow].map(Option::unwrap_or_default);
    Ok(reports::runs(&call.bridge, RunsQuery { limit, grep, since, until, source, status, workflow })
        .await?
        .into_reply())
}

pub(crate) async fn get_run_status(call: &Call, arguments: GetRunStatus) -> Result<Reply> {
    let GetRunStatus { mut run_id, wait_seconds } = arguments;
    let longest_wait =
        Duration::try_from_secs_f64(wait_seconds).map_err(|_| Error::invalid("wait_seconds must be 0 or more"))?;
    if !longest_wait.is_zero() {
        // `latest` must not come to mean another run during the wait.
        run_id = send!(call.bridge, get_run(call.bridge.run_ref(&run_id)))?.run_id;
        let wait = tokio::time::timeout(longest_wait, call.wait_for_run(&run_id));
        // Running out of time is no error: the report then shows the run as it stands.
        if let Some(Ok(waited)) = call.before_deadline(wait).await {
            waited?;
        }
    }
    Ok(reports::run(&call.bridge, &run_id).await?.into_reply())
}

pub(crate) async fn debug_node(call: &Call, DebugNode { run_id, node_id, call: number }: DebugNode) -> Result<Reply> {
    // Models often pass 0 for a number that they do not need.
    let report = match number.filter(|&number| number > 0) {
        Some(number) => reports::call(&call.bridge, &run_id, &node_id, number).await?,
        None => reports::node(&call.bridge, &run_id, &node_id).await?,
    };
    Ok(report.into_reply())
}

pub(crate) async fn diagnose_run(call: &Call, DiagnoseRun { run_id }: DiagnoseRun) -> Result<Reply> {
    Ok(reports::diagnosis(&call.bridge, &run_id).await?.into_reply())
}

pub(crate) async fn diff_runs(call: &Call, DiffRuns { run_id_a, run_id_b }: DiffRuns) -> Result<Reply> {
    Ok(reports::diff(&call.bridge, &run_id_a, &run_id_b).await?.into_reply())
}

pub(crate) async fn get_artifact(call: &Call, arguments: GetArtifact) -> Result<Reply> {
    let GetArtifact { artifact_id: id, offset, limit } = arguments;
    let is_part_of_report = id.contains('#');
    let artifact = if is_part_of_report {
        reports::part(&call.bridge, &id).await?
    } else {
        send!(call.bridge, get_artifact(ArtifactRef { id }))?
    };
    let whole = reports::content_of(&artifact).map(|content| content.readable()).unwrap_or_default();
    let mut piece = &whole[byte_position(&whole, offset)..];
    let mut next_offset = None;
    if let Some(limit) = limit {
        let end = byte_position(piece, limit);
        if end < piece.len() {
            piece = &piece[..end];
            next_offset = Some(offset + limit);
        }
    }
    Ok(Reply::Done(json!({
        "id": artifact.id,
        "run_id": artifact.run_id,
        "type": artifact.r#type,
        "content": piece,
        "lineage": artifact.lineage,
        "total_chars": whole.chars().count(),
        "next_offset": next_offset,
    })))
}

/// The byte at which a text's first `chars` characters end. For a shorter text that is its length.
fn byte_position(text: &str, chars: usize) -> usize {
    text.char_indices().nth(chars).map_or(text.len(), |(position, _)| position)
}
