//! Starting a run. Plain runs, replays, evaluations and A2A tasks all come through here.

use std::collections::{BTreeMap, BTreeSet};

use binex_proto::{self as api, Error, Result};

use super::replay::{self, Forking};
use super::workflows::{self, Opening, Remainder, Warnings};
use super::{Service, answers, views};
use crate::adapters::GATEWAY_KEY;
use crate::model::{
    Answerer, Answers, Frozen, IndexRange, Json, KeyedRequest, Mode, Nesting, NodeIndex, Override, Recordings, RunId,
    RunOptions, RunSource, RunState, RunStatus, Sequel, Snapshot, SpecIndex, Starter, WorkspaceStart,
};
use crate::project::{Project, Variables};
use crate::runtime::{Draft, LiveRun, Prepared, Runtime};
use crate::secrets::Secrets;
use crate::workflow::{Agent, Purpose, WorkspaceSource};

/// What a run may have beyond a plain request.
#[derive(Default)]
pub(super) struct Extras {
    pub(super) started_by: Option<Answerer>,
    pub(super) a2a_context: Option<String>,
    pub(super) parent: Option<Parent>,
    pub(super) overrides: BTreeMap<String, Override>,
    pub(super) structured_vars: BTreeSet<String>,
    /// The workflow as an earlier run kept it, for a file that is gone.
    pub(super) stored: Option<(Snapshot, Project)>,
    pub(super) inherited_answers: Answers,
    /// Those in what it takes over from an earlier run, which its own variables may not show to be secrets.
    pub(super) inherited_secrets: Secrets,
    /// The suite and the case.
    pub(super) eval: Option<(String, String)>,
    /// Whether every human node needs its answer in advance.
    pub(super) is_unattended: bool,
    /// Whether every call is made anew, even for a node with `cache: true`.
    pub(super) skips_cache: bool,
    pub(super) request: Option<KeyedRequest>,
    pub(super) source: Option<RunSource>,
    /// Held since the parent was read.
    pub(super) no_clean_up: Option<tokio::sync::OwnedRwLockReadGuard<()>>,
    pub(super) recordings: Option<Recordings>,
    pub(super) inheritance: Option<super::children::Inheritance>,
}

pub(super) struct Parent {
    pub(super) state: RunState,
    pub(super) forking: Forking,
    /// Those of its workspace, in order.
    pub(super) commits: Vec<String>,
}

impl Service {
    pub(super) async fn launch(&self, request: api::StartRunRequest, extras: Extras) -> Result<LiveRun> {
        Ok(self.launch_with_warnings(request, extras).await?.0)
    }

    pub(super) async fn launch_with_warnings(
        &self,
        request: api::StartRunRequest,
        extras: Extras,
    ) -> Result<(LiveRun, Warnings)> {
        match self.launch_once(request, extras).await? {
            Launched::Now(run, warnings) => Ok((run, warnings)),
            Launched::Before(id) => Ok((self.unfinished(id)?, Warnings::default())),
        }
    }

    pub(crate) async fn start_run(&self, request: api::StartRunRequest) -> Result<api::StartedRun> {
        self.start_with(request, Extras::default()).await
    }

    pub(super) async fn start_with(&self, request: api::StartRunRequest, extras: Extras) -> Result<api::StartedRun> {
        let (run, warnings) = self.start_with_warnings(request, extras).await?;
        Ok(api::StartedRun { run: Some(run), warnings: warnings.into_diagnostics() })
    }

    pub(super) async fn start_with_warnings(
        &self,
        request: api::StartRunRequest,
        extras: Extras,
    ) -> Result<(api::Run, Warnings)> {
        let wait = request.wait;
        let (run, warnings) = match self.launch_once(request, extras).await? {
            Launched::Now(run, warnings) => (run, warnings),
            Launched::Before(id) => {
                let wanted = api::RunRef { run: id.to_string(), caller: None };
                let run = if wait { self.wait_run(wanted).await? } else { self.describe(id).await? };
                return Ok((run, Warnings::default()));
            }
        };
        let committed = run.wait_until(|committed| !wait || committed.progress.status != RunStatus::Running).await?;
        let run = match committed.progress.open_questions {
            0 => views::run(run.info(), &committed.progress),
            _ => self.describe(run.info().id).await?,
        };
        Ok((run, warnings))
    }

    /// The key is stored in the run's first commit, so a crash cannot part them.
    pub(super) async fn launch_once(&self, request: api::StartRunRequest, mut extras: Extras) -> Result<Launched> {
        let _no_clean_up = match extras.no_clean_up.take() {
            Some(held) => held,
            None => self.runtime.upkeep.clone().read_owned().await,
        };
        let mut turn = None;
        if let Some(key) = &request.idempotency_key {
            let store = &self.runtime.store;
            let content = Json::of(&api::StartRunRequest { wait: false, ..request.clone() });
            let keyed = KeyedRequest { key: store.fingerprint(key), content: store.fingerprint(content.raw()) };
            turn = Some(self.turns.take(&keyed.key).await);
            if let Some(id) = store.lookup::<RunId>(&keyed.key)? {
                return match store.setup(id)?.options.starter.request == Some(keyed) {
                    true => Ok(Launched::Before(id)),
                    false => Err(Error::conflict(format!("this idempotency key started {id}, with another request"))
                        .with_hint("use a new key for each new run")),
                };
            }
            extras.request = Some(keyed);
        }
        let (mut prepared, warnings) = self.runtime.blocking(|runtime| prepare(runtime, request, extras)).await?;
        prepared.info.git = self.git.state_of(&prepared.scope.project).await;
        let run = match turn {
            None => self.runtime.start(prepared).await?,
            // The turn must last until the commit, even if the caller hangs up.
            Some(turn) => {
                let runtime = self.runtime.clone();
                let start = tokio::spawn(async move { (runtime.start(prepared).await, turn).0 });
                start.await.map_err(|cause| Error::internal(cause.to_string()))??
            }
        };
        Ok(Launched::Now(run, warnings))
    }
}

pub(super) enum Launched {
    Now(LiveRun, Warnings),
    Before(RunId),
}

fn prepare(runtime: &Runtime, request: api::StartRunRequest, extras: Extras) -> Result<(Prepared, Warnings)> {
    let api::StartRunRequest {
        path,
        vars: given,
        inputs,
        client,
        idempotency_key: _,
        cwd,
        answers: given_answers,
        env,
        stream,
        no_fallback,
        hello,
        gateway: external,
        cache,
        offline,
        attended,
        frozen,
        wait: _,
    } = request;
    let caller = api::Caller { cwd, env };
    let vars: Variables = inputs.clone().into_iter().chain(given).collect();
    let lockfile = match frozen {
        Some(lockfile) => {
            let request =
                api::FreezeRequest { caller: Some(caller.clone()), path: path.clone(), lockfile, check: true };
            Some(super::freeze::require_no_drift(runtime, &request)?)
        }
        None => None,
    };
    let is_offline = extras.recordings.is_some();
    let opening = Opening {
        external_gateway: external.is_some() || is_offline,
        is_offline,
        overrides: extras.overrides,
        structured_vars: extras.structured_vars,
        stored: extras.stored,
        ..Opening::new(Purpose::Run)
    };
    let (mut scope, Remainder { mut warnings, mut snapshot, mut variables, path, gateway, .. }) =
        workflows::open(runtime, (!hello).then_some(&path), &caller, &vars, opening)?.into_scope()?;
    if scope.workflow.has_python() && !is_offline {
        scope.python_site().map_err(|failure| Error::invalid(failure.message))?;
    }
    if let Some(file) = gateway {
        runtime.attach_gateway(&mut scope, &file)?;
        variables.extend(file.variables);
        snapshot.gateway = Some((file.config.path.clone(), file.text));
    }
    variables.extend(external.as_ref().map(|_| GATEWAY_KEY.to_owned()));
    let (mut answers, answering) = answers::from_inputs(&scope.workflow, &inputs, extras.is_unattended)?;
    answers.extend(given_answers);
    warnings.unused_vars.retain(|unused| !answering.contains(&unused));
    let (mut parent, mut caller_of_run, mut callers, mut is_frozen) = (None, None, Vec::new(), lockfile.is_some());
    let mut outer_passes = Vec::new();
    if let Some(inheritance) = extras.inheritance {
        outer_passes = inheritance.passes;
        scope.secrets.add_all(&inheritance.secrets);
        (parent, caller_of_run) = (Some(inheritance.parent), Some(inheritance.caller));
        (callers, is_frozen) = (inheritance.callers, inheritance.is_frozen);
    }
    scope.secrets.add_all(&extras.inherited_secrets);
    scope.external_gateway = external.as_deref().map(super::gateway::gateway_url).transpose()?;
    if let Some(url) = &scope.external_gateway {
        scope.secrets.add_shapes_in("--gateway", url);
    }
    let seal = |text: &String| scope.secrets.seal_text(text, runtime.store.key());
    let mut sealed_answers = extras.inherited_answers;
    sealed_answers.extend(answers::scripted(&scope.workflow, answers)?.into_iter().map(|(id, it)| (id, it.map(seal))));
    let mode = match extras.recordings {
        Some(recordings) => Mode::PlayBack(recordings),
        None if offline => Mode::CacheOnly,
        None if extras.skips_cache => Mode::NoCache,
        None if cache => Mode::CacheAll,
        None => Mode::Live,
    };
    scope.options = RunOptions {
        mode,
        stream,
        nesting: Nesting { callers, outer_passes, sequel: Sequel::Resume },
        frozen: None,
        workspace: WorkspaceStart { folder: workspace_source(&scope, &caller.cwd)?, earlier: None },
        no_fallback: no_fallback || scope.env.setting("BINEX_NO_FALLBACK").is_some(),
        gateway: scope.external_gateway.as_ref().map(seal),
        starter: Starter {
            who: extras
                .started_by
                .unwrap_or_else(|| answers::answerer(&scope.env.0, client.as_deref().unwrap_or("script"))),
            is_attended: attended,
            answers: sealed_answers,
            a2a_context: extras.a2a_context,
            request: extras.request,
        },
    };
    if is_frozen {
        let nested = scope.workflow.nodes.iter().filter_map(|node| Some((node, scope.nested_of(node)?)));
        let nested = nested.map(|(node, nested)| (node.id.clone(), nested.whole_fingerprint())).collect();
        scope.options.frozen = Some(Frozen { lockfile, nested });
    }
    let is_same_folder = caller.cwd.is_empty() || scope.project.folder.as_os_str() == caller.cwd.as_str();
    let started_from =
        if is_same_folder { scope.project.root.clone() } else { workflows::project_around(&caller.cwd).root };
    let mut prepared = runtime.prepare(Draft { scope, snapshot, variables, vars, path, started_from })?;
    (prepared.info.eval, prepared.info.source, prepared.info.parent) = (extras.eval, extras.source, parent);
    prepared.caller = caller_of_run;
    if let Some(parent) = extras.parent {
        replay::apply(runtime, &mut prepared, parent)?;
    }
    require_prices(&prepared)?;
    Ok((prepared, warnings))
}

/// A budget that stops cannot count a model without a price, and must not find that out by spending.
fn require_prices(Prepared { scope, ledger, caller, .. }: &Prepared) -> Result<()> {
    let is_under_budget = caller.as_ref().is_some_and(|caller| caller.is_under_budget());
    let has_budget = scope.workflow.budget.is_some()
        || scope.workflow.nodes.iter().any(|node| node.budget.is_some() || matches!(node.agent, Agent::Child(_)));
    if matches!(scope.options.mode, Mode::CacheOnly | Mode::PlayBack(_)) || !has_budget && !is_under_budget {
        return Ok(());
    }
    let nodes = &ledger.state().nodes;
    let may_run = |spec: SpecIndex| {
        let node = spec.in_run();
        let is_open = |node: NodeIndex| nodes[node].ending().is_none();
        is_open(node) || nodes[node].workers.indexes().any(is_open) || nodes[node].pass > 0
    };
    match scope.unpriced_model_under_budget(is_under_budget, may_run) {
        Some(model) => Err(Error::invalid(format!(
            "a budget cannot count calls to {model}, whose price is unknown; add it to `prices` in config.yaml"
        ))
        .with_hint(format!(
            "write `prices: {{{model}: {{input: 0.5, output: 1.5}}}}`, in US dollars per million tokens"
        ))),
        None => Ok(()),
    }
}

/// The workspace's folder: beside the workflow, or else in the caller's. What is neither may be a git address.
fn workspace_source(scope: &crate::adapters::Scope, cwd: &str) -> Result<Option<std::path::PathBuf>> {
    let Some(source @ (WorkspaceSource::Copy(path) | WorkspaceSource::Git { path, .. })) = &scope.workflow.workspace
    else {
        return Ok(None);
    };
    let found = [scope.project.folder.as_path(), cwd.as_ref()]
        .iter()
        .map(|base| base.join(path))
        .find(|folder| folder.is_absolute() && folder.is_dir());
    if found.is_none() && (matches!(source, WorkspaceSource::Copy(_)) || !path.contains(':')) {
        return Err(Error::invalid(format!("the workspace's folder `{}` does not exist", scope.quote(path)))
            .with_hint("a relative path starts at the workflow's folder"));
    }
    Ok(found.and_then(|folder| folder.canonicalize().ok()))
}
