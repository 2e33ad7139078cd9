//! What the routes of one standalone gateway share.

use std::sync::Arc;

use binex_proto::{Error, Result};
use tokio_util::sync::CancellationToken;

use crate::gateway::Published;
use crate::service::{Relay, Service};

pub(super) struct Server {
    pub(super) service: Arc<Service>,
    pub(super) relay: Relay,
    /// Cancelled when the gateway stops.
    pub(super) closed: CancellationToken,
}

impl Server {
    pub(super) fn published(&self, name: &str) -> Result<&Published> {
        let found = self.relay.gateway.config.workflows.iter().find(|published| published.name == name);
        found.ok_or_else(|| Error::not_found(format!("no workflow is published as `{name}`")))
    }
}
