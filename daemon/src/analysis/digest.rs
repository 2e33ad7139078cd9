//! The outcome of a run, with its content read from the store. Runs are compared in this form, and a baseline file is
//! a digest as JSON.

use std::collections::BTreeSet;

use binex_proto::NodeStatus;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::verdict::Judging;
use crate::model::{
    Artifact, AttemptEnd, BaselineTape, BinaryEnvelope, Json, NodeState, Note, Output, Phase, Recording, Request,
    RunInfo, RunState, RunStatus,
};
use crate::store::{Contents, Result};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Digest {
    #[serde(default)]
    pub(crate) format: u32,
    pub(crate) run_id: String,
    pub(crate) workflow: String,
    pub(crate) status: RunStatus,
    pub(crate) total_cost: f64,
    pub(crate) nodes: NodeDigests,
}

/// The nodes of a run by id, in the run's order.
pub(super) type NodeDigests = IndexMap<String, NodeDigest>;

#[derive(Serialize, Deserialize)]
pub(crate) struct NodeDigest {
    pub(crate) agent: String,
    #[serde(with = "StoredNodeStatus")]
    pub(crate) status: NodeStatus,
    pub(crate) latency_ms: u64,
    /// The cost of the calls whose price is known.
    pub(crate) cost: f64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) unpriced_calls: u32,
    /// Whether the node was taken from an earlier run, so that its latency and cost say nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) reused: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) request: Option<Request>,
    /// The approval at which the node stopped. `outputs` is then what the node had to show.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) question: Option<String>,
    pub(crate) outputs: Vec<Output<Json>>,
    /// The calls and steps of the node's program, which then really runs offline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tape: Option<BaselineTape>,
    /// The fingerprints of the `judge` assertions that passed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) judged: Vec<String>,
    /// The fingerprints of the `judge` assertions for which no judge was asked.
    #[serde(skip)]
    pub(crate) unjudged: Vec<String>,
    /// The pass of the node's loop that `outputs` are from.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) pass: u32,
    /// The replies of the passes before that one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) earlier: Vec<Recording>,
    /// For a `workflow://` node, the nodes of its run.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub(crate) inner: NodeDigests,
}

/// The names of the statuses in a baseline file. The API's own enum can be written as JSON, but not read from it.
#[derive(Serialize, Deserialize)]
#[serde(remote = "NodeStatus", rename_all = "snake_case")]
enum StoredNodeStatus {
    Requested,
    Running,
    Waiting,
    Interrupted,
    Completed,
    Failed,
    TimedOut,
    Cancelled,
    Skipped,
    Blocked,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Digest {
    pub(crate) fn of(info: &RunInfo, state: &RunState, contents: &Contents) -> Result<Self> {
        let mut nodes = IndexMap::new();
        for node in &state.nodes {
            nodes.insert(node.plan.id.clone(), NodeDigest::of(state, node, contents)?);
        }
        Ok(Self {
            format: FORMAT,
            run_id: info.name(),
            workflow: info.workflow_name.to_string(),
            status: state.progress.status,
            total_cost: state.progress.spend.known,
            nodes,
        })
    }

    /// The nodes that stopped at an approval.
    pub(crate) fn questions(&self) -> BTreeSet<&str> {
        self.nodes.iter().filter(|(_, node)| node.question.is_some()).map(|(id, _)| id.as_str()).collect()
    }

    /// Adds what each node was asked, so that its reply or its question can be played back.
    pub(crate) fn with_requests(mut self, state: &RunState, contents: &Contents) -> Result<Self> {
        let artifacts = state.artifacts();
        for (digest, node) in self.nodes.values_mut().zip(&state.nodes) {
            // A worker has the definition of its splitter.
            let described_by = node.plan.splitter_of_worker().map_or(node, |splitter| &state.nodes[splitter]);
            let Some(definition) = &described_by.plan.definition else { continue };
            for attempt in &node.attempts {
                let has_completed = matches!(attempt.end, Some((_, AttemptEnd::Completed)));
                let is_asking = attempt.end.is_none() && digest.question.is_some();
                if !has_completed && !is_asking {
                    continue;
                }
                let without_feedback = &attempt.inputs[..attempt.inputs.len() - attempt.feedback_count];
                let inputs = without_feedback.iter().filter_map(|id| artifacts.get(id)).map(|&(_, artifact)| artifact);
                let inputs = shown_outputs(inputs, contents)?;
                let request =
                    Request::new(definition, inputs.iter().map(|input| (input.kind.as_str(), &input.content)));
                if attempt.pass == node.pass {
                    digest.request = Some(request);
                } else {
                    let outputs = shown_outputs(&attempt.superseded, contents)?;
                    digest.earlier.push(Recording { pass: attempt.pass, request, outputs, question: None, tape: None });
                }
            }
        }
        Ok(self)
    }
}

impl NodeDigest {
    fn of(state: &RunState, node: &NodeState, contents: &Contents) -> Result<Self> {
        let mut judged = Vec::new();
        let mut unjudged = Vec::new();
        for note in node.attempts.iter().flat_map(|attempt| &attempt.notes) {
            let Note::Trace(event) = note else { continue };
            match serde_json::from_str(event.raw()) {
                Ok(Judging::JudgePassed { fingerprint }) => judged.push(fingerprint),
                Ok(Judging::JudgeNotAsked { fingerprint }) => unjudged.push(fingerprint),
                // The event is about something else.
                Err(_) => {}
            }
        }
        Ok(Self {
            agent: node.plan.agent.to_string(),
            status: node_status(state, node),
            latency_ms: node.latency().as_millis() as u64,
            cost: node.spend.known,
            unpriced_calls: node.spend.unpriced_calls,
            reused: node.reused_from.is_some(),
            error: node.failure().map(|failure| failure.message.to_string()),
            request: None,
            question: None,
            outputs: shown_outputs(node.outputs(), contents)?,
            tape: None,
            judged,
            unjudged,
            pass: node.pass,
            earlier: Vec::new(),
            inner: IndexMap::new(),
        })
    }

    /// The node's requests and replies in every pass, for playing back.
    pub(crate) fn recordings(&self) -> Vec<Recording> {
        let mut recordings = self.earlier.clone();
        if let Some(request) = &self.request {
            recordings.push(Recording {
                pass: self.pass,
                request: request.clone(),
                outputs: self.outputs.clone(),
                question: self.question.clone(),
                tape: self.tape.clone(),
            });
        }
        recordings
    }

    /// Gives a reused node the measures that only the run which did its work knows.
    pub(crate) fn take_measures_of(&mut self, original: &Self) {
        self.cost = original.cost;
        self.unpriced_calls = original.unpriced_calls;
        self.latency_ms = original.latency_ms;
        self.judged.clone_from(&original.judged);
        self.reused = original.reused;
    }

    /// The cost, if every call has a price.
    pub(super) fn whole_cost(&self) -> Option<f64> {
        if self.unpriced_calls == 0 { Some(self.cost) } else { None }
    }

    /// The outputs of every pass.
    pub(crate) fn all_outputs(&mut self) -> impl Iterator<Item = &mut Output<Json>> {
        self.outputs.iter_mut().chain(self.earlier.iter_mut().flat_map(|recording| &mut recording.outputs))
    }

    /// What is compared of the node: one output's content, or an array of several.
    pub(super) fn content(&self) -> Option<Json> {
        match self.results() {
            [] => None,
            [only] => Some(comparable_content(only)),
            several => Some(Json::of(&several.iter().map(comparable_content).collect::<Vec<_>>())),
        }
    }

    pub(crate) fn text(&self) -> String {
        self.results().iter().map(|output| output.content.text()).collect::<Vec<_>>().join("\n")
    }

    /// Of a command that exits with 0, only what it prints is its result, and not what it logs.
    fn results(&self) -> &[Output<Json>] {
        match &self.outputs[..] {
            [stdout, _, code] if self.agent == "shell://" && code.content.raw() == "0" => std::slice::from_ref(stdout),
            all => all,
        }
    }
}

pub(crate) fn node_status(state: &RunState, node: &NodeState) -> NodeStatus {
    match &node.phase {
        Phase::Pending => NodeStatus::Requested,
        Phase::Running { .. } | Phase::Backoff { .. } | Phase::Paused { .. }
            if state.progress.status != RunStatus::Interrupted =>
        {
            NodeStatus::Running
        }
        Phase::Running { .. } | Phase::Backoff { .. } | Phase::Paused { .. } | Phase::Held { .. } => {
            NodeStatus::Interrupted
        }
        Phase::Asking { .. } | Phase::Waiting { .. } => NodeStatus::Waiting,
        Phase::Ended { ending, .. } => ending.status().into(),
    }
}

/// The ids of the first run's nodes, and then of those that only the second has.
pub(super) fn ids_in_either<'a>(first: &'a NodeDigests, second: &'a NodeDigests) -> impl Iterator<Item = &'a String> {
    first.keys().chain(second.keys().filter(|id| !first.contains_key(*id)))
}

/// The outputs of artifacts as people see them, with a marker in place of each secret.
fn shown_outputs<'a>(
    artifacts: impl IntoIterator<Item = &'a Artifact>,
    contents: &Contents,
) -> Result<Vec<Output<Json>>> {
    let mut outputs = Vec::new();
    for Artifact { output, .. } in artifacts {
        outputs.push(Output {
            kind: output.kind.clone(),
            content: contents.shown(&output.content)?,
            partial: output.partial,
            metadata: output.metadata.as_ref().map(|sealed| sealed.shown()),
        });
    }
    Ok(outputs)
}

/// A binary artifact is compared by the hash of its bytes, and not by its name or path.
fn comparable_content(output: &Output<Json>) -> Json {
    match BinaryEnvelope::of(&output.content) {
        Some(binary) => Json::of(&json!({"mime": binary.mime, "size": binary.size, "sha256": binary.sha256})),
        None => output.content.clone(),
    }
}
