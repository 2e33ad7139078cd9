//! Reads one node.

use std::sync::LazyLock;

use indexmap::IndexSet;

use std::sync::Arc;

use super::loader::{CurrentNode, Loader};
use super::placeholder::Place;
use super::policy::Defaults;
use super::raw_node::{RawNode, RawRole};
use crate::document::{Fields, Read};
use crate::model::{Json, RunRule, SpecIndex};
use crate::workflow::format::{self, keys_of};
use crate::workflow::reference::Source;
use crate::workflow::{Agent, Condition, DependencyKind, LlmSettings, Node, SpecRole};

const MAX_ID_CHARS: usize = 200;
static NODE_KEYS: LazyLock<Vec<&str>> = LazyLock::new(keys_of::<format::Node>);
/// The keys whose values are kept in `Node::settings`, for fingerprints.
const KEPT_KEYS: [&str; 9] =
    ["config", "tools", "output_schema", "repair", "fallbacks", "routing", "assertions", "workspace", "item_key"];

const RUN_RULES: &[(&str, RunRule)] =
    &[("on_success", RunRule::OnSuccess), ("on_failure", RunRule::OnFailure), ("always", RunRule::Always)];

impl Loader<'_> {
    /// A node with problems still comes back, so that the graph around it can be checked.
    pub(super) fn node(&mut self, index: SpecIndex, raw: &RawNode, defaults: Defaults) -> Node {
        let mut node = Node { id: raw.id.clone(), retry: defaults.retry, ..Node::default() };
        let Some(fields) = self.fields(&raw.entry.item, &NODE_KEYS) else { return node };
        // The `back_edge` of a `foreach` belongs to its gatherer.
        if !matches!(raw.role, RawRole::Splitter { .. })
            && let Some(item) = fields.get("back_edge")
            && let Some(edge) = self.back_edge(item)
        {
            node.back_edges.push(edge);
        }
        if let RawRole::Gatherer { splitter } = raw.role {
            return into_gatherer(node, splitter);
        }
        self.check_id(raw, fields);
        self.warn_of_ignored_keys(fields);
        if let Some(kind) = fields.get("type") {
            if kind.as_written() == Some("loop") {
                self.report_loop_container(&kind.span);
                return node;
            }
            self.findings.warning(&kind.span, "`type` is ignored: `agent` decides what a node is");
        }

        self.read_agent(&mut node, fields);
        if let Some(fan_out) = self.fan_out(fields, index, &raw.role) {
            node.role = SpecRole::Splitter(Box::new(fan_out));
        }
        self.current_node = CurrentNode {
            is_echo: matches!(node.agent, Agent::Echo),
            splitter: if node.fan_out().is_some() { Some(index) } else { None },
        };
        self.read_prompt_and_inputs(&mut node, raw, fields);
        self.current_node.is_echo = false;
        self.read_dependencies_and_when(&mut node, index, fields);
        self.current_node = CurrentNode::default();
        note_whether_list_is_read(&mut node);
        self.read_policies(&mut node, fields, defaults);
        self.read_timeout(&mut node, fields);
        self.read_given_output(&mut node, raw);
        node.call_changes = self.call_changes_of(raw, &node);
        node.schema = self.output_schema(fields, &node.agent);
        let assertions = self.list(fields.get("assertions"));
        node.assertions = assertions.iter().filter_map(|item| self.assertion(item, &node.agent)).collect();
        node.settings = self.quietly(|loader| loader.kept_settings(fields));
        if let Some(wiring) = raw.wiring() {
            wiring.apply(&mut node);
        }
        node
    }

    /// The settings of an `llm://` node, ahead of the rest of it.
    pub(super) fn model_of(&mut self, raw: &RawNode) -> Option<Arc<LlmSettings>> {
        let item = raw.entry.item.get("agent")?;
        let uri = self.text(item)?;
        let model = uri.trim().strip_prefix("llm://")?;
        let fields = self.fields(&raw.entry.item, &NODE_KEYS)?;
        self.llm(item, model, fields).map(Arc::new)
    }

    fn check_id(&mut self, raw: &RawNode, fields: Fields) {
        let id = &raw.id;
        let is_unusable = |character: char| character.is_control() || matches!(character, '{' | '}');
        if id.trim().is_empty() || id.chars().count() > MAX_ID_CHARS || id.contains(is_unusable) {
            self.findings
                .error(raw.id_span(), "this cannot be a node id")
                .hint(format!("use 1 to {MAX_ID_CHARS} characters, without braces or line breaks"));
        }
        if let Some(item) = fields.get("id")
            && item.as_written() != Some(id)
        {
            self.findings.error(&item.span, format!("`id` differs from the node's key `{id}`")).hint("remove `id`");
        }
    }

    /// `model` and `steps` are for patterns, whose steps do not have them. `cao` is for Python Binex.
    fn warn_of_ignored_keys(&mut self, fields: Fields) {
        for key in ["model", "steps", "cao"] {
            if let Some(span) = fields.key_span(key) {
                self.findings.warning(span, format!("`{key}` is ignored here: `agent` decides what a node is"));
            }
        }
    }

    fn read_agent(&mut self, node: &mut Node, fields: Fields) {
        // A node that still has its `pattern` could not be expanded, and that has been reported.
        if fields.get("pattern").is_some() {
            return;
        }
        let Some(item) = self.required(fields, "agent") else { return };
        let Some(uri) = self.text(item) else { return };
        node.uri = uri.trim().to_owned();
        node.agent = self.agent(item, &node.uri, fields).unwrap_or(Agent::Echo);
    }

    fn read_prompt_and_inputs(&mut self, node: &mut Node, raw: &RawNode, fields: Fields) {
        let step_prompt = raw.wiring().and_then(|wiring| wiring.prompt.as_ref());
        node.system_prompt = self.system_prompt(fields.get("system_prompt"), step_prompt);
        node.inputs = self.input_values(fields.get("inputs"), Place::Input);
        if let Agent::Shell(settings) = &mut node.agent
            && let Some(settings) = Arc::get_mut(settings)
        {
            settings.script = self.script(fields, &mut node.inputs).unwrap_or_default();
        } else if let Agent::Http(settings) = &mut node.agent
            && let Some(settings) = Arc::get_mut(settings)
        {
            self.read_request(settings, fields, &mut node.inputs);
        } else if let Agent::Wait(wait) = node.agent {
            self.read_time_to_wait(wait, fields, &mut node.inputs);
        }
        let watched = node.references().into_iter().filter(|reference| reference.source != Source::Output);
        node.watches = watched.map(|reference| reference.node).collect();
    }

    fn read_dependencies_and_when(&mut self, node: &mut Node, index: SpecIndex, fields: Fields) {
        let named = self.list(fields.get("depends_on"));
        let mut declared: IndexSet<_> = named.iter().filter_map(|item| self.node_named(item)).collect();
        declared.extend(node.fan_out().and_then(|fan_out| fan_out.list.source()));
        node.add_dependencies(DependencyKind::Declared, declared.iter().copied());
        node.when = fields.get("when").and_then(|item| self.node_condition(item, &declared));
        let reads_item = |when: &mut Condition| when.subjects().iter().any(|subject| subject.reads_output_of(index));
        if let SpecRole::Splitter(fan_out) = &mut node.role {
            fan_out.item_when = node.when.take_if(reads_item);
        }
        if let Some(item) = fields.get("run")
            && self.is_built_in("run")
        {
            node.run = self.choice(item, RUN_RULES).unwrap_or_default();
        }
    }

    fn read_policies(&mut self, node: &mut Node, fields: Fields, defaults: Defaults) {
        node.retry = fields.get("retry_policy").and_then(|item| self.retry_policy(item)).unwrap_or(defaults.retry);
        let default_deadline = if node.agent.only_waits() { None } else { defaults.deadline };
        node.deadline = self.time_limit(fields.get("deadline_ms")).or(default_deadline);
        node.heartbeat = self.time_limit(fields.get("heartbeat_timeout_ms"));
        node.budget = fields.get("budget").and_then(|item| self.node_budget(item));
        node.cache = fields.get("cache").and_then(|item| self.flag(item)).unwrap_or(false);
        node.records_calls = fields.get("record").and_then(|item| self.flag(item)).unwrap_or(true);
        node.workspace = self.workspace_access(fields);
        if let Some(item) = fields.get("on_interrupt") {
            node.hold_on_interrupt = self.choice(item, &[("retry", false), ("hold", true)]).unwrap_or(false);
        }
        // The estimate is only checked. Nothing uses it.
        if let Some(item) = fields.get("cost")
            && let Some(cost) = self.fields(item, &["estimate"])
            && let Some(estimate) = cost.get("estimate")
        {
            self.non_negative_number(estimate);
        }
    }

    /// An empty mapping or list is left out, so that it gives the same fingerprint as a missing key.
    fn kept_settings(&mut self, fields: Fields) -> Vec<(&'static str, Json)> {
        let mut settings = Vec::new();
        for key in KEPT_KEYS {
            let Some(item) = fields.get(key) else { continue };
            let value = self.plain_json(item);
            if !matches!(value.raw(), "{}" | "[]") {
                settings.push((key, value));
            }
        }
        settings
    }
}

fn into_gatherer(mut node: Node, splitter: SpecIndex) -> Node {
    node.uri = "internal://foreach-aggregator".into();
    node.agent = Agent::Gather;
    node.role = SpecRole::Gatherer { splitter };
    node.add_dependencies(DependencyKind::Declared, [splitter]);
    node
}

/// Sets `FanOut::is_source_read`, which cannot be known until the prompt and the inputs have been read.
fn note_whether_list_is_read(node: &mut Node) {
    let Some(source) = node.fan_out().and_then(|fan_out| fan_out.list.source()) else { return };
    let is_read = node.references().iter().any(|reference| reference.reads_output_of(source));
    if let SpecRole::Splitter(fan_out) = &mut node.role {
        fan_out.is_source_read = is_read;
    }
}
