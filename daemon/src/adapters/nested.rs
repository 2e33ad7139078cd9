//! The workflows below a run's `workflow://` nodes, read ahead of their own runs.
//!
//! Drift, lockfiles, budgets and the guard on `write_file` must treat a node in another file as they treat one in this
//! file. So each such file is loaded with the inputs that are known before the run, and summed up.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::Scope;
use super::llm::has_price;
use crate::document::read_text;
use crate::model::{Json, Snapshot, SpecIndex, short_hash};
use crate::project::{Project, Variables};
use crate::workflow::{self, Agent, Bindings, Budget, McpServer, Node, Origin, Purpose};

/// A path with a variable in it can make a cycle that no loader has seen.
const MAX_DEPTH: usize = 32;

/// One workflow, with all those below it.
#[derive(Default)]
pub(crate) struct Nested {
    /// Of its nodes, without their Python code.
    pub(crate) fingerprint: String,
    pub(crate) code: Option<String>,
    /// The environment variables that it and its providers name.
    pub(crate) variables: BTreeSet<String>,
    unpriced: Unpriced,
    files: BTreeSet<PathBuf>,
}

impl Nested {
    /// With its Python code.
    pub(crate) fn whole_fingerprint(&self) -> String {
        format!("{}{}", self.fingerprint, self.code.as_deref().unwrap_or_default())
    }
}

/// A model without a price.
#[derive(Default, Clone)]
struct Unpriced {
    any: Option<String>,
    under_a_budget: Option<String>,
}

type FileWithInputs = (PathBuf, Variables);

/// Shared by the scopes of all depths, so that a file which several nodes name is read once.
#[derive(Default, Clone)]
pub(super) struct NestedWorkflows {
    read: Arc<Mutex<HashMap<FileWithInputs, Arc<Nested>>>>,
    callers: Vec<PathBuf>,
}

impl Scope {
    /// As the files were when this was first asked. `None` unless it is a `workflow://` node.
    pub(crate) fn nested_of(&self, node: &Node) -> Option<Arc<Nested>> {
        self.nested_in(node, &self.nested)
    }

    /// As the files are now.
    pub(crate) fn nested_now(&self, node: &Node) -> Option<Arc<Nested>> {
        self.nested_in(node, &NestedWorkflows::default())
    }

    /// A model without a price that a budget which stops would have to count.
    pub(crate) fn unpriced_model_under_budget(
        &self,
        is_under_a_budget: bool,
        may_run: impl Fn(SpecIndex) -> bool,
    ) -> Option<String> {
        let unpriced = self.unpriced(may_run);
        if is_under_a_budget { unpriced.any } else { unpriced.under_a_budget }
    }

    /// The prompts, modules, servers' programs and other workflows that the run is made of.
    pub(crate) fn own_files(&self) -> BTreeSet<PathBuf> {
        let mut files = self.workflow.prompt_files.clone();
        for server in self.workflow.mcp_servers.values() {
            if let McpServer::Stdio { command, args, .. } = server {
                let named = std::iter::once(command).chain(args).map(|word| self.project.folder.join(word));
                files.extend(named.filter(|path| path.is_file()));
            }
        }
        let paths: BTreeSet<_> = self.workflow.nodes.iter().flat_map(Node::python_paths).collect();
        for path in paths {
            files.extend(self.python_site().map(|site| site.module_files(path)).unwrap_or_default());
        }
        for nested in self.workflow.nodes.iter().filter_map(|node| self.nested_of(node)) {
            files.extend(nested.files.iter().cloned());
        }
        files
    }

    /// A hash extended by the text of a `workflow://` node's file, and of the files that only such files name.
    pub(super) fn with_nested_files(&self, node: &Node, hash: String) -> String {
        let Agent::Child(file) = &node.agent else { return hash };
        let is_named = |file: &PathBuf| {
            self.workflow.nodes.iter().any(|node| matches!(&node.agent, Agent::Child(named) if named == file))
        };
        let files = self.workflow.children.iter().filter(|&other| other == file || !is_named(other));
        let texts = files.flat_map(|file| read_text(file, self.config.limits.file_bytes));
        short_hash(&texts.fold(hash, |all, text| all + &text))
    }

    fn nested_in(&self, node: &Node, known: &NestedWorkflows) -> Option<Arc<Nested>> {
        let Agent::Child(path) = &node.agent else { return None };
        let key = (path.clone(), node.fixed_inputs());
        if let Some(nested) = crate::lock(&known.read).get(&key) {
            return Some(nested.clone());
        }
        let nested = Arc::new(self.read_nested(path, &key.1, known));
        crate::lock(&known.read).insert(key, nested.clone());
        Some(nested)
    }

    /// A file that does not load is known by its text. Its own run will say what is wrong with it.
    fn read_nested(&self, path: &Path, vars: &Variables, known: &NestedWorkflows) -> Nested {
        let text = read_text(path, self.config.limits.file_bytes).unwrap_or_default();
        let mut nested =
            Nested { fingerprint: short_hash(&text), files: [path.to_owned()].into(), ..Nested::default() };
        if known.callers.len() >= MAX_DEPTH || known.callers.iter().any(|caller| caller == path) {
            return nested;
        }
        let bindings = Bindings { env: &self.env, vars, has_gateway: true, find_plugin: None };
        let snapshot = Snapshot { text, ..Snapshot::default() };
        let loaded = workflow::load(snapshot, Origin::File(path), bindings, Purpose::Check, self.config.limits);
        nested.variables = loaded.variables;
        let Some(workflow) = loaded.workflow else { return nested };

        let project = Project::around(path.parent().unwrap_or(path));
        let mut scope = Self::new(workflow, project, self.env.clone(), loaded.secrets, self.config.clone());
        scope.options.no_fallback = self.options.no_fallback;
        scope.nested = known.clone();
        scope.nested.callers.push(path.to_owned());
        let (mut parts, mut code) = (Vec::new(), String::new());
        for node in &scope.workflow.nodes {
            let definition = scope.workflow.definition_of(node, &scope.secrets);
            let below = scope.nested_of(node);
            code.extend(scope.code_of(node).or_else(|| below.as_ref()?.code.clone()));
            nested.variables.extend(below.iter().flat_map(|below| below.variables.iter().cloned()));
            let below = below.map(|below| below.fingerprint.clone());
            parts.push((&node.id, definition.agent, definition.prompt, definition.inputs, definition.wiring, below));
        }
        // A setting that waits for an input is not in its node's definition.
        let unread = if loaded.user_vars.iter().all(|name| vars.contains_key(name)) { "" } else { &nested.fingerprint };
        nested.fingerprint = short_hash(Json::of(&(parts, unread)).raw());
        nested.code = Some(code).filter(|code| !code.is_empty()).map(|code| short_hash(&code));
        nested.unpriced = scope.unpriced(|_| true);
        nested.files.extend(scope.own_files());
        nested
    }

    fn unpriced(&self, may_run: impl Fn(SpecIndex) -> bool) -> Unpriced {
        let (mut found, mut prices) = (Unpriced::default(), HashMap::new());
        for (_, node) in self.workflow.nodes.iter_enumerated().filter(|&(index, _)| may_run(index)) {
            let mut of_node = self.nested_of(node).map(|nested| nested.unpriced.clone()).unwrap_or_default();
            for model in node.models(!self.options.no_fallback) {
                if !*prices.entry(&model.written).or_insert_with(|| has_price(model, &self.config)) {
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
