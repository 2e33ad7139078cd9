//! A project's gateway: its state, and the routing that `binex gateway` offers to others.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use binex_proto::{self as api, Error, ErrorKind, Result};
use serde::de::DeserializeOwned;

use super::Service;
use super::workflows::project_around;
use crate::adapters::{GATEWAY_KEY, header_safe};
use crate::config::Limits;
use crate::gateway::wire::execute::{Directions, RouteReply};
use crate::gateway::wire::{Task, Work};
use crate::gateway::{Address, Gateway, GatewayFile, Routed, Target, Unrouted};
use crate::http::{read_body, transport_failure};
use crate::model::{Failure, FailureKind};
use crate::project::Environment;
use crate::secrets::Secrets;
use crate::workflow::target_url;

const STATUS_TIMEOUT: Duration = Duration::from_secs(10);

/// A gateway with what it needs to serve callers who have no run here.
pub(crate) struct Standalone {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) warnings: Vec<api::Diagnostic>,
    pub(crate) limits: Limits,
    env: Environment,
    secrets: Secrets,
}

impl Service {
    /// `config` names a file in place of the project's own.
    pub(crate) fn open_gateway(&self, caller: &api::Caller, config: Option<&str>) -> Result<Standalone> {
        let path = match config {
            Some(config) => Path::new(&caller.cwd).join(config),
            None => GatewayFile::locate(&project_around(&caller.cwd)).ok_or_else(|| {
                Error::not_found("this project has no gateway.yaml")
                    .with_hint("write one, with `agents: [{name, endpoint, capabilities}]`")
            })?,
        };
        let path = path.canonicalize().unwrap_or(path);
        let project = project_around(&path.with_file_name("").to_string_lossy());
        let (env, limits) =
            (self.runtime.environments.assemble(&project, &caller.env)?, self.runtime.config.current()?.limits);
        let file = GatewayFile::read(&path, &env, limits)?;
        let secrets = Secrets::default();
        file.secrets.iter().for_each(|(name, value)| secrets.add(name, value));
        let gateway = self
            .runtime
            .adapters
            .gateways
            .open(&file.config, &env)
            .map_err(|failure| Error::invalid(failure.message))?;
        Ok(Standalone { gateway, warnings: file.warnings, limits, env, secrets })
    }

    pub(crate) async fn get_gateway(&self, request: api::GatewayRequest) -> Result<api::GatewayStatus> {
        let caller = request.caller.unwrap_or_default();
        let Some(url) = request.url else {
            let gateway = self.open_gateway(&caller, None)?.gateway;
            gateway.settle().await;
            return Ok(api::GatewayStatus {
                gateway: gateway.config.path.to_string_lossy().into_owned(),
                ..status_of(&gateway)
            });
        };
        let env = self.runtime.environments.assemble(&project_around(&caller.cwd), &caller.env)?;
        let url = gateway_url(&url)?;
        let mut status: api::GatewayStatus = self.ask_gateway(&format!("{url}/health"), &env).await?;
        if request.with_agents {
            status.agents = self.ask_gateway::<api::GatewayStatus>(&format!("{url}/agents"), &env).await?.agents;
        }
        Ok(api::GatewayStatus { gateway: url, ..status })
    }

    async fn ask_gateway<T: DeserializeOwned>(&self, url: &str, env: &Environment) -> Result<T> {
        let unreachable =
            |failure: Failure| Error::unavailable(failure.message).with_hint("`binex gateway` starts a gateway");
        let mut request =
            self.runtime.adapters.gateways.client(url, env).map_err(unreachable)?.get(url).timeout(STATUS_TIMEOUT);
        if let Some(key) = env.setting(GATEWAY_KEY) {
            request = request.header("X-API-Key", key);
        }
        let response = request.send().await.map_err(|error| unreachable(transport_failure(&error)))?;
        match response.status() {
            status if status == 401 => Err(Error::new(ErrorKind::Unauthorized, "the gateway refused the key")
                .with_hint(format!("set {GATEWAY_KEY}"))),
            status if !status.is_success() => Err(Error::unavailable(format!("{url} answered {status}"))),
            _ => serde_json::from_slice(&read_body(response, 16 << 20).await.map_err(unreachable)?)
                .map_err(|cause| Error::unavailable(format!("{url} is not a gateway: {cause}"))),
        }
    }

    /// Stops a task that waits for input, which has no call in flight to hang up.
    pub(crate) async fn withdraw(&self, via: &Standalone, asking: &crate::gateway::wire::Asking) {
        let (gateways, mut links) = (&self.runtime.adapters.gateways, via.gateway.links_for(&asking.endpoint));
        if links.is_empty() && via.gateway.config.allow_unregistered {
            links.extend(gateways.link(&Address::open(&asking.endpoint), &via.env));
        }
        if let Some((peer, client)) = links.first() {
            peer.recall(client, &asking.task, Some(&asking.task)).await;
        }
    }

    /// Returns the HTTP status with the reply.
    pub(crate) async fn route(
        &self,
        via: &Standalone,
        work: &Work,
        directions: Directions,
        key: Option<&str>,
    ) -> (u16, RouteReply) {
        let written = directions.agent_uri.trim().trim_start_matches("a2a://");
        let url = target_url(written);
        let mut tries = Vec::new();
        let outcome = if url
            .as_ref()
            .is_some_and(|url| !via.gateway.config.allow_unregistered && !via.gateway.has_endpoint(url))
        {
            Err((403, Failure::new(FailureKind::Config, "this gateway relays to its registered agents only")))
        } else {
            let address = url.as_deref().map(Address::open);
            let address = address.as_ref().map(|address| (address, &*self.runtime.adapters.gateways, &via.env));
            let task = Task {
                work,
                placed: &[],
                idempotency_key: &key.map_or_else(|| header_safe(&work.task_id), String::from),
                resume: directions.resume,
                timeout: via.limits.call,
                max_bytes: via.limits.artifact_bytes,
                secrets: &via.secrets,
            };
            let (target, routing) =
                (Target { name: url.as_deref().unwrap_or(written), address }, directions.routing.unwrap_or_default());
            match via.gateway.route(target, &routing, &task, &mut |tried| tries.push(tried)).await {
                Ok(routed) if routed.returned.asking.is_some() && !directions.can_ask => Err((
                    502,
                    Failure::new(FailureKind::Rejected, "the agent needs more input, which this caller cannot give"),
                )),
                Ok(routed) => Ok(routed),
                Err(Unrouted::NoAgent(failure)) => Err((404, failure)),
                Err(Unrouted::AllFailed(failure)) => Err((502, failure)),
            }
        };
        let reply = RouteReply {
            attempts: tries.iter().filter(|tried| tried.was_called).count(),
            tries,
            ..RouteReply::default()
        };
        match outcome {
            Ok(Routed { returned, agent, endpoint }) => {
                let (routed_to, endpoint, cost) = (Some(agent), Some(endpoint), returned.cost);
                (
                    200,
                    RouteReply {
                        artifacts: returned.artifacts,
                        stderr: returned.stderr,
                        asking: returned.asking,
                        routed_to,
                        endpoint,
                        cost,
                        ..reply
                    },
                )
            }
            Err((status, failure)) => {
                (status, RouteReply { error: Some(failure.message), error_kind: Some(failure.kind), ..reply })
            }
        }
    }
}

pub(crate) fn status_of(gateway: &Gateway) -> api::GatewayStatus {
    let agents = gateway.agents();
    let count = |health: api::Health| agents.iter().filter(|agent| agent.health == api::name_of(health)).count() as u32;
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

pub(super) fn gateway_url(written: &str) -> Result<String> {
    let url = target_url(written.trim()).filter(|url| url.starts_with("http") && reqwest::Url::parse(url).is_ok());
    url.ok_or_else(|| {
        Error::invalid(format!("`{written}` is not a gateway's address")).with_hint("write it as http://host:port")
    })
}
