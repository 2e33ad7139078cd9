//! What a run is made of: its nodes' fingerprints, its files and its models. All of this reads files, and so blocks.
//!
//! Drift, lockfiles, budgets and the guard on `write_file` must treat a node in another file as they treat one in this
//! file. So the file of each `workflow://` node is loaded with the inputs that are known before the run, and summed up.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::nested_summary::{NestedSummaries, NestedSummary, Unpriced};
use super::scope::Scope;
use crate::adapters::Resources;
use crate::document::read_text;
use crate::model::{Definition, Json, RunOptions, Snapshot, SpecIndex, short_hash};
use crate::project::{Project, Variables};
use crate::providers::has_price;
use crate::workflow::{self, Agent, Bindings, Budget, McpServer, Node, Origin, Purpose};

/// A path with a variable in it can make a cycle that no loader has seen.
const MAX_DEPTH: usize = 32;

impl Scope {
    /// For a `workflow://` node, this covers that workflow and those below it.
    pub(super) fn definition_of(&self, node: &Node) -> Definition {
        let mut definition = self.workflow.definition_of(node, &self.resources.secrets);
        definition.code = self.code_of(node);
        if let Agent::Child(file) = &node.agent
            && let Some(nested) = self.nested_of(node)
        {
            definition.agent = self.with_text_of_files(definition.agent, file);
            definition.nested = Some(nested.fingerprint.clone());
            definition.code = nested.code.clone();
        }
        definition
    }

    /// A hash of the project's Python modules that a node runs.
    pub(super) fn code_of(&self, node: &Node) -> Option<String> {
        let mut hashes = String::new();
        for path in node.python_paths() {
            hashes.extend(self.resources.python_site().ok()?.module_hash(path));
        }
        if hashes.is_empty() { None } else { Some(hashes) }
    }

    /// The project's Python modules that any node runs.
    pub(crate) fn python_files(&self) -> BTreeSet<PathBuf> {
        let paths: BTreeSet<_> = self.workflow.nodes.iter().flat_map(Node::python_paths).collect();
        let mut files = BTreeSet::new();
        for path in paths {
            if let Ok(site) = self.resources.python_site() {
                files.extend(site.module_files(path));
            }
        }
        files
    }

    /// The prompts, modules, servers' programs and other workflows that the run is made of.
    pub(super) fn own_files(&self) -> BTreeSet<PathBuf> {
        let mut files = self.workflow.prompt_files.clone();
        for server in self.workflow.mcp_servers.values() {
            if let McpServer::Stdio { command, args, .. } = server {
                let named = std::iter::once(command).chain(args).map(|word| self.resources.project.folder.join(word));
                files.extend(named.filter(|path| path.is_file()));
            }
        }
        files.extend(self.python_files());
        for nested in self.workflow.nodes.iter().filter_map(|node| self.nested_of(node)) {
            files.extend(nested.files.iter().cloned());
        }
        files
    }

    /// Extends a hash by the text of a `workflow://` node's file, and of the files that only such files name.
    fn with_text_of_files(&self, mut hash: String, own_file: &PathBuf) -> String {
        let is_named_here = |file: &PathBuf| {
            self.workflow.nodes.iter().any(|node| matches!(&node.agent, Agent::Child(named) if named == file))
        };
        for file in &self.workflow.children {
            if file == own_file || !is_named_here(file) {
                hash.extend(read_text(file, self.resources.config.limits.file_bytes));
            }
        }
        short_hash(&hash)
    }

    /// The workflow of a `workflow://` node, as its files were when this was first asked. `None` for any other node.
    pub(super) fn nested_of(&self, node: &Node) -> Option<Arc<NestedSummary>> {
        self.nested_in(node, &self.nested)
    }

    /// The same, as its files are now.
    pub(super) fn nested_now(&self, node: &Node) -> Option<Arc<NestedSummary>> {
        self.nested_in(node, &NestedSummaries::default())
    }

    fn nested_in(&self, node: &Node, summaries: &NestedSummaries) -> Option<Arc<NestedSummary>> {
        let Agent::Child(path) = &node.agent else { return None };
        let key = (path.clone(), node.fixed_inputs());
        if let Some(summary) = crate::lock(&summaries.known).get(&key) {
            return Some(summary.clone());
        }
        let summary = Arc::new(self.read_nested(path, &key.1, summaries));
        crate::lock(&summaries.known).insert(key, summary.clone());
        Some(summary)
    }

    /// A file that does not load is known by its text. Its own run will say what is wrong with it.
    fn read_nested(&self, path: &Path, vars: &Variables, summaries: &NestedSummaries) -> NestedSummary {
        let Resources { env, config, .. } = &*self.resources;
        let text = read_text(path, config.limits.file_bytes).unwrap_or_default();
        let text_hash = short_hash(&text);
        let mut summary = NestedSummary {
            fingerprint: text_hash.clone(),
            files: [path.to_owned()].into(),
            ..NestedSummary::default()
        };
        if summaries.callers.len() >= MAX_DEPTH || summaries.callers.iter().any(|caller| caller == path) {
            return summary;
        }
        let bindings = Bindings { env, vars, has_gateway: true, find_plugin: None, input_files: None };
        let loaded =
            workflow::load(Snapshot::of_text(text), Origin::File(path), bindings, Purpose::Check, config.limits);
        summary.variables = loaded.variables;
        let Some(workflow) = loaded.workflow else { return summary };

        let project = Project::around(path.parent().unwrap_or(path));
        let resources = Resources::new(project, env.clone(), loaded.secrets, config.clone());
        let options = RunOptions { no_fallback: self.options.no_fallback, ..RunOptions::default() };
        let mut scope = Self::new(workflow, resources, options);
        scope.nested = summaries.clone();
        scope.nested.callers.push(path.to_owned());

        let mut nodes = Vec::new();
        let mut code = String::new();
        for node in &scope.workflow.nodes {
            let Definition { agent, prompt, inputs, wiring, .. } =
                scope.workflow.definition_of(node, &scope.resources.secrets);
            let below = scope.nested_of(node);
            if let Some(below) = &below {
                code.extend(below.code.clone());
                summary.variables.extend(below.variables.iter().cloned());
            } else {
                code.extend(scope.code_of(node));
            }
            nodes.push((&node.id, agent, prompt, inputs, wiring, below.map(|below| below.fingerprint.clone())));
        }
        // A setting that waits for an input is not in its node's definition, so then the whole text counts.
        let has_all_inputs = loaded.user_vars.iter().all(|name| vars.contains_key(name));
        summary.fingerprint = short_hash(Json::of(&(nodes, if has_all_inputs { "" } else { &text_hash })).raw());
        if !code.is_empty() {
            summary.code = Some(short_hash(&code));
        }
        summary.unpriced = scope.unpriced_models(|_| true);
        summary.files.extend(scope.own_files());
        summary
    }

    /// Looks at the nodes that may run, and at the workflows below them.
    pub(super) fn unpriced_models(&self, may_run: impl Fn(SpecIndex) -> bool) -> Unpriced {
        let mut found = Unpriced::default();
        let mut is_priced = HashMap::new();
        for (index, node) in self.workflow.nodes.iter_enumerated() {
            if !may_run(index) {
                continue;
            }
            let mut of_node = self.nested_of(node).map(|nested| nested.unpriced.clone()).unwrap_or_default();
            for model in node.models(!self.options.no_fallback) {
                if !*is_priced.entry(&model.written).or_insert_with(|| has_price(model, &self.resources.config)) {
                    of_node.any = Some(model.written.clone());
                }
            }
            if Budget::limit(node.budget).or(Budget::limit(self.workflow.budget)).is_some() {
                of_node.under_a_budget = of_node.any.clone();
            }
            found.any = found.any.or(of_node.any);
            found.under_a_budget = found.under_a_budget.or(of_node.under_a_budget);
        }
        found
    }
}
