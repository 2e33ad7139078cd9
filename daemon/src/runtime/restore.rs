//! Loads a stored run's workflow again, with the very variables that it started with.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use binex_proto::{Error, Result};

use super::Runtime;
use super::setup::texts_of;
use crate::adapters::Scope;
use crate::gateway::{self, GatewayFile};
use crate::model::{NodeIndex, RunId, RunInfo, RunSetup, RunState};
use crate::project::{Environment, Project, Secrets, Variables};
use crate::store::Store;
use crate::workflow::{self, Bindings, Loaded, Origin, Purpose, Workflow};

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
        let written = state.nodes.iter().enumerate().filter(|(_, node)| node.plan.item.is_none());
        let steps = written.map(|(index, node)| Self {
            id: node.plan.id.clone(),
            after: node.plan.after.iter().copied().filter(|&before| state.nodes[before].plan.item.is_none()).collect(),
            fans_out: node.plan.worker_agent.is_some(),
            is_unended: is_open(index) || node.workers.clone().any(is_open),
        });
        steps.collect()
    }
}

/// The log knows nodes by position. Other variables can give a workflow other nodes, as with a pattern's count.
fn match_log_to(workflow: &Workflow, plan: &[PlannedStep]) -> Result<()> {
    for index in 0..plan.len().max(workflow.nodes.len()) {
        let difference = match (plan.get(index), workflow.nodes.get(index)) {
            (Some(step), Some(node)) if step.id != node.id => format!("has `{}` in place of `{}`", node.id, step.id),
            (Some(step), Some(node))
                if step.fans_out != node.fan_out.is_some() || step.is_unended && step.after != node.after =>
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
        let mut setup = self.store.setup(info.id)?;
        let mut renewed = brought.force.then(|| setup.clone());
        let config = self.config.last_good();
        let project = Project { folder: setup.folder.clone(), root: info.project.clone() };
        let mut env = self.environments.assemble(&project, &brought.env)?;
        let mut snapshot = self.snapshot_of(&setup)?;
        let in_workflow = info.workflow_path.as_deref().filter(|_| !setup.masked.is_empty());
        let mut search = Search {
            store: &self.store,
            brought,
            // The client that is here now may have a value of its own where the run used the one in a `.env`.
            environments: [env.clone(), self.environments.assemble(&project, &Variables::new())?],
            api_keys: in_workflow.and_then(|path| workflow::literal_api_keys(path, config.limits)).unwrap_or_default(),
            missing: BTreeSet::new(),
        };

        search.pin(&setup.variables, &mut env);
        if let Some((path, _)) = snapshot.gateway.as_ref().filter(|_| !setup.masked.is_empty()) {
            search.api_keys.extend(gateway::literal_secrets(path, &env, config.limits));
        }
        let unmasked: Vec<_> =
            setup.masked.iter().filter_map(|(name, hash)| Some((name, search.secret(name, hash)?))).collect();
        search.conclude(info.id)?;
        for text in texts_of(&mut snapshot, &mut setup.vars) {
            unmasked.iter().for_each(|(name, value)| *text = text.replace(&Secrets::marker(name), value));
        }
        env.0.retain(|name, _| !workflow::SETTINGS.contains(&name.as_str()));
        env.0.extend(setup.settings);

        let origin = info.workflow_path.as_deref().map_or(Origin::BuiltIn, Origin::Stored);
        let gateway = snapshot
            .gateway
            .take()
            .map(|(path, text)| GatewayFile::parse(&path, text, &env, config.limits))
            .transpose()?;
        let has_gateway = gateway.is_some() || setup.options.gateway.is_some() || setup.options.recordings.is_some();
        let bindings = Bindings { env: &env, vars: &setup.vars, has_gateway, find_plugin: None };
        let Loaded { workflow, mut secrets, diagnostics, .. } =
            workflow::load(snapshot, origin, bindings, Purpose::Recovery, config.limits);
        let file = info.workflow_path.as_deref().unwrap_or(Path::new("")).to_string_lossy();
        let workflow = workflow.ok_or_else(|| crate::document::refusal(&file, diagnostics))?;

        match_log_to(&workflow, plan)?;
        let mut unended: Vec<_> = plan.iter().map(|step| step.is_unended).collect();
        for (closer, node) in workflow.nodes.iter().enumerate() {
            let may_repeat = unended.get(closer) == Some(&true);
            node.back_edges.iter().flat_map(|edge| &edge.body).for_each(|&member| unended[member] |= may_repeat);
        }
        // Python code and other workflows may or may not have used these, so `force` also lets it go on without them.
        if !brought.force
            && workflow.nodes.iter().zip(unended).any(|(node, unended)| {
                unended && (node.uses_python() || matches!(node.agent, workflow::Agent::Child(_)))
            })
        {
            search.pin(&setup.python_variables, &mut env);
            search.conclude(info.id)?;
            Secrets::of(&env, |_| false).iter().for_each(|(name, value)| secrets.add(name, value));
        }
        unmasked.iter().for_each(|(name, value)| secrets.add(name, value));
        if let Some(renewed) = &mut renewed {
            for (name, hash) in renewed.variables.iter_mut().chain(&mut renewed.python_variables) {
                *hash = env.0.get(name).map(|value| self.store.fingerprint(value));
            }
            renewed.masked =
                unmasked.iter().map(|&(name, ref value)| (name.clone(), self.store.fingerprint(value))).collect();
        }
        let mut scope = Scope::new(workflow, project, env, secrets, config);
        scope.options = setup.options;
        gateway.iter().try_for_each(|file| self.attach_gateway(&mut scope, file))?;
        Ok((scope, renewed))
    }
}

/// Looks for values by their fingerprints, and notes those that it cannot find.
struct Search<'a> {
    store: &'a Store,
    brought: &'a Brought,
    environments: [Environment; 2],
    /// The keys that the workflow's file and the gateway's hold now.
    api_keys: Vec<(String, String)>,
    missing: BTreeSet<String>,
}

impl Search<'_> {
    /// A variable that was unset stays unset, so that the run never moves to another endpoint or key.
    fn pin(&mut self, variables: &BTreeMap<String, Option<String>>, env: &mut Environment) {
        for (name, fingerprint) in variables {
            match fingerprint.as_ref().and_then(|hash| self.recognise(name.clone(), hash, self.in_environments(name))) {
                Some(value) => env.0.insert(name.clone(), value),
                None => env.0.remove(name),
            };
        }
    }

    fn secret(&mut self, name: &str, fingerprint: &str) -> Option<String> {
        // A key may have moved within the file. A changed one is taken only from its own node, never from another's.
        if let Some((_, key)) = self.api_keys.iter().find(|(_, key)| self.store.fingerprint(key) == fingerprint) {
            return Some(key.clone());
        }
        let own = self.api_keys.iter().filter(|(owner, _)| owner == name).map(|(_, key)| key.clone());
        let (what, candidates) = match name.split_once('.') {
            Some(("user", var)) => (format!("`--var {var}`"), Vec::from_iter(self.brought.vars.get(var).cloned())),
            Some(("api_key", node)) => (format!("the `api_key` of `{node}` in its workflow file"), own.collect()),
            Some(("gateway", entry)) => (format!("`{entry}` in gateway.yaml"), own.collect()),
            _ => (name.to_owned(), self.in_environments(name)),
        };
        self.recognise(what, fingerprint, candidates.iter().map(|value| value.trim().to_owned()).collect())
    }

    fn in_environments(&self, name: &str) -> Vec<String> {
        self.environments.iter().filter_map(|env| env.0.get(name).cloned()).collect()
    }

    fn recognise(&mut self, what: String, fingerprint: &str, candidates: Vec<String>) -> Option<String> {
        let same = candidates.iter().find(|value| self.store.fingerprint(value) == fingerprint);
        let found = same.or(candidates.first().filter(|_| self.brought.force)).cloned();
        self.missing.extend(found.is_none().then_some(what));
        found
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
