//! From a workflow's text to a validated `Workflow`.

mod agent;
mod api_keys;
mod condition;
mod definition;
mod discover;
mod graph;
mod load;
mod node;
mod overrides;
mod policy;
mod python;
mod references;
mod remote;
mod template;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub(crate) use agent::{Agent, BUILT_IN_SCHEMES, LlmSettings};
pub(crate) use api_keys::literal_api_keys;
pub(crate) use condition::Condition;
pub(crate) use discover::discover;
pub(crate) use load::{Bindings, Loaded, Origin, Purpose, SETTINGS, load, unused_var};
pub(crate) use policy::{Budget, Concurrency, RetryPolicy};
pub(crate) use python::{FRAMEWORK_SCHEMES, PythonEntry, PythonSettings};
pub(crate) use remote::{RemoteSettings, target_url};
pub(crate) use template::{InputValue, Reference, Template};

use crate::model::NodeIndex;

/// Its `${env.*}` and `${user.*}` are filled in, so it holds secrets and is never stored.
pub(crate) struct Workflow {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) nodes: Vec<Node>,
    pub(crate) budget: Option<Budget>,
    pub(crate) concurrency: Concurrency,
}

impl Workflow {
    pub(crate) fn has_remote_agents(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.agent, Agent::A2a(_)))
    }

    pub(crate) fn has_python(&self) -> bool {
        self.nodes.iter().any(|node| node.agent.is_python())
    }
}

pub(crate) struct Node {
    pub(crate) id: String,
    pub(crate) uri: String,
    pub(crate) agent: Agent,
    pub(crate) system_prompt: Option<Template>,
    pub(crate) inputs: Vec<(String, InputValue)>,
    /// Its direct dependencies: `depends_on`, then the edges that references add.
    pub(crate) after: Vec<NodeIndex>,
    /// How many of `after` are from `depends_on`.
    pub(crate) declared: usize,
    /// Earlier ancestors that it refers to.
    pub(crate) also_reads: Vec<NodeIndex>,
    pub(crate) when: Option<Condition>,
    pub(crate) retry: RetryPolicy,
    pub(crate) deadline: Option<Duration>,
    pub(crate) heartbeat: Option<Duration>,
    pub(crate) budget: Option<f64>,
    /// Whether an interrupted attempt waits for `binex resume` instead of running again.
    pub(crate) hold_on_interrupt: bool,
}

impl Node {
    /// The nodes whose artifacts it receives, in order.
    pub(crate) fn sources(&self) -> impl Iterator<Item = NodeIndex> {
        self.after.iter().chain(&self.also_reads).copied()
    }

    /// The nodes whose skipping, all together, skips it. A reference must not let it past a rejected approval.
    pub(crate) fn gates(&self) -> &[NodeIndex] {
        if self.declared > 0 { &self.after[..self.declared] } else { &self.after }
    }

    /// The references in its prompt and inputs.
    pub(crate) fn references(&self) -> Vec<&Reference> {
        let mut found = Vec::new();
        found.extend(self.system_prompt.iter().flat_map(Template::references));
        self.inputs.iter().for_each(|(_, value)| value.collect_references(&mut found));
        found
    }
}
