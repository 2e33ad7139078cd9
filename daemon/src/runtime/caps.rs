//! The caps that runs share: the provider caps of `config.yaml`, and a run's `concurrency` over its nested runs.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::config::Config;
use crate::workflow::{Agent, Concurrency};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct ProviderCaps {
    /// By provider and cap, so that runs started before and after an edit each keep the cap that they began with.
    slots: Mutex<HashMap<(String, usize), Arc<Semaphore>>>,
    /// When each provider's latest requests went out. Whoever waits for a turn holds the lock, so turns go in order.
    requests: Mutex<HashMap<String, Arc<tokio::sync::Mutex<VecDeque<Instant>>>>>,
}

impl ProviderCaps {
    /// `None` for a provider without a cap.
    pub(super) fn of(&self, provider: &str, config: &Config) -> Option<Arc<Semaphore>> {
        let cap = config.cap_of(provider)?;
        let mut all = crate::lock(&self.slots);
        Some(all.entry((provider.to_owned(), cap)).or_insert_with(|| Arc::new(Semaphore::new(cap))).clone())
    }

    /// Returns when fewer than this many requests have gone out in the last minute, and counts one more.
    pub(super) async fn wait_for_turn(&self, provider: &str, per_minute: usize) {
        let requests = crate::lock(&self.requests).entry(provider.to_owned()).or_default().clone();
        let mut requests = requests.lock().await;
        while requests.len() >= per_minute
            && let Some(&oldest) = requests.front()
        {
            tokio::time::sleep_until(oldest + MINUTE).await;
            requests.pop_front();
        }
        requests.push_back(Instant::now());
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
        if agent.only_waits() || matches!(agent, Agent::Child(_)) {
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

#[tokio::test(start_paused = true)]
async fn no_minute_has_more_requests_than_its_rate() {
    let (caps, start) = (ProviderCaps::default(), Instant::now());
    let mut seconds = Vec::new();
    for pause in [0, 10, 0, 0, 0, 200, 0, 0] {
        tokio::time::sleep(Duration::from_secs(pause)).await;
        caps.wait_for_turn("openai", 2).await;
        seconds.push(start.elapsed().as_secs());
    }
    assert_eq!(seconds, [0, 10, 60, 70, 120, 320, 320, 380]);
}
