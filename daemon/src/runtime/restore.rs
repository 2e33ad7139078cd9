//! Loads a stored run's workflow again, with the very variables that it started with.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use binex_proto::{Error, Result};

use super::Runtime;
use super::setup::{StoredEnvironment, may_read_any_variable};
use crate::adapters::Scope;
use crate::gateway::{self, GatewayFile};
use crate::model::{BySpec, IndexRange, NodeIndex, RunId, RunInfo, RunSetup, RunState, Snapshot, SpecIndex};
use crate::project::{Environment, Project, Variables};
use crate::secrets::{ByName, SealedText, Secrets, Unopened, is_credential};
use crate::store::Store;
use crate::workflow::{self, Bindings, Loaded, Node, Origin, Purpose, Workflow};

/// What a client offers to a run that was recovered without it.
#[derive(Clone, Default)]
pub(crate) struct Brought {
    pub(crate) env: Variables,
    pub(crate) vars: Variables,
    /// Accept values that differ from those that the run started with.
    pub(crate) force: bool,
}

/// What a run's log says of one of its workflow's nodes.
pub(super) struct PlannedStep {
    id: String,
    after: Vec<NodeIndex>,
    fans_out: bool,
    is_unended: bool,
}

impl PlannedStep {
    /// A `foreach` node stands for its workers.
    pub(super) fn all_of(state: &RunState) -> Vec<Self> {
        let is_open = |index: NodeIndex| state.nodes[index].ending().is_none();
        let written = state.nodes.iter_enumerated().filter(|(_, node)| !node.plan.is_worker());
        let steps = written.map(|(index, node)| Self {
            id: node.plan.id.clone(),
            after: node.plan.after.iter().copied().filter(|&before| !state.nodes[before].plan.is_worker()).collect(),
            fans_out: node.plan.is_splitter(),
            is_unended: is_open(index) || node.workers.indexes().any(is_open),
        });
        steps.collect()
    }
}

/// The log knows nodes by position. Other variables can give a workflow other nodes, as with a pattern's count.
fn match_log_to(workflow: &Workflow, plan: &[PlannedStep]) -> Result<()> {
    for index in 0..plan.len().max(workflow.nodes.len()) {
        let difference = match (plan.get(index), workflow.nodes.get(SpecIndex::from(index))) {
            (Some(step), Some(node)) if step.id != node.id => format!("has `{}` in place of `{}`", node.id, step.id),
            (Some(step), Some(node))
                if step.fans_out != node.fan_out().is_some()
                    || step.is_unended && !node.after().map(SpecIndex::in_run).eq(step.after.iter().copied()) =>
            {
                format!("gives `{}` other dependencies", step.id)
            }
            (Some(step), None) => format!("lacks `{}`", step.id),
            (None, Some(node)) => format!("has a new node `{}`", node.id),
            (Some(_), Some(_)) | (None, None) => continue,
        };
        return Err(Error::conflict(format!("with these variables its workflow {difference}")).with_hint(
            "bring the values that it started with; or cancel it, and `binex resume` then uses the new ones",
        ));
    }
    Ok(())
}

impl Runtime {
    /// After `force`, there is a new setup to store.
    pub(super) fn restore(
        &self,
        info: &RunInfo,
        plan: &[PlannedStep],
        brought: &Brought,
    ) -> Result<(Scope, Option<RunSetup>)> {
        let (setup, config) = (self.store.setup(info.id)?, self.config.last_good());
        let project = Project { folder: setup.folder.clone(), root: info.project.clone() };
        let stored = self.stored_environment(info.id);
        let present = self.environments.assemble(&project, &brought.env)?;
        // The client that is here now may have a value of its own where the run used the one in a `.env`.
        let mut environments = vec![present.clone(), self.environments.assemble(&project, &Variables::new())?];
        let mut env = present;
        if let Some(StoredEnvironment { variables, .. }) = &stored {
            env.0.retain(|name, value| is_credential(name, value));
            env.0.extend(variables.clone());
            environments.insert(if brought.force { 2 } else { 0 }, Environment(variables.clone()));
        }
        let mut search = Search { store: &self.store, brought, environments, missing: BTreeSet::new() };
        for (name, fingerprint) in &setup.variables {
            search.pin(name, fingerprint.as_deref(), Need::Same, &mut env);
        }
        for name in setup.known_by_name.iter().filter(|name| !setup.variables.contains_key(*name)) {
            if !env.0.contains_key(name) && !brought.force {
                search.missing.insert(name.clone());
            }
        }

        let opened_secrets = Secrets::default();
        let (texts, found) = match self.open_texts(&setup, &opened_secrets, &|_| None)? {
            Ok(texts) => (Ok(texts), Variables::new()),
            Err(_) => {
                let found = search.written_secrets(&setup, &self.keys_in_files(info, &setup, &env)?);
                (self.open_texts(&setup, &opened_secrets, &|unopened| found.get(&unopened.label).cloned())?, found)
            }
        };
        search.conclude(info.id)?;
        let OpenedTexts { mut snapshot, vars, settings, external_gateway } = texts.map_err(|unopened| {
            Error::conflict(unopened.to_string()).with_hint(format!("or cancel it, and `binex resume {}`", info.id))
        })?;
        env.0.retain(|name, _| !workflow::SETTINGS.contains(&name.as_str()) && name != workflow::WEBHOOK_URL);
        env.0.extend(settings);

        let origin = info.workflow_path.as_deref().map_or(Origin::BuiltIn, Origin::Stored);
        let gateway = snapshot
            .gateway
            .take()
            .map(|(path, text)| GatewayFile::parse(&path, text, &env, config.limits))
            .transpose()?;
        let has_gateway = gateway.is_some() || external_gateway.is_some() || setup.options.mode.is_play_back();
        let bindings = Bindings { env: &env, vars: &vars, has_gateway, find_plugin: None };
        let Loaded { workflow, secrets, diagnostics, .. } =
            workflow::load(snapshot, origin, bindings, Purpose::Recovery, config.limits);
        let file = info.workflow_path.as_deref().unwrap_or(Path::new("")).to_string_lossy();
        let workflow = workflow.ok_or_else(|| crate::document::refusal(&file, diagnostics))?;
        match_log_to(&workflow, plan)?;

        // Python code may or may not have used these, so `force` also lets it go on without them.
        if !brought.force && nodes_to_go(&workflow, plan).any(may_read_any_variable) {
            for (name, fingerprint) in setup.python_variables.iter().filter(|it| !setup.variables.contains_key(it.0)) {
                search.pin(name, fingerprint.as_deref(), Need::Present, &mut env);
            }
            search.conclude(info.id)?;
            secrets.add_all(&Secrets::of(&env.0, |_| false));
        }
        secrets.add_all(&opened_secrets);
        secrets.look_out_for(stored.map(|stored| stored.traces).unwrap_or_default());
        let mut scope = Scope::new(workflow, project, env, secrets, config);
        (scope.options, scope.external_gateway) = (setup.options.clone(), external_gateway);
        if let Some(file) = &gateway {
            self.attach_gateway(&mut scope, file)?;
        }
        let renewed = brought.force.then(|| self.renewed(setup, &scope, &found));
        Ok((scope, renewed))
    }

    /// `None` for a run that was started in format 1, or under another key.
    fn stored_environment(&self, run: RunId) -> Option<StoredEnvironment> {
        serde_json::from_slice(&self.store.key().decrypt(&self.store.environment(run)?)?).ok()
    }

    fn open_texts(
        &self,
        setup: &RunSetup,
        secrets: &Secrets,
        by_name: ByName,
    ) -> Result<Result<OpenedTexts, Unopened>> {
        let open = |text: &SealedText| secrets.open_text(text, self.store.key(), by_name);
        let open_all = |texts: &BTreeMap<String, SealedText>| {
            texts.iter().map(|(name, text)| Ok((name.clone(), open(text)?))).collect::<Result<Variables, _>>()
        };
        Ok(self.opened_snapshot(setup, secrets, by_name)?.and_then(|snapshot| {
            let external_gateway = setup.options.gateway.as_ref().map(open).transpose()?;
            Ok(OpenedTexts {
                snapshot,
                vars: open_all(&setup.vars)?,
                settings: open_all(&setup.settings)?,
                external_gateway,
            })
        }))
    }

    /// The keys that the workflow's file and the gateway's hold now, by name.
    fn keys_in_files(&self, info: &RunInfo, setup: &RunSetup, env: &Environment) -> Result<Vec<(String, String)>> {
        let limits = self.config.last_good().limits;
        let in_workflow = info.workflow_path.as_deref().and_then(|path| workflow::literal_api_keys(path, limits));
        let mut keys = in_workflow.unwrap_or_default();
        if let Some((path, _)) = self.shown_snapshot(setup)?.gateway {
            keys.extend(gateway::literal_secrets(&path, env, limits));
        }
        Ok(keys)
    }

    /// The setup of a run that goes on with other values, so that its next restart looks for those.
    fn renewed(&self, mut setup: RunSetup, scope: &Scope, written_secrets: &Variables) -> RunSetup {
        for (name, hash) in setup.variables.iter_mut().chain(&mut setup.python_variables) {
            *hash = scope.env.0.get(name).map(|value| self.store.fingerprint(value));
        }
        for (name, value) in written_secrets {
            setup.secret_hashes.insert(name.clone(), self.store.fingerprint(value));
        }
        setup.known_by_name.clear();
        setup.environment = Some(self.encrypted_environment(scope));
        setup
    }
}

struct OpenedTexts {
    snapshot: Snapshot,
    vars: Variables,
    settings: Variables,
    external_gateway: Option<String>,
}

/// The nodes that have not ended, and those that a loop may bring round again.
fn nodes_to_go<'a>(workflow: &'a Workflow, plan: &[PlannedStep]) -> impl Iterator<Item = &'a Node> {
    let mut is_to_go: BySpec<_> = plan.iter().map(|step| step.is_unended).collect();
    for (node, _) in workflow.nodes.iter().zip(plan).filter(|(_, step)| step.is_unended) {
        for &member in node.back_edges.iter().flat_map(|edge| &edge.body) {
            is_to_go[member] = true;
        }
    }
    workflow.nodes.iter().zip(is_to_go).filter_map(|(node, is_to_go)| is_to_go.then_some(node))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    /// The very value that the run started with.
    Same,
    /// For a credential, any value. A shell may give each of its windows another `…_SESSION_KEY`.
    Present,
}

/// Looks for values by their fingerprints, and notes those that it cannot find.
struct Search<'a> {
    store: &'a Store,
    brought: &'a Brought,
    /// Best first.
    environments: Vec<Environment>,
    missing: BTreeSet<String>,
}

impl Search<'_> {
    /// A variable that was unset stays unset, so that the run never moves to another endpoint or key.
    fn pin(&mut self, name: &str, fingerprint: Option<&str>, need: Need, env: &mut Environment) {
        env.0.remove(name);
        let Some(fingerprint) = fingerprint else { return };
        let candidates = self.in_environments(name);
        let takes_any = need == Need::Present && candidates.first().is_some_and(|value| is_credential(name, value));
        let found = match self.brought.env.get(name) {
            Some(value) if self.brought.force => Some(value.clone()),
            _ => self.recognise(name.to_owned(), fingerprint, candidates, takes_any),
        };
        env.0.extend(found.map(|value| (name.to_owned(), value)));
    }

    /// The secrets of a run's files and `--var`s, from wherever they first came. This is for a run whose own copy of
    /// them cannot be opened: one that was started in format 1, or restored into another home.
    fn written_secrets(&mut self, setup: &RunSetup, keys_in_files: &[(String, String)]) -> Variables {
        let mut found = Variables::new();
        for (name, fingerprint) in &setup.secret_hashes {
            // A key may have moved within the file. A changed one is taken only from its own node, never from another's.
            let in_files = keys_in_files
                .iter()
                .filter(|(owner, key)| owner == name || self.store.fingerprint(key) == *fingerprint);
            let in_files: Vec<_> = in_files.map(|(_, key)| key.clone()).collect();
            let (what, mut candidates) = match name.split_once('.') {
                Some(("user", var)) => (format!("`--var {var}`"), Vec::from_iter(self.brought.vars.get(var).cloned())),
                Some(("api_key", node)) => (format!("the `api_key` of `{node}` in its workflow file"), Vec::new()),
                Some(("gateway", entry)) => (format!("`{entry}` in gateway.yaml"), Vec::new()),
                // No variable has such a name, and opening the text will say what is lacking.
                _ if name.contains([' ', '.']) => continue,
                _ => (name.clone(), self.in_environments(name)),
            };
            candidates.extend(in_files);
            let candidates = candidates.iter().map(|value| value.trim().to_owned()).collect();
            found.extend(self.recognise(what, fingerprint, candidates, false).map(|value| (name.clone(), value)));
        }
        found
    }

    fn in_environments(&self, name: &str) -> Vec<String> {
        self.environments.iter().filter_map(|env| env.0.get(name).cloned()).collect()
    }

    fn recognise(
        &mut self,
        what: String,
        fingerprint: &str,
        candidates: Vec<String>,
        takes_any: bool,
    ) -> Option<String> {
        let same = candidates.iter().find(|value| self.store.fingerprint(value) == fingerprint);
        let found = match same {
            None if takes_any || self.brought.force => candidates.first(),
            same => same,
        };
        if found.is_none() {
            self.missing.insert(what);
        }
        found.cloned()
    }

    fn conclude(&self, run: RunId) -> Result<()> {
        if self.missing.is_empty() {
            return Ok(());
        }
        let missing = Vec::from_iter(self.missing.iter().map(String::as_str)).join(", ");
        Err(Error::conflict(format!("it needs {missing} as when it started")).with_hint(format!(
            "set that and run `binex resume {run}`, with --force if the value has changed on purpose"
        )))
    }
}
