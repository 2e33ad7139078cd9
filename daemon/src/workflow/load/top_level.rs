//! Reads a workflow's top-level keys, and takes its `nodes` through the steps of a load.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::graph::{cycle_among_loops, mark_nodes_with_readers};
use super::handlers::attach_handlers;
use super::loader::Loader;
use super::loops::{MisplacedTarget, close_loops};
use super::output::OUTPUT_ID;
use super::placeholder::Place;
use super::policy::Defaults;
use super::raw_node::{RawNode, RawRole};
use super::reference_edges::add_reference_edges;
use crate::document::{Entry, Fields, Item, Read};
use crate::model::BySpec;
use crate::workflow::format::{self, keys_of};
use crate::workflow::{Node, Workflow};

impl Loader<'_> {
    /// A workflow with errors may still come back, so the caller must look at the findings.
    pub(super) fn workflow(&mut self, root: &Item) -> Option<Workflow> {
        if root.as_map().is_none() {
            self.findings
                .error(&root.span, "this is not a workflow")
                .hint("a workflow is a mapping with `name` and `nodes`");
            return None;
        }
        let mut keys = keys_of::<format::Workflow>();
        // A file may have used `input` or `outputs` for its own notes, so those are not taken for typos.
        keys.retain(|key| {
            !["inputs", "output"].contains(key) || root.as_map().is_some_and(|map| map.contains_key(*key))
        });
        let fields = self.fields(root, &keys)?;
        if let Some(inputs) = fields.get("inputs")
            && self.is_built_in("inputs")
        {
            self.read_inputs(inputs);
        }
        if let Some(item) = fields.get("version") {
            self.scalar(item, "version 1", parse_version);
        }
        let description = fields.get("description").and_then(|item| self.label(item));
        let name = self.required(fields, "name").and_then(|item| self.label(item));
        let defaults = self.defaults(fields.get("defaults"));
        let budget = fields.get("budget").and_then(|item| self.run_budget(item));
        let concurrency = self.concurrency(fields.get("concurrency"));
        let schedule = fields.get("schedule").and_then(|item| self.schedule(item));
        let webhook = self.webhook(fields.get("webhook"));
        let workspace = fields.get("workspace").and_then(|item| self.workspace(item));
        self.has_workspace = fields.get("workspace").is_some();
        let mcp_servers = self.mcp_servers(fields.get("mcp_servers"));

        let nodes = self.required(fields, "nodes")?;
        let output = root.as_map()?.get("output").filter(|entry| !entry.item.is_null() && self.is_built_in("output"));
        let nodes = self.nodes(nodes, output, defaults)?;
        self.warn_of_unused_caps(fields, &nodes);
        Some(Workflow {
            name: name?,
            description: description.unwrap_or_default(),
            inputs: self.inputs.declared.clone(),
            nodes,
            max_nodes: self.limits.nodes,
            budget,
            concurrency,
            schedule,
            webhook,
            mcp_servers: Arc::new(mcp_servers),
            workspace,
            children: std::mem::take(&mut self.children).into_keys().collect(),
            prompt_files: std::mem::take(&mut self.prompt_files),
        })
    }

    /// Reads text that is only for people.
    fn label(&mut self, item: &Item) -> Option<String> {
        let Some(text) = item.as_written() else { return self.expected(item, "text") };
        self.plain_text(item, text, Place::Label)
    }

    fn nodes(&mut self, item: &Item, output: Option<&Entry>, defaults: Defaults) -> Option<BySpec<Node>> {
        let entries = self.map(item)?;
        if entries.is_empty() {
            self.findings
                .error(&item.span, "there are no nodes")
                .hint("add one, such as `first: {agent: local://echo}`");
        }
        let mut raw_nodes = self.outline(entries);
        for raw in &mut raw_nodes {
            self.apply_overrides(raw);
        }
        self.first_model = self.quietly(|loader| raw_nodes.iter().find_map(|raw| loader.model_of(raw)));
        let mut nodes = BySpec::with_capacity(raw_nodes.len());
        for (index, raw) in raw_nodes.iter_enumerated() {
            nodes.push(self.node(index, raw, defaults));
        }
        self.resolve_otherwise(&mut nodes, &raw_nodes);
        attach_handlers(&mut nodes);
        if let Some(entry) = output
            && let Some(node) = self.output_node(&entry.item)
        {
            nodes.push(node);
            raw_nodes.push(RawNode { id: OUTPUT_ID.to_owned(), entry: Cow::Borrowed(entry), role: RawRole::Single });
        }
        self.link(&mut nodes, &raw_nodes);
        self.check_handlers_and_callbacks(&nodes, &raw_nodes);
        mark_nodes_with_readers(&mut nodes);
        self.check_decisions(&nodes, &raw_nodes);
        Some(nodes)
    }

    /// Adds the dependencies that references and loops imply. Each step needs the one before it, so this stops at the
    /// first problem.
    fn link(&mut self, nodes: &mut BySpec<Node>, raw_nodes: &BySpec<RawNode>) {
        if let Err(cycle) = add_reference_edges(nodes) {
            let message = format!("these nodes wait for each other in a cycle: {}", cycle.describe(nodes));
            self.findings.error(raw_nodes[cycle.first()].id_span(), message).hint("remove one dependency or reference");
            return;
        }
        if let Err(MisplacedTarget { closer }) = close_loops(nodes) {
            self.findings
                .error(raw_nodes[closer].id_span(), "the `target` of its `back_edge` does not come before it")
                .hint("name the node itself, or one that it depends on");
            return;
        }
        if let Some(cycle) = cycle_among_loops(nodes) {
            let message = format!("these nodes wait for each other's loops: {}", cycle.describe(nodes));
            self.findings
                .error(raw_nodes[cycle.first()].id_span(), message)
                .hint("put one loop inside the other, and read in its `when` only nodes that come before it");
        }
    }

    fn warn_of_unused_caps(&mut self, workflow: Fields, nodes: &BySpec<Node>) {
        let Some(caps) = workflow.get("concurrency").and_then(Item::as_map) else { return };
        let mut cap_names: BTreeSet<_> = nodes.iter().flat_map(|node| node.agent.cap_names()).collect();
        cap_names.insert("default");
        for (key, entry) in caps {
            if !cap_names.contains(key.as_str()) {
                self.findings
                    .warning(&entry.key_span, format!("`{key}` caps no node"))
                    .suggest(key, cap_names.iter().copied());
            }
        }
    }
}

/// The format has only one version.
fn parse_version(text: &str) -> Option<u32> {
    if matches!(text, "1" | "1.0") { Some(1) } else { None }
}
