//! Builds the request that has a worker run a node.

use indexmap::IndexMap;
use serde_json::json;

use super::frames::{Lineage, Request, SentArtifact, Target, Task};
use super::{interrupts, registry};
use crate::adapters::{AttemptRequest, Call, InputArtifact};
use crate::model::Json;
use crate::workflow::PythonSettings;

pub(super) fn request_for<'a>(
    attempt: &'a AttemptRequest,
    run_id: &'a str,
    target: &'a Target,
    config: &'a Json,
) -> Request<'a> {
    Request::Call {
        target,
        task: Box::new(task_of(attempt, run_id, config)),
        artifacts: attempt.artifacts.iter().map(|artifact| sent_artifact(artifact, run_id)).collect(),
        trace_id: attempt.run.trace_id(),
    }
}

/// The node's own `config`, with the keys that Binex adds for the code.
pub(super) fn config_for(call: &Call, settings: &PythonSettings, target: &Target) -> Json {
    let mut added = Vec::new();
    if let Some(root) = &call.workspace {
        added.push(("_workspace_root".to_owned(), Json::of(&root.to_string_lossy())));
    }
    // The plugin leaves out the artifacts that a reference has already placed. But a framework gets no
    // `system_prompt`, so if the node has one, an artifact may have been placed only there and must still be passed.
    if registry::is_framework(target) && call.request.system_prompt.is_none() {
        let placed = call.request.artifacts.iter().filter(|artifact| artifact.is_placed);
        let ids: Vec<_> = placed.map(|artifact| artifact.id.to_string()).collect();
        added.push(("_placed_artifacts".to_owned(), Json::of(&ids)));
    }
    if let Some(answer) = interrupts::answer_in(&call.request) {
        added.push(("_answer".to_owned(), answer));
    }
    if added.is_empty() {
        return settings.config.clone();
    }
    let mut config: IndexMap<String, Json> = serde_json::from_str(settings.config.raw()).unwrap_or_default();
    config.extend(added);
    Json::of(&config)
}

fn task_of<'a>(attempt: &'a AttemptRequest, run_id: &'a str, config: &'a Json) -> Task<'a> {
    let node = &attempt.node;
    let backoff = if node.retry.exponential { "exponential" } else { "fixed" };
    Task {
        id: attempt.task_id(),
        run_id,
        node_id: &attempt.id,
        agent: &node.uri,
        system_prompt: attempt.system_prompt.as_deref(),
        inputs: &attempt.inputs,
        input_artifact_refs: attempt.artifacts.iter().map(|artifact| artifact.id.to_string()).collect(),
        attempt: attempt.number,
        retry_policy: json!({"max_retries": node.retry.attempts, "backoff": backoff}),
        deadline_ms: node.deadline.map(|deadline| deadline.as_millis()),
        config,
    }
}

fn sent_artifact<'a>(artifact: &'a InputArtifact, run_id: &'a str) -> SentArtifact<'a> {
    SentArtifact {
        id: artifact.id.to_string(),
        run_id,
        r#type: &artifact.kind,
        content: &artifact.content,
        status: if artifact.partial { "partial" } else { "complete" },
        metadata: artifact.metadata.as_ref(),
        lineage: Lineage { produced_by: &artifact.producer },
    }
}
