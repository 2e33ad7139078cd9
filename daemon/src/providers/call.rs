//! What a caller says about one call to a model, and what it is told while the call lasts.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use crate::config::Config;
use crate::model::{Cost, Failure, Model};
use crate::project::Environment;
use crate::secrets::Secrets;

pub(crate) struct ModelCall<'a> {
    pub(crate) model: &'a Model,
    pub(crate) endpoint: OwnEndpoint<'a>,
    pub(crate) stream: bool,
    /// For the call with all its tries.
    pub(crate) time_limit: Duration,
    /// When the caller will give up. No wait between tries goes past it, since a fallback could use that time.
    pub(crate) deadline: Option<Instant>,
    /// The provider's key and address come from here, and never from the daemon's own variables.
    pub(crate) env: &'a Environment,
    pub(crate) secrets: &'a Secrets,
    pub(crate) config: &'a Config,
    pub(crate) observer: &'a dyn Observer,
}

/// What takes the place of the provider's variables.
#[derive(Clone, Copy, Default)]
pub(crate) struct OwnEndpoint<'a> {
    pub(crate) api_base: Option<&'a str>,
    pub(crate) api_key: Option<&'a str>,
}

#[async_trait]
pub(crate) trait Observer: Send + Sync {
    /// Called once for each try that may have been billed, even if the call is dropped.
    fn cost(&self, cost: Cost);

    /// Says why the call is tried again.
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
