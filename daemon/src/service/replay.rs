//! `replay` and `resume`: new runs that start from what an earlier run left.

use std::collections::{BTreeMap, BTreeSet};

use binex_proto::{self as api, Error, ErrorKind, Result};

use super::runs::{load, still_interrupted};
use super::start::{Extras, Parent};
use super::{Service, lookup};
use crate::engine::{Drifted, Fork, ForkKind};
use crate::model::{
    Answer, Ending, Json, NodeState, Note, Override, Phase, RunId, RunState, RunStatus, Sequel, Skip, SpecIndex,
};
use crate::runtime::{Brought, Prepared, Runtime};
use crate::secrets::{SealedText, Secrets, Unopened, markers_in};
use crate::workflow::{Agent, Workflow};

/// How a new run starts from its parent, with nodes still by name.
pub(super) struct Forking {
    from: Option<String>,
    kind: Kind,
    /// The nodes that this request changes, which must therefore run.
    changed: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    From {
        only: bool,
        allow_drift: bool,
    },
    Changed,
    Resume,
    /// A nested run goes on, for the node above it.
    Nested(Continuing),
}

/// The nested run that a new one goes on from.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Continuing {
    pub(super) run: RunId,
    pub(super) sequel: Sequel,
    /// Whether its output was refused, so that its last nodes must run again.
    pub(super) was_refused: bool,
}

impl Service {
    pub(crate) async fn replay(&self, request: api::ReplayRequest) -> Result<api::StartedRun> {
        let api::ReplayRequest { run, from, changed, only, allow_drift, agents, model, prompt, start } = request;
        if from.is_some() == changed || from.is_none() && (only || model.is_some() || prompt.is_some()) {
            return Err(Error::invalid("say what to replay").with_hint("pass --from NODE, or --changed alone"));
        }
        let mut overrides: BTreeMap<_, _> = agents
            .into_iter()
            .map(|(node, uri)| (node, Override { agent: Some(uri), ..Override::default() }))
            .collect();
        if let Some(node) = from.clone().filter(|_| model.is_some() || prompt.is_some()) {
            let own = overrides.entry(node).or_default();
            own.model = model;
            own.system_prompt = prompt;
        }
        let kind = if changed { Kind::Changed } else { Kind::From { only, allow_drift } };
        let wanted = run.unwrap_or_default();
        let id = lookup::find_run(&self.runtime, &wanted)?;
        self.fork(
            id,
            wanted,
            start.unwrap_or_default(),
            Forking { from, kind, changed: overrides.keys().cloned().collect() },
            overrides,
        )
        .await
    }

    /// A run that has not ended carries on as itself. One that has ended gets a successor.
    pub(crate) async fn resume_run(&self, request: api::ResumeRequest) -> Result<api::StartedRun> {
        let (wanted, start) = (request.run.unwrap_or_default(), request.start.unwrap_or_default());
        let id = lookup::find_run(&self.runtime, &wanted)?;
        // By itself it would be under none of the budgets above it, and the run above would repeat its work.
        if let Some(parent) = self.runtime.store.info(id)?.parent {
            return Err(Error::conflict(format!("Run '{id}' is a node of {parent}"))
                .with_hint(format!("`binex resume {parent}`")));
        }
        let Some(run) = self.runtime.live_run(id) else {
            // A second successor would repeat the first one's calls.
            let _turn = self.turns.take(&id.to_string()).await;
            if request.from.is_none()
                && let Some(successor) = self.runtime.store.successor(id)?
            {
                return Err(Error::conflict(format!("Run '{id}' has already been resumed, as {successor}"))
                    .with_hint(format!("go on from there, or `binex replay {id} --changed` to run its rest again")));
            }
            return self
                .fork(
                    id,
                    wanted,
                    start,
                    Forking { from: request.from, kind: Kind::Resume, changed: Vec::new() },
                    BTreeMap::new(),
                )
                .await;
        };
        if request.from.is_some() || run.committed().progress.status == RunStatus::Running {
            return Err(Error::conflict(format!("Run '{id}' has not ended"))
                .with_hint(format!("`binex attach {id}` follows it, and `binex cancel {id}` ends it")));
        }
        let brought = Brought {
            env: wanted.caller.map_or(start.env, |caller| caller.env),
            vars: start.vars,
            force: request.force,
        };
        run.supply(brought).await.map_err(|error| still_interrupted(id, error))?;
        if let Err(error) = run.release().await
            && !run.committed().progress.status.is_final()
        {
            return Err(error);
        }
        Ok(api::StartedRun { run: Some(self.describe(id).await?), warnings: Vec::new() })
    }

    async fn fork(
        &self,
        id: RunId,
        wanted: api::RunRef,
        mut start: api::StartRunRequest,
        forking: Forking,
        overrides: BTreeMap<String, Override>,
    ) -> Result<api::StartedRun> {
        if let Some(api::Caller { cwd, env }) = wanted.caller {
            (start.cwd, start.env) = (cwd, env);
        }
        let (start, extras) = self.inherit_from(id, start, forking, overrides, Extras::default()).await?;
        self.start_with(start, extras).await
    }

    /// A start that reuses what an earlier run finished, unless that has been edited.
    pub(super) async fn continuing(
        &self,
        earlier: Continuing,
        start: api::StartRunRequest,
        extras: Extras,
    ) -> Result<(api::StartRunRequest, Extras)> {
        self.inherit_from(
            earlier.run,
            start,
            Forking { from: None, kind: Kind::Nested(earlier), changed: Vec::new() },
            BTreeMap::new(),
            extras,
        )
        .await
    }

    async fn inherit_from(
        &self,
        id: RunId,
        mut start: api::StartRunRequest,
        forking: Forking,
        overrides: BTreeMap<String, Override>,
        base: Extras,
    ) -> Result<(api::StartRunRequest, Extras)> {
        let base = Extras { no_clean_up: Some(self.runtime.upkeep.clone().read_owned().await), ..base };
        self.runtime
            .blocking(move |runtime| {
                inherit(runtime, id, &mut start, forking, overrides, base).map(|extras| (start, extras))
            })
            .await
    }
}

/// Fills a request with what the earlier run had: its workflow, its variables, its answers and its overrides.
fn inherit(
    runtime: &Runtime,
    id: RunId,
    start: &mut api::StartRunRequest,
    forking: Forking,
    new: BTreeMap<String, Override>,
    base: Extras,
) -> Result<Extras> {
    let (info, setup, state) = (runtime.store.info(id)?, runtime.store.setup(id)?, load(runtime, id)?);
    if info.is_trace() || info.is_from_python_binex() && info.workflow_path.is_none() {
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!("Run '{}' was imported, and has no workflow to run", info.name()),
        ));
    }
    let is_unfinished = state.nodes.iter().any(|node| node.ending() == Some(&Ending::Skipped(Skip::NotSelected)));
    if forking.kind == Kind::Resume
        && state.progress.status == RunStatus::Completed
        && !is_unfinished
        && forking.from.is_none()
    {
        return Err(Error::conflict(format!("Run '{id}' is complete"))
            .with_hint(format!("`binex replay {id} --changed` runs what you have edited")));
    }
    let project = crate::project::Project { folder: setup.folder.clone(), root: info.project.clone() };
    let env = runtime.environments.assemble(&project, &start.env)?;
    let given = std::mem::take(&mut start.vars);
    let by_name = |unopened: &Unopened| match unopened.bare_name()?.split_once('.') {
        Some(("user", name)) => given.get(name).cloned(),
        _ => env.0.get(&unopened.label).cloned(),
    };
    let opened_secrets = Secrets::default();
    let open = |text: &SealedText| opened_secrets.open_text(text, runtime.store.key(), &by_name).map_err(cannot_open);

    let mut vars = given.clone();
    // The node above a nested run gives it all its variables, and one that it no longer gives is gone.
    let is_inherited = |name: &String| !given.contains_key(name) && !matches!(forking.kind, Kind::Nested(_));
    for (name, text) in setup.vars.iter().filter(|(name, _)| is_inherited(name)) {
        vars.insert(name.clone(), open(text)?);
    }
    let is_file_there = info.workflow_path.as_ref().is_some_and(|path| path.is_file());
    let uses_snapshot = start.path.is_empty() && info.workflow_path.is_some() && !is_file_there;
    let mut snapshot = runtime.shown_snapshot(&setup)?;
    let is_override_sealed = !markers_in(Json::of(&snapshot.overrides).raw()).is_empty();
    if uses_snapshot || is_override_sealed {
        snapshot = runtime.opened_snapshot(&setup, &opened_secrets, &by_name)?.map_err(cannot_open)?;
    }
    // The node that is replayed starts from its file again; others keep what an earlier replay gave them.
    let mut overrides = std::mem::take(&mut snapshot.overrides);
    overrides.retain(|node, _| Some(node) != forking.from.as_ref());
    overrides.extend(new);

    let mut structured_vars = base.structured_vars.clone();
    structured_vars.extend(snapshot.structured_vars.iter().filter(|name| is_inherited(name)).cloned());

    start.vars = vars;
    start.hello = start.path.is_empty() && info.workflow_path.is_none();
    if start.path.is_empty() {
        start.path = info.workflow_path.as_ref().map(|path| path.to_string_lossy().into_owned()).unwrap_or_default();
    }
    if start.gateway.is_none() {
        start.gateway = setup.options.gateway.as_ref().map(open).transpose()?;
    }
    start.no_fallback |= setup.options.no_fallback;
    // An approval that was given in advance was for the earlier run's content.
    let mut answers = setup.options.starter.answers;
    answers.retain(|_, answer| matches!(answer, Answer::Text(_)));
    let stored = uses_snapshot.then_some((snapshot, project));
    let mut commits = setup.options.workspace.earlier.map(|earlier| earlier.commits).unwrap_or_default();
    commits.extend(commits_of(&state, |node| node.reused_from.is_none()));
    Ok(Extras {
        overrides,
        structured_vars,
        stored,
        inherited_answers: answers,
        inherited_secrets: opened_secrets,
        parent: Some(Parent { state, forking, commits }),
        ..base
    })
}

fn cannot_open(unopened: Unopened) -> Error {
    let remedy = match unopened.label.split_once('.') {
        Some(("user", name)) => format!("pass --var {name}=VALUE"),
        Some(_) => "pass --workflow FILE, with the key in it".to_owned(),
        None => "or pass the `--var` that holds it again".to_owned(),
    };
    Error::invalid(unopened.to_string()).with_hint(remedy)
}

/// Ends the new run's nodes that are not to run, or says why it should not start.
pub(super) fn apply(runtime: &Runtime, prepared: &mut Prepared, parent: Parent) -> Result<()> {
    let Parent { state: mut old, forking, mut commits } = parent;
    if runtime.store.info(old.id)?.is_from_python_binex() {
        let unsure = super::history::fingerprint_nodes(runtime, &mut old, prepared)?;
        if let (Kind::Resume, Some(node)) = (forking.kind, unsure.first()) {
            let first_to_run = old.nodes.iter().find(|node| !matches!(node.ending(), Some(Ending::Completed(_))));
            let from = first_to_run.map_or("NODE", |node| &node.plan.id);
            return Err(Error::new(
                ErrorKind::WorkflowDrift,
                format!("`{node}` may have changed since this imported run"),
            )
            .with_hint(format!(
                "replay it from `{node}`, or from `{from}` with --allow-drift to keep the old output"
            )));
        }
    }
    let state = prepared.ledger.state();
    let worker = forking.from.as_deref().and_then(|id| Some((id, old.gatherer_of(&old.nodes[old.node_named(id)?])?)));
    let from = match worker {
        // Its own result is made again, and so the gathered one.
        Some((_, gatherer)) => Some(nodes_named(state, &old.nodes[gatherer].plan.id, &old)?),
        None => forking.from.as_ref().map(|id| nodes_named(state, id, &old)).transpose()?,
    };
    let changed = forking.changed.iter().map(|id| Ok(nodes_named(state, id, &old)?[0])).collect::<Result<Vec<_>>>()?;
    let (kind, chosen) = match (forking.kind, from) {
        (Kind::From { only, allow_drift }, Some(nodes)) => (ForkKind::Replay { only, allow_drift }, nodes),
        (Kind::Resume, from) => (ForkKind::Resume, from.unwrap_or_default()),
        (Kind::Nested(Continuing { sequel: Sequel::Changed, was_refused: false, .. }), _) => {
            (ForkKind::Changed, Vec::new())
        }
        (Kind::Nested(Continuing { sequel, was_refused, .. }), _) => {
            let from = if was_refused { last_work(&prepared.scope.workflow, state) } else { Vec::new() };
            (if sequel == Sequel::Retry { ForkKind::Retry } else { ForkKind::Resume }, from)
        }
        (Kind::Changed | Kind::From { .. }, _) => (ForkKind::Changed, Vec::new()),
    };
    match forking.kind {
        Kind::Nested(Continuing { sequel, .. }) => prepared.continue_nested_runs_as(sequel),
        Kind::Changed => prepared.continue_nested_runs_as(Sequel::Changed),
        Kind::From { .. } | Kind::Resume => {}
    }
    let name = |&node: &SpecIndex| format!("`{}`", prepared.scope.workflow.nodes[node].id);
    let fork = Fork { kind, chosen: chosen.into_iter().collect(), chosen_worker: worker.map(|(id, _)| id.to_owned()) };
    let outcome = prepared.ledger.fork(&prepared.scope.workflow, &old, &fork, prepared.info.started_at);
    let is_left_out = |&&node: &&SpecIndex| {
        outcome.as_ref().map_or_else(
            |Drifted(drifted)| drifted.contains(&node),
            |()| prepared.ledger.state().nodes[node.in_run()].has_ended(),
        )
    };
    if let Some(node) = changed.iter().find(is_left_out) {
        return Err(Error::invalid(format!("{} does not run in this replay, so it cannot be changed", name(node)))
            .with_hint("replay from that node"));
    }
    outcome.map_err(|Drifted(drifted)| {
        let names: Vec<_> = drifted.iter().take(20).map(name).collect();
        Error::new(ErrorKind::WorkflowDrift, format!("{} changed since this run", names.join(", ")))
            .with_hint(format!("replay from {}, or pass --allow-drift to keep the old output", names[0]))
    })?;
    refuse_to_repeat_held(&old, prepared.ledger.state(), forking.from.as_deref())?;
    if prepared.ledger.state().progress.unfinished() == 0 && !matches!(forking.kind, Kind::Nested(_)) {
        return Err(Error::conflict(format!("nothing has changed since {}, and nothing is left to run", old.id))
            .with_hint("pass --from NODE"));
    }
    let mut nodes = prepared.scope.workflow.nodes.iter().zip(&prepared.ledger.state().nodes);
    if nodes.any(|(spec, node)| {
        spec.workspace.is_some() && (node.reused_from.is_some() || node.checkpoints().next().is_some())
    }) {
        let reused = commits_of(prepared.ledger.state(), |_| true);
        commits.retain(|commit| reused.contains(commit));
        prepared.take_workspace_from(old.id, commits);
    }
    match forking.kind {
        Kind::Resume | Kind::Nested(_) => prepared.info.resumed_from = Some(old.id),
        Kind::From { .. } | Kind::Changed => {
            let first_to_run = prepared.ledger.state().nodes.iter().find(|node| node.ending().is_none());
            prepared.info.forked_from =
                Some((old.id, forking.from.or(first_to_run.map(|node| node.plan.id.clone())).unwrap_or_default()));
        }
    }
    Ok(())
}

/// The nodes that gave a run its output. A node that only passes on what it receives stands for those before it.
fn last_work(workflow: &Workflow, state: &RunState) -> Vec<SpecIndex> {
    let mut to_visit: Vec<_> = state
        .terminal_nodes()
        .filter_map(|node| state.node_named(&node.plan.id))
        .map(|node| state.spec_of(node))
        .collect();
    let mut found = BTreeSet::new();
    while let Some(index) = to_visit.pop() {
        let node = &workflow.nodes[index];
        if found.insert(index) && matches!(node.agent, Agent::Gather | Agent::Echo) {
            to_visit.extend(node.sources());
        }
    }
    found.into_iter().collect()
}

/// A held call may have had its effect, so a replay makes it again only if that node is named.
fn refuse_to_repeat_held(old: &RunState, new: &RunState, named: Option<&str>) -> Result<()> {
    for held in old.nodes.iter().filter(|node| matches!(node.phase, Phase::Held { .. })) {
        let id = &held.plan.id;
        let runs_again = new.node_named(id).is_none_or(|node| new.nodes[node].ending().is_none());
        if runs_again && named != Some(id) {
            return Err(Error::conflict(format!("this replay would repeat `{id}`, which is held in {}", old.id))
                .with_hint(format!("`binex resume {0}` or `binex cancel {0}` first", old.id)));
        }
    }
    Ok(())
}

/// A node, a `foreach` with the node that gathers for it, or all the steps of a pattern.
fn nodes_named(state: &RunState, id: &str, old: &RunState) -> Result<Vec<SpecIndex>> {
    let is_meant = |node: &NodeState| node.plan.id == id || node.plan.group.as_deref() == Some(id);
    let mut named = Vec::new();
    for (index, node) in state.nodes.iter_enumerated().filter(|(_, node)| is_meant(node)) {
        named.push(state.spec_of(index));
        named.extend(node.plan.gatherer_of_splitter().map(|gatherer| state.spec_of(gatherer)));
    }
    if !named.is_empty() {
        return Ok(named);
    }
    if let Some((list, _)) = id.split_once("::").filter(|_| old.node_named(id).is_some()) {
        return Err(Error::invalid(format!("`{id}` is one worker, and cannot run alone in this replay"))
            .with_hint(format!("name `{list}`")));
    }
    let near = crate::document::nearest(id, state.nodes.iter().map(|node| node.plan.id.as_str()));
    Err(Error {
        hint: near.map(|near| format!("did you mean `{near}`?")),
        ..Error::not_found(format!("Node '{id}' not found in run '{}'", old.id))
    })
}

/// The workspace's commits that some of a run's nodes made, in order.
fn commits_of(state: &RunState, counts: impl Fn(&NodeState) -> bool) -> Vec<String> {
    let mut attempts: Vec<_> = state.nodes.iter().filter(|node| counts(node)).flat_map(|node| &node.attempts).collect();
    attempts.sort_by_key(|attempt| attempt.started_at);
    attempts
        .iter()
        .flat_map(|attempt| &attempt.notes)
        .filter_map(|note| if let Note::Committed(commit) = note { Some(commit.clone()) } else { None })
        .collect()
}
