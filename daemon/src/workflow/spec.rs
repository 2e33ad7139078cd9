//! A workflow that has loaded without errors, and the specification of each of its nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::agent::Agent;
use super::checks::{Assertion, Check, OutputSchema};
use super::condition::Condition;
use super::flow::{BackEdge, FanOut};
use super::inputs::Input;
use super::policy::{Budget, Concurrency, RetryPolicy};
use super::reference::{Reference, Source};
use super::schedule::Schedule;
use super::template::{InputValue, Template};
use super::tools::{McpServer, ToolUse};
use super::wait::OnTimeout;
use super::workspace::{Access, WorkspaceSource};
use crate::model::{BySpec, CallChanges, Json, Model, RunRule, SpecIndex};

/// A loaded workflow has its `${env.*}` and `${user.*}` filled in, so it holds secrets and is never stored.
pub(crate) struct Workflow {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) inputs: Vec<Input>,
    /// The last makes the workflow's `output`, if it has one.
    pub(crate) nodes: BySpec<Node>,
    /// The most nodes that a run may have, counting the workers of each `foreach`.
    pub(crate) max_nodes: usize,
    pub(crate) budget: Option<Budget>,
    pub(crate) concurrency: Concurrency,
    pub(crate) schedule: Option<Schedule>,
    pub(crate) webhook: Option<String>,
    pub(crate) mcp_servers: Arc<BTreeMap<String, McpServer>>,
    pub(crate) workspace: Option<WorkspaceSource>,
    /// The files that the `workflow://` nodes lead to, at any depth.
    pub(crate) children: BTreeSet<PathBuf>,
    /// The files of the `file://` prompts.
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
    /// The node's `agent` as text.
    pub(crate) uri: String,
    pub(crate) agent: Agent,
    pub(crate) system_prompt: Option<Template>,
    pub(crate) inputs: Vec<(String, InputValue)>,
    /// The direct dependencies, sorted by kind in the order of `DependencyKind`.
    pub(crate) dependencies: Vec<Dependency>,
    /// The nodes whose output this one reads, and which it depends on only by way of other nodes.
    pub(crate) also_reads: Vec<SpecIndex>,
    /// Whether some node has this one among its `sources`.
    pub(crate) has_readers: bool,
    /// Whether it is in the body of some loop.
    pub(crate) is_in_loop: bool,
    /// The nodes of which its prompt or its inputs read something else than their output.
    pub(crate) watches: Vec<SpecIndex>,
    pub(crate) when: Option<Condition>,
    pub(crate) run: RunRule,
    /// Whether it has `run` and no `depends_on`, and so was made to depend on all the work.
    pub(crate) is_for_whole_workflow: bool,
    pub(crate) on_timeout: OnTimeout,
    /// What a replay has put in place of its agent's work.
    pub(crate) given_output: Option<String>,
    pub(crate) retry: RetryPolicy,
    pub(crate) deadline: Option<Duration>,
    pub(crate) heartbeat: Option<Duration>,
    pub(crate) budget: Option<Budget>,
    /// Whether an interrupted attempt waits for `binex resume` instead of running again.
    pub(crate) hold_on_interrupt: bool,
    pub(crate) cache: bool,
    pub(crate) records_calls: bool,
    /// What a replay changes in all the calls that its program makes.
    pub(crate) call_changes: Option<Arc<CallChanges>>,
    pub(crate) workspace: Option<Access>,
    pub(crate) schema: Option<Arc<OutputSchema>>,
    pub(crate) assertions: Arc<[Assertion]>,
    /// The first edge whose condition holds is taken.
    pub(crate) back_edges: Vec<BackEdge>,
    pub(crate) role: SpecRole,
    /// The pattern that this node is a step of.
    pub(crate) pattern: Option<Pattern>,
    /// Whether a loop that comes back to this node runs it whatever its `when` says.
    pub(crate) ignores_when_on_loop_back: bool,
    /// The node's `config`, `tools` and the like as written, with variables filled in.
    pub(crate) settings: Vec<(&'static str, Json)>,
}

/// A node's part in a `foreach`.
#[derive(Default)]
pub(crate) enum SpecRole {
    /// The node has no part in a `foreach`.
    #[default]
    Single,
    /// The node only splits a list into items. Everything else in its `Node` describes the workers.
    Splitter(Box<FanOut>),
    /// The node joins the results of this splitter's workers.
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
    /// The dependency is named in `depends_on` or `foreach`, or comes from expanding a pattern or a `foreach`.
    Declared,
    /// A reference names the dependency, and nothing else puts it before the node.
    Referenced,
    /// The node only waits and receives nothing, as a branch off a loop waits for the loop's last pass.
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

    /// All the nodes that this one directly depends on.
    pub(crate) fn after(&self) -> impl Iterator<Item = SpecIndex> + Clone {
        self.dependencies.iter().map(|dependency| dependency.node)
    }

    /// The dependencies of the kind `Declared`.
    pub(crate) fn declared(&self) -> impl Iterator<Item = SpecIndex> + Clone {
        self.dependencies_of_kind(DependencyKind::Declared)
    }

    /// The nodes whose artifacts this one receives, in order.
    pub(crate) fn sources(&self) -> impl Iterator<Item = SpecIndex> + Clone {
        let received = self.dependencies.iter().filter(|dependency| dependency.kind != DependencyKind::LoopEnd);
        received.map(|dependency| dependency.node).chain(self.also_reads.iter().copied())
    }

    /// If every one of these nodes is skipped, this node is skipped too.
    pub(crate) fn gates(&self) -> impl Iterator<Item = SpecIndex> + Clone {
        let has_declared = self.declared().next().is_some();
        let kind = if has_declared { DependencyKind::Declared } else { DependencyKind::Referenced };
        self.dependencies_of_kind(kind)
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

    /// The node's `config`, without its `api_key`.
    pub(crate) fn public_config(&self) -> serde_json::Map<String, serde_json::Value> {
        let Some(json) = self.setting("config") else { return serde_json::Map::new() };
        let mut config: serde_json::Map<_, _> = serde_json::from_str(json.raw()).unwrap_or_default();
        config.remove("api_key");
        config
    }

    /// Whether the node, which stands at `index`, is likely to send one system prompt several times.
    pub(crate) fn repeats_its_prompt(&self, index: SpecIndex) -> bool {
        let Some(prompt) = &self.system_prompt else { return false };
        // What a prompt refers to may differ in each pass, and a worker's item does.
        let is_same_in_each_pass = self.is_in_loop && prompt.references().next().is_none();
        let is_same_for_each_item =
            self.fan_out().is_some() && prompt.references().all(|reference| !reference.reads_output_of(index));
        is_same_in_each_pass || is_same_for_each_item
    }

    /// Its `call_changes`, unless its own prompt says all that they do.
    pub(crate) fn changes_beyond_prompt(&self) -> Option<&CallChanges> {
        self.call_changes.as_deref().filter(|changes| changes.model.is_some() || !self.agent.takes_prompt())
    }

    pub(crate) fn tools(&self) -> &[ToolUse] {
        if let Agent::Llm(llm) = &self.agent { &llm.tools } else { &[] }
    }

    /// The dotted paths of the Python objects that the node names, as its agent or as tools.
    pub(crate) fn python_paths(&self) -> impl Iterator<Item = &String> {
        let of_agent = if let Agent::Python(python) = &self.agent { Some(python.dotted_path()) } else { None };
        let of_tools = self.tools().iter().filter_map(ToolUse::python_path);
        of_agent.into_iter().chain(of_tools)
    }

    pub(crate) fn uses_python(&self) -> bool {
        self.python_paths().next().is_some()
    }

    /// Every model that the node may call: its own, its fallbacks unless those are off, and its judges.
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
                fixed.insert(name.clone(), value.render_without_references().text().into_owned());
            }
        }
        fixed
    }

    /// Its `when`, whether that is for the node or for each of its items.
    pub(crate) fn condition(&self) -> Option<&Condition> {
        self.when.as_ref().or_else(|| self.fan_out()?.item_when.as_ref())
    }

    /// The nodes that it reads by `${previous.…}`.
    pub(crate) fn reads_previous(&self) -> impl Iterator<Item = SpecIndex> {
        let conditions = self.condition().into_iter().chain(self.back_edges.iter().map(|edge| &edge.when));
        let all = conditions.flat_map(Condition::subjects).chain(self.references());
        all.filter(|reference| reference.source == Source::Previous).map(|reference| reference.node)
    }

    /// The references in the node's prompt and inputs.
    pub(crate) fn references(&self) -> Vec<&Reference> {
        let mut found = Vec::new();
        if let Some(prompt) = &self.system_prompt {
            found.extend(prompt.references());
        }
        for (_, value) in &self.inputs {
            value.collect_references(&mut found);
        }
        found
    }
}
