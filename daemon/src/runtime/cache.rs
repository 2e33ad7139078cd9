//! A project's cache of node outputs, by all that the agent is asked.

use std::sync::Arc;

use super::Runtime;
use crate::adapters::{Call, InputArtifact};
use crate::model::{
    BinaryEnvelope, CacheEntry, Cost, CostSource, Failure, FailureKind, Json, Note, Output, Payload, Timestamp,
    sha256_hex,
};
use crate::store::Shelf;
use crate::workflow::{Agent, ToolUse};

const FORMAT: u32 = 1;
/// An entry must fit in one record of the store.
const MAX_INLINE: usize = 2048;

/// `None` for a node that does not use the cache.
pub(super) fn key_of(call: &Call) -> Result<Option<String>, Failure> {
    let (scope, node) = (&call.scope, call.node());
    let is_wanted = node.cache || scope.options.cache || scope.options.offline;
    if !is_wanted
        || scope.options.skips_cache
        || scope.options.recordings.is_some()
        || matches!(node.agent, Agent::Human(_) | Agent::Gather | Agent::Child(_))
    {
        return Ok(None);
    }
    if node.workspace.is_some() || node.tools().iter().any(ToolUse::may_ask) {
        let refusal = Failure::new(
            FailureKind::Config,
            "it uses a workspace or asks before its tools, so it cannot run from the cache",
        );
        return if scope.options.offline && node.agent.reaches_a_model() { Err(refusal) } else { Ok(None) };
    }
    let describe = |artifact: &InputArtifact| {
        let content =
            BinaryEnvelope::of(&artifact.content).map_or(artifact.content.clone(), |file| Json::of(&file.sha256));
        Json::of(&(call.producer_of(artifact), &artifact.kind, content))
    };
    // A remote agent or a handler is told the node's id, and may act on it.
    let whom = match &node.agent {
        Agent::Llm(llm) => scope.env.first_of(llm.model.provider.bases).map(|(_, base)| base),
        _ => Some(call.id()),
    };
    let mut config = node.public_config();
    config.sort_keys();
    let settings = ["tools", "output_schema", "repair", "fallbacks", "routing"].map(|key| node.setting(key));
    // What a refused attempt fed back is no part of the request, which the next run makes without it.
    let (regular, fed) = call.regular_and_fed();
    let received = regular
        .iter()
        .chain(fed.iter().filter(|artifact| call.earlier_failures == 0 || artifact.producer != call.node));
    let asked = (&call.system_prompt, &call.inputs, Vec::from_iter(received.map(describe)), call.context.pass);
    let all = Json::of(&(
        FORMAT,
        scope.project.root.to_string_lossy(),
        &node.uri,
        whom,
        config,
        settings,
        scope.code_of(node),
        asked,
    ));
    Ok(Some(sha256_hex(all.raw().as_bytes())))
}

/// An entry whose content is gone is a miss.
pub(super) async fn find(runtime: &Runtime, call: &Call, key: &str) -> Result<Option<Vec<Output<Json>>>, Failure> {
    let read = async {
        let entry: CacheEntry = runtime.store.find(Shelf::Cache, key).ok()??;
        let stored: Vec<Output<Payload>> =
            serde_json::from_str(call.host.fetch(entry.outputs).await.ok()?.raw()).ok()?;
        let mut outputs = Vec::new();
        for Output { kind, content, partial, metadata } in stored {
            let content = call.host.fetch(content).await.ok()?;
            if let Some(file) = BinaryEnvelope::of(&content) {
                call.host.adopt_blob(file.sha256).await.ok()?;
            }
            outputs.push(Output { kind, content, partial, metadata });
        }
        call.host.note(Note::CachedFrom(entry.run));
        call.host.note(Note::Cost(Cost { amount: Some(0.0), source: CostSource::Cache, ..Cost::default() }));
        Some(outputs)
    };
    match read.await {
        None if call.scope.options.offline => {
            Err(Failure::new(FailureKind::Config, "the cache has no output for this request; run once with --cache"))
        }
        found => Ok(found),
    }
}

pub(super) async fn keep(
    runtime: &Arc<Runtime>,
    call: &Call,
    key: &str,
    outputs: &[Output<Payload>],
) -> Result<(), Failure> {
    if outputs.iter().any(|output| output.partial) {
        return Ok(());
    }
    let json = Json::of(outputs);
    let outputs = match json.raw().len() {
        ..=MAX_INLINE => Payload::Inline(json),
        size => Payload::Blob { sha256: call.host.write_blob(json.raw().into()).await?.0, size: size as u64 },
    };
    let entry = CacheEntry { run: call.run, made_at: Timestamp::now(), outputs };
    // It shares the sync of the node's own commit, which follows it.
    drop(runtime.store.shelve(vec![Shelf::Cache.put(key, &entry)?]));
    Ok(())
}
