//! What a run came to, with its content at hand. Runs are compared in this form, and a baseline file is one.

use std::collections::HashMap;

use binex_proto::{NodeStatus, name_of};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::model::{Ending, FailureKind, Json, NodeState, Output, Phase, Request, RunInfo, RunState, RunStatus};
use crate::store::{Blobs, Result};

#[derive(Serialize, Deserialize)]
pub(crate) struct Digest {
    pub(crate) run_id: String,
    pub(crate) workflow: String,
    pub(crate) status: RunStatus,
    pub(crate) total_cost: f64,
    pub(crate) nodes: IndexMap<String, NodeDigest>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NodeDigest {
    pub(crate) agent: String,
    pub(crate) status: String,
    pub(crate) latency_ms: u64,
    pub(crate) cost: f64,
    /// Taken from an earlier run, so that its latency and cost say nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) reused: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) request: Option<Request>,
    pub(crate) outputs: Vec<Output<Json>>,
}

impl Digest {
    pub(crate) fn of(info: &RunInfo, state: &RunState, blobs: &Blobs) -> Result<Self> {
        let mut nodes = IndexMap::new();
        for node in &state.nodes {
            let outputs = node.outputs().iter().map(|artifact| {
                let Output { kind, content, partial, metadata } = artifact.output.clone();
                Ok(Output { kind, content: blobs.fetch(&content)?, partial, metadata })
            });
            let digest = NodeDigest {
                agent: node.plan.agent.clone(),
                status: name_of(node_status(state, node)),
                latency_ms: node.latency().as_millis() as u64,
                cost: node.spend.known,
                reused: node.reused_from.is_some(),
                error: node.failure().map(|failure| failure.message.clone()),
                request: None,
                outputs: outputs.collect::<Result<_>>()?,
            };
            nodes.insert(node.plan.id.clone(), digest);
        }
        let progress = &state.progress;
        Ok(Self {
            run_id: info.name(),
            workflow: info.workflow_name.clone(),
            status: progress.status,
            total_cost: progress.spend.known,
            nodes,
        })
    }

    /// Adds what each completed node was asked, so that its reply can be played back.
    pub(crate) fn with_requests(mut self, state: &RunState) -> Self {
        let ids = state.nodes.iter().flat_map(|node| node.outputs()).map(|artifact| artifact.id);
        let by_id: HashMap<_, _> = ids.zip(self.nodes.values().flat_map(|node| &node.outputs)).collect();
        let request_of = |node: &NodeState| {
            let received =
                node.attempts.last().filter(|_| matches!(node.ending(), Some(Ending::Completed(_))))?.inputs.iter();
            let received =
                received.filter_map(|id| by_id.get(id)).map(|output| (output.kind.as_str(), &output.content));
            Some(Request::new(node.plan.definition.as_ref()?, received))
        };
        let requests: Vec<_> = state.nodes.iter().map(request_of).collect();
        self.nodes.values_mut().zip(requests).for_each(|(node, request)| node.request = request);
        self
    }
}

impl NodeDigest {
    /// One artifact's content, or an array of several. A binary artifact counts by its bytes' hash.
    pub(super) fn content(&self) -> Option<Json> {
        let comparable = |output: &Output<Json>| match crate::model::BinaryEnvelope::of(&output.content) {
            Some(it) => Json::of(&serde_json::json!({"mime": it.mime, "size": it.size, "sha256": it.sha256})),
            None => output.content.clone(),
        };
        match &self.outputs[..] {
            [] => None,
            [only] => Some(comparable(only)),
            several => Some(Json::of(&several.iter().map(comparable).collect::<Vec<_>>())),
        }
    }

    pub(crate) fn text(&self) -> String {
        self.outputs.iter().map(|output| output.content.text()).collect::<Vec<_>>().join("\n")
    }
}

pub(crate) fn node_status(state: &RunState, node: &NodeState) -> NodeStatus {
    match &node.phase {
        Phase::Pending => NodeStatus::Requested,
        Phase::Running | Phase::Backoff if state.progress.status != RunStatus::Interrupted => NodeStatus::Running,
        Phase::Running | Phase::Backoff | Phase::Held => NodeStatus::Interrupted,
        Phase::Asking => NodeStatus::Waiting,
        Phase::Ended(Ending::Completed(_)) => NodeStatus::Completed,
        Phase::Ended(Ending::Failed { failure, .. }) if failure.kind == FailureKind::Timeout => NodeStatus::TimedOut,
        Phase::Ended(Ending::Failed { .. }) => NodeStatus::Failed,
        Phase::Ended(Ending::Cancelled) => NodeStatus::Cancelled,
        Phase::Ended(Ending::Blocked(_)) => NodeStatus::Blocked,
        Phase::Ended(Ending::Skipped(_)) => NodeStatus::Skipped,
    }
}
