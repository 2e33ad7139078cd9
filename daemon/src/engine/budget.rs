//! Run and node budgets.

use super::Machine;
use crate::model::{Change, Ending, Failure, FailureKind, NodeIndex, NodeState, Phase, Skip, Spend, rounded};

impl Machine {
    pub(super) fn overspend(&self) -> Option<String> {
        let (spent, limit) = (self.ledger.state.progress.spend.known, self.workflow.budget?.max_cost);
        (spent > limit).then(|| format!("spent ${spent}, over the run's budget of ${limit}"))
    }

    pub(super) fn is_stopped_by_budget(&self) -> bool {
        self.workflow.budget.is_some_and(|budget| budget.stops) && self.overspend().is_some()
    }

    /// Ends all that has not started, and returns whether there was any. Nodes in flight may finish.
    pub(super) fn turn_away_queue(&mut self) -> bool {
        let is_unstarted = |phase: &Phase| matches!(phase, Phase::Pending | Phase::Backoff);
        let nodes = &self.ledger.state.nodes;
        // Gathering costs nothing, and gives what has been paid for.
        let only_gathers = |node: NodeIndex| {
            let has_started = |&before: &NodeIndex| !is_unstarted(&nodes[before].phase);
            node > 0 && nodes[node - 1].plan.worker_agent.is_some() && nodes[node].plan.after.iter().all(has_started)
        };
        let is_refused = |node: NodeIndex| is_unstarted(&nodes[node].phase) && !only_gathers(node);
        let unstarted: Vec<_> = (0..nodes.len()).filter(|&node| is_refused(node)).collect();
        self.queue.retain(|node| !is_refused(node));
        let (retrying, pending): (Vec<_>, Vec<_>) =
            unstarted.iter().partition(|&&node| nodes[node].failure().is_some());
        pending.into_iter().for_each(|node| self.end(node, Ending::Skipped(Skip::OverBudget)));
        retrying.into_iter().for_each(|node| self.retry(node));
        !unstarted.is_empty()
    }

    pub(super) fn warn_of_spending(&mut self, node: NodeIndex, before: Spend) {
        let (spec, spend) = (self.spec(node), self.ledger.state.progress.spend);
        let has_budget = self.workflow.budget.is_some() || spec.budget.is_some();
        let warning = if has_budget && spend.unpriced_calls > before.unpriced_calls {
            let model = self.ledger.state.costs.last().and_then(|(_, _, cost)| cost.model.as_deref());
            let model = model.unwrap_or(&self.node(node).plan.agent);
            Some(format!("the budget cannot count calls to {model}, whose price is unknown; set it in config.yaml"))
        } else {
            self.overspend().filter(|_| self.workflow.budget.is_some_and(|budget| before.known <= budget.max_cost))
        };
        if let Some(warning) = warning.filter(|warning| !self.ledger.state.warnings.contains(warning)) {
            self.record(Change::Warned(warning));
        }
    }

    /// A node may spend its own budget, or what the run has left at its start if that is less.
    pub(super) fn grant_allowance(&mut self, node: NodeIndex) -> Result<(), Failure> {
        let Some(own) = self.spec(node).budget.filter(|_| !self.splits(node)) else { return Ok(()) };
        let spent_by_others = self.ledger.state.progress.spend.known - self.spent_by(node);
        let left = self.workflow.budget.map_or(own, |budget| (budget.max_cost - spent_by_others).max(0.0));
        self.allowances.entry(node).or_insert(own.min(rounded(left)));
        match self.allowance_left(node) {
            Some(_) if self.spent_by(node) >= own => {
                Err(Failure::new(FailureKind::Budget, format!("its budget of ${own} is spent")))
            }
            _ => Ok(()),
        }
    }

    /// Over all its passes, and with the other steps of its pattern.
    fn spent_by(&self, node: NodeIndex) -> f64 {
        let steps = self.spec(node).pattern.as_ref().map_or(node..node + 1, |(_, steps)| steps.clone());
        rounded(steps.map(|step| self.node(step).spend.known).sum())
    }

    pub(super) fn allowance_left(&self, node: NodeIndex) -> Option<f64> {
        let allowance =
            self.allowances.get(&node).filter(|_| self.workflow.budget.is_none_or(|budget| budget.stops))?;
        Some(allowance - self.spent_by(node))
    }

    /// Whether the run's budget, and not the node's own, kept it from running or finishing.
    pub(super) fn was_turned_away(node: &NodeState) -> bool {
        let ran_out = node.failure().is_some_and(|failure| failure.kind == FailureKind::Budget);
        node.ending() == Some(&Ending::Skipped(Skip::OverBudget)) || ran_out && node.plan.budget.is_none()
    }

    pub(super) fn check_allowance(&mut self, node: NodeIndex) -> Result<(), Failure> {
        let Some(allowance) = self.allowances.get(&node).filter(|&&allowance| self.spent_by(node) > allowance) else {
            return Ok(());
        };
        let spent = self.spent_by(node);
        let message = format!("spent ${spent}, over the node's budget of ${allowance}");
        if self.workflow.budget.is_none_or(|budget| budget.stops) {
            return Err(Failure::new(FailureKind::Budget, message));
        }
        self.record(Change::Warned(format!("`{}` {message}", self.node(node).plan.id)));
        Ok(())
    }

    pub(super) fn refuse_retry(&self, node: NodeIndex) -> Option<Failure> {
        let state = self.node(node);
        let is_spent = self.spec(node).budget.is_some_and(|own| {
            state.spend.known >= self.allowances.get(&node).copied().unwrap_or(own) && state.spend.known > 0.0
        });
        let last_error = state.failure().filter(|_| is_spent || self.is_stopped_by_budget())?;
        Some(Failure::new(FailureKind::Budget, format!("no budget is left for a retry after: {}", last_error.message)))
    }
}
