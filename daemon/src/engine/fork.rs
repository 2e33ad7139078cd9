//! The starting state of a replay or a resume: which nodes of an earlier run stand, and which run again.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::Ledger;
use crate::model::{
    Artifact, Change, Context, Ending, FailureKind, NodeIndex, NodeState, Note, QuestionKind, RunState, Skip,
    Timestamp, dependency_order,
};
use crate::workflow::{Agent, BackEdge, Workflow};

#[derive(Clone)]
pub(crate) enum Fork {
    /// Runs one node or pattern and, unless `only`, what follows it. Edits elsewhere are drift.
    From { nodes: Range<NodeIndex>, only: bool, allow_drift: bool },
    /// Runs what was edited or did not finish, and what depends on those. A change to code is an edit too.
    Changed,
    /// Runs what was edited or did not finish, what `from` names, and what depends on those. It goes on with the earlier
    /// run's spending, and an unfinished node with its checkpoints.
    /// In a retry, which no person has asked for, the nodes' own budgets go on too.
    Resume { from: Vec<NodeIndex>, is_retry: bool },
}

impl Ledger {
    /// Ends the nodes of a planned run that are not to run. `worker` is one that must run again.
    /// An error lists the reused nodes that have drifted.
    pub(crate) fn fork(
        &mut self,
        workflow: &Workflow,
        old: &RunState,
        fork: Fork,
        worker: Option<&str>,
        now: Timestamp,
    ) -> Result<(), Vec<NodeIndex>> {
        let by_id: HashMap<_, _> = old.nodes.iter().map(|node| (node.plan.id.as_str(), node)).collect();
        let before: Vec<_> = workflow.nodes.iter().map(|node| by_id.get(node.id.as_str()).copied()).collect();
        let splits = |node: &NodeState| node.plan.worker_agent.is_some();
        let only = matches!(fork, Fork::From { only: true, .. });
        let stands = |node: NodeIndex| {
            let Some(old) = before[node] else { return false };
            // A node that was replayed alone never looked at its back edge.
            let is_unchecked = old.repeats == Context::NO_LOOPS
                && old.reused_from.is_none()
                && !workflow.nodes[node].back_edges.is_empty();
            is_settled(old) && splits(old) == workflow.nodes[node].fan_out.is_some() && (only || !is_unchecked)
        };
        let definitions = |node: NodeIndex| {
            before[node]
                .and_then(|old| old.plan.definition.as_ref())
                .zip(self.state.nodes[node].plan.definition.as_ref())
        };
        let is_edited = |node: NodeIndex| {
            definitions(node).is_some_and(|(old, new)| match fork {
                Fork::Changed => old.differs_from(new) || old.has_other_secrets_than(new) || old.code != new.code,
                Fork::From { .. } => old.differs_from(new) || old.has_other_secrets_than(new),
                // A new key is the usual reason to resume, and must not repeat the work that was done with the old one.
                Fork::Resume { .. } => old.differs_from(new),
            })
        };
        // A nested run sees for itself what has been edited in it.
        let goes_on_inside = |node: NodeIndex| {
            matches!(workflow.nodes[node].agent, Agent::Child(_)) && !matches!(fork, Fork::From { .. })
        };
        // The list of such a `foreach` stands, and each of its workers goes on from its own run.
        let edited_inside: BTreeSet<_> = (0..before.len())
            .filter(|&node| workflow.nodes[node].fan_out.is_some() && goes_on_inside(node) && is_edited(node))
            .filter(|&node| {
                definitions(node).is_some_and(|(old, new)| old.wiring == new.wiring && old.inputs == new.inputs)
            })
            .collect();
        let (order, after) = (dependency_order(&self.state), |node: NodeIndex| &workflow.nodes[node].after);

        let mut runs = vec![false; order.len()];
        let mut is_stale = runs.clone();
        let chosen: BTreeSet<_> = match &fork {
            Fork::From { nodes, .. } => nodes.clone().collect(),
            Fork::Resume { from, .. } => from.iter().copied().collect(),
            Fork::Changed => BTreeSet::new(),
        };
        match fork {
            Fork::Changed | Fork::Resume { .. } => {
                for &node in &order {
                    runs[node] = chosen.contains(&node)
                        || !stands(node)
                        || is_edited(node) && !edited_inside.contains(&node)
                        || node > 0 && edited_inside.contains(&(node - 1))
                        || after(node).iter().any(|&it| runs[it]);
                }
            }
            Fork::From { ref nodes, .. } => {
                let mut is_needed = runs.clone();
                runs[nodes.clone()].fill(true);
                // What runs needs its ancestors, and one of those that has to run changes all that follows it.
                loop {
                    let known = runs.clone();
                    for &node in order.iter().rev() {
                        is_needed[node] |= runs[node];
                        after(node).iter().for_each(|&dependency| is_needed[dependency] |= is_needed[node]);
                    }
                    for &node in &order {
                        // An old approval never covers new content.
                        let asks_anew =
                            workflow.nodes[node].agent.asks() == Some(QuestionKind::Approval) && is_edited(node);
                        is_stale[node] = after(node).iter().any(|&dependency| runs[dependency] || is_stale[dependency]);
                        runs[node] |= is_stale[node] && !only
                            || is_needed[node] && (is_stale[node] || !stands(node) || asks_anew);
                    }
                    if runs == known {
                        break;
                    }
                }
            }
        }
        let drifted: Vec<_> = (0..order.len())
            .filter(|&node| !runs[node] && !is_stale[node] && stands(node) && is_edited(node))
            .collect();
        if !drifted.is_empty() && matches!(fork, Fork::From { allow_drift: false, .. }) {
            return Err(drifted);
        }

        let is_wanted_anew =
            |node| stands(node) || is_edited(node) || chosen.contains(&node) || after(node).iter().any(|&it| runs[it]);
        let resumed = resumed_loops(workflow, old, &before, only, |node| runs[node] && !only && is_wanted_anew(node));
        let is_resume = matches!(fork, Fork::Resume { .. });
        let mut continued = Vec::new();
        for node in (0..order.len()).filter(|&node| runs[node] && !chosen.contains(&node)) {
            let goes_on = goes_on_inside(node) || is_resume && !is_edited(node) && !stands(node);
            if goes_on && !after(node).iter().any(|&dependency| runs[dependency]) {
                continued.extend(before[node].and_then(|earlier| continuation(node, earlier)));
            }
        }
        for change in resumed.into_iter().chain(continued) {
            self.record(now, change);
        }
        match fork {
            Fork::Resume { is_retry: true, .. } => self.record(now, Change::CarriedOver(old.progress.spend)),
            Fork::Resume { .. } => self.record(now, Change::CarriedOver(old.progress.spend.resumed())),
            Fork::From { .. } | Fork::Changed => {}
        }
        for node in order.into_iter().filter(|&node| !runs[node]) {
            let change = match before[node]
                .filter(|_| !is_stale[node])
                .and_then(|earlier| Some((earlier, earlier.ending()?)))
            {
                Some((earlier, ending @ (Ending::Completed(_) | Ending::Skipped(Skip::Inside)))) => {
                    reuse(node, old, earlier, ending)
                }
                Some((earlier, ending)) if is_settled(earlier) => Change::NodeEnded { node, ending: ending.clone() },
                _ => Change::NodeEnded { node, ending: Ending::Skipped(Skip::NotSelected) },
            };
            self.record(now, change);
            if let Some(earlier) = before[node].filter(|_| self.state.nodes[node].plan.worker_agent.is_some()) {
                self.fork_workers(
                    node,
                    &old.nodes[earlier.workers.clone()],
                    old,
                    |earlier| {
                        if !runs[node + 1] {
                            Redo::No
                        } else if Some(&*earlier.plan.id) == worker {
                            Redo::Anew
                        } else if edited_inside.contains(&node) {
                            Redo::FromCheckpoints
                        } else if is_settled(earlier) {
                            Redo::No
                        } else if is_resume || goes_on_inside(node) {
                            Redo::FromCheckpoints
                        } else {
                            Redo::Anew
                        }
                    },
                    now,
                );
            }
        }
        if matches!(fork, Fork::Resume { is_retry: true, .. }) {
            self.carry_over_budgets(&by_id, now);
        }
        Ok(())
    }

    fn carry_over_budgets(&mut self, earlier: &HashMap<&str, &NodeState>, now: Timestamp) {
        for node in 0..self.state.nodes.len() {
            let plan = &self.state.nodes[node].plan;
            if let Some(earlier) = earlier.get(plan.id.as_str()).filter(|_| plan.budget.is_some()) {
                self.record(now, Change::SpentBefore { node, spend: earlier.spend_under_budget() });
            }
        }
    }

    /// A list that is reused has the same workers, and those that are done stay done.
    fn fork_workers(
        &mut self,
        parent: NodeIndex,
        earlier: &[NodeState],
        old: &RunState,
        redo: impl Fn(&NodeState) -> Redo,
        now: Timestamp,
    ) {
        self.record(now, Change::Planned(super::fan_out::workers_of(&self.state, parent)));
        for (node, earlier) in self.state.nodes[parent].workers.clone().zip(earlier) {
            let change = match redo(earlier) {
                Redo::No => Some(reuse(node, old, earlier, earlier.ending().unwrap_or(&Ending::Cancelled))),
                Redo::FromCheckpoints => continuation(node, earlier),
                Redo::Anew => None,
            };
            if let Some(change) = change {
                self.record(now, change);
            }
        }
    }
}

/// Whether a worker of the earlier run runs again.
enum Redo {
    No,
    FromCheckpoints,
    Anew,
}

/// Has a node go on from where it stopped. Of a reply that was refused, the tool calls before it stand.
fn continuation(node: NodeIndex, earlier: &NodeState) -> Option<Change> {
    let mut checkpoints: Vec<_> = earlier.checkpoints().cloned().collect();
    match (earlier.ending(), earlier.child()) {
        (Some(Ending::Failed { discarded, .. }), Some(run)) if !discarded.is_empty() => {
            checkpoints = vec![Note::RefusedChild(run)];
        }
        (Some(Ending::Failed { discarded, failure }), None) if !discarded.is_empty() => {
            // Otherwise the work itself is at fault, as when it conflicts with another writer's.
            use FailureKind::{Assertion, Budget, Schema, TokenLimit};
            if !matches!(failure.kind, Assertion | Budget | Schema | TokenLimit) {
                return None;
            }
        }
        (Some(Ending::Completed(_)), None) => return None,
        _ => {}
    }
    (!checkpoints.is_empty()).then_some(Change::Continued { node, checkpoints })
}

/// A loop goes on from its last pass, unless one of its targets starts over.
fn resumed_loops(
    workflow: &Workflow,
    old: &RunState,
    before: &[Option<&NodeState>],
    only: bool,
    starts_over: impl Fn(NodeIndex) -> bool,
) -> Vec<Change> {
    let goes_on = |edge: &&BackEdge| !edge.targets.iter().any(|&target| starts_over(target));
    let edges = |node: NodeIndex| workflow.nodes[node].back_edges.iter().filter(goes_on);
    let members: BTreeSet<_> = (0..before.len()).flat_map(edges).flat_map(|edge| edge.body.iter().copied()).collect();
    let renumbered = |(producer, artifact): &(NodeIndex, Artifact)| {
        Some((workflow.nodes.iter().position(|node| node.id == old.nodes[*producer].plan.id)?, artifact.clone()))
    };
    let resume = |node: NodeIndex| {
        let earlier = before[node]?;
        let so_far = if earlier.repeats == Context::NO_LOOPS { earlier.pass } else { earlier.repeats };
        let repeats = if only { Context::NO_LOOPS } else { edges(node).next().map_or(0, |_| so_far) };
        let feedback =
            earlier.feedback.iter().filter(|_| earlier.pass > 0 && !starts_over(node)).filter_map(renumbered).collect();
        Some(Change::LoopResumed { node, pass: earlier.pass, repeats, feedback })
    };
    members.into_iter().filter_map(resume).collect()
}

/// Whether running it again on the same input would be of no use.
fn is_settled(node: &NodeState) -> bool {
    matches!(
        node.ending(),
        Some(
            Ending::Completed(_)
                | Ending::Skipped(
                    Skip::ConditionFalse | Skip::DependenciesSkipped | Skip::AfterRejection | Skip::Inside
                )
        )
    )
}

fn reuse(node: NodeIndex, old: &RunState, earlier: &NodeState, ending: &Ending) -> Change {
    let attempt = earlier.attempts.last();
    let continued = earlier.attempts.len() - earlier.continued_attempts().len();
    // What every pass wrote is part of the workspace.
    let written = earlier.attempts[..continued]
        .iter()
        .flat_map(|attempt| &attempt.notes)
        .filter(|note| matches!(note, Note::Committed(_)));
    let notes = written.chain(earlier.continued_attempts().iter().flat_map(|attempt| &attempt.notes));
    Change::Reused {
        node,
        from: earlier.reused_from.unwrap_or(old.id),
        inputs: attempt.map(|attempt| attempt.inputs.clone()).unwrap_or_default(),
        notes: notes
            .filter(|note| {
                matches!(
                    note,
                    Note::Prompt(_)
                        | Note::Model { .. }
                        | Note::Tool(_)
                        | Note::Child(_)
                        | Note::RejectedInside { .. }
                        | Note::Committed(_)
                )
            })
            .cloned()
            .collect(),
        ending: ending.clone(),
    }
}
