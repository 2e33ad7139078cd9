//! The starting state of a replay or a resume.
//!
//! Both are new runs, and the earlier run is never changed. The new run is planned from the workflow as it is today, with
//! every node pending. A fork then writes what is taken over from the earlier run into the new run's ledger, as ordinary
//! events. The machine takes up that ledger as it would after a restart, and runs whatever is still pending.
//!
//! 1. `comparison.rs` matches nodes by id. It says of each whether it has a result, and whether it has been edited.
//! 2. `selection.rs` gives each node its `Fate`: it runs, it stays as it was, or it is left out.
//! 3. A replay is refused if it would keep the result of an edited node, unless that drift is allowed.
//! 4. The nodes that run get what they can go on from (`carry_over.rs`), and the others are ended here.
//!
//! For example, in `a -> b -> c`, a replay from `b` reuses `a` and runs `b` and `c`. With `--only`, `c` is left out. If
//! `a` had failed, it has no result for `b` to use, so it runs too.

use std::collections::HashMap;

use super::carry_over::{continue_at_call, continue_from, continued_nodes, resumed_loops, reuse};
use super::comparison::{Comparison, Edit, Fork, ForkKind, forks_its_nested_run, is_settled};
use super::ledger::Ledger;
use super::selection::{Fate, select};
use crate::model::{BySpec, Change, Ending, IndexRange, NodeState, RunState, Skip, SpecIndex, Timestamp};
use crate::workflow::Workflow;

/// The edited nodes whose earlier results a replay would have kept.
#[derive(Debug)]
pub(crate) struct Drifted(pub(crate) Vec<SpecIndex>);

/// What becomes of a worker whose splitter is reused.
enum WorkerFate {
    Stays,
    GoesOnFromCheckpoints,
    StartsOver,
}

impl Ledger {
    /// Takes over from the run `old`. The ledger must be that of a run which has been planned and no more.
    pub(crate) fn fork(
        &mut self,
        workflow: &Workflow,
        old: &RunState,
        fork: &Fork,
        now: Timestamp,
    ) -> Result<(), Drifted> {
        let comparison = Comparison::of(fork, workflow, old, self.state());
        let fates = select(&comparison);
        if let ForkKind::Replay { allow_drift: false, .. } = fork.kind {
            refuse_drift(&comparison, &fates)?;
        }

        for change in resumed_loops(&comparison, &fates).into_iter().chain(continued_nodes(&comparison, &fates)) {
            self.record(now, change);
        }
        match fork.kind {
            ForkKind::Resume => self.record(now, Change::CarriedOver(old.progress.spend.resumed())),
            ForkKind::Retry => self.record(now, Change::CarriedOver(old.progress.spend)),
            ForkKind::Replay { .. } | ForkKind::Changed => {}
        }
        for &node in &comparison.order {
            if fates[node] != Fate::Runs {
                self.record(now, end_without_running(&comparison, node, fates[node]));
                self.fork_workers(&comparison, &fates, node, now);
            }
        }
        if let Some(at_call) = &fork.at_call
            && let Some(node) = self.state().node_named(&at_call.before.plan.id)
        {
            for change in continue_at_call(node, at_call, self.state()) {
                self.record(now, change);
            }
        }
        if fork.kind.resumes() {
            self.carry_over_signals(old, now);
        }
        if fork.kind == ForkKind::Retry {
            self.carry_over_node_budgets(old, now);
        }
        Ok(())
    }

    /// A splitter that is reused has the same items, and so the same workers. This does nothing for other nodes.
    fn fork_workers(&mut self, comparison: &Comparison, fates: &BySpec<Fate>, splitter: SpecIndex, now: Timestamp) {
        let Some(fan_out) = comparison.workflow.nodes[splitter].fan_out() else { return };
        let Some(earlier_splitter) = comparison.nodes[splitter].earlier else { return };
        self.plan_workers(splitter.in_run(), now);
        let workers = self.state().nodes[splitter.in_run()].workers.indexes();
        let earlier_workers = &comparison.old.nodes[earlier_splitter.workers.clone()];
        for (worker, earlier) in workers.zip(earlier_workers) {
            // Only the gatherer reads the workers' results. Unless it runs, no worker needs to.
            let fate = match fates[fan_out.gatherer] {
                Fate::Runs => fate_of_worker(comparison, splitter, earlier),
                Fate::Stays | Fate::LeftOut => WorkerFate::Stays,
            };
            match fate {
                WorkerFate::Stays => {
                    let ending = earlier.ending().unwrap_or(&Ending::Cancelled);
                    self.record(now, reuse(worker, comparison.old.id, earlier, ending));
                }
                WorkerFate::GoesOnFromCheckpoints => {
                    if let Some(change) = continue_from(worker, earlier) {
                        self.record(now, change);
                    }
                }
                WorkerFate::StartsOver => {}
            }
        }
    }

    /// A signal is sent once, so one that its node has not used must not be lost with the run. One that was refused is.
    fn carry_over_signals(&mut self, old: &RunState, now: Timestamp) {
        for (&earlier, data) in &old.signals {
            let earlier = &old.nodes[earlier];
            if let Some(node) = self.state().node_named(&earlier.plan.id)
                && !self.state().nodes[node].has_ended()
                && !earlier.has_completed()
                && earlier.failure().is_none()
            {
                self.record(now, Change::Signalled { node, data: data.clone() });
            }
        }
    }

    fn carry_over_node_budgets(&mut self, old: &RunState, now: Timestamp) {
        let by_id: HashMap<_, _> = old.nodes.iter().map(|node| (node.plan.id.as_str(), node)).collect();
        for node in self.state().nodes.keys() {
            let plan = &self.state().nodes[node].plan;
            if plan.budget.is_some()
                && let Some(earlier) = by_id.get(plan.id.as_str())
            {
                self.record(now, Change::SpentBefore { node, spend: earlier.spend_under_budget() });
            }
        }
    }
}

fn refuse_drift(comparison: &Comparison, fates: &BySpec<Fate>) -> Result<(), Drifted> {
    let mut drifted = Vec::new();
    for (node, compared) in comparison.nodes.iter_enumerated() {
        if fates[node] == Fate::Stays && compared.has_result && compared.is_edited() {
            drifted.push(node);
        }
    }
    if drifted.is_empty() { Ok(()) } else { Err(Drifted(drifted)) }
}

/// A node that stays keeps its result. One that is left out, or has no result, is skipped as not selected, so a failure
/// in a branch that the replay does not touch is no failure of the replay.
fn end_without_running(comparison: &Comparison, spec: SpecIndex, fate: Fate) -> Change {
    let node = spec.in_run();
    if fate == Fate::Stays
        && let Some(earlier) = comparison.nodes[spec].earlier
        && let Some(ending) = earlier.ending()
        && is_settled(earlier)
    {
        // A `workflow://` node that ended as skipped has run too, and its nested run is worth showing.
        let has_run = matches!(ending, Ending::Completed(_) | Ending::Skipped(Skip::Inside));
        if has_run {
            return reuse(node, comparison.old.id, earlier, ending);
        }
        return Change::NodeEnded { node, ending: ending.clone() };
    }
    Change::NodeEnded { node, ending: Ending::Skipped(Skip::NotSelected) }
}

/// For a worker whose gatherer runs again.
fn fate_of_worker(comparison: &Comparison, splitter: SpecIndex, earlier: &NodeState) -> WorkerFate {
    let fork = comparison.fork;
    if fork.chosen_worker.as_ref() == Some(&earlier.plan.id) {
        WorkerFate::StartsOver
    } else if comparison.nodes[splitter].edit == Edit::InsideWorkers {
        WorkerFate::GoesOnFromCheckpoints
    } else if is_settled(earlier) {
        WorkerFate::Stays
    } else if fork.kind.resumes() || forks_its_nested_run(&comparison.workflow.nodes[splitter], fork.kind) {
        WorkerFate::GoesOnFromCheckpoints
    } else {
        WorkerFate::StartsOver
    }
}
