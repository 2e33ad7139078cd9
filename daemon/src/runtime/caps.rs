//! The caps that runs share: the provider caps of `config.yaml`, and a run's `concurrency` over its nested runs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::Config;
use crate::workflow::{Agent, Concurrency};

/// By provider and cap, so that runs started before and after an edit each keep the cap that they began with.
#[derive(Default)]
pub(super) struct ProviderCaps(Mutex<HashMap<(String, usize), Arc<Semaphore>>>);

impl ProviderCaps {
    /// `None` for a provider without a cap.
    pub(super) fn of(&self, provider: &str, config: &Config) -> Option<Arc<Semaphore>> {
        let cap = config.cap_of(provider)?;
        let mut all = crate::lock(&self.0);
        Some(all.entry((provider.to_owned(), cap)).or_insert_with(|| Arc::new(Semaphore::new(cap))).clone())
    }
}

/// A node's place under a provider's cap. It is kept through retries, and moves with a fallback.
#[derive(Default)]
pub(super) struct ProviderSlot(Mutex<Option<HeldSlot>>);

struct HeldSlot {
    provider: String,
    _permit: OwnedSemaphorePermit,
}

impl ProviderSlot {
    pub(super) fn hold(&self, provider: &str, permit: OwnedSemaphorePermit) {
        *crate::lock(&self.0) = Some(HeldSlot { provider: provider.to_owned(), _permit: permit });
    }

    pub(super) fn let_go(&self) {
        *crate::lock(&self.0) = None;
    }

    pub(super) async fn move_to(&self, provider: &str, caps: &ProviderCaps, config: &Config) {
        {
            let mut held = crate::lock(&self.0);
            if held.as_ref().is_some_and(|held| held.provider == provider) {
                return;
            }
            // Letting go first keeps two nodes that swap providers from waiting for each other.
            *held = None;
        }
        if let Some(semaphore) = caps.of(provider, config)
            && let Ok(permit) = semaphore.acquire_owned().await
        {
            self.hold(provider, permit);
        }
    }
}

/// The `concurrency` of a run whose engine cannot keep it alone. Its own nodes, their programs' calls and the nodes of the
/// runs below it take from it.
pub(super) struct RunCaps {
    overall: Arc<Semaphore>,
    is_overall_stated: bool,
    by_name: HashMap<String, Arc<Semaphore>>,
    above: Option<Arc<RunCaps>>,
}

impl RunCaps {
    pub(super) fn new(concurrency: &Concurrency, above: Option<Arc<Self>>) -> Self {
        let semaphore = |cap| Arc::new(Semaphore::new(cap));
        Self {
            overall: semaphore(concurrency.overall),
            is_overall_stated: concurrency.is_stated,
            by_name: concurrency.by_provider.iter().map(|(name, &cap)| (name.clone(), semaphore(cap))).collect(),
            above,
        }
    }

    /// Each cap on a provider, here and above.
    pub(super) fn on_provider(&self, provider: &str) -> Vec<Arc<Semaphore>> {
        let all = std::iter::successors(Some(self), |caps| caps.above.as_deref());
        all.filter_map(|caps| caps.by_name.get(provider).cloned()).collect()
    }

    /// Each cap, here and above, under which a node with this agent needs a slot.
    pub(super) fn needed_by(&self, agent: &Agent) -> Vec<Arc<Semaphore>> {
        let mut needed = Vec::new();
        // A `workflow://` node that took a slot could keep its own run's nodes from ever having one.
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
