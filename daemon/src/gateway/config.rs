//! The settings in a `gateway.yaml`.

use std::path::PathBuf;
use std::time::Duration;

use super::address::Address;

pub(crate) struct GatewayConfig {
    pub(crate) path: PathBuf,
    /// A hash of the file's text, and of the values of the variables that the text names.
    pub(super) identity: blake3::Hash,
    pub(crate) host: String,
    pub(crate) port: u16,
    /// The address at which others reach it, if that is not its host and port.
    pub(super) url: Option<String>,
    /// The keys that callers may present, each after its owner's name.
    pub(crate) keys: Vec<(String, String)>,
    pub(super) agents: Vec<AgentEntry>,
    /// How many more calls an agent gets after a transient failure.
    pub(super) retries: u32,
    /// The wait before the first retry.
    pub(super) retry_delay: Duration,
    pub(super) backoff: Backoff,
    /// Whether a task goes to another agent when one has failed.
    pub(super) failover: bool,
    pub(super) probe_interval: Duration,
    pub(super) probe_timeout: Duration,
    /// Whether the standalone server relays to addresses that are not in `agents`.
    pub(crate) allow_unregistered: bool,
    pub(crate) workflows: Vec<Published>,
    pub(crate) webhooks: Vec<IncomingWebhook>,
}

impl GatewayConfig {
    /// Whether all that it serves has a secret of its own.
    pub(crate) fn needs_no_keys(&self) -> bool {
        self.agents.is_empty() && self.workflows.is_empty() && !self.allow_unregistered
    }
}

/// A workflow that each signed delivery to one address starts.
pub(crate) struct IncomingWebhook {
    pub(crate) workflow: Published,
    pub(crate) secret: String,
}

pub(super) struct AgentEntry {
    pub(super) name: String,
    pub(super) address: Address,
    pub(super) capabilities: Vec<String>,
    /// The agent with the lower number is tried first.
    pub(super) priority: i32,
}

/// How the wait changes from one retry to the next.
#[derive(Clone, Copy)]
pub(super) enum Backoff {
    Exponential,
    Fixed,
}

/// A workflow that the standalone server offers as an agent.
pub(crate) struct Published {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
}
