//! Reads an `a2a://` node's target, its `config` and its `routing`.

use super::loader::Loader;
use crate::document::{Fields, Item, Read};
use crate::model::{Preference, Protocol, Routing};
use crate::workflow::{RemoteSettings, target_url};

const PREFERENCES: &[(&str, Preference)] =
    &[("highest_priority", Preference::HighestPriority), ("lowest_latency", Preference::LowestLatency)];

impl Loader<'_> {
    pub(super) fn remote(&mut self, item: &Item, target: &str, node: Fields) -> Option<RemoteSettings> {
        let mut api_key = None;
        let mut protocol = None;
        if let Some(config) = node.get("config")
            && let Some(config) = self.fields(config, &["api_key", "protocol"])
        {
            api_key = config.get("api_key").and_then(|item| self.scalar(item, "a key", parse_api_key));
            protocol = config.get("protocol").and_then(|item| self.choice(item, Protocol::NAMES)).flatten();
        }
        let routing = node.get("routing").and_then(|item| self.routing(item)).unwrap_or_default();
        if !self.bindings.has_gateway
            && let Some(span) = node.key_span("routing")
        {
            self.findings.warning(span, "`routing` is ignored without a gateway");
        }
        let target = self.remote_target(item, target)?;
        Some(RemoteSettings { target, api_key, protocol, routing })
    }

    /// A URL, or a capability for the gateway to find an agent for.
    fn remote_target(&mut self, item: &Item, target: &str) -> Option<String> {
        if let Some(url) = target_url(target) {
            return self.url(item, &url);
        }
        if self.bindings.has_gateway && !target.is_empty() {
            return Some(target.to_owned());
        }
        self.findings
            .error(&item.span, format!("`{target}` is a capability, and there is no gateway"))
            .hint("add a gateway.yaml to the project, pass --gateway URL, or write `a2a://http://host:port`");
        None
    }

    fn routing(&mut self, item: &Item) -> Option<Routing> {
        let fields = self.fields(item, &["prefer", "timeout_ms", "retry_count", "failover"])?;
        Some(Routing {
            prefer: fields.get("prefer").and_then(|item| self.choice(item, PREFERENCES)).unwrap_or_default(),
            timeout_ms: fields.get("timeout_ms").and_then(|item| self.whole_number(item, 1)),
            retry_count: fields.get("retry_count").and_then(|item| self.whole_number(item, 0)),
            failover: fields.get("failover").and_then(|item| self.flag(item)),
        })
    }
}

/// A key is sent in an HTTP header, so it must be printable ASCII.
fn parse_api_key(text: &str) -> Option<String> {
    let is_printable = text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_control());
    if is_printable { Some(text.to_owned()) } else { None }
}
