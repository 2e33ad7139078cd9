//! Finds an agent for a task, tries it, and fails over.
//!
//! The best of the candidates is called, and is called again after a transient failure, up to the number of retries. If
//! it still fails, the best of the rest is next. While there is a spare agent, one that its probes find down gets no
//! more retries, and one that keeps failing its probes is given up in the middle of a call.

use std::time::Duration;

use binex_proto::Health;
use indexmap::IndexMap;

use super::address::Address;
use super::agents::Gateway;
use super::candidates::{Candidate, Candidates};
use super::config::Backoff;
use super::peer::Peer;
use super::registry::Gateways;
use super::wire::{Returned, Task};
use crate::model::{Failure, FailureKind, Routing, Try};
use crate::project::Environment;

/// Exponential backoff goes no higher, unless the first delay is higher already.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);

/// What a task is sent to.
pub(crate) struct Target<'a> {
    /// A capability, or an endpoint.
    pub(crate) name: &'a str,
    /// For an endpoint: its address, and what it takes to reach that if it is not registered.
    pub(crate) address: Option<(&'a Address, &'a Gateways, &'a Environment)>,
}

/// A task's result, and the agent that gave it.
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

/// Why each agent has not served a task so far, by the agents' names.
#[derive(Default)]
struct Problems<'a> {
    /// The last failure of each agent that was called.
    failed: Vec<(&'a str, Failure)>,
    /// What the probes found wrong with each agent that was passed over.
    down: IndexMap<&'a str, String>,
}

impl Gateway {
    /// `on_try` is told of each call, and of each agent that was passed over.
    pub(crate) async fn route(
        &self,
        target: Target<'_>,
        routing: &Routing,
        task: &Task<'_>,
        on_try: &mut (dyn FnMut(Try) + Send),
    ) -> Result<Routed, Unrouted> {
        let mut candidates = Candidates {
            untried: self.agents_for(&target, task).await.map_err(Unrouted::NoAgent)?,
            preference: routing.prefer,
            is_agent_fixed: target.address.is_some() || task.resume.is_some(),
            may_fail_over: routing.failover.unwrap_or(self.config.failover),
        };
        let mut problems = Problems::default();
        loop {
            let best = candidates.take_best();
            // This comes after the choice, so that an agent which a probe has just found down is not passed over in
            // silence.
            problems.note_those_down(&candidates, on_try);
            let Some(candidate) = best else { break };
            match self.call_with_retries(&candidate, &candidates, routing, task, on_try).await {
                Ok(returned) => {
                    let agent = candidate.name.to_owned();
                    return Ok(Routed { returned, agent, endpoint: candidate.endpoint().to_owned() });
                }
                Err(failure) => problems.failed.push((candidate.name, failure)),
            }
            if !candidates.may_fail_over {
                break;
            }
        }
        Err(problems.into_unrouted(target.name))
    }

    async fn agents_for<'a>(&'a self, target: &Target<'a>, task: &Task<'_>) -> Result<Vec<Candidate<'a>>, Failure> {
        let Some((address, gateways, env)) = target.address else {
            return self.agents_with_capability(target.name, task).await;
        };
        if !address.has_own_settings()
            && let Some(agent) = self.matching(target.name).first()
        {
            return Ok(vec![Candidate::registered(agent)]);
        }
        let (peer, client) = gateways.link(address, env)?;
        Ok(vec![Candidate { name: target.name, peer, client, priority: 0 }])
    }

    async fn agents_with_capability(&self, capability: &str, task: &Task<'_>) -> Result<Vec<Candidate<'_>>, Failure> {
        self.wait_briefly_for_cards().await;
        let is_any_up = self.matching(capability).iter().any(|agent| !agent.peer.is_down());
        if !is_any_up {
            self.refresh_unless_recent().await;
        }
        let mut candidates: Vec<_> = self.matching(capability).iter().map(Candidate::registered).collect();
        // An answer must go back to the agent that asked.
        if let Some((asked, _answer)) = &task.resume {
            candidates.retain(|candidate| candidate.endpoint() == asked.endpoint);
        }
        if candidates.is_empty() {
            let message = format!("no agent in {} has the capability `{capability}`", self.config.path.display());
            return Err(Failure::new(FailureKind::NotFound, message));
        }
        Ok(candidates)
    }

    async fn call_with_retries(
        &self,
        candidate: &Candidate<'_>,
        others: &Candidates<'_>,
        routing: &Routing,
        task: &Task<'_>,
        on_try: &mut (dyn FnMut(Try) + Send),
    ) -> Result<Returned, Failure> {
        let timeout = routing.timeout_ms.map_or(task.timeout, |limit| Duration::from_millis(limit.into()));
        let mut retries_left = routing.retry_count.unwrap_or(self.config.retries);
        let mut delay = self.config.retry_delay;
        loop {
            let outcome = self.call_once(candidate, others, task, timeout).await;
            candidate.peer.note_outcome(outcome.as_ref().err());
            let failure = match outcome {
                Ok(returned) => {
                    on_try(candidate.called(None));
                    return Ok(returned);
                }
                Err(failure) => failure,
            };
            on_try(candidate.called(Some(failure.message.clone())));
            if !failure.kind.is_transient() || retries_left == 0 || is_down_with_spare(candidate, others) {
                return Err(failure);
            }
            tokio::time::sleep(delay).await;
            if is_down_with_spare(candidate, others) {
                return Err(failure);
            }
            retries_left -= 1;
            delay = next_delay(delay, self.config.backoff);
        }
    }

    async fn call_once(
        &self,
        candidate: &Candidate<'_>,
        others: &Candidates<'_>,
        task: &Task<'_>,
        timeout: Duration,
    ) -> Result<Returned, Failure> {
        tokio::select! {
            biased;
            outcome = candidate.peer.call(&candidate.client, task) => outcome,
            () = tokio::time::sleep(timeout) => {
                Err(Failure::new(FailureKind::Timeout, format!("no reply within {timeout:?}")))
            }
            failure = self.until_given_up(&candidate.peer, others) => Err(failure),
        }
    }

    /// Completes when an agent keeps failing its probes and another could take its task. An agent that is only busy
    /// fails its probes too, so without a spare it is left to finish.
    async fn until_given_up(&self, peer: &Peer, others: &Candidates<'_>) -> Failure {
        loop {
            let failure = peer.until_unresponsive().await;
            if others.has_spare() {
                return failure;
            }
            tokio::time::sleep(self.config.probe_interval).await;
        }
    }
}

/// Whether another agent is a better bet than a retry.
fn is_down_with_spare(candidate: &Candidate, others: &Candidates) -> bool {
    candidate.peer.is_down() && others.has_spare()
}

fn next_delay(delay: Duration, backoff: Backoff) -> Duration {
    match backoff {
        Backoff::Fixed => delay,
        Backoff::Exponential if delay >= MAX_RETRY_DELAY => delay,
        Backoff::Exponential => (delay * 2).min(MAX_RETRY_DELAY),
    }
}

impl<'a> Problems<'a> {
    /// Notes each untried agent that is down. `on_try` is told of each agent once.
    fn note_those_down(&mut self, candidates: &Candidates<'a>, on_try: &mut (dyn FnMut(Try) + Send)) {
        for candidate in &candidates.untried {
            let condition = candidate.peer.condition();
            if condition.health == Health::Down
                && let Some(problem) = condition.problem
            {
                if !self.down.contains_key(candidate.name) {
                    on_try(candidate.passed_over(&problem.message));
                }
                self.down.insert(candidate.name, problem.message);
            }
        }
    }

    fn into_unrouted(self, target: &str) -> Unrouted {
        let Some((_, first_failure)) = self.failed.first() else {
            let each: Vec<_> = self.down.iter().map(|(name, problem)| format!("{name}: {problem}")).collect();
            let message = format!("every agent for `{target}` is down. {}", each.join("; "));
            return Unrouted::NoAgent(Failure::new(FailureKind::Connection, message));
        };
        // If any agent's failure is transient then so is the whole, since a retry may find that agent well.
        let transient_kind = self.failed.iter().map(|(_, failure)| failure.kind).find(|kind| kind.is_transient());
        let each: Vec<_> = self.failed.iter().map(|(name, failure)| format!("{name}: {}", failure.message)).collect();
        let message = format!("no agent could serve `{target}`. {}", each.join("; "));
        Unrouted::AllFailed(Failure::new(transient_kind.unwrap_or(first_failure.kind), message))
    }
}
