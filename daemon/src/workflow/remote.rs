//! The settings of `a2a://` nodes: their target, their credentials and their `routing`.

use serde::{Deserialize, Serialize};

use crate::model::{Protocol, Routing};

#[derive(Serialize, Deserialize)]
pub(crate) struct RemoteSettings {
    /// A base URL without a trailing slash, or a capability.
    pub(crate) target: String,
    pub(crate) api_key: Option<String>,
    /// `None` means that the agent's card decides.
    pub(crate) protocol: Option<Protocol>,
    pub(crate) routing: Routing,
}

impl RemoteSettings {
    /// The target, unless that is a capability.
    pub(super) fn url(&self) -> Option<&str> {
        if self.target.contains("://") { Some(&self.target) } else { None }
    }
}

/// The URL that a target stands for. A target with neither a scheme nor a port is a capability, and has none.
pub(crate) fn target_url(target: &str) -> Option<String> {
    let url = if target.contains("://") {
        target.to_owned()
    } else if has_port(target) {
        format!("http://{target}")
    } else {
        return None;
    };
    Some(url.trim_end_matches('/').to_owned())
}

fn has_port(target: &str) -> bool {
    let authority = target.split('/').next().unwrap_or(target);
    authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}
