//! Finds an agent for a task, tries it, and fails over.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use binex_proto::{self as api, Health, name_of};
use futures_util::future::join_all;
use reqwest::Client;
use tokio::time::Instant;

use super::wire::{Returned, Task};
use super::{Address, GatewayConfig, Gateways, Peer};
use crate::model::{Failure, FailureKind, Preference, Routing, Try};
use crate::project::Environment;

/// A task with no agent has them all probed, but no more often than this.
const REFRESH_AT_MOST_EVERY: Duration = Duration::from_secs(1);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
/// How long the first tasks wait for the cards of agents that list no capabilities.
const CARD_PATIENCE: Duration = Duration::from_millis(500);

pub(crate) struct Gateway {
    pub(crate) config: Arc<GatewayConfig>,
    /// In the order of `config.agents`.
    links: Vec<(Arc<Peer>, Client)>,
    last_used: Mutex<Instant>,
    last_refresh: tokio::sync::Mutex<Option<Instant>>,
}

pub(crate) struct Routed {
    pub(crate) returned: Returned,
    pub(crate) agent: String,
    pub(crate) endpoint: String,
}

pub(crate) enum Unrouted {
    /// No agent has the capability, or none of those that have it is up.
    NoAgent(Failure),
    AllFailed(Failure),
}

#[derive(Clone)]
struct Candidate<'a> {
    name: &'a str,
    peer: Arc<Peer>,
    client: Client,
    priority: i32,
}

impl Gateway {
    pub(super) fn new(config: Arc<GatewayConfig>, links: Vec<(Arc<Peer>, Client)>) -> Self {
        Self { config, links, last_used: Mutex::new(Instant::now()), last_refresh: Default::default() }
    }

    pub(super) fn mark_used(&self) {
        *crate::lock(&self.last_used) = Instant::now();
    }

    pub(super) fn unused_for(&self) -> Duration {
        crate::lock(&self.last_used).elapsed()
    }

    pub(super) async fn probe(&self, agent: usize) {
        let (peer, client) = &self.links[agent];
        peer.probe(client, self.config.probe_timeout).await;
    }

    pub(crate) async fn refresh(&self) {
        join_all((0..self.links.len()).map(|agent| self.probe(agent))).await;
    }

    pub(crate) async fn refresh_unless_recent(&self) {
        let mut last = self.last_refresh.lock().await;
        if last.is_none_or(|last| last.elapsed() > REFRESH_AT_MOST_EVERY) {
            self.refresh().await;
            *last = Some(Instant::now());
        }
    }

    /// Waits for the first round of probes, if that is still going on.
    pub(crate) async fn settle(&self) {
        if self.last_refresh.lock().await.is_none() {
            self.refresh_unless_recent().await;
        }
    }

    pub(crate) fn agents(&self) -> Vec<api::GatewayAgent> {
        let describe = |(agent, (peer, _)): (&super::config::AgentEntry, &(Arc<Peer>, Client))| {
            let (condition, card) = (peer.condition(), peer.known_card());
            let skills = card.iter().flat_map(|card| &card.skills).filter(|skill| !agent.capabilities.contains(skill));
            api::GatewayAgent {
                name: agent.name.clone(),
                endpoint: agent.address.endpoint.clone(),
                capabilities: agent.capabilities.iter().chain(skills).cloned().collect(),
                priority: agent.priority,
                health: name_of(condition.health),
                last_latency_ms: condition.latency.map(|latency| latency.as_millis() as u64),
                last_check: condition.checked_at.map(|at| api::Timestamp::from(at).instant().to_string()),
                consecutive_failures: condition.failed_probes,
                protocol: card.map(|card| card.protocol().name().to_owned()),
                problem: condition.problem.map(|problem| problem.message),
            }
        };
        self.config.agents.iter().zip(&self.links).map(describe).collect()
    }

    pub(crate) fn has_endpoint(&self, url: &str) -> bool {
        self.config.agents.iter().any(|agent| agent.address.endpoint == url)
    }

    /// The registered agents that a capability or an address stands for.
    fn matching(&self, target: &str) -> Vec<Candidate<'_>> {
        let agents = self.config.agents.iter().zip(&self.links).filter(|(agent, (peer, _))| {
            let has = |capabilities: &[String]| capabilities.iter().any(|capability| capability == target);
            agent.address.endpoint == target
                || has(&agent.capabilities)
                || peer.known_card().is_some_and(|card| has(&card.skills))
        });
        agents
            .map(|(agent, (peer, client))| Candidate {
                name: &agent.name,
                peer: peer.clone(),
                client: client.clone(),
                priority: agent.priority,
            })
            .collect()
    }

    /// The agents that may hold work for a target.
    pub(crate) fn links_for(&self, target: &str) -> Vec<(Arc<Peer>, Client)> {
        self.matching(target).into_iter().map(|candidate| (candidate.peer, candidate.client)).collect()
    }

    /// `on_try` hears of each call, and of each agent that was passed over.
    pub(crate) async fn route(
        &self,
        target: Target<'_>,
        routing: &Routing,
        task: &Task<'_>,
        on_try: &mut (dyn FnMut(Try) + Send),
    ) -> Result<Routed, Unrouted> {
        let mut candidates = self.candidates(&target, task).await?;
        let (mut errors, mut down) = (Vec::new(), indexmap::IndexMap::new());
        let is_fixed = target.address.is_some() || task.resume.is_some();
        let failover = routing.failover.unwrap_or(self.config.failover);
        // Health changes while a task is tried, so each next agent is chosen afresh.
        loop {
            let best = best_of(&candidates, routing.prefer, is_fixed).map(|best| candidates.remove(best));
            // After the choice, so that an agent which a probe has just found down is not passed over in silence.
            for candidate in &candidates {
                let condition = candidate.peer.condition();
                if let (Health::Down, Some(problem)) = (condition.health, condition.problem)
                    && down.insert(candidate.name, problem.message.clone()).is_none()
                {
                    let why = format!("passed over, since it is down: {}", problem.message);
                    on_try(Try { was_called: false, ..candidate.tried(Some(why)) });
                }
            }
            let Some(candidate) = best else { break };
            let has_spare = || failover && best_of(&candidates, routing.prefer, is_fixed).is_some();
            match self.try_agent(&candidate, routing, task, has_spare, on_try).await {
                Ok(returned) => {
                    let (agent, endpoint) = (candidate.name.to_owned(), candidate.peer.address.endpoint.clone());
                    return Ok(Routed { returned, agent, endpoint });
                }
                Err(failure) => errors.push((candidate.name, failure)),
            }
            if !failover {
                break;
            }
        }
        if errors.is_empty() {
            let each: Vec<_> = down.iter().map(|(name, problem)| format!("{name}: {problem}")).collect();
            let problem = format!("every agent for `{}` is down. {}", target.name, each.join("; "));
            return Err(Unrouted::NoAgent(Failure::new(FailureKind::Connection, problem)));
        }
        let kinds = || errors.iter().map(|(_, failure)| failure.kind);
        let kind = kinds().find(|kind| kind.is_transient()).or(kinds().next()).unwrap_or(FailureKind::Connection);
        let each: Vec<_> = errors.iter().map(|(name, failure)| format!("{name}: {}", failure.message)).collect();
        Err(Unrouted::AllFailed(Failure::new(
            kind,
            format!("no agent could serve `{}`. {}", target.name, each.join("; ")),
        )))
    }

    async fn candidates<'a>(&'a self, target: &Target<'a>, task: &Task<'_>) -> Result<Vec<Candidate<'a>>, Unrouted> {
        if let Some((address, gateways, env)) = target.address {
            let registered = self.matching(target.name).into_iter().next().filter(|_| !address.has_own_settings());
            let unregistered = || {
                let (peer, client) = gateways.link(address, env).map_err(Unrouted::NoAgent)?;
                Ok(Candidate { name: target.name, peer, client, priority: 0 })
            };
            return registered.map_or_else(unregistered, Ok).map(|only| vec![only]);
        }
        if self
            .config
            .agents
            .iter()
            .zip(&self.links)
            .any(|(agent, (peer, _))| agent.capabilities.is_empty() && peer.condition().checked_at.is_none())
        {
            let _ = tokio::time::timeout(CARD_PATIENCE, self.last_refresh.lock()).await;
        }
        if best_of(&self.matching(target.name), Preference::default(), false).is_none() {
            self.refresh_unless_recent().await;
        }
        let mut candidates = self.matching(target.name);
        // An answer must go back to the agent that asked.
        candidates.retain(|candidate| {
            task.resume.as_ref().is_none_or(|(asked, _)| asked.endpoint == candidate.peer.address.endpoint)
        });
        if candidates.is_empty() {
            let problem = format!("no agent in {} has the capability `{}`", self.config.path.display(), target.name);
            return Err(Unrouted::NoAgent(Failure::new(FailureKind::NotFound, problem)));
        }
        Ok(candidates)
    }

    async fn try_agent(
        &self,
        candidate: &Candidate<'_>,
        routing: &Routing,
        task: &Task<'_>,
        has_spare: impl Fn() -> bool,
        on_try: &mut (dyn FnMut(Try) + Send),
    ) -> Result<Returned, Failure> {
        let Candidate { peer, client, .. } = candidate;
        let timeout = routing.timeout_ms.map_or(task.timeout, |limit| Duration::from_millis(limit.into()));
        let (mut retries, mut delay) = (routing.retry_count.unwrap_or(self.config.retries), self.config.retry_delay);
        loop {
            // An agent that is only busy fails its probes too, so without a spare it is left to finish.
            let hopeless = async {
                let mut failure = peer.found_hopeless().await;
                while !has_spare() {
                    tokio::time::sleep(self.config.probe_interval).await;
                    failure = peer.found_hopeless().await;
                }
                failure
            };
            let outcome = tokio::select! {
                biased;
                outcome = peer.call(client, task) => outcome,
                () = tokio::time::sleep(timeout) => Err(Failure::new(FailureKind::Timeout, format!("no reply within {timeout:?}"))),
                failure = hopeless => Err(failure),
            };
            peer.note_outcome(outcome.as_ref().err());
            on_try(candidate.tried(outcome.as_ref().err().map(|failure| failure.message.clone())));
            let is_written_off = || peer.condition().health == Health::Down && has_spare();
            match outcome {
                Err(failure) if failure.kind.is_transient() && retries > 0 && !is_written_off() => {
                    tokio::time::sleep(delay).await;
                    if is_written_off() {
                        return Err(failure);
                    }
                }
                outcome => return outcome,
            }
            retries -= 1;
            delay = if self.config.exponential { (delay * 2).min(MAX_RETRY_DELAY.max(delay)) } else { delay };
        }
    }
}

/// A capability, or an address with what it takes to reach it if it is not registered.
pub(crate) struct Target<'a> {
    pub(crate) name: &'a str,
    pub(crate) address: Option<(&'a Address, &'a Gateways, &'a Environment)>,
}

impl Candidate<'_> {
    fn tried(&self, error: Option<String>) -> Try {
        Try { agent: self.name.to_owned(), endpoint: self.peer.address.endpoint.clone(), was_called: true, error }
    }
}

/// Alive before degraded, then by priority and latency in the order preferred, then in file order.
fn best_of(candidates: &[Candidate], prefer: Preference, even_if_down: bool) -> Option<usize> {
    let rank = |(index, candidate): (usize, &Candidate)| {
        let condition = candidate.peer.condition();
        let (priority, latency) =
            (i128::from(candidate.priority), condition.latency.map_or(i128::MAX, |it| it.as_millis() as i128));
        let order = if prefer == Preference::LowestLatency { (latency, priority) } else { (priority, latency) };
        (condition.health != Health::Down || even_if_down).then_some((condition.health, order, index))
    };
    candidates.iter().enumerate().filter_map(rank).min().map(|(.., index)| index)
}
