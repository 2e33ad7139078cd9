//! The provider caps of `config.yaml`, which hold across all runs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::handle::Message;
use super::{LiveRun, Runtime};
use crate::config::Config;
use crate::engine::SharedSlots;
use crate::model::NodeIndex;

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

/// One run's dealings with the caps. It queues once for each provider, so that runs take turns.
pub(super) struct RunSlots {
    runtime: Arc<Runtime>,
    run: LiveRun,
    config: Arc<Config>,
    held: HashMap<NodeIndex, Arc<Slot>>,
    awaited: HashMap<String, oneshot::Receiver<OwnedSemaphorePermit>>,
}

impl RunSlots {
    pub(super) fn new(runtime: Arc<Runtime>, run: LiveRun, config: Arc<Config>) -> Self {
        Self { runtime, run, config, held: HashMap::new(), awaited: HashMap::new() }
    }

    pub(super) fn slot_of(&self, node: NodeIndex) -> Arc<Slot> {
        self.held.get(&node).cloned().unwrap_or_default()
    }

    pub(super) fn release(&mut self, node: NodeIndex) {
        self.held.remove(&node);
    }

    /// Gives back slots that came when the run had no room for them.
    pub(super) fn return_unused(&mut self) {
        self.awaited.retain(|_, granted| granted.is_empty());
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
    fn try_take(&mut self, provider: &str, node: NodeIndex) -> bool {
        let Some(semaphore) = self.runtime.slots.of(provider, &self.config) else { return true };
        let permit = match self.awaited.get_mut(provider) {
            Some(granted) => granted.try_recv().ok(),
            None => semaphore.clone().try_acquire_owned().ok(),
        };
        let Some(permit) = permit else {
            if !self.awaited.contains_key(provider) {
                self.awaited.insert(provider.to_owned(), self.queue_for(semaphore));
            }
            return false;
        };
        self.awaited.remove(provider);
        self.held.insert(node, Arc::new(Slot(Mutex::new(Some((provider.to_owned(), permit))))));
        true
    }
}
