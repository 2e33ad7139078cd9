//! One artifact, found by its id: its content, and what it was made from. This blocks.

use std::collections::HashSet;

use binex_proto::{self as api, Error, Result};

use crate::model::{ArtifactId, Artifacts, BinaryEnvelope, Json, RunState};
use crate::runtime::RunReader;
use crate::service::views::Views;

const CHUNK_BYTES: usize = 1 << 20;
/// Protobuf nests no deeper than 100.
const MAX_LINEAGE_DEPTH: usize = 90;

pub(super) fn find(reader: &RunReader, name: &str) -> Result<api::Artifact> {
    let (id, state) = origin_of(reader, name)?;
    let (producer, artifact) = state.artifacts()[&id];
    Views::of(reader, &reader.store().info(state.id)?, &state).artifact(producer, artifact)
}

pub(super) fn read_in_chunks(reader: &RunReader, name: &str) -> Result<Vec<api::Chunk>> {
    let content = find(reader, name)?.content.unwrap_or_default();
    let content = Json::parse(content.text).map_err(|cause| Error::internal(cause.to_string()))?;
    let bytes = match BinaryEnvelope::of(&content) {
        Some(envelope) => reader.store().blobs().get(&envelope.sha256)?,
        None => content.text().into_owned().into_bytes(),
    };
    Ok(bytes.chunks(CHUNK_BYTES).map(|data| api::Chunk { data: data.to_vec() }).collect())
}

pub(super) fn find_lineage(reader: &RunReader, name: &str) -> Result<api::LineageTree> {
    let (id, state) = origin_of(reader, name)?;
    Ok(lineage_in(&state, id))
}

/// `state` is that of the run which made the artifact.
pub(super) fn lineage_in(state: &RunState, id: ArtifactId) -> api::LineageTree {
    lineage(id, &state.artifacts(), &mut HashSet::new(), 0)
}

/// Parses an artifact's id, and loads the run that made the artifact.
fn origin_of(reader: &RunReader, name: &str) -> Result<(ArtifactId, RunState)> {
    let not_found = || {
        Error::not_found(format!("Artifact '{name}' not found")).with_hint("`binex artifacts list RUN` lists a run's")
    };
    let id = ArtifactId::parse(name.trim()).ok_or_else(not_found)?;
    let run = reader.store().first_run_in(id.run_range()).ok_or_else(not_found)?;
    let state = reader.state(run)?;
    if state.artifacts().contains_key(&id) { Ok((id, state)) } else { Err(not_found()) }
}

/// Each artifact's parents are listed only once. Otherwise the tree would double in size wherever the graph forks and
/// joins again.
fn lineage(
    id: ArtifactId,
    artifacts: &Artifacts,
    expanded: &mut HashSet<ArtifactId>,
    depth: usize,
) -> api::LineageTree {
    let (node, artifact) = artifacts[&id];
    let inputs: Vec<_> = node.inputs_of(id).iter().filter(|id| artifacts.contains_key(id)).collect();
    let mut tree = api::LineageTree {
        artifact_id: id.to_string(),
        r#type: artifact.output.kind.clone(),
        produced_by: node.plan.id.clone(),
        parents: Vec::new(),
        truncated: false,
    };
    if inputs.is_empty() {
        return tree;
    }
    if depth == MAX_LINEAGE_DEPTH || expanded.contains(&id) {
        tree.truncated = true;
        return tree;
    }
    expanded.insert(id);
    for &input in inputs {
        tree.parents.push(lineage(input, artifacts, expanded, depth + 1));
    }
    tree
}
