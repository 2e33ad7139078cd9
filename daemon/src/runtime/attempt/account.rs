//! What an attempt has spent, and whether it may spend more.
//!
//! A cost counts at once, before it is committed: for the node, for the run, and for the node of each run above.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use super::clock::AttemptClock;
use super::context::RunContext;
use crate::adapters::{BudgetGuard, CallSlot};
use crate::engine::{Job, NodeBudget};
use crate::model::{BudgetOwner, Cost, Failure, FailureKind, SpecIndex, Spend};
use crate::runtime::caps::ProviderSlot;
use crate::workflow::Budget;

pub(super) struct Account {
    context: Arc<RunContext>,
    spec: SpecIndex,
    budget: Option<NodeBudget>,
    slot: Arc<ProviderSlot>,
    pub(super) clock: Arc<AttemptClock>,
    /// What the attempt's output has cost so far.
    spent: Mutex<Spend>,
    /// Whether the runs above have been told of a cost, which they may not have stored yet.
    has_told_parents: AtomicBool,
}

impl Account {
    pub(super) fn new(context: Arc<RunContext>, job: &Job, slot: Arc<ProviderSlot>) -> Self {
        if let Some(NodeBudget { owner, spent, .. }) = job.budget {
            context.run.spending().nodes.entry(owner).or_insert(spent);
        }
        Self {
            context,
            spec: job.spec,
            budget: job.budget,
            slot,
            clock: Arc::default(),
            spent: Mutex::new(job.spent),
            has_told_parents: AtomicBool::new(false),
        }
    }

    pub(super) fn spent(&self) -> Spend {
        *crate::lock(&self.spent)
    }

    pub(super) fn add(&self, cost: &Cost) {
        crate::lock(&self.spent).add(cost);
        {
            let mut spending = self.context.run.spending();
            spending.run.add(cost);
            if let Some(NodeBudget { owner, .. }) = self.budget {
                spending.nodes.entry(owner).or_default().add(cost);
            }
        }
        if let Some(parent) = self.context.run.parent_node() {
            self.has_told_parents.store(true, Ordering::Relaxed);
            parent.add_cost(cost.clone());
        }
    }

    /// The runs above store a cost before this run stores the work that it paid for. So no crash can leave finished work
    /// that their budgets have not counted.
    pub(super) async fn flush_parents(&self) {
        if self.has_told_parents.load(Ordering::Relaxed)
            && let Some(parent) = self.context.run.parent_node()
        {
            parent.flush().await;
        }
    }

    /// Waits until the provider's requests a minute allow one more. That is no part of the node's deadline.
    pub(super) async fn keep_to_rate(&self, provider: &str) {
        if let Some(per_minute) = self.context.scope.resources.config.rate_of(provider) {
            let _waiting = self.clock.stop();
            self.context.shared.provider_caps.wait_for_turn(provider, per_minute).await;
        }
    }

    fn overrun_in_this_run(&self) -> Option<String> {
        let spending = self.context.run.spending();
        if let Some(NodeBudget { owner, budget, .. }) = self.budget
            && budget.stops
            && let Some(spent) = spending.nodes.get(&owner)
            && let Some(overrun) = spent.overrun(budget.max_cost, BudgetOwner::Node)
        {
            return Some(overrun);
        }
        spending.run.overrun(Budget::limit(self.context.scope.workflow.budget)?, BudgetOwner::Run)
    }
}

#[async_trait]
impl BudgetGuard for Account {
    fn may_spend(&self) -> Result<(), Failure> {
        if let Some(overrun) = self.overrun_in_this_run() {
            return Err(Failure::new(FailureKind::Budget, format!("no further call is made: {overrun}")));
        }
        match self.context.run.parent_node() {
            Some(parent) => parent.may_spend(),
            None => Ok(()),
        }
    }

    async fn wait_for_slot(&self, provider: &str) {
        self.slot.move_to(provider, &self.context.shared.provider_caps, &self.context.scope.resources.config).await;
        self.keep_to_rate(provider).await;
    }

    fn is_under_budget(&self) -> bool {
        self.budget.is_some_and(|own| own.budget.stops)
            || Budget::limit(self.context.scope.workflow.budget).is_some()
            || self.context.run.parent_node().is_some_and(|parent| parent.is_under_budget())
    }

    async fn wait_for_call_slot(&self, provider: &str) -> CallSlot {
        let RunContext { scope, run, shared, .. } = &*self.context;
        let agent = &scope.workflow.nodes[self.spec].agent;
        let mut caps = Vec::new();
        if !agent.is_program() {
            // The call is a tool's, and its node could wait for ever for a slot that the node itself holds. The node keeps its
            // place in its run, and takes one at its provider again for its next call.
            self.slot.let_go();
        } else if let Some(run_caps) = run.caps()
            && !agent.cap_names().any(|name| name == provider)
        {
            caps = run_caps.on_provider(provider);
        }
        caps.extend(shared.provider_caps.of(provider, &scope.resources.config));
        let mut permits = Vec::new();
        for cap in caps {
            permits.extend(cap.acquire_owned().await);
        }
        self.keep_to_rate(provider).await;
        CallSlot { _permits: permits }
    }
}
