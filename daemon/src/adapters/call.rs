//! What an adapter is given: a request, on the machine that serves it.

use std::path::PathBuf;
use std::time::Duration;

use tokio::time::Instant;

use super::host::Host;
use super::request::AttemptRequest;
use crate::model::Model;
use crate::providers::{ModelCall, Observer, OnUsageLimit, OwnEndpoint};
use crate::wires::Caching;
use crate::workflow::LlmSettings;

pub(crate) struct Call {
    pub(crate) request: AttemptRequest,
    pub(crate) host: Host,
    /// The folder in which the node sees the run's workspace.
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) started: Instant,
}

impl Call {
    /// The limit for one call to a model, an agent or a tool. A node's deadline, which the runtime holds, replaces it.
    pub(super) fn time_limit(&self) -> Duration {
        match self.request.node.deadline {
            Some(_) => Duration::MAX,
            None => self.host.resources.config.limits.call,
        }
    }

    /// An unstreamed call to a model, at the attempt's cost and within its limits.
    pub(super) fn to_model<'a>(
        &'a self,
        model: &'a Model,
        settings: &'a LlmSettings,
        observer: &'a dyn Observer,
    ) -> ModelCall<'a> {
        let resources = &self.host.resources;
        ModelCall {
            model,
            endpoint: own_endpoint(settings, model),
            stream: false,
            caching: Caching::default(),
            on_usage_limit: OnUsageLimit::WaitBriefly,
            time_limit: self.time_limit(),
            deadline: self.request.node.deadline.map(|deadline| self.started + deadline),
            env: &resources.env,
            secrets: &resources.secrets,
            config: &resources.config,
            observer,
        }
    }
}

/// A node's key, address and additions are for its own provider, and not for a fallback's.
pub(super) fn own_endpoint<'a>(settings: &'a LlmSettings, model: &Model) -> OwnEndpoint<'a> {
    if settings.model.provider != model.provider {
        return OwnEndpoint::default();
    }
    OwnEndpoint {
        api_base: settings.api_base.as_deref(),
        api_key: settings.api_key.as_deref(),
        extra_body: Some(&settings.extra_body),
        extra_headers: Some(&settings.extra_headers),
    }
}
