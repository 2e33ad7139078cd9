//! One remote agent, and what is known of it: its card and its health.
//!
//! The card is fetched before the first call, and kept. A probe makes the agent alive or down. Between probes, a routed
//! call that meets a fault makes an alive agent degraded, and one that succeeds makes it alive again.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use binex_proto::Health;
use reqwest::{Client, Method};
use tokio::sync::{Mutex as AsyncMutex, watch};
use tokio::time::Instant;

use super::address::Address;
use super::wire::{self, Card, CardStatus, Returned, Task};
use crate::http::transport_failure;
use crate::model::{Failure, FailureKind, Timestamp};

const CARD_TIMEOUT: Duration = Duration::from_secs(5);
/// An agent that has failed this many probes in a row will not finish what it was given.
const UNRESPONSIVE_AFTER: u32 = 3;

pub(crate) struct Peer {
    pub(super) address: Arc<Address>,
    card: Mutex<Option<Arc<Card>>>,
    /// Held while a call fetches the card, so that calls which arrive together fetch it once.
    discovery: AsyncMutex<()>,
    condition: watch::Sender<Condition>,
}

/// An agent's health, and what its last probe found.
#[derive(Clone, Default)]
pub(crate) struct Condition {
    pub(super) health: Health,
    pub(crate) problem: Option<Failure>,
    pub(super) latency: Option<Duration>,
    pub(super) checked_at: Option<Timestamp>,
    /// How many probes in a row have failed.
    pub(super) failed_probes: u32,
}

/// Calls, and the card that they need.
impl Peer {
    pub(super) fn new(address: Address) -> Self {
        Self {
            address: Arc::new(address),
            card: Mutex::default(),
            discovery: AsyncMutex::default(),
            condition: watch::Sender::default(),
        }
    }

    /// Dropping the future tells the agent to stop.
    pub(crate) async fn call(&self, client: &Client, task: &Task<'_>) -> Result<Returned, Failure> {
        let card = self.card(client).await?;
        let outcome = wire::send(&self.address, client, &card, task).await;
        // A refusal may mean that another kind of agent has taken over the address, or that it wants its key elsewhere.
        if let Err(failure) = &outcome
            && matches!(
                failure.kind,
                FailureKind::NotFound | FailureKind::Rejected | FailureKind::Auth | FailureKind::Config
            )
            && let Ok(Ok(fresh)) = tokio::time::timeout(CARD_TIMEOUT, self.fetch_card(client)).await
            && fresh.interface != card.interface
        {
            return wire::send(&self.address, client, &fresh, task).await;
        }
        outcome
    }

    /// Stops work that was given before a crash or a question. `remote_id` is a standard agent's own id for that work.
    pub(crate) async fn recall(&self, client: &Client, task_id: &str, remote_id: Option<&str>) {
        if let Ok(card) = self.card(client).await {
            wire::cancel(&self.address, client, &card, task_id, remote_id).await;
        }
    }

    pub(super) fn known_card(&self) -> Option<Arc<Card>> {
        crate::lock(&self.card).clone()
    }

    async fn card(&self, client: &Client) -> Result<Arc<Card>, Failure> {
        if let Some(card) = self.known_card() {
            return Ok(card);
        }
        match tokio::time::timeout(CARD_TIMEOUT, self.fetch_card_once(client)).await {
            Ok(outcome) => outcome,
            Err(_elapsed) if self.address.is_of_card() => {
                Err(Failure::new(FailureKind::Timeout, format!("no agent card within {CARD_TIMEOUT:?}")))
            }
            // Some agents of Binex's wire never answer a GET.
            Err(_elapsed) => Ok(self.remember(Card::absent(&self.address))),
        }
    }

    /// Fetches the card, unless another call has done so by the time that it is this one's turn.
    async fn fetch_card_once(&self, client: &Client) -> Result<Arc<Card>, Failure> {
        let _turn = self.discovery.lock().await;
        match self.known_card() {
            Some(card) => Ok(card),
            None => self.fetch_card(client).await,
        }
    }

    async fn fetch_card(&self, client: &Client) -> Result<Arc<Card>, Failure> {
        Ok(self.remember(Card::fetch(client, &self.address).await?))
    }

    /// Returns the card that counts from here on. One that could not be read does not replace a known one.
    fn remember(&self, card: Card) -> Arc<Card> {
        let mut known = crate::lock(&self.card);
        if card.status == CardStatus::Unreadable
            && let Some(earlier) = &*known
        {
            return earlier.clone();
        }
        known.insert(Arc::new(card)).clone()
    }
}

/// Health.
impl Peer {
    pub(super) fn condition(&self) -> Condition {
        self.condition.borrow().clone()
    }

    pub(super) fn is_down(&self) -> bool {
        self.condition.borrow().health == Health::Down
    }

    pub(crate) async fn probe(&self, client: &Client, timeout: Duration) -> Condition {
        let outcome = match tokio::time::timeout(timeout, self.check_health(client)).await {
            Ok(outcome) => outcome,
            Err(_elapsed) => {
                Err(Failure::new(FailureKind::Timeout, format!("no answer to a probe within {timeout:?}")))
            }
        };
        self.condition.send_modify(|condition| condition.record_probe(outcome));
        self.condition()
    }

    /// Returns the agent's latency. A standard agent has no health route, so fetching its card stands in for one.
    async fn check_health(&self, client: &Client) -> Result<Duration, Failure> {
        let mut started = Instant::now();
        let card = self.card_for_probe(client).await?;
        if card.status != CardStatus::Served {
            started = Instant::now();
            self.check_health_route(client, &card).await?;
        }
        *crate::lock(&self.card) = Some(card);
        Ok(started.elapsed())
    }

    /// Fetches the card again, unless the agent is known to have none and has passed its last probe.
    async fn card_for_probe(&self, client: &Client) -> Result<Arc<Card>, Failure> {
        let known = self.known_card();
        let was_served = known.as_ref().is_some_and(|card| card.status == CardStatus::Served);
        let has_failed_last_probe = self.condition.borrow().failed_probes > 0;
        if let Some(card) = known
            && card.status == CardStatus::Absent
            && !has_failed_last_probe
        {
            return Ok(card);
        }
        let card = Card::fetch(client, &self.address).await?;
        if was_served && card.status == CardStatus::Unreadable {
            // The known card stays, so that a fault does not cost the agent its skills.
            return Err(Failure::new(FailureKind::Server, "its agent card could not be read"));
        }
        Ok(Arc::new(card))
    }

    async fn check_health_route(&self, client: &Client, card: &Card) -> Result<(), Failure> {
        let response = self.address.request_path(client, Method::GET, "health").send().await;
        let status = response.map_err(|error| transport_failure(&error))?.status();
        // An agent whose standard protocol was set by hand need not have this route, so any answer short of a fault
        // will do.
        let is_standard = card.interface.is_some();
        if status.is_success() || (is_standard && !status.is_server_error()) {
            return Ok(());
        }
        Err(Failure::new(FailureKind::Server, format!("/health answered {status}")))
    }

    /// Takes note of how a routed call ended.
    pub(super) fn note_outcome(&self, failure: Option<&Failure>) {
        // The closure reports no change, since those who wait on the condition care only for its probes.
        self.condition.send_if_modified(|condition| {
            condition.record_call(failure);
            false
        });
    }

    /// Completes when the agent has failed too many probes in a row, with the failure for a call that is then given up.
    pub(super) async fn until_unresponsive(&self) -> Failure {
        let _ = self.condition.subscribe().wait_for(|condition| condition.failed_probes >= UNRESPONSIVE_AFTER).await;
        let message = format!("given up after the agent failed {UNRESPONSIVE_AFTER} probes in a row");
        Failure::new(FailureKind::Timeout, message)
    }
}

impl Condition {
    fn record_probe(&mut self, outcome: Result<Duration, Failure>) {
        self.checked_at = Some(Timestamp::now());
        match outcome {
            Ok(latency) => {
                self.health = Health::Alive;
                self.failed_probes = 0;
                self.latency = Some(latency);
                self.problem = None;
            }
            Err(problem) => {
                self.health = Health::Down;
                self.failed_probes += 1;
                self.latency = None;
                self.problem = Some(problem);
            }
        }
    }

    fn record_call(&mut self, failure: Option<&Failure>) {
        if self.health == Health::Alive && failure.is_some_and(is_agents_fault) {
            self.health = Health::Degraded;
        } else if self.health == Health::Degraded && failure.is_none() {
            self.health = Health::Alive;
        }
    }
}

/// An exception is the task's own failure, and says nothing of the agent that ran it.
fn is_agents_fault(failure: &Failure) -> bool {
    failure.kind.is_transient() && failure.kind != FailureKind::Exception
}
