//! Turns a request to replay or resume, which names nodes by id, into the engine's `Fork`, and refuses one that would
//! not do what was asked. The engine decides which nodes run.

use std::collections::BTreeSet;

use binex_proto::{Error, ErrorKind, Result};

use super::inherit::EarlierRun;
use crate::engine::{CallFork, Drifted, Fork, ForkKind, Ledger};
use crate::model::{EarlierWorkspace, NodeState, Note, Phase, RunInfo, RunState, Sequel, SpecIndex};
use crate::runtime::scope::Scope;
use crate::runtime::spec::RerunKind;
use crate::workflow::{Agent, Workflow};

/// How many drifted nodes a refusal names.
const MAX_NAMED: usize = 20;

/// Ends the nodes of a planned run that are not to run, and notes in `info` and the scope's options where the run is from.
pub(super) fn fork(
    earlier: &EarlierRun,
    at_call: Option<CallFork>,
    ledger: &mut Ledger,
    scope: &mut Scope,
    info: &mut RunInfo,
) -> Result<()> {
    let old = &earlier.state;
    let workflow = &*scope.workflow;
    let mut fork = Fork { at_call, ..fork_of(earlier, workflow, ledger.state())? };
    let mut overridden = Vec::new();
    for id in &earlier.overridden {
        overridden.extend(nodes_named(id, workflow, old)?.first().copied());
    }

    fork.chosen.extend(overridden.iter().filter(|&&node| workflow.nodes[node].given_output.is_some()));

    if let Err(Drifted(drifted)) = ledger.fork(workflow, old, &fork, info.started_at) {
        require_overridden_nodes_to_run(&overridden, workflow, |node| !drifted.contains(&node))?;
        return Err(drift_refusal(&drifted, workflow));
    }
    let new = ledger.state();
    require_overridden_nodes_to_run(&overridden, workflow, |node| !new.nodes[node.in_run()].has_ended())?;
    refuse_to_repeat_held(old, new, earlier.kind.from())?;
    if new.progress.unfinished() == 0 && !matches!(earlier.kind, RerunKind::Nested { .. }) {
        return Err(Error::conflict(format!("nothing has changed since {}, and nothing is left to run", old.id))
            .with_hint("pass --from NODE"));
    }

    scope.options.workspace.earlier = workspace_to_start_from(earlier, workflow, new);
    match &earlier.kind {
        RerunKind::Replay { from, .. } => info.forked_from = Some((old.id, from.clone())),
        RerunKind::Changed => {
            let first_to_run = new.nodes.iter().find(|node| !node.has_ended());
            info.forked_from = Some((old.id, first_to_run.map(|node| node.plan.id.clone()).unwrap_or_default()));
            scope.options.nesting.sequel = Sequel::Changed;
        }
        RerunKind::Resume { .. } => info.resumed_from = Some(old.id),
        RerunKind::Nested { sequel, .. } => {
            info.resumed_from = Some(old.id);
            scope.options.nesting.sequel = *sequel;
        }
    }
    scope.options.first_run = info.resumed_from.map(|resumed| earlier.setup.options.first_run.unwrap_or(resumed));
    scope.options.branches_threads |= info.forked_from.is_some() || earlier.setup.options.branches_threads;
    Ok(())
}

fn fork_of(earlier: &EarlierRun, workflow: &Workflow, new: &RunState) -> Result<Fork> {
    let kind = match earlier.kind {
        RerunKind::Replay { only, allow_drift, .. } => ForkKind::Replay { only, allow_drift },
        RerunKind::Changed | RerunKind::Nested { sequel: Sequel::Changed, was_refused: false } => ForkKind::Changed,
        RerunKind::Nested { sequel: Sequel::Retry, .. } => ForkKind::Retry,
        RerunKind::Resume { .. } | RerunKind::Nested { sequel: Sequel::Resume | Sequel::Changed, .. } => {
            ForkKind::Resume
        }
    };
    let mut fork = Fork { kind, chosen: BTreeSet::new(), chosen_worker: None, at_call: None };
    if let RerunKind::Nested { was_refused: true, .. } = earlier.kind {
        fork.chosen = nodes_behind_output(workflow, new);
    }
    if let Some(from) = earlier.kind.from() {
        let old = &earlier.state;
        // A worker's result is made again, and so the gathered one is too.
        if let Some(named) = old.node_named(from)
            && let Some(gatherer) = old.gatherer_of(&old.nodes[named])
        {
            fork.chosen = nodes_named(&old.nodes[gatherer].plan.id, workflow, old)?;
            fork.chosen_worker = Some(from.to_owned());
        } else {
            fork.chosen = nodes_named(from, workflow, old)?;
        }
    }
    Ok(fork)
}

/// A node, a `foreach` with its gatherer, or all the steps of a pattern.
fn nodes_named(id: &str, workflow: &Workflow, old: &RunState) -> Result<BTreeSet<SpecIndex>> {
    let mut named = BTreeSet::new();
    for (index, node) in workflow.nodes.iter_enumerated() {
        if node.id == id || node.pattern.as_ref().is_some_and(|pattern| pattern.id == id) {
            named.insert(index);
            named.extend(node.fan_out().map(|fan_out| fan_out.gatherer));
        }
    }
    if !named.is_empty() {
        return Ok(named);
    }
    if let Some((splitter, _)) = id.split_once("::")
        && old.node_named(id).is_some()
    {
        return Err(Error::invalid(format!("`{id}` is one worker, and cannot run alone in this replay"))
            .with_hint(format!("name `{splitter}`")));
    }
    let nearest = crate::document::nearest(id, workflow.nodes.iter().map(|node| node.id.as_str()));
    Err(Error {
        hint: nearest.map(|nearest| format!("did you mean `{nearest}`?")),
        ..Error::not_found(format!("Node '{id}' not found in run '{}'", old.id))
    })
}

/// The nodes that gave a run its output. A node that only passes on what it receives stands for those before it.
fn nodes_behind_output(workflow: &Workflow, planned: &RunState) -> BTreeSet<SpecIndex> {
    let last_ids: BTreeSet<_> = planned.terminal_nodes().map(|node| &node.plan.id).collect();
    let mut to_visit: Vec<_> =
        workflow.nodes.keys().filter(|&index| last_ids.contains(&workflow.nodes[index].id)).collect();
    let mut found = BTreeSet::new();
    while let Some(index) = to_visit.pop() {
        let node = &workflow.nodes[index];
        let is_new = found.insert(index);
        if is_new && matches!(node.agent, Agent::Gather | Agent::Echo | Agent::Output) {
            to_visit.extend(node.sources());
        }
    }
    found
}

/// A change to a node that does not run would have no effect, and must not seem to have had one.
fn require_overridden_nodes_to_run(
    overridden: &[SpecIndex],
    workflow: &Workflow,
    runs: impl Fn(SpecIndex) -> bool,
) -> Result<()> {
    let Some(&node) = overridden.iter().find(|&&node| !runs(node)) else { return Ok(()) };
    let message = format!("`{}` does not run in this replay, so it cannot be changed", workflow.nodes[node].id);
    Err(Error::invalid(message).with_hint("replay from that node"))
}

fn drift_refusal(drifted: &[SpecIndex], workflow: &Workflow) -> Error {
    let names: Vec<_> = drifted.iter().take(MAX_NAMED).map(|&node| format!("`{}`", workflow.nodes[node].id)).collect();
    Error::new(ErrorKind::WorkflowDrift, format!("{} changed since this run", names.join(", ")))
        .with_hint(format!("replay from {}, or pass --allow-drift to keep the old output", names[0]))
}

/// A held call may have had its effect, so a replay makes it again only if that node is named.
fn refuse_to_repeat_held(old: &RunState, new: &RunState, named: Option<&str>) -> Result<()> {
    for held in old.nodes.iter().filter(|node| matches!(node.phase, Phase::Held { .. })) {
        let id = &held.plan.id;
        // A worker is not in the new run yet if its splitter runs again.
        let runs_again = new.node_named(id).is_none_or(|node| !new.nodes[node].has_ended());
        if runs_again && named != Some(id) {
            return Err(Error::conflict(format!("this replay would repeat `{id}`, which is held in {}", old.id))
                .with_hint(format!("`binex resume {0}` or `binex cancel {0}` first", old.id)));
        }
    }
    Ok(())
}

/// The earlier run's workspace with what the reused nodes wrote. `None` if the new run takes over no work in it.
fn workspace_to_start_from(earlier: &EarlierRun, workflow: &Workflow, new: &RunState) -> Option<EarlierWorkspace> {
    let takes_over_work = workflow
        .nodes
        .iter()
        .zip(&new.nodes)
        .any(|(spec, node)| spec.workspace.is_some() && (node.reused_from.is_some() || node.has_inherited_work()));
    if !takes_over_work {
        return None;
    }
    // The earlier run has the order in which they were made: first those that it took over, and then its own.
    let mut commits = match &earlier.setup.options.workspace.earlier {
        Some(before_it) => before_it.commits.clone(),
        None => Vec::new(),
    };
    commits.extend(commits_of(earlier.state.nodes.iter().filter(|node| node.reused_from.is_none())));
    let reused = commits_of(new.nodes.iter());
    commits.retain(|commit| reused.contains(commit));
    Some(EarlierWorkspace { run: earlier.state.id, commits })
}

/// The workspace's commits that these nodes made, in order.
fn commits_of<'a>(nodes: impl Iterator<Item = &'a NodeState>) -> Vec<String> {
    let mut attempts: Vec<_> = nodes.flat_map(|node| &node.attempts).collect();
    attempts.sort_by_key(|attempt| attempt.started_at);
    let mut commits = Vec::new();
    for note in attempts.iter().flat_map(|attempt| &attempt.notes) {
        if let Note::Committed(commit) = note {
            commits.push(commit.clone());
        }
    }
    commits
}
