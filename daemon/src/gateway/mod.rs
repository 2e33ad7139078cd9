//! Reaching remote agents: their wires, their health, and the routing of a task to one that can take it.

mod config;
mod peer;
mod prober;
mod router;
pub(crate) mod wire;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

pub(crate) use config::{GatewayConfig, GatewayFile, Published, literal_secrets};
pub(crate) use peer::{Address, Peer};
pub(crate) use router::{Gateway, Routed, Target, Unrouted};

use crate::http::Clients;
use crate::model::Failure;
use crate::project::Environment;

const MAX_PEERS: usize = 4096;

/// Every agent and gateway in use. All runs share them, and so share what is known of each agent.
pub(crate) struct Gateways {
    http: Clients,
    peers: Mutex<HashMap<Address, Arc<Peer>>>,
    /// By file and content. A gateway lives while a run uses it, and its prober keeps it a while longer.
    gateways: Mutex<HashMap<(PathBuf, blake3::Hash), Weak<Gateway>>>,
}

impl Gateways {
    pub(crate) fn new(http: Clients) -> Self {
        Self { http, peers: Mutex::default(), gateways: Mutex::default() }
    }

    pub(crate) fn peer(&self, address: &Address) -> Arc<Peer> {
        let mut peers = crate::lock(&self.peers);
        if let Some(peer) = peers.get(address) {
            return peer.clone();
        }
        if peers.len() >= MAX_PEERS {
            peers.retain(|_, peer| Arc::strong_count(peer) > 1);
        }
        peers.entry(address.clone()).or_insert_with(|| Arc::new(Peer::new(address.clone()))).clone()
    }

    pub(crate) fn client(&self, url: &str, env: &Environment) -> Result<reqwest::Client, Failure> {
        self.http.for_url(url, env)
    }

    pub(crate) fn link(&self, address: &Address, env: &Environment) -> Result<(Arc<Peer>, reqwest::Client), Failure> {
        Ok((self.peer(address), self.client(&address.endpoint, env)?))
    }

    /// The gateway for a configuration, with its prober running.
    pub(crate) fn open(&self, config: &Arc<GatewayConfig>, env: &Environment) -> Result<Arc<Gateway>, Failure> {
        let mut gateways = crate::lock(&self.gateways);
        let key = (config.path.clone(), config.identity);
        if let Some(gateway) = gateways.get(&key).and_then(Weak::upgrade) {
            gateway.mark_used();
            return Ok(gateway);
        }
        let link = |agent: &config::AgentEntry| self.link(&agent.address, env);
        let gateway = Arc::new(Gateway::new(config.clone(), config.agents.iter().map(link).collect::<Result<_, _>>()?));
        gateways.retain(|_, known| known.strong_count() > 0);
        gateways.insert(key, Arc::downgrade(&gateway));
        tokio::spawn(prober::keep_watch(gateway.clone()));
        Ok(gateway)
    }
}
