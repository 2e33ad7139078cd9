//! What a run came to, with its content at hand. Runs are compared in this form, and a baseline file is one.

use binex_proto::{NodeStatus, name_of};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::model::{
    Artifact, AttemptEnd, Json, NodeState, Output, Phase, Recording, Request, RunInfo, RunState, RunStatus,
};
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
    /// The pass of its loop that `outputs` are from, and the replies of the passes before.
    #[serde(default, skip_serializing_if = "crate::model::is_default")]
    pub(crate) pass: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) earlier: Vec<Recording>,
}

impl Digest {
    pub(crate) fn of(info: &RunInfo, state: &RunState, blobs: &Blobs) -> Result<Self> {
        let mut nodes = IndexMap::new();
        for node in &state.nodes {
            let digest = NodeDigest {
                agent: node.plan.agent.clone(),
                status: name_of(node_status(state, node)),
                latency_ms: node.latency().as_millis() as u64,
                cost: node.spend.known,
                reused: node.reused_from.is_some(),
                error: node.failure().map(|failure| failure.message.clone()),
                request: None,
                outputs: outputs_of(node.outputs(), blobs)?,
                pass: node.pass,
                earlier: Vec::new(),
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
    pub(crate) fn with_requests(mut self, state: &RunState, blobs: &Blobs) -> Result<Self> {
        let artifacts = state.artifacts();
        for (digest, node) in self.nodes.values_mut().zip(&state.nodes) {
            let Some(definition) = &node.plan.item.map_or(node, |(parent, _)| &state.nodes[parent]).plan.definition
            else {
                continue;
            };
            for attempt in
                node.attempts.iter().filter(|attempt| matches!(attempt.end, Some((_, AttemptEnd::Completed))))
            {
                let regular = attempt.inputs[..attempt.inputs.len() - attempt.fed].iter();
                let received = outputs_of(regular.filter_map(|id| Some(artifacts.get(id)?.1)), blobs)?;
                let request =
                    Request::new(definition, received.iter().map(|output| (output.kind.as_str(), &output.content)));
                match attempt.pass {
                    pass if pass == node.pass => digest.request = Some(request),
                    pass => digest.earlier.push(Recording {
                        pass,
                        request,
                        outputs: outputs_of(&attempt.superseded, blobs)?,
                    }),
                }
            }
        }
        Ok(self)
    }
}

fn outputs_of<'a>(artifacts: impl IntoIterator<Item = &'a Artifact>, blobs: &Blobs) -> Result<Vec<Output<Json>>> {
    let read = |artifact: &Artifact| {
        let Output { kind, content, partial, metadata } = artifact.output.clone();
        Ok(Output { kind, content: blobs.fetch(&content)?, partial, metadata })
    };
    artifacts.into_iter().map(read).collect()
}

impl NodeDigest {
    pub(crate) fn recordings(&self) -> Vec<Recording> {
        let last =
            self.request.clone().map(|request| Recording { pass: self.pass, request, outputs: self.outputs.clone() });
        self.earlier.iter().cloned().chain(last).collect()
    }

    pub(crate) fn all_outputs(&mut self) -> impl Iterator<Item = &mut Output<Json>> {
        self.outputs.iter_mut().chain(self.earlier.iter_mut().flat_map(|recording| &mut recording.outputs))
    }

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
        Phase::Running | Phase::Backoff | Phase::Held { .. } => NodeStatus::Interrupted,
        Phase::Asking => NodeStatus::Waiting,
        Phase::Ended(ending) => ending.status(),
    }
}
