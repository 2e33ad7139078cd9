//! Loads a stored run's workflow again, from its snapshot and with the very variables that it started with.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use binex_proto::{Error, Result};
use tokio::sync::Semaphore;

use super::search::{Need, Search};
use crate::adapters::{GatewayUse, Resources};
use crate::blocking::blocking;
use crate::config::Limits;
use crate::gateway::{self, GatewayFile};
use crate::model::{BySpec, IndexRange, RunId, RunInfo, RunSetup, RunState, Snapshot, SpecIndex};
use crate::project::{Environment, Project, Variables};
use crate::runtime::launch::{WorkflowLoader, may_read_any_variable};
use crate::runtime::live_run::LiveRun;
use crate::runtime::mailbox::RecoveryInputs;
use crate::runtime::reader::{Opened, RunReader};
use crate::runtime::scope::Scope;
use crate::runtime::stored_environment::StoredEnvironment;
use crate::runtime::webhook::{Webhook, Webhooks};
use crate::secrets::{ByName, SealedText, Secrets, Unopened, is_credential};
use crate::workflow::{self, Bindings, Loaded, Origin, Purpose, Workflow};

/// Without a limit, thousands of recovered runs would each take a thread.
const RELOADS_AT_ONCE: usize = 4;

pub(super) struct Reloader {
    reader: RunReader,
    loader: WorkflowLoader,
    slots: Semaphore,
}

pub(super) struct Reloaded {
    pub(super) scope: Scope,
    /// After `--force`, the setup with the new values, which the run's next restart then looks for.
    pub(super) new_setup: Option<Box<RunSetup>>,
}

/// What a run's log says of one of its workflow's nodes.
struct Logged {
    id: String,
    after: Vec<SpecIndex>,
    is_splitter: bool,
    /// Whether it, or one of its workers, has yet to end.
    is_unended: bool,
}

/// A run's sealed texts, opened.
struct Texts {
    snapshot: Snapshot,
    vars: Variables,
    settings: Variables,
    external_gateway: Option<String>,
    /// The secrets that were in them.
    secrets: Secrets,
    /// Those among the secrets that the home's key could not open, and that were found elsewhere.
    found_elsewhere: Variables,
}

impl Reloader {
    pub(super) fn new(reader: RunReader, loader: WorkflowLoader) -> Self {
        Self { reader, loader, slots: Semaphore::new(RELOADS_AT_ONCE) }
    }

    pub(super) async fn reload(
        self: &Arc<Self>,
        run: LiveRun,
        state: &RunState,
        inputs: RecoveryInputs,
    ) -> Result<Reloaded> {
        let logged = logged_nodes(state);
        let reloader = self.clone();
        self.in_turn(move || reloader.load(run.info(), &logged, &inputs)).await
    }

    /// Does work that blocks, when it is this run's turn.
    pub(super) async fn in_turn<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let _slot = self.slots.acquire().await;
        blocking(work).await
    }

    /// The webhook of a run whose workflow cannot be loaded.
    pub(super) async fn stored_webhook(self: &Arc<Self>, run: RunId, webhooks: Webhooks) -> Option<Webhook> {
        let reloader = self.clone();
        self.in_turn(move || webhooks.of_stored_run(run, reloader.loader.environments())).await
    }

    fn load(&self, info: &RunInfo, logged: &BySpec<Logged>, inputs: &RecoveryInputs) -> Result<Reloaded> {
        let store = self.reader.store();
        let setup = store.setup(info.id)?;
        let config = self.loader.config().last_good();
        let project = Project { folder: setup.folder.clone(), root: info.project.clone() };
        // A run that was started in format 1, or under another key, has none.
        let stored = store.environment(info.id)?.and_then(|text| StoredEnvironment::decrypted(&text, store.key()));
        let (mut env, mut search) = self.begin_search(&project, stored.as_ref(), inputs)?;
        for (name, hash) in &setup.variables {
            search.restore(name, hash.as_deref(), Need::Same, &mut env);
        }
        for name in setup.known_by_name.iter().filter(|name| !setup.variables.contains_key(*name)) {
            search.require_present(name, &env);
        }
        let mut texts = self.open_texts(info, &setup, &env, &mut search)?;
        env.0.retain(|name, _| !workflow::SETTINGS.contains(&name.as_str()) && name != workflow::WEBHOOK_URL);
        env.0.append(&mut texts.settings);

        let gateway_file = match texts.snapshot.gateway.take() {
            Some((path, text)) => Some(GatewayFile::parse(&path, text, &env, config.limits)?),
            None => None,
        };
        let has_gateway =
            gateway_file.is_some() || texts.external_gateway.is_some() || setup.options.mode.is_play_back();
        let bindings = Bindings { env: &env, vars: &texts.vars, has_gateway, find_plugin: None, input_files: None };
        let (workflow, secrets) = load_snapshot(texts.snapshot, info, bindings, config.limits)?;
        require_same_nodes(&workflow, logged)?;

        // Python code may or may not have used these, so `--force` also lets it go on without them.
        if !inputs.force && may_still_run_python(&workflow, logged) {
            for (name, hash) in setup.python_variables.iter().filter(|(name, _)| !setup.variables.contains_key(*name)) {
                search.restore(name, hash.as_deref(), Need::Present, &mut env);
            }
            search.require_all_found(info.id)?;
            secrets.add_all(&Secrets::of(&env.0, |_| false));
        }
        secrets.add_all(&texts.secrets);
        let is_environment_stored = stored.is_some() || inputs.force;
        secrets.add_traces(stored.map(|stored| stored.traces).unwrap_or_default());

        let mut resources = Resources::new(project, env, secrets, config);
        if let Some(url) = texts.external_gateway {
            resources.gateway = GatewayUse::External(url);
        } else if let Some(file) = &gateway_file {
            self.loader.open_gateway(file, &mut resources)?;
        }
        let mut scope = Scope::new(workflow, resources, setup.options.clone());
        scope.is_environment_stored = is_environment_stored;
        let new_setup =
            if inputs.force { Some(Box::new(self.renewed(setup, &scope, &texts.found_elsewhere))) } else { None };
        Ok(Reloaded { scope, new_setup })
    }

    /// The environment to start from, and the places in which to look for the values that must be the same.
    fn begin_search<'a>(
        &'a self,
        project: &Project,
        stored: Option<&StoredEnvironment>,
        inputs: &'a RecoveryInputs,
    ) -> Result<(Environment, Search<'a>)> {
        let mut env = self.loader.environments().assemble(project, &inputs.env)?;
        // The client that is here now may have a value of its own where the run used the one in a `.env`.
        let mut places = vec![env.clone(), self.loader.environments().assemble(project, &Variables::new())?];
        if let Some(StoredEnvironment { variables, .. }) = stored {
            env.0.retain(|name, value| is_credential(name, value));
            env.0.extend(variables.clone());
            let rank = if inputs.force { places.len() } else { 0 };
            places.insert(rank, Environment(variables.clone()));
        }
        Ok((env, Search::new(self.reader.store(), inputs, places)))
    }

    /// Fails with all that is missing so far, variables included.
    fn open_texts(&self, info: &RunInfo, setup: &RunSetup, env: &Environment, search: &mut Search) -> Result<Texts> {
        let mut opened = self.open_texts_with(setup, &|_| None)?;
        if opened.is_err() {
            let found = search.written_secrets(setup, &self.keys_in_files(info, setup, env)?);
            opened = self.open_texts_with(setup, &|unopened| found.get(&unopened.label).cloned())?;
            if let Ok(texts) = &mut opened {
                texts.found_elsewhere = found;
            }
        }
        search.require_all_found(info.id)?;
        opened.map_err(|unopened| {
            Error::conflict(unopened.to_string()).with_hint(format!("or cancel it, and `binex resume {}`", info.id))
        })
    }

    fn open_texts_with(&self, setup: &RunSetup, by_name: ByName) -> Result<Opened<Texts>> {
        let secrets = Secrets::default();
        let snapshot = self.reader.opened_snapshot(setup, &secrets, by_name)?;
        Ok(snapshot.and_then(|snapshot| self.open_other_texts(snapshot, setup, secrets, by_name)))
    }

    fn open_other_texts(
        &self,
        snapshot: Snapshot,
        setup: &RunSetup,
        secrets: Secrets,
        by_name: ByName,
    ) -> Opened<Texts> {
        let open = |text: &SealedText| secrets.open_text(text, self.reader.store().key(), by_name);
        let open_all = |texts: &BTreeMap<String, SealedText>| -> Result<Variables, Unopened> {
            texts.iter().map(|(name, text)| Ok((name.clone(), open(text)?))).collect()
        };
        Ok(Texts {
            snapshot,
            external_gateway: setup.options.gateway.as_ref().map(open).transpose()?,
            vars: open_all(&setup.vars)?,
            settings: open_all(&setup.settings)?,
            secrets,
            found_elsewhere: Variables::new(),
        })
    }

    /// The keys that the workflow's file and the gateway's hold now, by label.
    fn keys_in_files(&self, info: &RunInfo, setup: &RunSetup, env: &Environment) -> Result<Vec<(String, String)>> {
        let limits = self.loader.config().last_good().limits;
        let mut keys = Vec::new();
        if let Some(path) = &info.workflow_path {
            keys = workflow::literal_api_keys(path, limits).unwrap_or_default();
        }
        if let Some((path, _)) = self.reader.shown_snapshot(setup)?.gateway {
            keys.extend(gateway::literal_secrets(&path, env, limits));
        }
        Ok(keys)
    }

    fn renewed(&self, mut setup: RunSetup, scope: &Scope, written_secrets: &Variables) -> RunSetup {
        let store = self.reader.store();
        for (name, hash) in setup.variables.iter_mut().chain(&mut setup.python_variables) {
            *hash = scope.resources.env.0.get(name).map(|value| store.fingerprint(value));
        }
        for (label, value) in written_secrets {
            setup.secret_hashes.insert(label.clone(), store.fingerprint(value));
        }
        setup.known_by_name.clear();
        setup.environment = Some(StoredEnvironment::of(&scope.resources).encrypted(store.key()));
        setup
    }
}

fn load_snapshot(
    snapshot: Snapshot,
    info: &RunInfo,
    bindings: Bindings,
    limits: Limits,
) -> Result<(Arc<Workflow>, Secrets)> {
    let path = info.workflow_path.as_deref();
    let origin = path.map_or(Origin::BuiltIn, Origin::Stored);
    let Loaded { workflow, secrets, diagnostics, .. } =
        workflow::load(snapshot, origin, bindings, Purpose::Recovery, limits);
    match workflow {
        Some(workflow) => Ok((workflow, secrets)),
        None => Err(crate::document::refusal(&path.unwrap_or(Path::new("")).to_string_lossy(), diagnostics)),
    }
}

fn logged_nodes(state: &RunState) -> BySpec<Logged> {
    let mut logged = BySpec::new();
    for node in state.nodes.iter().filter(|node| !node.plan.is_worker()) {
        let own_dependencies = node.plan.after.iter().filter(|&&before| !state.nodes[before].plan.is_worker());
        logged.push(Logged {
            id: node.plan.id.clone(),
            after: own_dependencies.map(|&before| state.spec_of(before)).collect(),
            is_splitter: node.plan.is_splitter(),
            is_unended: !node.has_ended() || node.workers.indexes().any(|worker| !state.nodes[worker].has_ended()),
        });
    }
    logged
}

/// The log knows nodes by position. Other variables can give a workflow other nodes, as with a pattern's count.
fn require_same_nodes(workflow: &Workflow, logged: &BySpec<Logged>) -> Result<()> {
    let Some(difference) = first_difference(workflow, logged) else { return Ok(()) };
    Err(Error::conflict(format!("with these variables its workflow {difference}"))
        .with_hint("bring the values that it started with; or cancel it, and `binex resume` then uses the new ones"))
}

fn first_difference(workflow: &Workflow, logged: &BySpec<Logged>) -> Option<String> {
    for (then, now) in logged.iter().zip(&workflow.nodes) {
        if then.id != now.id {
            return Some(format!("has `{}` in place of `{}`", now.id, then.id));
        }
        let has_other_dependencies = then.is_unended && !now.after().eq(then.after.iter().copied());
        if has_other_dependencies || then.is_splitter != now.fan_out().is_some() {
            return Some(format!("gives `{}` other dependencies", then.id));
        }
    }
    if let Some(then) = logged.get(workflow.nodes.next_key()) {
        return Some(format!("lacks `{}`", then.id));
    }
    let now = workflow.nodes.get(logged.next_key())?;
    Some(format!("has a new node `{}`", now.id))
}

/// Looks at the nodes that have not ended, and at those that a loop may bring round again.
fn may_still_run_python(workflow: &Workflow, logged: &BySpec<Logged>) -> bool {
    for (node, _) in workflow.nodes.iter().zip(logged).filter(|(_, logged)| logged.is_unended) {
        let mut in_its_loops = node.back_edges.iter().flat_map(|edge| &edge.body);
        if may_read_any_variable(node) || in_its_loops.any(|&member| may_read_any_variable(&workflow.nodes[member])) {
            return true;
        }
    }
    false
}
