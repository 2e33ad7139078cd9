//! One run's slots under the caps that it shares with other runs.
//!
//! The engine asks for a node's slots without waiting. If a cap is full, the run queues there once, however many of its
//! nodes are waiting, so that runs take turns. When its turn comes its driver is woken, and the engine asks again.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::caps::{ProviderSlot, RunCaps};
use super::live_run::LiveRun;
use super::mailbox::Message;
use super::scope::Scope;
use super::shared::Shared;
use crate::config::Config;
use crate::engine::SharedSlots;
use crate::model::NodeIndex;
use crate::workflow::Agent;

pub(super) struct RunSlots {
    shared: Arc<Shared>,
    run: LiveRun,
    config: Arc<Config>,
    /// `None` for a run that stands alone, whose engine keeps its `concurrency` by itself.
    caps: Option<Arc<RunCaps>>,
    /// For attempts that start once their commit is on disk. A node that loops back to itself has these while it still
    /// holds those of its last pass.
    reserved: HashMap<NodeIndex, NodeSlots>,
    held: HashMap<NodeIndex, NodeSlots>,
    queued: Vec<Queued>,
}

/// All that a node holds while it runs.
struct NodeSlots {
    at_provider: Arc<ProviderSlot>,
    _in_runs: Vec<OwnedSemaphorePermit>,
}

/// The run's place in the queue of one cap.
struct Queued {
    cap: Arc<Semaphore>,
    permit: oneshot::Receiver<OwnedSemaphorePermit>,
}

impl RunSlots {
    pub(super) fn new(shared: Arc<Shared>, run: LiveRun, scope: &Scope) -> Self {
        let above = shared.live.parent_of(&run).and_then(|parent| parent.caps());
        let has_nested_runs = scope.workflow.nodes.iter().any(|node| matches!(node.agent, Agent::Child(_)));
        let has_capped_programs = !scope.workflow.concurrency.by_provider.is_empty()
            && scope.workflow.nodes.iter().any(|node| node.agent.is_program());
        if above.is_some() || has_nested_runs || has_capped_programs {
            run.set_caps(RunCaps::new(&scope.workflow.concurrency, above));
        }
        Self {
            config: scope.resources.config.clone(),
            caps: run.caps(),
            shared,
            run,
            reserved: HashMap::new(),
            held: HashMap::new(),
            queued: Vec::new(),
        }
    }

    /// The provider's slot for an attempt that starts now. A retry has that of the attempt before it.
    pub(super) fn claim(&mut self, node: NodeIndex) -> Arc<ProviderSlot> {
        if let Some(slots) = self.reserved.remove(&node) {
            self.held.insert(node, slots);
        }
        self.held.get(&node).map(|slots| slots.at_provider.clone()).unwrap_or_default()
    }

    pub(super) fn release(&mut self, node: NodeIndex) {
        self.held.remove(&node);
    }

    /// Gives back the slots that came when the run had no use for them.
    pub(super) fn return_unused(&mut self) {
        self.queued.retain(|queued| queued.permit.is_empty());
    }

    /// Gives back the slots of nodes that ended before they could start.
    pub(super) fn return_unclaimed(&mut self) {
        self.reserved.clear();
    }

    fn try_permit(&mut self, cap: Arc<Semaphore>) -> Option<OwnedSemaphorePermit> {
        if let Some(position) = self.queued.iter().position(|queued| Arc::ptr_eq(&queued.cap, &cap)) {
            let permit = self.queued[position].permit.try_recv().ok()?;
            self.queued.swap_remove(position);
            return Some(permit);
        }
        let permit = cap.clone().try_acquire_owned().ok();
        if permit.is_none() {
            self.queue_at(cap);
        }
        permit
    }

    fn queue_at(&mut self, cap: Arc<Semaphore>) {
        let (mut grant, permit) = oneshot::channel();
        self.queued.push(Queued { cap: cap.clone(), permit });
        let run = self.run.clone();
        tokio::spawn(async move {
            tokio::select! {
                Ok(permit) = cap.acquire_owned() => {
                    let _ = grant.send(permit);
                    run.send(Message::SlotGranted);
                }
                () = grant.closed() => {}
            }
        });
    }
}

impl SharedSlots for RunSlots {
    /// Takes all the slots or none, so that two runs never wait for what the other holds.
    fn try_take(&mut self, agent: &Agent, node: NodeIndex) -> bool {
        let provider_cap = self.shared.provider_caps.of(agent.provider(), &self.config);
        let run_caps = self.caps.as_ref().map(|caps| caps.needed_by(agent)).unwrap_or_default();
        if provider_cap.is_none() && run_caps.is_empty() {
            return true;
        }
        let mut in_runs = Vec::new();
        for cap in run_caps {
            let Some(permit) = self.try_permit(cap) else { return false };
            in_runs.push(permit);
        }
        let at_provider = ProviderSlot::default();
        if let Some(cap) = provider_cap {
            let Some(permit) = self.try_permit(cap) else { return false };
            at_provider.hold(agent.provider(), permit);
        }
        self.reserved.insert(node, NodeSlots { at_provider: Arc::new(at_provider), _in_runs: in_runs });
        true
    }
}
