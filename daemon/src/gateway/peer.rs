//! One remote agent, and what is known of it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use binex_proto::Health;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder};
use tokio::sync::watch;
use tokio::time::Instant;

use super::wire::{self, Card, Returned, Task};
use crate::http::transport_failure;
use crate::model::{Failure, FailureKind, Protocol, Timestamp};

const CARD_TIMEOUT: Duration = Duration::from_secs(5);
/// An agent that has failed this many probes in a row will not finish what it was given.
const HOPELESS_AFTER: u32 = 3;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    /// Without a trailing slash.
    pub(crate) endpoint: String,
    /// Its credentials.
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
    /// `None` to go by its card.
    pub(crate) protocol: Option<Protocol>,
    /// Whether calls stay with the endpoint's host, wherever its card points.
    pub(crate) is_pinned: bool,
}

impl Address {
    pub(crate) fn open(endpoint: &str) -> Self {
        Self {
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            headers: Vec::new(),
            protocol: None,
            is_pinned: false,
        }
    }

    /// Whether it brings a key or a protocol, which then count for more than a gateway's entry for the same address.
    pub(crate) fn has_own_settings(&self) -> bool {
        !self.headers.is_empty() || self.protocol.is_some()
    }

    pub(super) fn request(&self, client: &Client, method: Method, url: &str) -> RequestBuilder {
        self.headers.iter().fold(client.request(method, url), |request, (name, value)| request.header(name, value))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Condition {
    pub(crate) health: Health,
    pub(crate) problem: Option<Failure>,
    pub(super) latency: Option<Duration>,
    pub(super) checked_at: Option<Timestamp>,
    pub(super) failed_probes: u32,
}

pub(crate) struct Peer {
    pub(super) address: Address,
    card: Mutex<Option<Arc<Card>>>,
    /// Calls that arrive together share one look at the card.
    discovery: tokio::sync::Mutex<()>,
    condition: watch::Sender<Condition>,
}

impl Peer {
    pub(super) fn new(address: Address) -> Self {
        Self { address, card: Mutex::default(), discovery: Default::default(), condition: Default::default() }
    }

    pub(super) fn condition(&self) -> Condition {
        self.condition.borrow().clone()
    }

    pub(super) fn known_card(&self) -> Option<Arc<Card>> {
        crate::lock(&self.card).clone()
    }

    async fn card(&self, client: &Client) -> Result<Arc<Card>, Failure> {
        if let Some(card) = self.known_card() {
            return Ok(card);
        }
        let look = async {
            let _turn = self.discovery.lock().await;
            match self.known_card() {
                Some(card) => Ok(card),
                None => self.discover(client).await,
            }
        };
        // Some agents of Binex's wire never answer a GET.
        tokio::time::timeout(CARD_TIMEOUT, look)
            .await
            .unwrap_or_else(|_| Ok(self.remember(Card::absent(&self.address))))
    }

    async fn discover(&self, client: &Client) -> Result<Arc<Card>, Failure> {
        Ok(self.remember(Card::fetch(client, &self.address).await?))
    }

    fn remember(&self, card: Card) -> Arc<Card> {
        let mut known = crate::lock(&self.card);
        known.take_if(|_| !card.is_in_doubt);
        known.get_or_insert_with(|| Arc::new(card)).clone()
    }

    /// Dropping the future tells the agent to stop.
    pub(crate) async fn call(self: &Arc<Self>, client: &Client, task: &Task<'_>) -> Result<Returned, Failure> {
        let card = self.card(client).await?;
        match wire::send(self, client, &card, task).await {
            // Another kind of agent may have taken over the address.
            Err(failure) if matches!(failure.kind, FailureKind::NotFound | FailureKind::Rejected) => {
                match tokio::time::timeout(CARD_TIMEOUT, self.discover(client)).await {
                    Ok(Ok(fresh)) if fresh.interface != card.interface => wire::send(self, client, &fresh, task).await,
                    _ => Err(failure),
                }
            }
            outcome => outcome,
        }
    }

    /// Stops work that was given before a crash or a question. `remote` is a standard agent's own id for it.
    pub(crate) async fn recall(&self, client: &Client, task_id: &str, remote: Option<&str>) {
        if let Ok(card) = self.card(client).await {
            wire::cancel(&self.address, client, &card, task_id, remote).await;
        }
    }

    /// A standard agent has no health route, so its card stands in for one.
    pub(crate) async fn probe(&self, client: &Client, timeout: Duration) -> Condition {
        let check = async {
            let mut started = Instant::now();
            let known = self.known_card();
            let was_standard = known.as_ref().is_some_and(|card| card.is_served);
            let card = match known
                .filter(|card| !was_standard && !card.is_in_doubt && self.condition.borrow().failed_probes == 0)
            {
                Some(card) => card,
                None => Arc::new(Card::fetch(client, &self.address).await?),
            };
            if was_standard && card.is_in_doubt {
                // The known card stays, so that a fault does not cost the agent its skills.
                return Err(Failure::new(FailureKind::Server, "its agent card could not be read"));
            }
            if !card.is_served {
                started = Instant::now();
                let url = format!("{}/health", self.address.endpoint);
                let response = self.address.request(client, Method::GET, &url).send().await;
                let status = response.map_err(|error| transport_failure(&error))?.status();
                // With a protocol set by hand and no card, any answer short of a fault will do.
                let is_well = status.is_success() || card.interface.is_some() && !status.is_server_error();
                if !is_well {
                    return Err(Failure::new(FailureKind::Server, format!("/health answered {status}")));
                }
            }
            *crate::lock(&self.card) = Some(card);
            Ok(started.elapsed())
        };
        let late = |_| Failure::new(FailureKind::Timeout, format!("no answer to a probe within {timeout:?}"));
        let outcome = tokio::time::timeout(timeout, check).await.map_err(late).flatten();
        self.condition.send_modify(|condition| {
            condition.checked_at = Some(Timestamp::now());
            condition.health = if outcome.is_ok() { Health::Alive } else { Health::Down };
            condition.failed_probes = if outcome.is_ok() { 0 } else { condition.failed_probes + 1 };
            condition.latency = outcome.as_ref().ok().copied();
            condition.problem = outcome.err();
        });
        self.condition()
    }

    /// A routed call's outcome. A task's own failure says nothing of its agent.
    pub(super) fn note_outcome(&self, failure: Option<&Failure>) {
        let is_unwell =
            failure.is_some_and(|failure| failure.kind.is_transient() && failure.kind != FailureKind::Exception);
        self.condition.send_if_modified(|condition| {
            match (condition.health, failure) {
                (Health::Alive, Some(_)) if is_unwell => condition.health = Health::Degraded,
                (Health::Degraded, None) => condition.health = Health::Alive,
                _ => {}
            }
            false
        });
    }

    pub(super) async fn found_hopeless(&self) -> Failure {
        let _ = self.condition.subscribe().wait_for(|condition| condition.failed_probes >= HOPELESS_AFTER).await;
        Failure::new(FailureKind::Timeout, format!("given up after the agent failed {HOPELESS_AFTER} probes in a row"))
    }
}
