//! A gateway that serves callers who have no run here: it passes their work on to its agents.

use std::sync::Arc;

use binex_proto::{self as api, Error, Result};

use crate::adapters::header_safe;
use crate::config::Limits;
use crate::gateway::wire::execute::Directions;
use crate::gateway::wire::{Asking, Task, Work};
use crate::gateway::{Address, Gateway, GatewayFile, Gateways, Routed, Target, Unrouted};
use crate::model::{Failure, FailureKind, Try};
use crate::project::Environment;
use crate::secrets::Secrets;
use crate::workflow::target_url;

pub(crate) struct Relay {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) warnings: Vec<api::Diagnostic>,
    pub(crate) limits: Limits,
    gateways: Arc<Gateways>,
    env: Environment,
    secrets: Secrets,
}

/// What came of a piece of work.
pub(crate) struct Relayed {
    /// Each agent that was called or passed over.
    pub(crate) tries: Vec<Try>,
    pub(crate) outcome: Result<Routed, RelayRefusal>,
}

pub(crate) enum RelayRefusal {
    /// The work names an address that the gateway's file does not.
    Unregistered,
    /// No agent has the capability, or none of those that have it is up.
    NoAgent(Failure),
    AllFailed(Failure),
    /// The agent has a question, and the caller has nobody to ask.
    NeedsInput,
}

impl RelayRefusal {
    pub(crate) fn into_failure(self) -> Failure {
        match self {
            Self::Unregistered => {
                Failure::new(FailureKind::Config, "this gateway relays to its registered agents only")
            }
            Self::NoAgent(failure) | Self::AllFailed(failure) => failure,
            Self::NeedsInput => {
                Failure::new(FailureKind::Rejected, "the agent needs more input, which this caller cannot give")
            }
        }
    }
}

impl Relay {
    /// This starts the gateway's prober.
    pub(super) fn open(gateways: Arc<Gateways>, file: GatewayFile, env: Environment, limits: Limits) -> Result<Self> {
        let secrets = Secrets::default();
        for (name, value) in &file.secrets {
            secrets.add(name, value);
        }
        let gateway = gateways.open(&file.config, &env).map_err(|failure| Error::invalid(failure.message))?;
        Ok(Self { gateway, warnings: file.warnings, limits, gateways, env, secrets })
    }

    /// `key` is the caller's idempotency key, if it has sent one.
    pub(crate) async fn route(&self, work: &Work, directions: Directions, key: Option<&str>) -> Relayed {
        let written = directions.agent_uri.trim().trim_start_matches("a2a://");
        let url = target_url(written);
        let mut tries = Vec::new();
        if let Some(url) = &url
            && !self.gateway.config.allow_unregistered
            && !self.gateway.has_endpoint(url)
        {
            return Relayed { tries, outcome: Err(RelayRefusal::Unregistered) };
        }
        let address = url.as_deref().map(Address::open);
        let address = address.as_ref().map(|address| (address, &*self.gateways, &self.env));
        let task = Task {
            work,
            placed: &[],
            idempotency_key: &key.map_or_else(|| header_safe(&work.task_id), String::from),
            resume: directions.resume,
            timeout: self.limits.call,
            max_bytes: self.limits.artifact_bytes,
            secrets: &self.secrets,
        };
        let target = Target { name: url.as_deref().unwrap_or(written), address };
        let routing = directions.routing.unwrap_or_default();
        let outcome = match self.gateway.route(target, &routing, &task, &mut |tried| tries.push(tried)).await {
            Ok(routed) if routed.returned.asking.is_some() && !directions.can_ask => Err(RelayRefusal::NeedsInput),
            Ok(routed) => Ok(routed),
            Err(Unrouted::NoAgent(failure)) => Err(RelayRefusal::NoAgent(failure)),
            Err(Unrouted::AllFailed(failure)) => Err(RelayRefusal::AllFailed(failure)),
        };
        Relayed { tries, outcome }
    }

    /// Stops a task that waits for input, which has no call in flight to hang up.
    pub(crate) async fn withdraw(&self, asking: &Asking) {
        let mut links = self.gateway.links_for(&asking.endpoint);
        if links.is_empty() && self.gateway.config.allow_unregistered {
            links.extend(self.gateways.link(&Address::open(&asking.endpoint), &self.env));
        }
        if let Some((peer, client)) = links.first() {
            peer.recall(client, &asking.task, Some(&asking.task)).await;
        }
    }

    pub(crate) fn status(&self) -> api::GatewayStatus {
        let agents = self.gateway.agents();
        let count =
            |health: api::Health| agents.iter().filter(|agent| agent.health == api::name_of(health)).count() as u32;
        let (agents_total, agents_alive, agents_down) =
            (agents.len() as u32, count(api::Health::Alive), count(api::Health::Down));
        let status = match agents_total {
            all if all == agents_alive => "healthy",
            all if all == agents_down => "unhealthy",
            _ => "degraded",
        };
        let agents_degraded = count(api::Health::Degraded);
        api::GatewayStatus {
            gateway: String::new(),
            status: status.into(),
            agents_total,
            agents_alive,
            agents_degraded,
            agents_down,
            agents,
        }
    }
}
