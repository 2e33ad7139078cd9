//! From a loaded workflow to what is stored of it, which holds no secret.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use binex_proto::{Error, Result};

use super::Runtime;
use super::driver::mask_answer;
use crate::adapters::{Host, Scope};
use crate::engine::{Ledger, Machine};
use crate::gateway::GatewayFile;
use crate::http::NETWORK_VARIABLES;
use crate::model::{Json, Provider, RunId, RunInfo, RunSetup, Snapshot, Timestamp, sha256_hex};
use crate::project::{Secrets, Variables};
use crate::workflow::{Node, SETTINGS, WEBHOOK_URL};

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
    /// Has a replay's workspace start from an earlier run's, with some of its commits.
    pub(crate) fn take_workspace_from(&mut self, run: RunId, commits: Vec<String>) {
        self.scope.options.workspace_from = Some((run, commits));
        self.setup.options.workspace_from = self.scope.options.workspace_from.clone();
    }
}

/// A workflow that has loaded without errors, and where it came from.
pub(crate) struct Draft {
    pub(crate) scope: Scope,
    pub(crate) snapshot: Snapshot,
    pub(crate) variables: BTreeSet<String>,
    pub(crate) vars: Variables,
    pub(crate) path: Option<PathBuf>,
    pub(crate) started_from: PathBuf,
}

/// Every text of a run's own that may hold a secret.
pub(super) fn texts_of<'a>(
    snapshot: &'a mut Snapshot,
    vars: &'a mut Variables,
) -> impl Iterator<Item = &'a mut String> {
    [&mut snapshot.text]
        .into_iter()
        .chain(snapshot.prompts.values_mut())
        .chain(snapshot.gateway.iter_mut().map(|(_, text)| text))
        .chain(snapshot.overrides.values_mut().flat_map(|it| it.agent.iter_mut().chain(&mut it.system_prompt)))
        .chain(vars.values_mut())
}

impl Runtime {
    pub(crate) fn attach_gateway(&self, scope: &mut Scope, file: &GatewayFile) -> Result<()> {
        Secrets::of(&scope.env, |name| file.variables.contains(name))
            .iter()
            .for_each(|(name, value)| scope.secrets.add(name, value));
        file.secrets.iter().for_each(|(name, value)| scope.secrets.add(name, value));
        let gateway = self.adapters.gateways.open(&file.config, &scope.env);
        scope.gateway = Some(gateway.map_err(|failure| Error::invalid(failure.message))?);
        Ok(())
    }

    pub(crate) fn prepare(&self, draft: Draft) -> Result<Prepared> {
        let Draft { mut scope, mut snapshot, mut variables, mut vars, path, started_from } = draft;
        for nested in scope.workflow.nodes.iter().filter_map(|node| scope.nested_of(node)) {
            variables.extend(nested.variables.iter().cloned());
        }
        let mut masked = BTreeMap::new();
        for text in texts_of(&mut snapshot, &mut vars) {
            let present = scope.secrets.iter().filter(|(_, value)| text.contains(value));
            masked.extend(present.map(|(name, value)| (name.to_owned(), self.store.fingerprint(value))));
            if let Cow::Owned(without_secrets) = scope.secrets.mask(text) {
                *text = without_secrets;
            }
        }
        scope.options.answers.values_mut().for_each(|answer| *answer = mask_answer(answer.clone(), &scope.secrets));
        let snapshot = Json::of(&snapshot);
        let name = scope.secrets.mask(&scope.workflow.name).into_owned();
        let info = RunInfo {
            workflow_path: path,
            workflow_hash: sha256_hex(snapshot.raw().as_bytes()),
            started_from,
            budget: scope.workflow.budget.map(|budget| budget.max_cost),
            ..RunInfo::new(RunId::random(), name, scope.project.root.clone(), Timestamp::now())
        };

        let env = &scope.env;
        let fingerprint = |name: &str| (name.to_owned(), env.0.get(name).map(|value| self.store.fingerprint(value)));
        let setting = |&name: &&str| Some((name.to_owned(), env.setting(name)?.to_owned()));
        let mut settings: Variables = SETTINGS.iter().filter_map(setting).collect();
        for &name in NETWORK_VARIABLES.as_flattened() {
            match env.0.get(name) {
                Some(value) if binex_proto::is_base_variable(name, value) => {
                    _ = settings.insert(name.into(), value.clone())
                }
                // A proxy's address with a password in it.
                Some(_) => _ = variables.insert(name.into()),
                None => {}
            }
        }
        // A run that is recovered without its client still knows where to report.
        match env.setting(WEBHOOK_URL) {
            Some(url) if scope.secrets.mask(url) == url && !url.contains('@') => {
                _ = settings.insert(WEBHOOK_URL.into(), url.into())
            }
            url => variables.extend(url.map(|_| WEBHOOK_URL.to_owned())),
        }
        let mut python_variables = BTreeMap::new();
        let site = scope.workflow.has_python().then(|| scope.python_site().ok()).flatten();
        if site.is_some() || !scope.workflow.children.is_empty() {
            let secret_names = scope.secrets.iter().map(|(name, _)| name).filter(|name| env.0.contains_key(*name));
            python_variables.extend(secret_names.map(fingerprint).chain(Provider::all_variables().map(fingerprint)));
        }
        if let Some(site) = site {
            settings.insert("BINEX_PYTHON".into(), site.interpreter.to_string_lossy().into_owned());
            settings.extend(setting(&"PYTHONPATH"));
        }
        let setup = RunSetup {
            snapshot: self.store.blobs().keep(snapshot)?,
            vars,
            folder: scope.project.folder.clone(),
            variables: variables.iter().map(|name| fingerprint(name)).collect(),
            python_variables,
            masked,
            settings,
            options: scope.options.clone(),
            webhook: scope
                .workflow
                .webhook
                .as_ref()
                .map(|url| scope.secrets.mask(url).into_owned())
                .filter(|url| !url.contains('@')),
        };
        Ok(Prepared { ledger: plan(&info, &scope), info, setup, scope, caller: None })
    }

    pub(crate) fn snapshot_of(&self, setup: &RunSetup) -> Result<Snapshot> {
        serde_json::from_str(self.store.blobs().fetch(&setup.snapshot)?.raw())
            .map_err(|cause| Error::internal(format!("the run's workflow cannot be read: {cause}")))
    }
}

fn plan(info: &RunInfo, scope: &Scope) -> Ledger {
    let describe = |node: &Node| (scope.secrets.mask(&node.uri).into_owned(), scope.definition_of(node));
    Machine::plan(info.id, &scope.workflow, describe, info.started_at)
}
