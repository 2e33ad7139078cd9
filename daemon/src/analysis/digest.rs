//! What a run came to, with its content at hand. Runs are compared in this form, and a baseline file is one.

use std::collections::BTreeSet;

use binex_proto::{NodeStatus, name_of};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::verdict::Judging;
use crate::model::{
    Artifact, AttemptEnd, Json, NodeState, Note, Output, Phase, Recording, Request, RunInfo, RunState, RunStatus,
};
use crate::store::{Blobs, Result};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Digest {
    #[serde(default)]
    pub(crate) format: u32,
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
    /// Of the calls whose price is known.
    pub(crate) cost: f64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) unpriced_calls: u32,
    /// Taken from an earlier run, so that its latency and cost say nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) reused: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) request: Option<Request>,
    /// The approval at which it stopped. `outputs` is then what it had to show.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) question: Option<String>,
    pub(crate) outputs: Vec<Output<Json>>,
    /// The fingerprints of what its `judge` assertions passed, and of what they were not asked about.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) judged: Vec<String>,
    #[serde(skip)]
    pub(crate) unjudged: Vec<String>,
    /// The pass of its loop that `outputs` are from, and the replies of the passes before.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) pass: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) earlier: Vec<Recording>,
    /// For a `workflow://` node, the nodes of its run.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub(crate) inner: IndexMap<String, NodeDigest>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Digest {
    pub(crate) fn of(info: &RunInfo, state: &RunState, blobs: &Blobs) -> Result<Self> {
        let mut nodes = IndexMap::new();
        for node in &state.nodes {
            let (mut judged, mut unjudged) = (Vec::new(), Vec::new());
            for note in node.attempts.iter().flat_map(|attempt| &attempt.notes) {
                let Note::Trace(event) = note else { continue };
                match serde_json::from_str(event.raw()) {
                    Ok(Judging::JudgePassed { fingerprint }) => judged.push(fingerprint),
                    Ok(Judging::JudgeNotAsked { fingerprint }) => unjudged.push(fingerprint),
                    Err(_) => {}
                }
            }
            let digest = NodeDigest {
                agent: node.plan.agent.to_string(),
                status: name_of(node_status(state, node)),
                latency_ms: node.latency().as_millis() as u64,
                cost: node.spend.known,
                reused: node.reused_from.is_some(),
                error: node.failure().map(|failure| failure.message.to_string()),
                unpriced_calls: node.spend.unpriced_calls,
                request: None,
                question: None,
                judged,
                unjudged,
                outputs: outputs_of(node.outputs(), blobs)?,
                pass: node.pass,
                earlier: Vec::new(),
                inner: IndexMap::new(),
            };
            nodes.insert(node.plan.id.clone(), digest);
        }
        let progress = &state.progress;
        Ok(Self {
            format: FORMAT,
            run_id: info.name(),
            workflow: info.workflow_name.to_string(),
            status: progress.status,
            total_cost: progress.spend.known,
            nodes,
        })
    }

    /// The nodes that stopped at an approval.
    pub(crate) fn questions(&self) -> BTreeSet<&str> {
        self.nodes.iter().filter(|(_, node)| node.question.is_some()).map(|(id, _)| id.as_str()).collect()
    }

    /// Adds what each node was asked, so that its reply or its question can be played back.
    pub(crate) fn with_requests(mut self, state: &RunState, blobs: &Blobs) -> Result<Self> {
        let artifacts = state.artifacts();
        for (digest, node) in self.nodes.values_mut().zip(&state.nodes) {
            let described_by = node.plan.splitter_of_worker().map_or(node, |splitter| &state.nodes[splitter]);
            let Some(definition) = &described_by.plan.definition else { continue };
            for attempt in &node.attempts {
                let is_asking = attempt.end.is_none() && digest.question.is_some();
                if !is_asking && !matches!(attempt.end, Some((_, AttemptEnd::Completed))) {
                    continue;
                }
                let regular = attempt.inputs[..attempt.inputs.len() - attempt.feedback_count].iter();
                let received = outputs_of(regular.filter_map(|id| Some(artifacts.get(id)?.1)), blobs)?;
                let request =
                    Request::new(definition, received.iter().map(|output| (output.kind.as_str(), &output.content)));
                match attempt.pass {
                    pass if pass == node.pass => digest.request = Some(request),
                    pass => digest.earlier.push(Recording {
                        pass,
                        request,
                        outputs: outputs_of(&attempt.superseded, blobs)?,
                        question: None,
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
        Ok(Output { kind, content: blobs.shown(&content)?, partial, metadata: metadata.map(|sealed| sealed.shown()) })
    };
    artifacts.into_iter().map(read).collect()
}

impl NodeDigest {
    pub(crate) fn recordings(&self) -> Vec<Recording> {
        let mut recordings = self.earlier.clone();
        if let Some(request) = self.request.clone() {
            let (outputs, question) = (self.outputs.clone(), self.question.clone());
            recordings.push(Recording { pass: self.pass, request, outputs, question });
        }
        recordings
    }

    /// For a reused node: what is known only from the run that did its work.
    pub(crate) fn take_measures_of(&mut self, original: &Self) {
        self.cost = original.cost;
        self.unpriced_calls = original.unpriced_calls;
        self.latency_ms = original.latency_ms;
        self.judged.clone_from(&original.judged);
        self.reused = original.reused;
    }

    pub(super) fn whole_cost(&self) -> Option<f64> {
        if self.unpriced_calls == 0 { Some(self.cost) } else { None }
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
        Phase::Running { .. } | Phase::Backoff { .. } if state.progress.status != RunStatus::Interrupted => {
            NodeStatus::Running
        }
        Phase::Running { .. } | Phase::Backoff { .. } | Phase::Held { .. } => NodeStatus::Interrupted,
        Phase::Asking { .. } => NodeStatus::Waiting,
        Phase::Ended { ending, .. } => ending.status().into(),
    }
}
