//! The one validator, used by `validate`, by every new run and by recovery.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use binex_proto::{Diagnostic, Severity};
use indexmap::IndexMap;

use super::format::keys_of;
use super::outline::Group;
use super::references::Place;
use super::{Node, Workflow, api_keys, flow, graph};
use crate::config::Limits;
use crate::document::{self, Findings, Format, Item, Map, Read, Value};
use crate::model::{BySpec, Override, Snapshot, SpecIndex};
use crate::project::{Environment, Variables};
use crate::secrets::{Secrets, is_secret_var};

/// Variables that set a workflow's defaults, and what its tools may do.
pub(crate) const SETTINGS: &[&str] = &[
    super::MAX_CONCURRENCY,
    "BINEX_DEFAULT_DEADLINE_MS",
    "BINEX_DEFAULT_MAX_RETRIES",
    "BINEX_DEFAULT_BACKOFF",
    super::checks::JUDGE_MODEL,
    "BINEX_ALLOW_PRIVATE_URLS",
    "BINEX_SHELL_ALLOW",
    "BINEX_SHELL_ALLOW_ALL",
];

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
    /// As `Check`, for a form that is about to ask for the `${user.*}` values, so those are not warned of.
    Form,
    /// The run has started already, perhaps in a version with fewer rules.
    Recovery,
}

impl Purpose {
    /// Whether the workflow is only looked at, and so can do without its variables.
    pub(super) fn only_checks(self) -> bool {
        matches!(self, Self::Check | Self::Form)
    }

    /// For what a run that was stored in format 1 may have in its workflow. Such a run must still be able to end.
    pub(super) fn severity_of_new_rules(self) -> Severity {
        match self {
            Self::Run | Self::Check | Self::Form => Severity::Error,
            Self::Recovery => Severity::Warning,
        }
    }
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
    /// The name by which diagnostics know its file.
    pub(crate) file: String,
    pub(crate) snapshot: Snapshot,
    /// The environment variables that it refers to, and those of its providers.
    pub(crate) variables: BTreeSet<String>,
    /// The names in its `${user.*}`.
    pub(crate) user_vars: BTreeSet<String>,
    /// The variables that were given, and that it does not read. This is empty if it has errors.
    pub(crate) unused_vars: Vec<String>,
    /// The `${user.*}` names for which an error was reported because they are not given.
    pub(crate) unset_vars: BTreeSet<String>,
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
    pub(super) outputs: IndexMap<String, Vec<String>>,
    pub(super) groups: BTreeMap<String, Group>,
    /// The node being read, if it has a `foreach`.
    pub(super) fanning_out: Option<SpecIndex>,
    pub(super) mcp_servers: Vec<String>,
    pub(super) has_workspace: bool,
    /// The files that its `workflow://` nodes lead to.
    pub(super) children: BTreeSet<std::path::PathBuf>,
    pub(super) overrides: &'a BTreeMap<String, Override>,
    pub(super) structured_vars: &'a BTreeSet<String>,
    /// Whether the node being read is `local://echo`, which does nothing with its prompt and inputs.
    pub(super) is_echo: bool,
    /// The files of its `file://` prompts.
    pub(super) prompt_files: BTreeSet<std::path::PathBuf>,
    pub(super) unset_count: usize,
    pub(super) unset_vars: BTreeSet<String>,
    pub(super) provider_variables: BTreeSet<&'static str>,
    pub(super) plugin_lookups: BTreeMap<String, Result<(), String>>,
    used_env: BTreeSet<String>,
    used_vars: BTreeSet<String>,
}

pub(crate) fn load(snapshot: Snapshot, origin: Origin, bindings: Bindings, purpose: Purpose, limits: Limits) -> Loaded {
    let Snapshot { text, prompts, gateway, overrides, structured_vars } = snapshot;
    let path = match origin {
        Origin::File(path) | Origin::Stored(path) => path,
        Origin::BuiltIn => Path::new("hello.yaml"),
    };
    let mut findings = Findings::default();
    let root = document::parse(&text, Format::of(path).unwrap_or(Format::Yaml), limits.file_bytes, &mut findings);

    let mut loader = Loader {
        source: &text,
        origin,
        bindings,
        purpose,
        limits,
        findings,
        prompts,
        outputs: IndexMap::new(),
        groups: BTreeMap::new(),
        fanning_out: None,
        mcp_servers: Vec::new(),
        has_workspace: false,
        children: BTreeSet::new(),
        overrides: &overrides,
        structured_vars: &structured_vars,
        is_echo: false,
        prompt_files: BTreeSet::new(),
        unset_count: 0,
        unset_vars: BTreeSet::new(),
        provider_variables: BTreeSet::new(),
        plugin_lookups: BTreeMap::new(),
        used_env: BTreeSet::new(),
        used_vars: BTreeSet::new(),
    };
    let workflow = root.as_ref().and_then(|root| loader.workflow(root)).filter(|_| !loader.findings.has_errors());
    let api_keys = loader.api_keys(root.as_ref());
    let written_secrets = root.as_ref().map(api_keys::other_secrets).unwrap_or_default();

    let Loader { findings, prompts, used_env: mut variables, provider_variables, used_vars, unset_vars, .. } = loader;
    variables.extend(provider_variables.into_iter().map(String::from));
    let secrets = secrets_of(bindings, &variables, &api_keys);
    secrets.add_shapes_in("the workflow", &text);
    for (name, value) in written_secrets {
        secrets.add_fixed(&name, &value);
    }
    let file = path.to_string_lossy().into_owned();
    let diagnostics = findings.diagnostics(&file, &text, |text| String::from(secrets.hide(text)).into());
    let mut unused_vars = Vec::new();
    if workflow.is_some() {
        unused_vars.extend(bindings.vars.keys().filter(|&name| !used_vars.contains(name)).cloned());
    }
    Loaded {
        workflow,
        diagnostics,
        file,
        snapshot: Snapshot { text, prompts, gateway, overrides, structured_vars },
        variables,
        user_vars: used_vars,
        unused_vars,
        unset_vars,
        secrets,
    }
}

fn secrets_of(bindings: Bindings, used: &BTreeSet<String>, api_keys: &[(String, String)]) -> Secrets {
    let secrets = Secrets::of(&bindings.env.0, |name| used.contains(name));
    let is_api_key = |value: &String| api_keys.iter().any(|(_, key)| key == value);
    for (name, value) in used.iter().filter_map(|name| bindings.env.0.get_key_value(name)) {
        if is_api_key(value) {
            secrets.add(name, value);
        }
    }
    for (name, value) in bindings.vars {
        if is_secret_var(name) || is_api_key(value) {
            secrets.add(&format!("user.{name}"), value);
        }
        secrets.add_shapes_in(&format!("user.{name}"), value);
    }
    for (name, value) in api_keys {
        secrets.add(name, value);
    }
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
        self.quietly(|loader| api_keys::find(loader.source, root, |item| loader.text(item)))
    }

    /// For a second reading of values, whose problems have been reported.
    pub(super) fn quietly<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let findings = std::mem::take(&mut self.findings);
        let unset_vars = std::mem::take(&mut self.unset_vars);
        let value = read(self);
        self.findings = findings;
        self.unset_vars = unset_vars;
        value
    }

    fn workflow(&mut self, root: &'a Item) -> Option<Workflow> {
        if root.as_map().is_none() {
            self.findings
                .error(&root.span, "this is not a workflow")
                .hint("a workflow is a mapping with `name` and `nodes`");
            return None;
        }
        let fields = self.fields(root, &keys_of("Workflow"))?;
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

        let schedule = fields.get("schedule").and_then(|item| self.schedule(item));
        let webhook = self.webhook(fields.get("webhook"));
        let workspace = fields.get("workspace").and_then(|item| self.workspace(item));
        self.has_workspace = fields.get("workspace").is_some();
        let mut mcp_servers = BTreeMap::new();
        for (name, entry) in fields.get("mcp_servers").and_then(|item| self.map(item)).into_iter().flatten() {
            self.mcp_servers.push(name.clone());
            mcp_servers.extend(self.mcp_server(&entry.item).map(|server| (name.clone(), server)));
        }
        let nodes = self.required(fields, "nodes").and_then(|item| self.nodes(item, defaults))?;
        let capped: BTreeSet<_> = nodes.iter().flat_map(|node| node.agent.cap_names()).chain(["default"]).collect();
        for (key, entry) in fields.get("concurrency").and_then(Item::as_map).into_iter().flatten() {
            if !capped.contains(key.as_str()) {
                self.findings
                    .warning(&entry.key_span, format!("`{key}` caps no node"))
                    .suggest(key, capped.iter().copied());
            }
        }
        Some(Workflow {
            name: name?,
            description,
            nodes,
            max_nodes: self.limits.nodes,
            budget,
            concurrency,
            schedule,
            webhook,
            mcp_servers: Arc::new(mcp_servers),
            workspace,
            children: std::mem::take(&mut self.children),
            prompt_files: std::mem::take(&mut self.prompt_files),
        })
    }

    fn nodes(&mut self, item: &'a Item, defaults: super::policy::Defaults) -> Option<BySpec<Node>> {
        let entries: &Map = self.map(item)?;
        if entries.is_empty() {
            self.findings
                .error(&item.span, "there are no nodes")
                .hint("add one, such as `first: {agent: local://echo}`");
        }
        let mut parts = self.outline(entries);
        for part in &mut parts {
            self.apply_overrides(part);
        }
        let mut nodes: BySpec<_> =
            parts.iter_enumerated().map(|(index, part)| self.node(index, part, defaults)).collect();
        let mut report = |node: SpecIndex, message: String, hint| {
            _ = self.findings.error(&parts[node].entry.key_span, message).hint(hint)
        };
        let path = |cycle: &[SpecIndex]| {
            Vec::from_iter(cycle.iter().chain(&cycle[..1]).map(|&node| parts[node].id.as_str())).join(" -> ")
        };
        if let Err(cycle) = graph::link(&mut nodes) {
            report(
                cycle[0],
                format!("these nodes wait for each other in a cycle: {}", path(&cycle)),
                "remove one dependency or reference",
            );
        } else if let Err(node) = flow::close_loops(&mut nodes) {
            report(
                node,
                "the `target` of its `back_edge` does not come before it".into(),
                "name the node itself, or one that it depends on",
            );
        } else if let Some(cycle) = graph::cycle_of_waits(&nodes) {
            let message = format!("these nodes wait for each other's loops: {}", path(&cycle));
            report(
                cycle[0],
                message,
                "put one loop inside the other, and read in its `when` only nodes that come before it",
            );
        }
        graph::mark_nodes_with_readers(&mut nodes);
        self.check_decisions(&nodes, &parts);
        Some(nodes)
    }
}

/// The warning for one of `Loaded::unused_vars`.
pub(crate) fn unused_var_warning(name: &str, file: &str) -> Diagnostic {
    let message = format!("`--var {name}` is not used by this workflow");
    let rendered = format!("warning: {message}");
    Diagnostic { severity: Severity::Warning.into(), message, rendered, file: file.to_owned(), ..Diagnostic::default() }
}
