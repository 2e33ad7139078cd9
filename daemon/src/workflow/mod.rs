//! From a workflow's text to a validated `Workflow`.

mod agent;
mod api_keys;
mod checks;
mod child;
mod condition;
mod cron;
mod decisions;
mod definition;
mod discover;
mod evaluate;
mod flow;
mod format;
mod graph;
mod load;
mod node;
mod outline;
mod overrides;
mod patterns;
mod policy;
mod python;
mod references;
mod remote;
mod template;
#[cfg(test)]
mod tests;
mod tools;
mod triggers;
mod workspace;

use std::time::Duration;

pub(crate) use agent::{Agent, BUILT_IN_SCHEMES, LlmSettings};
pub(crate) use api_keys::literal_api_keys;
pub(crate) use checks::{Assertion, Check, OutputSchema};
pub(crate) use condition::Condition;
pub(crate) use discover::discover;
pub(crate) use flow::{BackEdge, FanOut, OnItemFailure, OnLimit};
pub(crate) use format::json_schema;
pub(crate) use load::{Bindings, Loaded, Origin, Purpose, SETTINGS, load, unused_var};
pub(crate) use policy::{Budget, Concurrency, MAX_CONCURRENCY, RetryPolicy};
pub(crate) use python::{FRAMEWORK_SCHEMES, PythonEntry, PythonSettings};
pub(crate) use remote::{RemoteSettings, target_url};
pub(crate) use template::{InputValue, Reference, Template};
pub(crate) use tools::{BuiltIn, McpServer, ToolKind, ToolUse};
pub(crate) use triggers::{Schedule, WEBHOOK_SECRET, WEBHOOK_URL};
pub(crate) use workspace::{Access, WorkspaceSource};

use crate::model::{Json, Model, NodeIndex};

/// Its `${env.*}` and `${user.*}` are filled in, so it holds secrets and is never stored.
pub(crate) struct Workflow {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) nodes: Vec<Node>,
    /// The most that a run may have, with its workers.
    pub(crate) max_nodes: usize,
    pub(crate) budget: Option<Budget>,
    pub(crate) concurrency: Concurrency,
    pub(crate) schedule: Option<Schedule>,
    pub(crate) webhook: Option<String>,
    pub(crate) mcp_servers: std::collections::BTreeMap<String, McpServer>,
    pub(crate) workspace: Option<WorkspaceSource>,
    /// The files that its `workflow://` nodes lead to, at any depth.
    pub(crate) children: std::collections::BTreeSet<std::path::PathBuf>,
    pub(crate) prompt_files: std::collections::BTreeSet<std::path::PathBuf>,
}

impl Workflow {
    pub(crate) fn has_remote_agents(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.agent, Agent::A2a(_)))
    }

    pub(crate) fn has_python(&self) -> bool {
        self.nodes.iter().any(|node| node.uses_python())
    }
}

#[derive(Default)]
pub(crate) struct Node {
    pub(crate) id: String,
    pub(crate) uri: String,
    pub(crate) agent: Agent,
    pub(crate) system_prompt: Option<Template>,
    pub(crate) inputs: Vec<(String, InputValue)>,
    /// Its direct dependencies: `depends_on`, then the edges that references add, then those that it only waits for.
    pub(crate) after: Vec<NodeIndex>,
    /// How many of `after` are from `depends_on`.
    pub(crate) declared: usize,
    /// How many of `after` it only waits for, as a loop's side branch waits for the last pass.
    pub(crate) awaited: usize,
    /// Earlier ancestors that it refers to.
    pub(crate) also_reads: Vec<NodeIndex>,
    pub(crate) when: Option<Condition>,
    pub(crate) retry: RetryPolicy,
    pub(crate) deadline: Option<Duration>,
    pub(crate) heartbeat: Option<Duration>,
    pub(crate) budget: Option<Budget>,
    /// Whether an interrupted attempt waits for `binex resume` instead of running again.
    pub(crate) hold_on_interrupt: bool,
    pub(crate) cache: bool,
    pub(crate) workspace: Option<Access>,
    pub(crate) schema: Option<Box<OutputSchema>>,
    pub(crate) assertions: Vec<Assertion>,
    /// The first whose condition holds is taken.
    pub(crate) back_edges: Vec<BackEdge>,
    /// With this, the node itself only splits its list, and all else here describes its workers.
    pub(crate) fan_out: Option<Box<FanOut>>,
    /// The id and the nodes of the pattern that it is a step of. They share one budget.
    pub(crate) pattern: Option<(String, std::ops::Range<NodeIndex>)>,
    /// Whether a loop that comes back to it runs it whatever its `when` says.
    pub(crate) runs_when_called: bool,
    /// Its `config`, `tools` and the like as written, with variables filled in.
    pub(crate) settings: Vec<(&'static str, Json)>,
}

impl Node {
    /// The nodes whose artifacts it receives, in order.
    pub(crate) fn sources(&self) -> impl Iterator<Item = NodeIndex> {
        self.inputs_from().iter().chain(&self.also_reads).copied()
    }

    fn inputs_from(&self) -> &[NodeIndex] {
        &self.after[..self.after.len() - self.awaited]
    }

    pub(crate) fn setting(&self, key: &str) -> Option<&Json> {
        self.settings.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// Its `config`, without the key.
    pub(crate) fn public_config(&self) -> serde_json::Map<String, serde_json::Value> {
        let mut config: serde_json::Map<_, _> =
            self.setting("config").and_then(|json| serde_json::from_str(json.raw()).ok()).unwrap_or_default();
        config.remove("api_key");
        config
    }

    pub(crate) fn tools(&self) -> &[ToolUse] {
        if let Agent::Llm(llm) = &self.agent { &llm.tools } else { &[] }
    }

    /// The dotted paths of the Python objects that it names.
    pub(crate) fn python_paths(&self) -> impl Iterator<Item = &String> {
        let own = match &self.agent {
            Agent::Python(python) => {
                Some(if let PythonEntry::Inline(class) = &python.entry { class } else { &python.target })
            }
            _ => None,
        };
        own.into_iter().chain(
            self.tools()
                .iter()
                .filter_map(|tool| if let ToolKind::Python(path) = &tool.kind { Some(path) } else { None }),
        )
    }

    pub(crate) fn uses_python(&self) -> bool {
        self.python_paths().next().is_some()
    }

    /// Every model that it may call: its own, its fallbacks unless those are off, and its judges.
    pub(crate) fn models(&self, with_fallbacks: bool) -> Vec<&Model> {
        let mut models = Vec::new();
        if let Agent::Llm(llm) = &self.agent {
            models.push(&llm.model);
            if with_fallbacks {
                models.extend(&llm.fallbacks);
            }
        }
        for check in self.assertions.iter().flat_map(|assertion| &assertion.checks) {
            if let Check::Judge { model, .. } = check {
                models.push(&model.model);
            }
        }
        models
    }

    /// The nodes whose skipping, all together, skips it.
    pub(crate) fn gates(&self) -> &[NodeIndex] {
        if self.declared > 0 { &self.after[..self.declared] } else { self.inputs_from() }
    }

    /// The inputs that are known before the run, as text.
    pub(crate) fn fixed_inputs(&self) -> std::collections::BTreeMap<String, String> {
        let mut fixed = std::collections::BTreeMap::new();
        for (name, value) in &self.inputs {
            let mut references = Vec::new();
            value.collect_references(&mut references);
            if references.is_empty() {
                fixed.insert(name.clone(), value.render(&mut |_| Json::null()).text().into_owned());
            }
        }
        fixed
    }

    /// The references in its prompt and inputs.
    pub(crate) fn references(&self) -> Vec<&Reference> {
        let mut found = Vec::new();
        found.extend(self.system_prompt.iter().flat_map(Template::references));
        self.inputs.iter().for_each(|(_, value)| value.collect_references(&mut found));
        found
    }
}
