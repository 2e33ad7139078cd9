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
use crate::http::Clients;
use crate::model::Failure;
use crate::project::Environment;

/// With this many peers known, those that nobody is using are forgotten.
const MAX_PEERS: usize = 4096;

/// Every agent and gateway in use. All runs share them, and so share what is known of each agent.
pub(crate) struct Gateways {
    http: Clients,
    peers: Mutex<HashMap<Address, Arc<Peer>>>,
    /// By the path and the identity of their files. A gateway lives while a run uses it, and its prober keeps it a
    /// while longer.
    gateways: Mutex<HashMap<(PathBuf, blake3::Hash), Weak<Gateway>>>,
}

impl Gateways {
    pub(crate) fn new(http: Clients) -> Self {
        Self { http, peers: Mutex::default(), gateways: Mutex::default() }
    }

    /// The gateway for a configuration, with its prober running.
    pub(crate) fn open(&self, config: &Arc<GatewayConfig>, env: &Environment) -> Result<Arc<Gateway>, Failure> {
        let mut gateways = crate::lock(&self.gateways);
        let key = (config.path.clone(), config.identity);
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
        Ok((self.peer(address), self.client(&address.endpoint, env)?))
    }

    pub(crate) fn client(&self, url: &str, env: &Environment) -> Result<Client, Failure> {
        self.http.for_url(url, env)
    }

    fn peer(&self, address: &Address) -> Arc<Peer> {
        let mut peers = crate::lock(&self.peers);
        if let Some(peer) = peers.get(address) {
            return peer.clone();
        }
        if peers.len() >= MAX_PEERS {
            peers.retain(|_, peer| Arc::strong_count(peer) > 1);
        }
        let peer = Arc::new(Peer::new(address.clone()));
        peers.insert(address.clone(), peer.clone());
        peer
    }
}
