//! An agent's card, which says how it is called.

use reqwest::{Client, Method, Url};
use serde_json::Value;

use super::a2a::Version;
use crate::gateway::Address;
use crate::http::{read_body, transport_failure};
use crate::model::{Failure, FailureKind, Protocol};

const MAX_CARD_BYTES: usize = 1 << 20;

pub(crate) struct Card {
    /// `None` for Binex's own wire.
    pub(crate) interface: Option<Interface>,
    /// The ids and names of its skills.
    pub(crate) skills: Vec<String>,
    /// Whether the agent really serves a card.
    pub(crate) is_served: bool,
    /// Whether the request for it met a fault, so that the agent may have one after all.
    pub(crate) is_in_doubt: bool,
}

#[derive(PartialEq)]
pub(crate) struct Interface {
    pub(super) url: String,
    pub(super) version: Version,
    /// HTTP+JSON, where the default is JSON-RPC.
    pub(super) is_rest: bool,
    pub(super) tenant: Option<String>,
}

impl Card {
    /// For an agent without a valid card.
    pub(crate) fn absent(address: &Address) -> Self {
        let at_endpoint = |version| Interface { url: address.endpoint.clone(), version, is_rest: false, tenant: None };
        Self {
            interface: address.protocol.and_then(Version::of).map(at_endpoint),
            skills: Vec::new(),
            is_served: false,
            is_in_doubt: false,
        }
    }

    pub(crate) fn protocol(&self) -> Protocol {
        match self.interface.as_ref().map(|interface| interface.version) {
            None => Protocol::Binex,
            Some(Version::V1) => Protocol::A2a1,
            Some(Version::V03) => Protocol::A2a03,
        }
    }

    pub(crate) async fn fetch(client: &Client, address: &Address) -> Result<Self, Failure> {
        if address.protocol == Some(Protocol::Binex) {
            return Ok(Self::absent(address));
        }
        let request =
            address.request(client, Method::GET, &format!("{}/.well-known/agent-card.json", address.endpoint));
        let response = match request.header("A2A-Version", "1.0").send().await {
            Err(error) if error.is_connect() || error.is_builder() => return Err(transport_failure(&error)),
            other => other.ok(),
        };
        let unanswered = || Self { is_in_doubt: true, ..Self::absent(address) };
        let Some(response) = response.filter(|it| !it.status().is_server_error() && it.status() != 429) else {
            return Ok(unanswered());
        };
        if !response.status().is_success() {
            return Ok(Self::absent(address));
        }
        let Ok(body) = read_body(response, MAX_CARD_BYTES).await else { return Ok(unanswered()) };
        Self::read(&serde_json::from_slice(&body).unwrap_or_default(), address)
    }

    fn read(card: &Value, address: &Address) -> Result<Self, Failure> {
        let list = |key: &str| card[key].as_array().into_iter().flatten();
        let old_version = card["protocolVersion"].as_str().unwrap_or("0.3");
        // Each is a URL, a binding, a version and a tenant, best first.
        let current = list("supportedInterfaces").map(|it| {
            (&it["url"], it["protocolBinding"].as_str(), it["protocolVersion"].as_str(), it["tenant"].as_str())
        });
        let preferred = (&card["url"], card["preferredTransport"].as_str(), Some(old_version), None);
        let additional =
            list("additionalInterfaces").map(|it| (&it["url"], it["transport"].as_str(), Some(old_version), None));
        let offered: Vec<_> =
            current.chain([preferred]).chain(additional).filter(|(url, ..)| url.is_string()).collect();
        if offered.is_empty()
            || !card["name"].is_string()
            || !card["skills"].is_array()
            || !card["capabilities"].is_object()
        {
            return Ok(Self::absent(address));
        }
        let usable = offered.iter().filter_map(|&(url, binding, version, tenant)| {
            let version =
                if version.is_some_and(|version| version.starts_with("0.")) { Version::V03 } else { Version::V1 };
            let is_rest = match (binding.unwrap_or("JSONRPC"), version) {
                ("JSONRPC", _) => false,
                ("HTTP+JSON", Version::V1) => true,
                _ => return None,
            };
            let tenant = tenant.filter(|tenant| !tenant.is_empty()).map(String::from);
            Some(Interface { url: locate(url.as_str()?, address)?, version, is_rest, tenant })
        });
        let mut usable: Vec<_> = usable.collect();
        let wanted = address.protocol.and_then(Version::of);
        let chosen = usable.iter().position(|interface| Some(interface.version) == wanted).unwrap_or(0);
        if usable.is_empty() {
            return Err(Failure::new(
                FailureKind::Config,
                "the agent's card offers neither JSON-RPC nor, in A2A 1.0, HTTP+JSON",
            ));
        }
        let interface = usable.swap_remove(chosen);
        let names = list("skills").flat_map(|skill| [&skill["id"], &skill["name"]]).filter_map(Value::as_str);
        let skills = names.map(String::from).collect::<indexmap::IndexSet<_>>().into_iter().collect();
        Ok(Self {
            interface: Some(Interface { version: wanted.unwrap_or(interface.version), ..interface }),
            skills,
            is_served: true,
            is_in_doubt: false,
        })
    }
}

/// Where calls go. Credentials stay with the endpoint's host; and a card's `localhost` means the agent's own machine.
fn locate(listed: &str, address: &Address) -> Option<String> {
    let endpoint = Url::parse(&address.endpoint).ok()?;
    let listed = endpoint.join(listed).ok()?;
    let is_local = matches!(listed.host_str(), Some("localhost" | "127.0.0.1" | "0.0.0.0" | "[::1]" | "[::]"));
    if !(is_local || address.is_pinned || !address.headers.is_empty()) {
        return Some(listed.into());
    }
    let mut pinned = endpoint;
    pinned.set_path(listed.path());
    pinned.set_query(listed.query());
    Some(pinned.into())
}
