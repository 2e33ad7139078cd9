//! Fingerprints by which one run's node is compared with another's.

use serde::{Deserialize, Serialize};

use super::defaults::is_default;
use super::{BaselineTape, BinaryEnvelope, Gathered, Json, Output};

pub(crate) fn short_hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..12].to_owned()
}

/// Hashes of a node as it was written, with its variables filled in.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Definition {
    /// Its agent, with the agent's settings.
    pub(crate) agent: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) inputs: Option<String>,
    /// Its dependencies, its `when` and its agent's address.
    pub(crate) wiring: String,
    /// The project's Python modules that it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) code: Option<String>,
    /// For a `workflow://` node: the nodes of that workflow, at any depth.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) nested: Option<String>,
    /// The values of the secrets in its prompt and inputs, which the other hashes know only by name. It is keyed, and
    /// so holds in one home only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) secrets: Option<String>,
    /// Whether it may complete with a loop that has not settled, or without some of its items.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_lenient: bool,
}

impl Definition {
    /// Whether the node has been edited. Code does not count, since one module often holds many nodes' handlers.
    pub(crate) fn differs_from(&self, later: &Self) -> bool {
        let has_become_strict = self.is_lenient && !later.is_lenient;
        self.agent != later.agent
            || self.prompt != later.prompt
            || self.inputs != later.inputs
            || self.wiring != later.wiring
            || are_known_to_differ(&self.nested, &later.nested)
            || has_become_strict
    }

    pub(crate) fn has_other_secrets_than(&self, other: &Self) -> bool {
        are_known_to_differ(&self.secrets, &other.secrets)
    }
}

/// What was stored in format 1 lacks some of the hashes.
fn are_known_to_differ(one: &Option<String>, other: &Option<String>) -> bool {
    one.is_some() && other.is_some() && one != other
}

/// Hashes of all that decides what an agent is asked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Request {
    agent: String,
    prompt: Option<String>,
    inputs: Option<String>,
    artifacts: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    code: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    nested: Option<String>,
}

impl Request {
    pub(crate) fn new<'a>(definition: &Definition, artifacts: impl Iterator<Item = (&'a str, &'a Json)>) -> Self {
        let mut hasher = blake3::Hasher::new();
        for (kind, content) in artifacts {
            // A binary artifact's path differs between homes.
            let bytes = BinaryEnvelope::of(content).map(|envelope| envelope.sha256);
            let content = Gathered::without_repetition(content);
            hasher
                .update(kind.as_bytes())
                .update(b"\0")
                .update(bytes.as_deref().unwrap_or(content.raw()).as_bytes())
                .update(b"\0");
        }
        let Definition { agent, prompt, inputs, code, nested, .. } = definition.clone();
        Self { agent, prompt, inputs, artifacts: short_hash(&hasher.finalize().to_hex()), code, nested }
    }

    /// The names of the parts that differ.
    pub(crate) fn changes_from(&self, old: &Self) -> Vec<&'static str> {
        let parts = [
            (self.agent != old.agent, "agent or settings"),
            (self.prompt != old.prompt, "prompt"),
            (self.inputs != old.inputs, "inputs"),
            (self.artifacts != old.artifacts, "input artifacts"),
            (are_known_to_differ(&self.code, &old.code), "code"),
            (are_known_to_differ(&self.nested, &old.nested), "workflow"),
        ];
        let mut changed = Vec::new();
        for (has_changed, part) in parts {
            if has_changed {
                changed.push(part);
            }
        }
        changed
    }
}

/// A reply, and the request that it answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recording {
    /// The pass of the loop that the node is in, from 0.
    #[serde(default)]
    pub(crate) pass: u32,
    pub(crate) request: Request,
    pub(crate) outputs: Vec<Output<Json>>,
    /// The approval at which the node stopped, in place of a reply. `outputs` is then what it had to show.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) question: Option<String>,
    /// With this, the node's code really runs, and only its calls are played back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tape: Option<BaselineTape>,
}

/// What a replay changes in one node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Override {
    pub(crate) agent: Option<String>,
    /// Unlike `agent`, this is only for a node that calls a model already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) model: Option<String>,
    pub(crate) system_prompt: Option<String>,
    /// Takes the place of what the node's agent would give.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) output: Option<String>,
}
