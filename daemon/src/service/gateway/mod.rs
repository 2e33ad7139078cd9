//! A project's gateway: its state, the relaying that `binex gateway` offers, and workflows published as agents.

mod kept;
pub(crate) mod published;
mod relay;
mod triggers;

use std::sync::Arc;

use binex_proto::{self as api, Result};

pub(crate) use self::kept::KeptGateways;
use self::kept::gateway_file_path;
pub(crate) use self::relay::{Relay, RelayRefusal, Relayed};
pub(crate) use self::triggers::{Delivery, Triggers};
use crate::adapters::GATEWAY_KEY;
use crate::blocking::blocking;
use crate::gateway::{ExternalGateway, GatewayFile, Gateways};
use crate::runtime::{WorkflowLoader, gateway_url, project_around};

#[derive(Clone)]
pub(crate) struct ProjectGateways {
    loader: WorkflowLoader,
    gateways: Arc<Gateways>,
}

impl ProjectGateways {
    pub(super) fn new(loader: WorkflowLoader, gateways: Arc<Gateways>) -> Self {
        Self { loader, gateways }
    }

    /// The status of the gateway at the request's `url`, or else of the project's own.
    pub(crate) async fn get_gateway(&self, request: api::GatewayRequest) -> Result<api::GatewayStatus> {
        let caller = request.caller.unwrap_or_default();
        let Some(url) = request.url else { return self.status_of_own_gateway(caller).await };
        let loader = self.loader.clone();
        let env = blocking(move || loader.environments().assemble(&project_around(&caller.cwd), &caller.env)).await?;
        let url = gateway_url(&url)?;
        let external = ExternalGateway { gateways: &self.gateways, url: &url, env: &env, key_variable: GATEWAY_KEY };
        let mut status = external.health().await?;
        if request.with_agents {
            status.agents = external.agents().await?;
        }
        Ok(api::GatewayStatus { gateway: url, ..status })
    }

    /// The status of the gateway that the project's `gateway.yaml` describes.
    async fn status_of_own_gateway(&self, caller: api::Caller) -> Result<api::GatewayStatus> {
        let relay = self.open(caller, None).await?;
        relay.gateway.wait_for_first_probes().await;
        let path = relay.gateway.config.path.to_string_lossy().into_owned();
        Ok(api::GatewayStatus { gateway: path, ..relay.status() })
    }

    /// Opens the project's gateway, or the one that the file `config` describes.
    pub(crate) async fn open(&self, caller: api::Caller, config: Option<String>) -> Result<Relay> {
        let Self { loader, gateways } = self.clone();
        blocking(move || {
            let path = gateway_file_path(&caller.cwd, config)?;
            let project = project_around(&path.with_file_name("").to_string_lossy());
            let env = loader.environments().assemble(&project, &caller.env)?;
            let limits = loader.config().current()?.limits;
            let file = GatewayFile::read(&path, &env, limits)?;
            Relay::open(gateways, file, env, limits)
        })
        .await
    }
}
