//! A workflow that has loaded without errors, and the specification of each of its nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{
    Access, Agent, Assertion, BackEdge, Budget, Check, Concurrency, Condition, FanOut, InputValue, McpServer,
    OutputSchema, PythonEntry, Reference, RetryPolicy, Schedule, Template, ToolKind, ToolUse, WorkspaceSource,
};
use crate::model::{BySpec, Json, Model, SpecIndex};

/// Its `${env.*}` and `${user.*}` are filled in, so it holds secrets and is never stored.
pub(crate) struct Workflow {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) nodes: BySpec<Node>,
    /// The most that a run may have, with its workers.
    pub(crate) max_nodes: usize,
    pub(crate) budget: Option<Budget>,
    pub(crate) concurrency: Concurrency,
    pub(crate) schedule: Option<Schedule>,
    pub(crate) webhook: Option<String>,
    pub(crate) mcp_servers: Arc<BTreeMap<String, McpServer>>,
    pub(crate) workspace: Option<WorkspaceSource>,
    /// The files that its `workflow://` nodes lead to, at any depth.
    pub(crate) children: BTreeSet<PathBuf>,
    pub(crate) prompt_files: BTreeSet<PathBuf>,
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
    /// Its direct dependencies, sorted by kind in the order of `DependencyKind`.
    pub(crate) dependencies: Vec<Dependency>,
    /// Earlier ancestors that it refers to.
    pub(crate) also_reads: Vec<SpecIndex>,
    /// Whether some node has it among its `sources`.
    pub(crate) has_readers: bool,
    pub(crate) when: Option<Condition>,
    pub(crate) retry: RetryPolicy,
    pub(crate) deadline: Option<Duration>,
    pub(crate) heartbeat: Option<Duration>,
    pub(crate) budget: Option<Budget>,
    /// Whether an interrupted attempt waits for `binex resume` instead of running again.
    pub(crate) hold_on_interrupt: bool,
    pub(crate) cache: bool,
    pub(crate) workspace: Option<Access>,
    pub(crate) schema: Option<Arc<OutputSchema>>,
    pub(crate) assertions: Arc<[Assertion]>,
    /// The first whose condition holds is taken.
    pub(crate) back_edges: Vec<BackEdge>,
    pub(crate) role: SpecRole,
    /// The pattern that it is a step of.
    pub(crate) pattern: Option<Pattern>,
    /// Whether a loop that comes back to it runs it whatever its `when` says.
    pub(crate) runs_when_called: bool,
    /// Its `config`, `tools` and the like as written, with variables filled in.
    pub(crate) settings: Vec<(&'static str, Json)>,
}

/// A node's part in a `foreach`.
#[derive(Default)]
pub(crate) enum SpecRole {
    /// It has no part in one.
    #[default]
    Single,
    /// It only splits its list. All else in its `Node` describes its workers.
    Splitter(Box<FanOut>),
    /// It joins the results of this splitter's workers.
    Gatherer { splitter: SpecIndex },
}

/// A node that must end before another can start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Dependency {
    pub(crate) node: SpecIndex,
    pub(crate) kind: DependencyKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DependencyKind {
    /// It is named in `depends_on` or `foreach`, or a pattern or a `foreach` puts it before the node.
    Declared,
    /// A reference names it, and nothing else puts it before the node.
    Referenced,
    /// The node only waits for it and receives nothing, as a loop's side branch waits for the last pass.
    LoopEnd,
}

/// A node of the file that has been expanded into steps. The steps share one budget.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Pattern {
    pub(crate) id: String,
    pub(crate) steps: Range<SpecIndex>,
}

impl Node {
    /// `None` unless the node is a splitter.
    pub(crate) fn fan_out(&self) -> Option<&FanOut> {
        if let SpecRole::Splitter(fan_out) = &self.role { Some(fan_out) } else { None }
    }

    /// `None` unless the node is a gatherer.
    pub(crate) fn splitter(&self) -> Option<SpecIndex> {
        if let SpecRole::Gatherer { splitter } = self.role { Some(splitter) } else { None }
    }

    /// All the nodes that it directly depends on.
    pub(crate) fn after(&self) -> impl Iterator<Item = SpecIndex> + Clone {
        self.dependencies.iter().map(|dependency| dependency.node)
    }

    pub(crate) fn declared(&self) -> impl Iterator<Item = SpecIndex> + Clone {
        self.dependencies_of_kind(DependencyKind::Declared)
    }

    /// The nodes whose artifacts it receives, in order.
    pub(crate) fn sources(&self) -> impl Iterator<Item = SpecIndex> + Clone {
        let received = self.dependencies.iter().filter(|dependency| dependency.kind != DependencyKind::LoopEnd);
        received.map(|dependency| dependency.node).chain(self.also_reads.iter().copied())
    }

    /// The nodes whose skipping, all together, skips it.
    pub(crate) fn gates(&self) -> impl Iterator<Item = SpecIndex> + Clone {
        let has_declared = self.declared().next().is_some();
        self.dependencies_of_kind(if has_declared { DependencyKind::Declared } else { DependencyKind::Referenced })
    }

    pub(super) fn dependencies_of_kind(&self, kind: DependencyKind) -> impl Iterator<Item = SpecIndex> + Clone {
        self.dependencies.iter().filter(move |dependency| dependency.kind == kind).map(|dependency| dependency.node)
    }

    pub(super) fn add_dependencies(&mut self, kind: DependencyKind, nodes: impl IntoIterator<Item = SpecIndex>) {
        self.dependencies.extend(nodes.into_iter().map(|node| Dependency { node, kind }));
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

    /// The inputs that are known before the run, as text.
    pub(crate) fn fixed_inputs(&self) -> BTreeMap<String, String> {
        let mut fixed = BTreeMap::new();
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
