//! From a loaded workflow to what is stored of it.
//!
//! The workflow's files and `--var`s are stored sealed. Of the environment, credentials are never stored: a run keeps a
//! keyed hash of each, and `restore.rs` looks for them again. The other variables are encrypted whole.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use binex_proto::{Error, Result};
use serde::{Deserialize, Serialize};

use super::Runtime;
use crate::adapters::{Host, Scope};
use crate::engine::Ledger;
use crate::gateway::GatewayFile;
use crate::http::NETWORK_VARIABLES;
use crate::model::{
    EarlierWorkspace, Json, Provider, RunId, RunInfo, RunSetup, Sequel, Snapshot, Timestamp, sha256_hex,
};
use crate::project::Variables;
use crate::secrets::{ByName, Secrets, Trace, Unopened, is_credential};
use crate::workflow::{Agent, Node, SETTINGS, WEBHOOK_URL, Workflow};

/// A run that is ready to start.
pub(crate) struct Prepared {
    pub(crate) info: RunInfo,
    pub(super) setup: RunSetup,
    pub(crate) scope: Scope,
    /// Its starting state.
    pub(crate) ledger: Ledger,
    /// For a nested run: the attempt of the node that it serves.
    pub(crate) caller: Option<Arc<dyn Host>>,
}

impl Prepared {
    pub(crate) fn continue_nested_runs_as(&mut self, sequel: Sequel) {
        (self.scope.options.nesting.sequel, self.setup.options.nesting.sequel) = (sequel, sequel);
    }

    /// Has a replay's workspace start from an earlier run's, with some of its commits.
    pub(crate) fn take_workspace_from(&mut self, run: RunId, commits: Vec<String>) {
        self.scope.options.workspace.earlier = Some(EarlierWorkspace { run, commits });
        self.setup.options.workspace.earlier = self.scope.options.workspace.earlier.clone();
    }
}

/// A workflow that has loaded without errors, and where it came from.
pub(crate) struct Draft {
    pub(crate) scope: Scope,
    pub(crate) snapshot: Snapshot,
    /// The environment variables that it names.
    pub(crate) variables: BTreeSet<String>,
    pub(crate) vars: Variables,
    pub(crate) path: Option<PathBuf>,
    pub(crate) started_from: PathBuf,
}

/// The plaintext of `RunSetup::environment`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct StoredEnvironment {
    pub(super) variables: Variables,
    /// By these, a credential that does not come back after a restart is still kept out of what is stored.
    pub(super) traces: Vec<Trace>,
}

impl Runtime {
    pub(crate) fn attach_gateway(&self, scope: &mut Scope, file: &GatewayFile) -> Result<()> {
        scope.secrets.add_all(&Secrets::of(&scope.env.0, |name| file.variables.contains(name)));
        for (name, value) in &file.secrets {
            scope.secrets.add(name, value);
        }
        scope.secrets.add_shapes_in("gateway.yaml", &file.text);
        let gateway = self.adapters.gateways.open(&file.config, &scope.env);
        scope.gateway = Some(gateway.map_err(|failure| Error::invalid(failure.message))?);
        Ok(())
    }

    pub(crate) fn prepare(&self, draft: Draft) -> Result<Prepared> {
        let Draft { scope, snapshot, mut variables, vars, path, started_from } = draft;
        let (secrets, env) = (&scope.secrets, &scope.env);
        let seal = |text: &str| secrets.seal_text(text, self.store.key());
        let sealed_snapshot = secrets.seal(&Json::of(&snapshot), self.store.key());
        let info = RunInfo {
            workflow_path: path,
            workflow_hash: sha256_hex(sealed_snapshot.shown().raw().as_bytes()),
            started_from,
            budget: scope.workflow.budget.map(|budget| budget.max_cost),
            ..RunInfo::new(
                RunId::random(),
                secrets.hide(&scope.workflow.name),
                scope.project.root.clone(),
                Timestamp::now(),
            )
        };

        let mut masked = BTreeMap::new();
        if sealed_snapshot.if_plain().is_none() || !vars.is_empty() {
            for text in snapshot.texts().into_iter().chain(vars.values()) {
                secrets.replace(text, |label, value| {
                    masked.insert(label.to_owned(), self.store.fingerprint(value));
                    String::new()
                });
            }
        }
        for nested in scope.workflow.nodes.iter().filter_map(|node| scope.nested_of(node)) {
            variables.extend(nested.variables.iter().cloned());
        }
        let mut settings = BTreeMap::new();
        // With the webhook among them, a run that is recovered without its client still knows where to report.
        for &name in SETTINGS.iter().chain(&[WEBHOOK_URL]) {
            settings.extend(env.setting(name).map(|value| (name.to_owned(), seal(value))));
        }
        for &name in NETWORK_VARIABLES.as_flattened() {
            if env.0.get(name).is_some_and(|value| is_credential(name, value)) {
                variables.insert(name.into());
            }
        }
        let fingerprint = |name: &str| (name.to_owned(), env.0.get(name).map(|value| self.store.fingerprint(value)));
        let mut python_variables = BTreeMap::new();
        if scope.workflow.nodes.iter().any(may_read_any_variable) {
            let credentials = env.0.iter().filter(|(name, value)| is_credential(name, value) && *name != WEBHOOK_URL);
            python_variables.extend(credentials.map(|(name, _)| fingerprint(name)));
            python_variables.extend(Provider::all_variables().map(fingerprint));
        }
        if scope.workflow.has_python()
            && let Ok(site) = scope.python_site()
        {
            settings.insert("BINEX_PYTHON".into(), seal(&site.interpreter.to_string_lossy()));
        }
        let setup = RunSetup {
            snapshot: self.store.blobs().keep(sealed_snapshot)?,
            vars: vars.iter().map(|(name, value)| (name.clone(), seal(value))).collect(),
            folder: scope.project.folder.clone(),
            variables: variables.iter().map(|name| fingerprint(name)).collect(),
            python_variables,
            secret_hashes: masked,
            known_by_name: BTreeSet::new(),
            settings,
            options: scope.options.clone(),
            webhook: scope.workflow.webhook.as_deref().map(seal),
            environment: Some(self.encrypted_environment(&scope)),
        };
        Ok(Prepared { ledger: self.plan(&info, &scope), info, setup, scope, caller: None })
    }

    pub(super) fn encrypted_environment(&self, scope: &Scope) -> String {
        let mut variables = scope.env.0.clone();
        variables.retain(|name, value| !is_credential(name, value));
        let stored = StoredEnvironment { variables, traces: scope.secrets.traces() };
        self.store.key().encrypt(Json::of(&stored).raw().as_bytes())
    }

    /// A run's workflow as people see it.
    pub(crate) fn shown_snapshot(&self, setup: &RunSetup) -> Result<Snapshot> {
        snapshot_in(&self.store.blobs().shown(&setup.snapshot)?)
    }

    /// A run's workflow as it was written. `secrets` learns those that it holds.
    pub(crate) fn opened_snapshot(
        &self,
        setup: &RunSetup,
        secrets: &Secrets,
        by_name: ByName,
    ) -> Result<Result<Snapshot, Unopened>> {
        match secrets.open(&self.store.blobs().fetch(&setup.snapshot)?, self.store.key(), by_name) {
            Ok(json) => snapshot_in(&json).map(Ok),
            Err(unopened) => Ok(Err(unopened)),
        }
    }

    fn plan(&self, info: &RunInfo, scope: &Scope) -> Ledger {
        let describe = |node: &Node| {
            let mut definition = scope.definition_of(node);
            let with_secrets = Workflow::parts_with_secrets(node, &scope.secrets);
            definition.secrets = with_secrets.map(|parts| self.store.fingerprint(parts.raw()));
            definition
        };
        Ledger::plan(info.id, &scope.workflow, &scope.secrets, describe, info.started_at)
    }
}

/// Python code reads what it likes, and another workflow may have some.
pub(super) fn may_read_any_variable(node: &Node) -> bool {
    node.uses_python() || matches!(node.agent, Agent::Child(_))
}

fn snapshot_in(json: &Json) -> Result<Snapshot> {
    serde_json::from_str(json.raw())
        .map_err(|cause| Error::internal(format!("the run's workflow cannot be read: {cause}")))
}
