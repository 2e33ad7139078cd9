//! The state of one load. The other files in this folder each add the methods that read one part of a workflow.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::node_ids::NodeIds;
use super::options::{Bindings, Origin, Purpose};
use super::placeholder::Namespace;
use crate::config::Limits;
use crate::document::{Findings, Item, Span, Value};
use crate::model::{Json, Override, Snapshot, SpecIndex};
use crate::project::Variables;
use crate::workflow::{Input, LlmSettings};

/// The position given to a problem that has none in the file.
pub(super) const START_OF_FILE: Span = 0..0;

pub(super) struct Loader<'a> {
    // What is loaded, and how.
    pub(super) source: &'a str,
    /// The text of each `file://` prompt, by its path as written. Files are added as they are read.
    pub(super) prompts: &'a mut BTreeMap<String, String>,
    pub(super) overrides: &'a BTreeMap<String, Override>,
    /// The `${user.*}` names whose values are JSON.
    pub(super) structured_vars: &'a BTreeSet<String>,
    pub(super) built_ins: &'a mut BTreeSet<String>,
    pub(super) origin: Origin<'a>,
    pub(super) bindings: Bindings<'a>,
    pub(super) purpose: Purpose,
    pub(super) limits: Limits,

    // What the file declares. These are filled in before any node is read.
    pub(super) inputs: GivenInputs,
    pub(super) ids: NodeIds,
    pub(super) mcp_server_names: Vec<String>,
    pub(super) has_workspace: bool,
    /// The settings of the first `llm://` node, whose model judges the nodes that have none of their own.
    pub(super) first_model: Option<Arc<LlmSettings>>,

    pub(super) current_node: CurrentNode,
    /// What `find_plugin` said of each scheme, so that it is asked only once.
    pub(super) plugin_lookups: BTreeMap<String, Result<(), String>>,

    // What the load has found so far.
    pub(super) findings: Findings,
    /// The files that the `workflow://` nodes lead to, each with the first problem in it or below it.
    pub(super) children: BTreeMap<PathBuf, Result<(), String>>,
    /// The names of the inputs that each of those files requires.
    pub(super) required_by_children: BTreeMap<PathBuf, Vec<String>>,
    /// The files of the `file://` prompts.
    pub(super) prompt_files: BTreeSet<PathBuf>,
    /// The names in `${env.*}`, and the variables of the models' providers.
    pub(super) used_env: BTreeSet<String>,
    /// The names in `${user.*}`.
    pub(super) used_vars: BTreeSet<String>,
    /// The `${user.*}` names for which an error was reported because they are not given.
    pub(super) unset_vars: BTreeSet<String>,
    /// How many times a variable of either kind has turned out to be unset.
    pub(super) unset_count: usize,
}

#[derive(Clone, Default)]
pub(crate) struct GivenInputs {
    pub(crate) declared: Vec<Input>,
    /// The value of each that has one.
    pub(super) values: BTreeMap<String, Json>,
    /// What a run must store in place of the paths that it was given.
    pub(crate) read_from_files: Variables,
    /// The bytes of those files that are no text.
    pub(crate) binaries: Vec<Arc<[u8]>>,
    pub(super) depends_on_files: bool,
}

/// What placeholders need to know of the node whose prompt and inputs are being read. At other times it is the default.
#[derive(Default)]
pub(super) struct CurrentNode {
    /// Whether the node is `local://echo`, which does nothing with its prompt and inputs.
    pub(super) is_echo: bool,
    /// The node's own index if it has a `foreach`, for `${item}` to refer to.
    pub(super) splitter: Option<SpecIndex>,
}

impl<'a> Loader<'a> {
    pub(super) fn new(
        snapshot: &'a mut Snapshot,
        origin: Origin<'a>,
        bindings: Bindings<'a>,
        purpose: Purpose,
        limits: Limits,
    ) -> Self {
        Self {
            source: &snapshot.text,
            prompts: &mut snapshot.prompts,
            overrides: &snapshot.overrides,
            structured_vars: &snapshot.structured_vars,
            built_ins: &mut snapshot.built_ins,
            inputs: GivenInputs::default(),
            origin,
            bindings,
            purpose,
            limits,
            ids: NodeIds::default(),
            first_model: None,
            mcp_server_names: Vec::new(),
            has_workspace: false,
            current_node: CurrentNode::default(),
            plugin_lookups: BTreeMap::new(),
            findings: Findings::default(),
            children: BTreeMap::new(),
            required_by_children: BTreeMap::new(),
            prompt_files: BTreeSet::new(),
            used_env: BTreeSet::new(),
            used_vars: BTreeSet::new(),
            unset_vars: BTreeSet::new(),
            unset_count: 0,
        }
    }

    /// Whether a key or a scheme has Binex's own meaning here. A run that has started keeps the meaning that it had then.
    pub(super) fn is_built_in(&mut self, name: &str) -> bool {
        if self.purpose != Purpose::Recovery {
            self.built_ins.insert(name.to_owned());
        }
        self.built_ins.contains(name)
    }

    /// Looks up a variable, and notes that the workflow uses it.
    pub(super) fn use_variable(&mut self, namespace: Namespace, name: &str) -> Option<&'a str> {
        let (values, used) = match namespace {
            Namespace::Env => (&self.bindings.env.0, &mut self.used_env),
            Namespace::User => (self.bindings.vars, &mut self.used_vars),
        };
        used.insert(name.to_owned());
        values.get(name).map(String::as_str)
    }

    /// Reads an environment variable such as `BINEX_MAX_CONCURRENCY` as if it were a value in the file.
    pub(super) fn setting<T>(&mut self, name: &str, read: impl Fn(&mut Findings, &Item) -> Option<T>) -> Option<T> {
        let text = self.bindings.env.setting(name)?;
        let item = Item { span: START_OF_FILE, value: Value::Text(text.to_owned()) };
        // The reader's own message would not name the variable, so it is dropped.
        let value = read(&mut Findings::default(), &item);
        if value.is_none() {
            self.findings.error(&START_OF_FILE, format!("{name} cannot be `{text}`")).hint("correct it, or unset it");
        }
        value
    }

    /// Reads without reporting anything. This is for values that are read twice, so that each problem is reported once.
    pub(super) fn quietly<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let findings = std::mem::take(&mut self.findings);
        let unset_vars = std::mem::take(&mut self.unset_vars);
        let value = read(self);
        self.findings = findings;
        self.unset_vars = unset_vars;
        value
    }
}
