//! Run and node budgets. Each is held against the costs in the log, so a restart changes neither.
//!
//! The engine starts no node once a budget that stops is spent. Between the calls of one attempt, and across nested
//! runs, the runtime asks the same question with `Spend::overrun`.

use super::job::NodeBudget;
use super::machine::Machine;
use crate::model::{
    BudgetOwner, Ending, Failure, FailureKind, IndexRange, NodeIndex, NodeRole, NodeState, Phase, Skip, Spend,
};
use crate::workflow::Budget;

impl Machine {
    /// How the run has passed its budget, if it has, whether or not that stops it.
    pub(super) fn overspend(&self) -> Option<String> {
        self.state().progress.spend.overrun(self.workflow.budget?.max_cost, BudgetOwner::Run)
    }

    pub(super) fn is_stopped_by_budget(&self) -> bool {
        Budget::limit(self.workflow.budget).is_some() && self.overspend().is_some()
    }

    /// Ends all that would spend more, and returns whether there was any. Nodes in flight may finish.
    pub(super) fn end_unstarted_nodes(&mut self) -> bool {
        let nodes = self.state().nodes.keys();
        let refused: Vec<_> = nodes.filter(|&node| self.is_unstarted(node) && !self.outlasts_budget(node)).collect();
        self.queue.remove(|node| refused.binary_search(&node).is_ok());
        let (retrying, pending): (Vec<_>, Vec<_>) =
            refused.iter().partition(|&&node| self.node(node).failure().is_some());
        for node in pending {
            self.end(node, Ending::Skipped(Skip::OverBudget));
        }
        // Each of these fails, with its last error in the message.
        for node in retrying {
            if let Some(failure) = self.refusal_of_retry(node) {
                self.fail(node, &failure);
            }
        }
        !refused.is_empty()
    }

    fn is_unstarted(&self, node: NodeIndex) -> bool {
        match self.node(node).phase {
            // A nested run that a restart cut off is under the same budget, and may have only a free step left.
            Phase::Pending => !self.continues_nested_run(node),
            Phase::Backoff { .. } | Phase::Paused { .. } => true,
            Phase::Running { .. }
            | Phase::Asking { .. }
            | Phase::Waiting { .. }
            | Phase::Held { .. }
            | Phase::Ended { .. } => false,
        }
    }

    /// A handler may still report or clean up, though any call of its to a model is refused.
    fn outlasts_budget(&self, node: NodeIndex) -> bool {
        let plan = &self.node(node).plan;
        let is_pending = self.node(node).phase == Phase::Pending;
        self.only_gathers(node) || (is_pending && (plan.is_output() || plan.run.is_handler()))
    }

    /// Whether it is a gatherer whose workers have all started. Gathering costs nothing, and gives what was paid for.
    fn only_gathers(&self, node: NodeIndex) -> bool {
        let plan = &self.node(node).plan;
        matches!(plan.role, NodeRole::Gatherer { .. }) && !plan.after.iter().any(|&before| self.is_unstarted(before))
    }

    /// An unknown cost and a passed limit are each told once. After that only the amount would change.
    pub(super) fn warn_of_spending(&mut self, before: Spend) {
        if let Some(budget) = self.workflow.budget
            && before.counted() <= budget.max_cost
            && let Some(overspend) = self.overspend()
        {
            self.warn(&overspend);
        }
    }

    /// The node's own budget, which covers all its passes and the other steps of its pattern.
    pub(super) fn budget_of(&self, index: NodeIndex) -> Option<NodeBudget> {
        let spec = self.spec(index);
        let budget = spec.budget?;
        // The budget of a `foreach` is for each of its workers.
        if self.node(index).plan.is_splitter() {
            return None;
        }
        let Some(pattern) = &spec.pattern else {
            return Some(NodeBudget { owner: index, budget, spent: self.node(index).spend_under_budget() });
        };
        let mut spent = Spend::default();
        for step in pattern.steps.indexes() {
            spent = spent.plus(self.node(step.in_run()).spend_under_budget());
        }
        Some(NodeBudget { owner: pattern.steps.start.in_run(), budget, spent })
    }

    /// A new attempt needs something left. One that carries on after a restart needs only to be within the budget.
    pub(super) fn check_budget_before(&self, node: NodeIndex) -> Result<(), Failure> {
        let Some(NodeBudget { budget: Budget { max_cost, stops: true }, spent, .. }) = self.budget_of(node) else {
            return Ok(());
        };
        if let Some(overrun) = spent.overrun(max_cost, BudgetOwner::Node) {
            return Err(Failure::new(FailureKind::Budget, overrun));
        }
        if spent.counted() >= max_cost && !self.node(node).was_interrupted() {
            return Err(Failure::new(FailureKind::Budget, format!("its budget of ${max_cost} is spent")));
        }
        Ok(())
    }

    pub(super) fn check_budget_after(&mut self, node: NodeIndex) -> Result<(), Failure> {
        if let Some(NodeBudget { budget, spent, .. }) = self.budget_of(node)
            && let Some(overrun) = spent.overrun(budget.max_cost, BudgetOwner::Node)
        {
            if budget.stops {
                return Err(Failure::new(FailureKind::Budget, overrun));
            }
            self.warn_about(node, &overrun);
        }
        Ok(())
    }

    /// Whether the budget of this run or of one above it, and not the node's own, kept it from running or finishing.
    pub(super) fn was_stopped_by_run_budget(&self, node: &NodeState) -> bool {
        if node.ending() == Some(&Ending::Skipped(Skip::OverBudget)) {
            return true;
        }
        if node.failure().is_none_or(|failure| failure.kind != FailureKind::Budget) {
            return false;
        }
        if self.is_stopped_by_budget() {
            return true;
        }
        // A splitter fails in this way when its workers could spend too much, before they have.
        !node.plan.is_splitter() && has_own_budget_left(node)
    }

    /// Why a node that is in backoff or paused may not be tried again, if that is so.
    pub(super) fn refusal_of_retry(&self, node: NodeIndex) -> Option<Failure> {
        if self.check_budget_before(node).is_ok() && !self.is_stopped_by_budget() {
            return None;
        }
        let last_error = &self.node(node).failure()?.message;
        Some(Failure::new(FailureKind::Budget, format!("no budget is left for a retry after: {last_error}")))
    }
}

/// A step of a pattern shares its budget, so its own spending does not show that any is left.
fn has_own_budget_left(node: &NodeState) -> bool {
    let Some(limit) = node.plan.budget else { return true };
    let spent = node.spend_under_budget();
    node.plan.group.is_none() && spent.counted() < limit && spent.overrun(limit, BudgetOwner::Node).is_none()
}
