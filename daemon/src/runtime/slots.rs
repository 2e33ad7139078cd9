//! The caps that runs share: the provider caps of `config.yaml`, and a run's `concurrency` over its nested runs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::handle::Message;
use super::{LiveRun, Runtime};
use crate::config::Config;
use crate::engine::SharedSlots;
use crate::model::NodeIndex;
use crate::workflow::{Agent, Workflow};

/// By provider and cap, so that runs started before and after an edit each keep the cap that they began with.
#[derive(Default)]
pub(super) struct ProviderSlots(Mutex<HashMap<(String, usize), Arc<Semaphore>>>);

impl ProviderSlots {
    fn of(&self, provider: &str, config: &Config) -> Option<Arc<Semaphore>> {
        let cap = config.cap_of(provider)?;
        let mut all = crate::lock(&self.0);
        Some(all.entry((provider.to_owned(), cap)).or_insert_with(|| Arc::new(Semaphore::new(cap))).clone())
    }
}

/// A node's place under a provider's cap. It is kept through retries, and moves with a fallback.
#[derive(Default)]
pub(super) struct Slot(Mutex<Option<(String, OwnedSemaphorePermit)>>);

impl Slot {
    pub(super) async fn move_to(&self, provider: &str, slots: &ProviderSlots, config: &Config) {
        // Letting go first keeps two nodes that swap providers from waiting for each other.
        let is_there = {
            let mut held = crate::lock(&self.0);
            held.take_if(|(current, _)| current != provider);
            held.is_some()
        };
        if let Some(semaphore) = slots.of(provider, config).filter(|_| !is_there) {
            let permit = semaphore.acquire_owned().await.ok();
            *crate::lock(&self.0) = permit.map(|permit| (provider.to_owned(), permit));
        }
    }
}

/// The `concurrency` of a run that is part of a tree of runs. Its own nodes and those of the runs below it take from it.
pub(super) struct RunCaps {
    overall: Arc<Semaphore>,
    is_overall_stated: bool,
    by_name: HashMap<String, Arc<Semaphore>>,
    above: Option<Arc<RunCaps>>,
}

impl RunCaps {
    /// `None` for a run that stands alone, whose engine keeps its caps by itself.
    pub(super) fn of(runtime: &Runtime, run: &LiveRun, workflow: &Workflow) -> Option<Arc<Self>> {
        let parent = run.info().parent.and_then(|parent| runtime.live_run(parent));
        let above = parent.and_then(|parent| parent.caps().get().cloned());
        if above.is_none() && !workflow.nodes.iter().any(|node| matches!(node.agent, Agent::Child(_))) {
            return None;
        }
        let (concurrency, semaphore) = (&workflow.concurrency, |cap| Arc::new(Semaphore::new(cap)));
        let caps = Self {
            overall: semaphore(concurrency.overall),
            is_overall_stated: concurrency.is_stated,
            by_name: concurrency.by_provider.iter().map(|(name, &cap)| (name.clone(), semaphore(cap))).collect(),
            above,
        };
        Some(run.caps().get_or_init(|| Arc::new(caps)).clone())
    }

    fn needed_by(&self, agent: &Agent) -> Vec<Arc<Semaphore>> {
        let mut needed = Vec::new();
        // A `workflow://` node that took a place could keep its own run's nodes from ever having one.
        if agent.is_human() || matches!(agent, Agent::Child(_)) {
            return needed;
        }
        let mut is_stated_below = false;
        for caps in std::iter::successors(Some(self), |caps| caps.above.as_deref()) {
            // A default does not overrule what a workflow below has asked for.
            if caps.is_overall_stated || !is_stated_below {
                needed.push(caps.overall.clone());
            }
            is_stated_below |= caps.is_overall_stated;
            needed.extend(agent.cap_names().filter_map(|name| caps.by_name.get(name).cloned()));
        }
        needed
    }
}

/// All that a node holds while it runs.
struct Places {
    at_provider: Arc<Slot>,
    _in_runs: Vec<OwnedSemaphorePermit>,
}

/// One run's dealings with the caps. It queues once at each, so that runs take turns.
pub(super) struct RunSlots {
    runtime: Arc<Runtime>,
    run: LiveRun,
    config: Arc<Config>,
    caps: Option<Arc<RunCaps>>,
    /// Taken for attempts that start once their commit is on disk. A node that loops back to itself has such places
    /// while it still holds those of its last pass.
    taken: HashMap<NodeIndex, Places>,
    held: HashMap<NodeIndex, Places>,
    awaited: Vec<(Arc<Semaphore>, oneshot::Receiver<OwnedSemaphorePermit>)>,
}

impl RunSlots {
    pub(super) fn new(runtime: Arc<Runtime>, run: LiveRun, config: Arc<Config>, caps: Option<Arc<RunCaps>>) -> Self {
        Self { runtime, run, config, caps, taken: HashMap::new(), held: HashMap::new(), awaited: Vec::new() }
    }

    /// The slot of an attempt that starts now. A retry has that of the attempt before it.
    pub(super) fn claim(&mut self, node: NodeIndex) -> Arc<Slot> {
        if let Some(places) = self.taken.remove(&node) {
            self.held.insert(node, places);
        }
        self.held.get(&node).map(|places| places.at_provider.clone()).unwrap_or_default()
    }

    pub(super) fn release(&mut self, node: NodeIndex) {
        self.held.remove(&node);
    }

    /// Gives back slots that came when the run had no room for them.
    pub(super) fn return_unused(&mut self) {
        self.awaited.retain(|(_, granted)| granted.is_empty());
    }

    /// Gives back the places of nodes that ended before they could start.
    pub(super) fn return_unclaimed(&mut self) {
        self.taken.clear();
    }

    /// After a refusal, the run is woken when it is its turn.
    fn try_permit(&mut self, semaphore: Arc<Semaphore>) -> Option<OwnedSemaphorePermit> {
        if let Some(place) = self.awaited.iter().position(|(awaited, _)| Arc::ptr_eq(awaited, &semaphore)) {
            let permit = self.awaited[place].1.try_recv().ok()?;
            self.awaited.swap_remove(place);
            return Some(permit);
        }
        let permit = semaphore.clone().try_acquire_owned().ok();
        if permit.is_none() {
            self.awaited.push((semaphore.clone(), self.queue_for(semaphore)));
        }
        permit
    }

    fn queue_for(&self, semaphore: Arc<Semaphore>) -> oneshot::Receiver<OwnedSemaphorePermit> {
        let (mut grant, granted) = oneshot::channel();
        let run = self.run.clone();
        tokio::spawn(async move {
            tokio::select! {
                Ok(permit) = semaphore.acquire_owned() => {
                    let _ = grant.send(permit);
                    run.send(Message::SlotGranted);
                }
                () = grant.closed() => {}
            }
        });
        granted
    }
}

impl SharedSlots for RunSlots {
    /// It takes all the places or none, so that two runs never wait for what the other holds.
    fn try_take(&mut self, agent: &Agent, node: NodeIndex) -> bool {
        let at_provider = self.runtime.slots.of(agent.provider(), &self.config);
        let in_runs = self.caps.as_ref().map(|caps| caps.needed_by(agent)).unwrap_or_default();
        if at_provider.is_none() && in_runs.is_empty() {
            return true;
        }
        let permits: Option<Vec<_>> = in_runs.into_iter().map(|semaphore| self.try_permit(semaphore)).collect();
        let Some(permits) = permits else { return false };
        let slot = match at_provider.map(|semaphore| self.try_permit(semaphore)) {
            Some(Some(permit)) => Some((agent.provider().to_owned(), permit)),
            Some(None) => return false,
            None => None,
        };
        self.taken.insert(node, Places { at_provider: Arc::new(Slot(Mutex::new(slot))), _in_runs: permits });
        true
    }
}
