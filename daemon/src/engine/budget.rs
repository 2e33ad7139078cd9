//! Run and node budgets. Each is held against the costs in the log, so a restart changes neither.
//!
//! The engine starts no node once a budget that stops is spent. Between the calls of one attempt, and across nested
//! runs, the runtime asks the same question with `Spend::overrun`.

use super::{Machine, NodeBudget};
use crate::model::{Ending, Failure, FailureKind, NodeIndex, NodeState, Phase, Skip, Spend};
use crate::workflow::Budget;

impl Machine {
    pub(super) fn overspend(&self) -> Option<String> {
        self.ledger.state.progress.spend.overrun(self.workflow.budget?.max_cost, "run")
    }

    pub(super) fn is_stopped_by_budget(&self) -> bool {
        Budget::limit(self.workflow.budget).is_some() && self.overspend().is_some()
    }

    /// Ends all that has not started, and returns whether there was any. Nodes in flight may finish.
    pub(super) fn turn_away_queue(&mut self) -> bool {
        let nodes = &self.ledger.state.nodes;
        let is_unstarted = |node: NodeIndex| match nodes[node].phase {
            // A nested run that a restart cut off is under the same budget, and may have only a free step left.
            Phase::Pending => !self.continues_nested_run(node),
            Phase::Backoff => true,
            Phase::Running | Phase::Asking | Phase::Held { .. } | Phase::Ended(_) => false,
        };
        // Gathering costs nothing, and gives what has been paid for.
        let only_gathers = |node: NodeIndex| {
            node > 0 && self.splits(node - 1) && !nodes[node].plan.after.iter().copied().any(is_unstarted)
        };
        let refused: Vec<_> = (0..nodes.len()).filter(|&node| is_unstarted(node) && !only_gathers(node)).collect();
        let (retrying, pending): (Vec<_>, Vec<_>) = refused.iter().partition(|&&node| nodes[node].failure().is_some());
        self.queue.retain(|node| refused.binary_search(&node).is_err());
        for node in pending {
            self.end(node, Ending::Skipped(Skip::OverBudget));
        }
        for node in retrying {
            self.retry(node);
        }
        !refused.is_empty()
    }

    pub(super) fn warn_of_spending(&mut self, before: Spend) {
        // An unknown cost and a passed limit are each told once. After that only the amount would change.
        if let Some(budget) = self.workflow.budget
            && before.counted() <= budget.max_cost
            && let Some(overspend) = self.overspend()
        {
            self.warn(overspend);
        }
    }

    /// The node's own budget, which covers all its passes and the other steps of its pattern.
    pub(super) fn budget_of(&self, node: NodeIndex) -> Option<NodeBudget> {
        let spec = self.spec(node);
        let budget = spec.budget.filter(|_| !self.splits(node))?;
        let steps = spec.pattern.as_ref().map_or(node..node + 1, |(_, steps)| steps.clone());
        let spent = steps.clone().map(|step| self.node(step).spend_under_budget()).fold(Spend::default(), Spend::plus);
        Some(NodeBudget { owner: steps.start, budget, spent })
    }

    /// A new attempt needs something left. One that carries on after a restart needs only to be within the budget.
    pub(super) fn check_budget_before(&self, node: NodeIndex) -> Result<(), Failure> {
        let Some(NodeBudget { budget: Budget { max_cost, stops: true }, spent, .. }) = self.budget_of(node) else {
            return Ok(());
        };
        let carries_on = self.node(node).current_attempts().last().is_some_and(|last| last.was_interrupted());
        let is_used_up = !carries_on && spent.counted() >= max_cost;
        match spent.overrun(max_cost, "node") {
            Some(overrun) => Err(Failure::new(FailureKind::Budget, overrun)),
            None if is_used_up => Err(Failure::new(FailureKind::Budget, format!("its budget of ${max_cost} is spent"))),
            None => Ok(()),
        }
    }

    pub(super) fn check_budget_after(&mut self, node: NodeIndex) -> Result<(), Failure> {
        let Some(NodeBudget { budget, spent, .. }) = self.budget_of(node) else { return Ok(()) };
        let Some(overrun) = spent.overrun(budget.max_cost, "node") else { return Ok(()) };
        if budget.stops {
            return Err(Failure::new(FailureKind::Budget, overrun));
        }
        self.warn_about(node, &overrun);
        Ok(())
    }

    /// Whether a run's budget, and not the node's own, kept it from running or finishing.
    pub(super) fn was_turned_away(&self, node: &NodeState) -> bool {
        let ran_out = node.failure().is_some_and(|failure| failure.kind == FailureKind::Budget);
        let is_within_its_own = node.plan.budget.is_none_or(|own| {
            let spent = node.spend_under_budget();
            node.plan.group.is_none() && spent.counted() < own && spent.overrun(own, "node").is_none()
        });
        node.ending() == Some(&Ending::Skipped(Skip::OverBudget))
            || ran_out && (is_within_its_own && node.plan.worker_agent.is_none() || self.is_stopped_by_budget())
    }

    pub(super) fn refuse_retry(&self, node: NodeIndex) -> Option<Failure> {
        if self.check_budget_before(node).is_ok() && !self.is_stopped_by_budget() {
            return None;
        }
        let last_error = &self.node(node).failure()?.message;
        Some(Failure::new(FailureKind::Budget, format!("no budget is left for a retry after: {last_error}")))
    }
}
