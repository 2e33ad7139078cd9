//! What is stored of a start, so that the run can be loaded again. This blocks.
//!
//! The workflow's files and `--var`s are stored sealed. Of the environment, credentials are never stored: a run keeps a
//! keyed hash of each, by which `recovery` knows them again. The other variables are encrypted whole.

use std::collections::{BTreeMap, BTreeSet};

use binex_proto::Result;

use crate::http::is_network_variable;
use crate::model::{Json, Provider, RunSetup, Snapshot, sha256_hex};
use crate::project::Variables;
use crate::runtime::scope::Scope;
use crate::runtime::stored_environment::StoredEnvironment;
use crate::secrets::{SealedText, is_credential};
use crate::store::{Lease, Store};
use crate::workflow::{Agent, Node, SETTINGS, WEBHOOK_URL};

/// What the workflow was loaded from.
pub(super) struct Sources<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) vars: &'a Variables,
    /// The environment variables that it names.
    pub(super) variables: BTreeSet<String>,
}

/// The run's setup, and a hash of its workflow as people see it.
pub(super) fn setup_of(scope: &Scope, sources: Sources, store: &Store, lease: &Lease) -> Result<(RunSetup, String)> {
    let Sources { snapshot, vars, variables } = sources;
    let resources = &scope.resources;
    let seal = |text: &str| resources.secrets.seal_text(text, store.key());
    let sealed_snapshot = resources.secrets.seal(&Json::of(snapshot), store.key());
    let workflow_hash = sha256_hex(sealed_snapshot.shown().raw().as_bytes());

    let mut secret_hashes = BTreeMap::new();
    let may_hold_secrets = sealed_snapshot.if_plain().is_none() || !vars.is_empty();
    if may_hold_secrets {
        for text in snapshot.texts().into_iter().chain(vars.values()) {
            resources.secrets.replace(text, |label, value| {
                secret_hashes.insert(label.to_owned(), store.fingerprint(value));
                String::new()
            });
        }
    }
    let hash_of = |name: &str| (name.to_owned(), resources.env.0.get(name).map(|value| store.fingerprint(value)));
    let setup = RunSetup {
        snapshot: lease.keep(sealed_snapshot)?,
        vars: vars.iter().map(|(name, value)| (name.clone(), seal(value))).collect(),
        folder: resources.project.folder.clone(),
        variables: variables_depended_on(scope, variables).iter().map(|name| hash_of(name)).collect(),
        python_variables: variables_python_may_read(scope).into_iter().map(hash_of).collect(),
        secret_hashes,
        known_by_name: BTreeSet::new(),
        settings: settings_of(scope, seal),
        options: scope.options.clone(),
        webhook: scope.workflow.webhook.as_deref().map(seal),
        environment: Some(StoredEnvironment::of(resources).encrypted(store.key())),
    };
    Ok((setup, workflow_hash))
}

/// Those that the workflow names, those that the workflows below it name, and a proxy's address if it has a password.
fn variables_depended_on(scope: &Scope, mut variables: BTreeSet<String>) -> BTreeSet<String> {
    for nested in scope.workflow.nodes.iter().filter_map(|node| scope.nested_of(node)) {
        variables.extend(nested.variables.iter().cloned());
    }
    for (name, value) in &scope.resources.env.0 {
        if is_network_variable(name) && is_credential(name, value) {
            variables.insert(name.clone());
        }
    }
    variables
}

fn variables_python_may_read(scope: &Scope) -> Vec<&str> {
    let mut names = Vec::new();
    if scope.workflow.nodes.iter().any(may_read_any_variable) {
        for (name, value) in &scope.resources.env.0 {
            if is_credential(name, value) && name != WEBHOOK_URL {
                names.push(name.as_str());
            }
        }
        for name in Provider::all_variables() {
            names.push(name);
        }
    }
    names
}

/// A program reads what it likes, and another workflow may have some.
pub(in crate::runtime) fn may_read_any_variable(node: &Node) -> bool {
    node.uses_python() || matches!(node.agent, Agent::Shell(_) | Agent::Child(_))
}

fn settings_of(scope: &Scope, seal: impl Fn(&str) -> SealedText) -> BTreeMap<String, SealedText> {
    let mut settings = BTreeMap::new();
    // With the webhook among them, a run that is recovered without its client still knows where to report.
    for &name in SETTINGS.iter().chain(&[WEBHOOK_URL]) {
        if let Some(value) = scope.resources.env.setting(name) {
            settings.insert(name.to_owned(), seal(value));
        }
    }
    if scope.workflow.has_python()
        && let Ok(site) = scope.resources.python_site()
    {
        settings.insert("BINEX_PYTHON".into(), seal(&site.interpreter.to_string_lossy()));
    }
    settings
}
