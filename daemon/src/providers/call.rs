//! What a caller says about one call to a model, and what it is told while the call lasts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Map, Value};
use tokio::time::Instant;
use tokio_util::bytes::Bytes;

use super::open_call::OpenCall;
use crate::config::Config;
use crate::model::{Cost, Failure, Model, Timestamp};
use crate::project::Environment;
use crate::secrets::Secrets;
use crate::wires::{Caching, Reply, Wire};

pub(crate) struct ModelCall<'a> {
    pub(crate) model: &'a Model,
    pub(crate) endpoint: OwnEndpoint<'a>,
    pub(crate) stream: bool,
    /// What the caller knows that it will send again.
    pub(crate) caching: Caching,
    pub(crate) on_usage_limit: OnUsageLimit,
    /// For the call with all its tries.
    pub(crate) time_limit: Duration,
    /// When the caller will give up. No wait between tries goes past it, since a fallback could use that time.
    pub(crate) deadline: Option<Instant>,
    /// The provider's key and address come from here, and never from the daemon's own variables.
    pub(crate) env: &'a Environment,
    pub(crate) secrets: &'a Secrets,
    pub(crate) config: &'a Arc<Config>,
    pub(crate) observer: &'a dyn Observer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnUsageLimit {
    /// Wait within the call, if that takes little time.
    WaitBriefly,
    /// Fail at once if the limit has a known end, for which the caller waits.
    Return,
}

/// What takes the place of the provider's variables, and what is added to its requests.
#[derive(Clone, Copy, Default)]
pub(crate) struct OwnEndpoint<'a> {
    pub(crate) api_base: Option<&'a str>,
    pub(crate) api_key: Option<&'a str>,
    pub(crate) extra_body: Option<&'a Map<String, Value>>,
    pub(crate) extra_headers: Option<&'a BTreeMap<String, String>>,
}

/// One request that was sent, and what came of it.
pub(crate) struct Exchanged<'a> {
    pub(crate) model: &'a Model,
    pub(crate) wire: Wire,
    pub(crate) started_at: Timestamp,
    pub(crate) request: Bytes,
    pub(crate) status: Option<u16>,
    /// For a stream, the whole reply that it adds up to.
    pub(crate) body: Option<Arc<String>>,
    pub(crate) cost: Option<Cost>,
    pub(crate) outcome: Result<&'a Reply, &'a Failure>,
}

#[async_trait]
pub(crate) trait Observer: Send + Sync {
    /// Called once for each try that may have been billed, even if the call is dropped.
    fn cost(&self, cost: Cost);

    /// A request is about to be sent. An observer that must count it before the call is dropped keeps this.
    fn opened(&self, _call: &Arc<OpenCall>) {}

    /// Called after each try, unless the call is dropped.
    async fn exchanged(&self, _exchanged: Exchanged<'_>) {}

    /// Says why the call is tried again, or how it differs from what was asked.
    fn notice(&self, _text: &str) {}

    /// A piece of a streamed reply's text.
    fn token(&self, _text: &str) {}

    /// The model is writing something other than text.
    fn progress(&self) {}

    /// Asked before each try. An error ends the call.
    fn may_spend(&self) -> Result<(), Failure> {
        Ok(())
    }

    /// Returns when there is room for a call to this provider.
    async fn wait_for_slot(&self, _provider: &str) {}
}
