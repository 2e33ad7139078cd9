//! `a2a://` nodes: their target, their credentials and their `routing`.

use serde::{Deserialize, Serialize};

use super::load::Loader;
use crate::document::{Fields, Item, Read};
use crate::model::{Preference, Protocol, Routing};

#[derive(Serialize, Deserialize)]
pub(crate) struct RemoteSettings {
    /// A base URL without a trailing slash, or a capability.
    pub(crate) target: String,
    pub(crate) api_key: Option<String>,
    pub(crate) protocol: Option<Protocol>,
    pub(crate) routing: Routing,
}

/// The URL that a target stands for, unless it is a capability.
pub(crate) fn target_url(target: &str) -> Option<String> {
    let authority = target.split('/').next().unwrap_or(target);
    let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let url =
        if target.contains("://") { Some(target.to_owned()) } else { has_port.then(|| format!("http://{target}")) };
    url.map(|url| url.trim_end_matches('/').to_owned())
}

impl Loader<'_> {
    pub(super) fn remote(&mut self, item: &Item, target: &str, node: Fields) -> Option<RemoteSettings> {
        let config = node.get("config").and_then(|config| self.fields(config, &["api_key", "protocol"]));
        let api_key = config.and_then(|config| config.get("api_key")).and_then(|item| {
            self.scalar(item, "a key", |key| {
                key.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_control()).then(|| key.to_owned())
            })
        });
        let protocol =
            config.and_then(|config| config.get("protocol")).and_then(|item| self.choice(item, Protocol::NAMES));
        let routing = node.get("routing").and_then(|item| self.routing(item)).unwrap_or_default();
        if let Some(span) = node.key_span("routing").filter(|_| !self.bindings.has_gateway) {
            self.findings.warning(span, "`routing` is ignored without a gateway");
        }
        let target = match target_url(target) {
            Some(url) => self.url(item, &url)?,
            None if self.bindings.has_gateway && !target.is_empty() => target.to_owned(),
            None => {
                let finding =
                    self.findings.error(&item.span, format!("`{target}` is a capability, and there is no gateway"));
                finding
                    .hint("add a gateway.yaml to the project, pass --gateway URL, or write `a2a://http://host:port`");
                return None;
            }
        };
        Some(RemoteSettings { target, api_key, protocol: protocol.flatten(), routing })
    }

    fn routing(&mut self, item: &Item) -> Option<Routing> {
        let fields = self.fields(item, &["prefer", "timeout_ms", "retry_count", "failover"])?;
        let preferences =
            [("highest_priority", Preference::HighestPriority), ("lowest_latency", Preference::LowestLatency)];
        Some(Routing {
            prefer: fields.get("prefer").and_then(|item| self.choice(item, &preferences)).unwrap_or_default(),
            timeout_ms: fields.get("timeout_ms").and_then(|item| self.whole_number(item, 1)),
            retry_count: fields.get("retry_count").and_then(|item| self.whole_number(item, 0)),
            failover: fields.get("failover").and_then(|item| self.flag(item)),
        })
    }
}
