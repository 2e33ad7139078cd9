//! Asking a gateway that runs elsewhere how it and its agents are.

use std::time::Duration;

use binex_proto::{self as api, Error, ErrorKind, Result};
use reqwest::StatusCode;

use super::registry::Gateways;
use crate::http::{read_body, transport_failure};
use crate::model::Failure;
use crate::project::Environment;

const STATUS_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_STATUS_BYTES: usize = 16 << 20;

pub(crate) struct ExternalGateway<'a> {
    pub(crate) gateways: &'a Gateways,
    pub(crate) url: &'a str,
    pub(crate) env: &'a Environment,
    /// The name of the variable that holds the gateway's key.
    pub(crate) key_variable: &'a str,
}

impl ExternalGateway<'_> {
    /// How many agents are in each state of health, without the agents themselves.
    pub(crate) async fn health(&self) -> Result<api::GatewayStatus> {
        self.get("health").await
    }

    pub(crate) async fn agents(&self) -> Result<Vec<api::GatewayAgent>> {
        Ok(self.get("agents").await?.agents)
    }

    async fn get(&self, path: &str) -> Result<api::GatewayStatus> {
        let url = format!("{}/{path}", self.url);
        let client = self.gateways.client(&url, self.env).map_err(unreachable)?;
        let mut request = client.get(&url).timeout(STATUS_TIMEOUT);
        if let Some(key) = self.env.setting(self.key_variable) {
            request = request.header("X-API-Key", key);
        }
        let response = request.send().await.map_err(|error| unreachable(transport_failure(&error)))?;
        let status = response.status();
        if status == StatusCode::UNAUTHORIZED {
            return Err(Error::new(ErrorKind::Unauthorized, "the gateway refused the key")
                .with_hint(format!("set {}", self.key_variable)));
        }
        if !status.is_success() {
            return Err(Error::unavailable(format!("{url} answered {status}")));
        }
        let body = read_body(response, MAX_STATUS_BYTES).await.map_err(unreachable)?;
        serde_json::from_slice(&body).map_err(|cause| Error::unavailable(format!("{url} is not a gateway: {cause}")))
    }
}

fn unreachable(failure: Failure) -> Error {
    Error::unavailable(failure.message).with_hint("`binex gateway` starts a gateway")
}
