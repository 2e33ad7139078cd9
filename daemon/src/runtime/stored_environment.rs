//! The variables of a run that outlast a restart, which are all but its credentials.

use serde::{Deserialize, Serialize};

use crate::adapters::Resources;
use crate::http::is_network_variable;
use crate::model::Json;
use crate::project::{Environment, Variables};
use crate::secrets::{SealKey, Trace, is_credential};

/// The plaintext of `RunSetup::environment`, and of a webhook delivery's settings.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredEnvironment {
    pub(super) variables: Variables,
    /// By these, a credential that does not come back after a restart is still kept out of what is stored.
    pub(super) traces: Vec<Trace>,
}

impl StoredEnvironment {
    pub(super) fn of(resources: &Resources) -> Self {
        let mut variables = resources.env.0.clone();
        variables.retain(|name, value| !is_credential(name, value));
        Self { variables, traces: resources.secrets.traces() }
    }

    /// Only the proxy and CA settings.
    pub(super) fn of_network(env: &Environment) -> Self {
        let mut variables = env.0.clone();
        variables.retain(|name, value| is_network_variable(name) && !is_credential(name, value));
        Self { variables, traces: Vec::new() }
    }

    pub(super) fn encrypted(&self, key: &SealKey) -> String {
        key.encrypt(Json::of(self).raw().as_bytes())
    }

    /// `None` for text that was encrypted under another key.
    pub(super) fn decrypted(text: &str, key: &SealKey) -> Option<Self> {
        serde_json::from_slice(&key.decrypt(text)?).ok()
    }
}
