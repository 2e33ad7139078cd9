//! A gateway: the agents that one `gateway.yaml` registers, and what is known of them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use binex_proto::{self as api, name_of};
use futures_util::future::join_all;
use reqwest::Client;
use tokio::sync::Mutex as AsyncMutex;
use tokio::time::Instant;

use super::config::{AgentEntry, GatewayConfig};
use super::peer::Peer;

/// A task that finds no agent has them all probed, but no more often than this.
const REFRESH_AT_MOST_EVERY: Duration = Duration::from_secs(1);
/// How long the first tasks wait for the cards of agents that list no capabilities.
const MAX_WAIT_FOR_CARDS: Duration = Duration::from_millis(500);

pub(crate) struct Gateway {
    pub(crate) config: Arc<GatewayConfig>,
    /// Each agent's peer and HTTP client, in the order of `config.agents`.
    links: Vec<(Arc<Peer>, Client)>,
    last_used: Mutex<Instant>,
    /// When all agents were last probed together. The lock is held during such a round.
    last_refresh: AsyncMutex<Option<Instant>>,
}

/// One of a gateway's agents.
pub(super) struct RegisteredAgent<'a> {
    pub(super) entry: &'a AgentEntry,
    pub(super) peer: &'a Arc<Peer>,
    pub(super) client: &'a Client,
}

impl Gateway {
    pub(super) fn new(config: Arc<GatewayConfig>, links: Vec<(Arc<Peer>, Client)>) -> Self {
        Self { config, links, last_used: Mutex::new(Instant::now()), last_refresh: AsyncMutex::default() }
    }

    pub(crate) fn agents(&self) -> Vec<api::GatewayAgent> {
        self.registered().map(|agent| agent.describe()).collect()
    }

    pub(crate) fn has_endpoint(&self, url: &str) -> bool {
        self.config.agents.iter().any(|agent| agent.address.endpoint == url)
    }

    /// The agents that may hold work for a capability or an endpoint.
    pub(crate) fn links_for(&self, target: &str) -> Vec<(Arc<Peer>, Client)> {
        self.matching(target).iter().map(|agent| (agent.peer.clone(), agent.client.clone())).collect()
    }

    /// The agents that a capability or an endpoint stands for, in the order of the file.
    pub(super) fn matching(&self, target: &str) -> Vec<RegisteredAgent<'_>> {
        self.registered().filter(|agent| agent.serves(target)).collect()
    }

    pub(super) fn registered(&self) -> impl Iterator<Item = RegisteredAgent<'_>> {
        self.config.agents.iter().zip(&self.links).map(|(entry, (peer, client))| RegisteredAgent {
            entry,
            peer,
            client,
        })
    }

    /// Probes all agents at once.
    pub(crate) async fn refresh(&self) {
        let mut probes = Vec::new();
        for agent in self.registered() {
            probes.push(agent.peer.probe(agent.client, self.config.probe_timeout));
        }
        join_all(probes).await;
    }

    pub(super) async fn refresh_unless_recent(&self) {
        let mut last_refresh = self.last_refresh.lock().await;
        if last_refresh.is_none_or(|last| last.elapsed() > REFRESH_AT_MOST_EVERY) {
            self.refresh().await;
            *last_refresh = Some(Instant::now());
        }
    }

    /// Waits for the first round of probes, if that is still going on.
    pub(crate) async fn wait_for_first_probes(&self) {
        let has_been_probed = self.last_refresh.lock().await.is_some();
        if !has_been_probed {
            self.refresh_unless_recent().await;
        }
    }

    /// Gives the first round of probes a moment to end, if there is an agent whose card alone can say what it does.
    pub(super) async fn wait_briefly_for_cards(&self) {
        if self.registered().any(|agent| agent.has_unknown_capabilities()) {
            let _ = tokio::time::timeout(MAX_WAIT_FOR_CARDS, self.last_refresh.lock()).await;
        }
    }

    pub(super) fn mark_used(&self) {
        *crate::lock(&self.last_used) = Instant::now();
    }

    pub(super) fn unused_for(&self) -> Duration {
        crate::lock(&self.last_used).elapsed()
    }
}

impl RegisteredAgent<'_> {
    /// Whether the target is the agent's endpoint, one of its listed capabilities, or a skill on its card.
    fn serves(&self, target: &str) -> bool {
        let is_among = |names: &[String]| names.iter().any(|name| name == target);
        self.entry.address.endpoint == target
            || is_among(&self.entry.capabilities)
            || self.peer.known_card().is_some_and(|card| is_among(&card.skills))
    }

    /// Whether the agent lists no capabilities, and has not been probed yet.
    fn has_unknown_capabilities(&self) -> bool {
        self.entry.capabilities.is_empty() && self.peer.condition().checked_at.is_none()
    }

    fn describe(&self) -> api::GatewayAgent {
        let condition = self.peer.condition();
        let card = self.peer.known_card();
        let mut capabilities = self.entry.capabilities.clone();
        if let Some(card) = &card {
            let unlisted_skills = card.skills.iter().filter(|skill| !self.entry.capabilities.contains(skill));
            capabilities.extend(unlisted_skills.cloned());
        }
        api::GatewayAgent {
            name: self.entry.name.clone(),
            endpoint: self.entry.address.endpoint.clone(),
            capabilities,
            priority: self.entry.priority,
            health: name_of(condition.health),
            last_latency_ms: condition.latency.map(|latency| latency.as_millis() as u64),
            last_check: condition.checked_at.map(|at| api::Timestamp::from(at).instant().to_string()),
            consecutive_failures: condition.failed_probes,
            protocol: card.map(|card| card.protocol().name().to_owned()),
            problem: condition.problem.map(|problem| problem.message),
        }
    }
}
