//! A gateway that serves callers who have no run here: it passes their work on to its agents.

use std::net::IpAddr;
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

/// The result of relaying one piece of work.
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
    /// A gateway that other machines can reach must have keys. `host` is the address as it was written.
    pub(crate) fn require_keys_if_reachable(&self, host: &str, address: IpAddr) -> Result<()> {
        if address.is_loopback() || !self.gateway.config.keys.is_empty() || self.gateway.config.needs_no_keys() {
            return Ok(());
        }
        Err(Error::invalid(format!("a gateway on {host} would be open to other machines, and it has no keys"))
            .with_hint("add `auth: {type: api_key, keys: [{name, key}]}`, or pass --host 127.0.0.1"))
    }

    /// Callbacks' addresses begin with this, unless the file names another.
    pub(crate) fn note_served_at(&self, url: &str) {
        self.gateways.note_served(&self.gateway.config, url.to_owned());
    }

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
        let agent = directions.agent_uri.trim().trim_start_matches("a2a://");
        let url = target_url(agent);
        let mut tries = Vec::new();
        if let Some(url) = &url
            && !self.gateway.config.allow_unregistered
            && !self.gateway.has_endpoint(url)
        {
            return Relayed { tries, outcome: Err(RelayRefusal::Unregistered) };
        }
        let address = url.as_deref().map(Address::without_credentials);
        let address = address.as_ref().map(|address| (address, &*self.gateways, &self.env));
        let idempotency_key = match key {
            Some(key) => key.to_owned(),
            None => header_safe(&work.task_id),
        };
        let task = Task {
            work,
            placed: &[],
            idempotency_key: &idempotency_key,
            resume: directions.resume,
            timeout: self.limits.call,
            max_bytes: self.limits.artifact_bytes,
            secrets: &self.secrets,
        };
        let target = Target { name: url.as_deref().unwrap_or(agent), address };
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
        if links.is_empty()
            && self.gateway.config.allow_unregistered
            && let Ok(link) = self.gateways.link(&Address::without_credentials(&asking.endpoint), &self.env)
        {
            links.push(link);
        }
        if let Some((peer, client)) = links.first() {
            peer.recall(client, &asking.task, Some(&asking.task)).await;
        }
    }

    pub(crate) fn status(&self) -> api::GatewayStatus {
        let agents = self.gateway.agents();
        let agents_total = agents.len() as u32;
        let agents_alive = count_with_health(&agents, api::Health::Alive);
        let agents_degraded = count_with_health(&agents, api::Health::Degraded);
        let agents_down = count_with_health(&agents, api::Health::Down);
        let status = if agents_alive == agents_total {
            "healthy"
        } else if agents_down == agents_total {
            "unhealthy"
        } else {
            "degraded"
        };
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

fn count_with_health(agents: &[api::GatewayAgent], health: api::Health) -> u32 {
    let name = api::name_of(health);
    agents.iter().filter(|agent| agent.health == name).count() as u32
}
