//! The daemon's one list of remote agents and gateways.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use reqwest::Client;

use super::address::Address;
use super::agents::Gateway;
use super::config::GatewayConfig;
use super::peer::Peer;
use super::prober;
use crate::http::{ClientSettings, Clients};
use crate::model::Failure;
use crate::project::Environment;

/// With this many peers known, those that nobody is using are forgotten.
const MAX_PEERS: usize = 4096;

/// Every agent and gateway in use. Runs with the same proxy and CA settings share them, and so share what is known of
/// each agent.
pub(crate) struct Gateways {
    http: Clients,
    peers: Mutex<HashMap<PeerKey, Arc<Peer>>>,
    /// A gateway lives while a run uses it, and its prober keeps it a while longer.
    gateways: Mutex<HashMap<GatewayKey, Weak<Gateway>>>,
    /// The address at which each gateway's file was last served.
    addresses: Mutex<HashMap<PathBuf, String>>,
}

/// An agent may be down through one proxy and alive through another, so it is a separate peer for each.
#[derive(PartialEq, Eq, Hash)]
struct PeerKey {
    address: Address,
    settings: ClientSettings,
}

#[derive(PartialEq, Eq, Hash)]
struct GatewayKey {
    path: PathBuf,
    identity: blake3::Hash,
    /// A gateway keeps an HTTP client for each of its agents, and these are their settings.
    settings: Vec<ClientSettings>,
}

impl Gateways {
    pub(crate) fn new(http: Clients) -> Self {
        Self { http, peers: Mutex::default(), gateways: Mutex::default(), addresses: Mutex::default() }
    }

    pub(crate) fn note_served(&self, config: &GatewayConfig, url: String) {
        crate::lock(&self.addresses).insert(config.path.clone(), url);
    }

    /// Where others reach a gateway.
    pub(crate) fn address_of(&self, config: &GatewayConfig) -> String {
        let served = || crate::lock(&self.addresses).get(&config.path).cloned();
        config.url.clone().or_else(served).unwrap_or_else(|| format!("http://{}:{}", config.host, config.port))
    }

    /// The gateway for a configuration, with its prober running.
    pub(crate) fn open(&self, config: &Arc<GatewayConfig>, env: &Environment) -> Result<Arc<Gateway>, Failure> {
        let settings =
            config.agents.iter().map(|agent| ClientSettings::for_url(&agent.address.endpoint, env)).collect();
        let key = GatewayKey { path: config.path.clone(), identity: config.identity, settings };
        let mut gateways = crate::lock(&self.gateways);
        if let Some(gateway) = gateways.get(&key).and_then(Weak::upgrade) {
            gateway.mark_used();
            return Ok(gateway);
        }
        let mut links = Vec::new();
        for agent in &config.agents {
            links.push(self.link(&agent.address, env)?);
        }
        let gateway = Arc::new(Gateway::new(config.clone(), links));
        gateways.retain(|_, known| known.strong_count() > 0);
        gateways.insert(key, Arc::downgrade(&gateway));
        tokio::spawn(prober::probe_while_used(gateway.clone()));
        Ok(gateway)
    }

    /// The agent at an address, and the HTTP client with which this environment reaches it.
    pub(crate) fn link(&self, address: &Address, env: &Environment) -> Result<(Arc<Peer>, Client), Failure> {
        let key = PeerKey { address: address.clone(), settings: ClientSettings::for_url(&address.endpoint, env) };
        let client = self.http.with_settings(&key.settings)?;
        Ok((self.peer(key), client))
    }

    pub(crate) fn client(&self, url: &str, env: &Environment) -> Result<Client, Failure> {
        self.http.for_url(url, env)
    }

    fn peer(&self, key: PeerKey) -> Arc<Peer> {
        let mut peers = crate::lock(&self.peers);
        if let Some(peer) = peers.get(&key) {
            return peer.clone();
        }
        if peers.len() >= MAX_PEERS {
            peers.retain(|_, peer| Arc::strong_count(peer) > 1);
        }
        let peer = Arc::new(Peer::new(key.address.clone()));
        peers.insert(key, peer.clone());
        peer
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::gateway::config::{AgentEntry, Backoff};

    fn config_with_agent(address: Address) -> Arc<GatewayConfig> {
        Arc::new(GatewayConfig {
            path: "gateway.yaml".into(),
            identity: blake3::hash(b""),
            host: String::new(),
            port: 0,
            url: None,
            webhooks: Vec::new(),
            keys: Vec::new(),
            agents: vec![AgentEntry { name: "a".into(), address, capabilities: Vec::new(), priority: 0 }],
            retries: 0,
            retry_delay: Duration::ZERO,
            backoff: Backoff::Fixed,
            failover: false,
            probe_interval: Duration::from_secs(60),
            probe_timeout: Duration::from_secs(1),
            allow_unregistered: false,
            workflows: Vec::new(),
        })
    }

    #[tokio::test]
    async fn only_runs_with_the_same_network_settings_share_a_gateway_and_its_peers() {
        let closed_port = tokio::net::TcpSocket::new_v4().unwrap();
        closed_port.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let url = format!("http://{}", closed_port.local_addr().unwrap());
        let config = config_with_agent(Address::without_credentials(&url));
        let gateways = Gateways::new(Clients::default());
        let open_with = |name: &str| gateways.open(&config, &Environment([(name.into(), url.clone())].into())).unwrap();

        let direct = open_with("UNRELATED");
        let proxied = open_with("HTTP_PROXY");
        assert!(Arc::ptr_eq(&direct, &open_with("ALSO_UNRELATED")));
        assert!(!Arc::ptr_eq(&direct, &proxied));
        assert!(!Arc::ptr_eq(direct.matching(&url)[0].peer, proxied.matching(&url)[0].peer));
    }
}
