//! Loads a whole workflow from its text, and finds its secrets.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use binex_proto::Diagnostic;

use super::loader::{GivenInputs, Loader};
use super::options::{Bindings, Origin, Purpose};
use crate::config::Limits;
use crate::document::{self, Format, Item, Read, warning_without_position};
use crate::model::Snapshot;
use crate::secrets::{Secrets, is_secret_var};
use crate::workflow::agent::Agent;
use crate::workflow::spec::{Node, Workflow};
use crate::workflow::written_secrets::{self, WrittenSecret};

#[derive(Clone)]
pub(crate) struct Loaded {
    /// `None` if there are errors.
    pub(crate) workflow: Option<Arc<Workflow>>,
    pub(crate) diagnostics: Vec<Diagnostic>,
    /// The name by which diagnostics know the workflow's file.
    pub(crate) file: String,
    /// The snapshot that was loaded, with the text of any prompt files that were read for it.
    pub(crate) snapshot: Snapshot,
    /// The environment variables that the workflow refers to, and those of its models' providers.
    pub(crate) variables: BTreeSet<String>,
    /// The names in the workflow's `${user.*}`.
    pub(crate) user_vars: BTreeSet<String>,
    /// The variables that were given, and that the workflow does not read. This is empty if there are errors.
    pub(crate) unused_vars: Vec<String>,
    /// The `${user.*}` names for which an error was reported because they are not given.
    pub(crate) unset_vars: BTreeSet<String>,
    pub(crate) inputs: GivenInputs,
    pub(crate) secrets: Secrets,
    /// Whether it is valid, and names no file and no Python node, which may be a plugin.
    pub(super) stands_alone: bool,
}

pub(crate) fn load(
    mut snapshot: Snapshot,
    origin: Origin,
    bindings: Bindings,
    purpose: Purpose,
    limits: Limits,
) -> Loaded {
    let path = origin.path().unwrap_or(Path::new("hello.yaml"));
    let format = Format::of(path).unwrap_or(Format::Yaml);

    let mut loader = Loader::new(&mut snapshot, origin, bindings, purpose, limits);
    let root = document::parse(loader.source, format, limits.file_bytes, &mut loader.findings);
    let mut workflow = root.as_ref().and_then(|root| loader.workflow(root));
    if loader.findings.has_errors() {
        workflow = None;
    }
    let secrets = find_secrets(&mut loader, root.as_ref());

    let Loader { findings, used_env, used_vars, unset_vars, inputs, plugin_lookups, .. } = loader;
    let has_looked_outside = inputs.depends_on_files || !plugin_lookups.is_empty();
    let file = path.to_string_lossy().into_owned();
    let diagnostics = findings.diagnostics(&file, &snapshot.text, |text| String::from(secrets.hide(text)).into());
    let mut unused_vars = Vec::new();
    if workflow.is_some() {
        unused_vars.extend(bindings.vars.keys().filter(|&name| !used_vars.contains(name)).cloned());
    }
    Loaded {
        inputs,
        stands_alone: !has_looked_outside && workflow.as_ref().is_some_and(names_nothing_outside),
        workflow: workflow.map(Arc::new),
        diagnostics,
        file,
        snapshot,
        variables: used_env,
        user_vars: used_vars,
        unused_vars,
        unset_vars,
        secrets,
    }
}

fn names_nothing_outside(workflow: &Workflow) -> bool {
    let leads_outside = |node: &Node| matches!(node.agent, Agent::Child(_) | Agent::Python(_));
    workflow.prompt_files.is_empty() && !workflow.nodes.iter().any(leads_outside)
}

/// The warning for one of `Loaded::unused_vars`.
pub(crate) fn unused_var_warning(name: &str, file: &str) -> Diagnostic {
    warning_without_position(file, format!("`--var {name}` is not used by this workflow"))
}

/// The secrets in the workflow's variables and in its file. `root` is `None` if the file is not well formed.
fn find_secrets(loader: &mut Loader, root: Option<&Item>) -> Secrets {
    let source = loader.source;
    let api_keys = match root {
        Some(root) => loader.quietly(|loader| written_secrets::api_keys(source, root, |item| loader.text(item))),
        None => written_secrets::api_keys_in_malformed(source),
    };
    // The variables go first, so that a key which comes from a variable is known by that variable's name.
    let secrets = secrets_in_variables(loader.bindings, &loader.used_env, &api_keys);
    for key in &api_keys {
        secrets.add(&key.name, &key.value);
    }
    secrets.add_shapes_in("the workflow", source);
    for (name, value) in loader.inputs.values.iter().filter(|(name, value)| is_secret_var(name) && !value.is_null()) {
        let value: serde_json::Value = serde_json::from_str(value.raw()).unwrap_or_default();
        if let Some(text) = value.as_str().or(value["content"].as_str()) {
            secrets.add(&format!("user.{name}"), text.trim());
        }
    }
    if let Some(root) = root {
        let hooks = loader.quietly(|loader| written_secrets::in_hook_addresses(root, |item| loader.text(item)));
        for secret in written_secrets::other_secrets(root).into_iter().chain(hooks) {
            secrets.add_fixed(&secret.name, &secret.value);
        }
    }
    secrets
}

/// A variable that is used as an `api_key` is a secret whatever its name.
fn secrets_in_variables(bindings: Bindings, used_env: &BTreeSet<String>, api_keys: &[WrittenSecret]) -> Secrets {
    let secrets = Secrets::of(&bindings.env.0, |name| used_env.contains(name));
    let is_api_key = |value: &String| api_keys.iter().any(|key| key.value == *value);
    for name in used_env {
        if let Some(value) = bindings.env.0.get(name)
            && is_api_key(value)
        {
            secrets.add(name, value);
        }
    }
    for (name, value) in bindings.vars {
        let label = format!("user.{name}");
        if is_secret_var(name) || is_api_key(value) {
            secrets.add(&label, value);
        }
        secrets.add_shapes_in(&label, value);
    }
    secrets
}
