//! The one validator, used by `validate`, by every new run and by recovery.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use binex_proto::{Diagnostic, Severity};
use indexmap::IndexMap;

use super::references::Place;
use super::{Node, Workflow, api_keys, graph};
use crate::config::Limits;
use crate::document::{self, Findings, Format, Item, Map, Read, Value};
use crate::model::{QuestionKind, Snapshot};
use crate::project::{Environment, Secrets, Variables, is_secret_var};

/// Variables that set a workflow's defaults.
pub(crate) const SETTINGS: &[&str] =
    &["BINEX_MAX_CONCURRENCY", "BINEX_DEFAULT_DEADLINE_MS", "BINEX_DEFAULT_MAX_RETRIES", "BINEX_DEFAULT_BACKOFF"];
const KEYS: &[&str] = &["version", "name", "description", "nodes", "defaults", "budget", "concurrency"];
const LATER_KEYS: &[&str] = &["webhook", "schedule", "mcp_servers", "workspace"];

#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    /// Prompt files are read from beside it.
    File(&'a Path),
    /// A run's snapshot of the file, which holds its prompts too.
    Stored(&'a Path),
    BuiltIn,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Run,
    /// Unset variables are only warned of.
    Check,
}

#[derive(Clone, Copy)]
pub(crate) struct Bindings<'a> {
    pub(crate) env: &'a Environment,
    pub(crate) vars: &'a Variables,
    pub(crate) has_gateway: bool,
    /// Says why no plugin serves a scheme. Without it, that shows only when the node runs.
    pub(crate) find_plugin: Option<PluginFinder<'a>>,
}

type PluginFinder<'a> = &'a dyn Fn(&str) -> Result<(), String>;

pub(crate) struct Loaded {
    /// `None` if there are errors.
    pub(crate) workflow: Option<Workflow>,
    pub(crate) diagnostics: Vec<Diagnostic>,
    pub(crate) snapshot: Snapshot,
    /// The environment variables that it refers to, and those of its providers.
    pub(crate) variables: BTreeSet<String>,
    /// The names in its `${user.*}`.
    pub(crate) user_vars: BTreeSet<String>,
    pub(crate) secrets: Secrets,
}

pub(super) struct Loader<'a> {
    pub(super) source: &'a str,
    pub(super) origin: Origin<'a>,
    pub(super) bindings: Bindings<'a>,
    pub(super) purpose: Purpose,
    pub(super) limits: Limits,
    pub(super) findings: Findings,
    pub(super) prompts: BTreeMap<String, String>,
    /// Each node's declared outputs, by id and in file order.
    pub(super) outputs: IndexMap<&'a str, Vec<String>>,
    /// Whether the text being read will be sent to a model or a remote agent.
    pub(super) reaches_a_model: bool,
    pub(super) unset_count: usize,
    pub(super) provider_variables: BTreeSet<&'static str>,
    pub(super) plugin_lookups: BTreeMap<String, Result<(), String>>,
    used_env: BTreeSet<String>,
    used_vars: BTreeSet<String>,
}

pub(crate) fn load(snapshot: Snapshot, origin: Origin, bindings: Bindings, purpose: Purpose, limits: Limits) -> Loaded {
    let Snapshot { text, prompts, gateway, overrides } = snapshot;
    let path = match origin {
        Origin::File(path) | Origin::Stored(path) => path,
        Origin::BuiltIn => Path::new("hello.yaml"),
    };
    let mut findings = Findings::default();
    let mut root = document::parse(&text, Format::of(path).unwrap_or(Format::Yaml), limits.file_bytes, &mut findings);
    root.iter_mut().for_each(|root| super::overrides::apply(root, &overrides));
    let mut loader = Loader {
        source: &text,
        origin,
        bindings,
        purpose,
        limits,
        findings,
        prompts,
        outputs: IndexMap::new(),
        reaches_a_model: false,
        unset_count: 0,
        provider_variables: BTreeSet::new(),
        plugin_lookups: BTreeMap::new(),
        used_env: BTreeSet::new(),
        used_vars: BTreeSet::new(),
    };
    let workflow = root.as_ref().and_then(|root| loader.workflow(root)).filter(|_| !loader.findings.has_errors());
    let api_keys = loader.api_keys(root.as_ref());

    let Loader { findings, prompts, used_env: mut variables, provider_variables, used_vars, .. } = loader;
    variables.extend(provider_variables.into_iter().map(String::from));
    let secrets = secrets_of(bindings, &variables, &api_keys);
    let file = path.to_string_lossy();
    let mut diagnostics = findings.diagnostics(&file, &text, |text| secrets.mask(text));
    for name in bindings.vars.keys().filter(|&name| workflow.is_some() && !used_vars.contains(name)) {
        let message = unused_var(name);
        let (severity, rendered) = (Severity::Warning.into(), format!("warning: {message}"));
        diagnostics.push(Diagnostic { severity, message, rendered, file: file.to_string(), ..Diagnostic::default() });
    }
    Loaded {
        workflow,
        diagnostics,
        snapshot: Snapshot { text, prompts, gateway, overrides },
        variables,
        user_vars: used_vars,
        secrets,
    }
}

fn secrets_of(bindings: Bindings, used: &BTreeSet<String>, api_keys: &[(String, String)]) -> Secrets {
    let mut secrets = Secrets::of(bindings.env, |name| used.contains(name));
    let is_api_key = |value: &String| api_keys.iter().any(|(_, key)| key == value);
    for (name, value) in used.iter().filter_map(|name| bindings.env.0.get_key_value(name)).filter(|v| is_api_key(v.1)) {
        secrets.add(name, value);
    }
    for (name, value) in bindings.vars.iter().filter(|(name, value)| is_secret_var(name) || is_api_key(value)) {
        secrets.add(&format!("user.{name}"), value);
    }
    api_keys.iter().for_each(|(name, value)| secrets.add(name, value));
    secrets
}

impl Read for Loader<'_> {
    fn findings(&mut self) -> &mut Findings {
        &mut self.findings
    }

    fn expand(&mut self, item: &Item, text: &str) -> Option<String> {
        self.plain_text(item, text, Place::Setting)
    }
}

impl<'a> Loader<'a> {
    pub(super) fn variable(&mut self, scope: &str, name: &str) -> Option<&'a str> {
        let (values, used) = match scope {
            "env" => (&self.bindings.env.0, &mut self.used_env),
            _ => (self.bindings.vars, &mut self.used_vars),
        };
        used.insert(name.to_owned());
        values.get(name).map(String::as_str)
    }

    /// Reads one of `SETTINGS` as if it were a field.
    pub(super) fn setting<T>(&mut self, name: &str, read: impl Fn(&mut Findings, &Item) -> Option<T>) -> Option<T> {
        let text = self.bindings.env.setting(name)?;
        let value = read(&mut Findings::default(), &Item { span: 0..0, value: Value::Text(text.to_owned()) });
        if value.is_none() {
            self.findings.error(&(0..0), format!("{name} cannot be `{text}`")).hint("correct it, or unset it");
        }
        value
    }

    fn api_keys(&mut self, root: Option<&Item>) -> Vec<(String, String)> {
        // Whatever is wrong with these values has been reported where they were read.
        let findings = std::mem::take(&mut self.findings);
        let keys = api_keys::find(self.source, root, |item| self.text(item));
        self.findings = findings;
        keys
    }

    fn workflow(&mut self, root: &'a Item) -> Option<Workflow> {
        if root.as_map().is_none() {
            self.findings
                .error(&root.span, "this is not a workflow")
                .hint("a workflow is a mapping with `name` and `nodes`");
            return None;
        }
        let fields = self.fields_built(root, KEYS, LATER_KEYS)?;
        if let Some(item) = fields.get("version") {
            self.scalar(item, "version 1", |text| matches!(text, "1" | "1.0").then_some(()));
        }
        let mut label = |item: &Item| match item.as_written() {
            Some(text) => self.plain_text(item, text, Place::Label),
            None => self.expected(item, "text"),
        };
        let description = fields.get("description").and_then(&mut label).unwrap_or_default();
        let name = fields.get("name").and_then(label);
        self.required(fields, "name");
        let defaults = self.defaults(fields.get("defaults"));
        let budget = fields.get("budget").and_then(|item| self.run_budget(item));
        let concurrency = self.concurrency(fields.get("concurrency"));

        let nodes_item = self.required(fields, "nodes")?;
        let entries = self.node_entries(nodes_item)?;
        for (id, entry) in entries {
            let declared = self.list(entry.item.get("outputs")).iter().filter_map(|item| self.text(item)).collect();
            self.outputs.insert(id, declared);
        }
        let mut nodes: Vec<_> = entries.iter().map(|(id, entry)| self.node(id, entry, defaults)).collect();
        if let Err(cycle) = graph::link(&mut nodes) {
            let names: Vec<_> = cycle.iter().chain(&cycle[..1]).map(|&index| nodes[index].id.as_str()).collect();
            let message = format!("these nodes wait for each other in a cycle: {}", names.join(" -> "));
            self.findings.error(&entries[cycle[0]].key_span, message).hint("remove one dependency or reference");
        }
        self.warn_of_unread_approvals(&nodes, entries);
        let capped: BTreeSet<_> = nodes.iter().flat_map(|node| node.agent.cap_names()).chain(["default"]).collect();
        for (key, entry) in fields.get("concurrency").and_then(Item::as_map).into_iter().flatten() {
            if !capped.contains(key.as_str()) {
                self.findings
                    .warning(&entry.key_span, format!("`{key}` caps no node"))
                    .suggest(key, capped.iter().copied());
            }
        }
        Some(Workflow { name: name?, description, nodes, budget, concurrency })
    }

    fn node_entries(&mut self, item: &'a Item) -> Option<&'a Map> {
        let entries = self.map(item)?;
        if entries.is_empty() {
            self.findings
                .error(&item.span, "there are no nodes")
                .hint("add one, such as `first: {agent: local://echo}`");
        } else if entries.len() > self.limits.nodes {
            let message = format!("{} nodes are over the limit of {}", entries.len(), self.limits.nodes);
            self.findings.error(&item.span, message).hint("raise `limits.nodes` in config.yaml");
            return None;
        }
        Some(entries)
    }

    /// A rejection is a completed node, so without a `when` the work behind an approval runs either way.
    fn warn_of_unread_approvals(&mut self, nodes: &[Node], entries: &Map) {
        let subjects = nodes.iter().filter_map(|node| node.when.as_ref()?.subject());
        let read: BTreeSet<_> = subjects.map(|subject| subject.node).collect();
        for (index, node) in nodes.iter().enumerate() {
            if node.agent.asks() == Some(QuestionKind::Approval) && !read.contains(&index) {
                self.findings
                    .warning(&entries[index].key_span, format!("no `when` reads the decision of `{}`", node.id))
                    .hint(format!("a rejection stops only nodes with `when: ${{{}.decision}} == approved`", node.id));
            }
        }
    }
}

pub(crate) fn unused_var(name: &str) -> String {
    format!("`--var {name}` is not used by this workflow")
}
