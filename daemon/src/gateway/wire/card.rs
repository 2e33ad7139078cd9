//! An agent's card, which says how the agent is called and what it can do.
//!
//! A standard A2A agent serves its card at a well-known path. An agent that has no valid card there is taken to speak
//! Binex's own wire, unless its address names a protocol or is that of a card.

use indexmap::IndexSet;
use reqwest::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use reqwest::{Client, Method, Response, StatusCode, Url};
use serde_json::Value;

use super::a2a::{VERSION_HEADER, Version, items_of};
use super::security::Security;
use crate::gateway::address::{Address, KeyPlace};
use crate::http::{read_body, transport_failure};
use crate::model::{Failure, FailureKind, Protocol};

const MAX_CARD_BYTES: usize = 1 << 20;

pub(crate) struct Card {
    /// `None` for Binex's own wire.
    pub(crate) interface: Option<Interface>,
    /// The ids and names of the agent's skills.
    pub(crate) skills: Vec<String>,
    pub(crate) status: CardStatus,
}

/// What came of asking an agent for its card.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CardStatus {
    Served,
    /// The agent has no valid card.
    Absent,
    /// The request met a fault or was refused, so the agent may have a card after all.
    Unreadable,
}

/// Where and how a standard agent is called.
#[derive(PartialEq)]
pub(crate) struct Interface {
    pub(super) url: String,
    pub(super) version: Version,
    pub(super) binding: Binding,
    pub(super) tenant: Option<String>,
    pub(super) security: Security,
    /// Where the card says that the agent is, if that is another server than the one that served the card.
    pub(super) listed_elsewhere: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Binding {
    JsonRpc,
    HttpJson,
}

/// An interface as a card lists it.
struct Offer<'a> {
    url: &'a str,
    binding: Option<&'a str>,
    version: Option<&'a str>,
    tenant: Option<&'a str>,
}

impl Card {
    pub(crate) async fn fetch(client: &Client, address: &Address) -> Result<Self, Failure> {
        if address.protocol == Some(Protocol::Binex) {
            return Ok(Self::absent(address));
        }
        let card = Self::fetch_if_there(client, address).await?;
        if !address.is_of_card() {
            return Ok(card);
        }
        let (kind, problem) = match card.status {
            CardStatus::Served => return Ok(card),
            CardStatus::Absent => (FailureKind::NotFound, "there is no valid agent card at"),
            CardStatus::Unreadable => (FailureKind::Server, "the agent card could not be read from"),
        };
        Err(Failure::new(kind, format!("{problem} {}", shown_url(&address.endpoint))))
    }

    async fn fetch_if_there(client: &Client, address: &Address) -> Result<Self, Failure> {
        let (response, key_place) = match request_card(client, address).await {
            Ok(answered) => answered,
            Err(error) if error.is_connect() || error.is_builder() => return Err(transport_failure(&error)),
            Err(_) => return Ok(Self::unreadable(address)),
        };
        let status = response.status();
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            return Ok(Self::unreadable(address));
        }
        if is_refusal(status) && address.is_of_card() {
            let message = format!("{} answered {status}; check the agent's `api_key`", shown_url(&address.endpoint));
            return Err(Failure::new(FailureKind::Auth, message));
        }
        // A token that has run out must not turn a standard agent into one of Binex's wire.
        if is_refusal(status) {
            return Ok(Self::unreadable(address));
        }
        if !status.is_success() {
            return Ok(Self::absent(address));
        }
        let Ok(body) = read_body(response, MAX_CARD_BYTES).await else { return Ok(Self::unreadable(address)) };
        Self::read(&serde_json::from_slice(&body).unwrap_or_default(), address, key_place)
    }

    /// What stands in for the card of an agent that has no valid one.
    pub(crate) fn absent(address: &Address) -> Self {
        let interface = version_set_by_hand(address).map(|version| Interface {
            url: address.endpoint.clone(),
            version,
            binding: Binding::JsonRpc,
            tenant: None,
            security: Security::Met(KeyPlace::USUAL),
            listed_elsewhere: None,
        });
        Self { interface, skills: Vec::new(), status: CardStatus::Absent }
    }

    fn unreadable(address: &Address) -> Self {
        Self { status: CardStatus::Unreadable, ..Self::absent(address) }
    }

    pub(crate) fn protocol(&self) -> Protocol {
        let Some(interface) = &self.interface else { return Protocol::Binex };
        match interface.version {
            Version::V1 => Protocol::A2a1,
            Version::V03 => Protocol::A2a03,
        }
    }

    /// `key_place` is where the key was when the card was served.
    fn read(card: &Value, address: &Address, key_place: KeyPlace) -> Result<Self, Failure> {
        let offers = offers_in(card);
        let has_required_fields =
            card["name"].is_string() && card["skills"].is_array() && card["capabilities"].is_object();
        if offers.is_empty() || !has_required_fields {
            return Ok(Self::absent(address));
        }
        let security = Security::of(card, address, key_place);
        let Some(interface) = choose_interface(&offers, address, &security) else {
            let message = "the agent's card offers neither JSON-RPC nor, in A2A 1.0, HTTP+JSON";
            return Err(Failure::new(FailureKind::Config, message));
        };
        Ok(Self { interface: Some(interface), skills: skills_in(card), status: CardStatus::Served })
    }
}

/// Asks for a card, and returns the response with the place that the key was in.
///
/// Only the card says where the key belongs. So if the card itself is refused, the key is tried as `Authorization`.
async fn request_card(client: &Client, address: &Address) -> reqwest::Result<(Response, KeyPlace)> {
    let send = |place: &KeyPlace| {
        let request = address.request(client, Method::GET, &address.card_url(), place);
        request.header(VERSION_HEADER, Version::V1.header()).send()
    };
    let response = send(&KeyPlace::USUAL).await?;
    if !is_refusal(response.status()) || address.key.is_none() || address.header(&AUTHORIZATION).is_some() {
        return Ok((response, KeyPlace::USUAL));
    }
    let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok()).unwrap_or("");
    let place = if challenge.to_ascii_lowercase().starts_with("basic") { KeyPlace::Basic } else { KeyPlace::Bearer };
    Ok((send(&place).await?, place))
}

fn is_refusal(status: StatusCode) -> bool {
    FailureKind::of_http_status(status.as_u16()) == FailureKind::Auth
}

/// A URL without its login and its query, either of which may hold a secret.
pub(super) fn shown_url(url: &str) -> String {
    Url::parse(url)
        .map_or_else(|_| String::new(), |url| format!("{}{}", url.origin().ascii_serialization(), url.path()))
}

fn version_set_by_hand(address: &Address) -> Option<Version> {
    Version::of(address.protocol?)
}

/// The interfaces that a card lists, best first: those in the form of 1.0, and then those in the form of 0.3.
/// One of a version that Binex does not know comes last.
fn offers_in(card: &Value) -> Vec<Offer<'_>> {
    let mut offers = Vec::new();
    for listed in items_of(&card["supportedInterfaces"]) {
        if let Some(url) = listed["url"].as_str() {
            offers.push(Offer {
                url,
                binding: listed["protocolBinding"].as_str(),
                version: listed["protocolVersion"].as_str(),
                tenant: listed["tenant"].as_str(),
            });
        }
    }
    // In the form of 0.3, one version holds for the whole card.
    let version = Some(card["protocolVersion"].as_str().unwrap_or("0.3"));
    if let Some(url) = card["url"].as_str() {
        offers.push(Offer { url, binding: card["preferredTransport"].as_str(), version, tenant: None });
    }
    for listed in items_of(&card["additionalInterfaces"]) {
        if let Some(url) = listed["url"].as_str() {
            offers.push(Offer { url, binding: listed["transport"].as_str(), version, tenant: None });
        }
    }
    offers.sort_by_key(Offer::is_of_later_version);
    offers
}

/// The best offer that Binex can use. A version that is set by hand picks among the offers, and if none has that
/// version, it overrides that of the best.
fn choose_interface(offers: &[Offer], address: &Address, security: &Security) -> Option<Interface> {
    let mut usable = offers.iter().filter_map(|offer| offer.to_interface(address, security));
    let best = usable.next()?;
    match version_set_by_hand(address) {
        Some(version) if version != best.version => {
            Some(usable.find(|interface| interface.version == version).unwrap_or(Interface { version, ..best }))
        }
        Some(_) | None => Some(best),
    }
}

/// The ids and names of a card's skills, each once.
fn skills_in(card: &Value) -> Vec<String> {
    let mut skills = IndexSet::new();
    for skill in items_of(&card["skills"]) {
        for field in ["id", "name"] {
            if let Some(text) = skill[field].as_str() {
                skills.insert(text.to_owned());
            }
        }
    }
    skills.into_iter().collect()
}

impl Offer<'_> {
    fn is_of_later_version(&self) -> bool {
        let major = self.version.and_then(|version| version.split('.').next()?.parse::<u32>().ok());
        major.is_some_and(|major| major > 1)
    }

    /// Returns `None` for an offer that Binex cannot use.
    fn to_interface(&self, address: &Address, security: &Security) -> Option<Interface> {
        let is_before_1 = self.version.is_some_and(|version| version.starts_with("0."));
        let version = if is_before_1 { Version::V03 } else { Version::V1 };
        let binding = match self.binding {
            None | Some("JSONRPC") => Binding::JsonRpc,
            Some("HTTP+JSON") if version == Version::V1 => Binding::HttpJson,
            Some(_) => return None,
        };
        let tenant = self.tenant.filter(|tenant| !tenant.is_empty()).map(String::from);
        let endpoint = Url::parse(&address.endpoint).ok()?;
        let listed = endpoint.join(self.url).ok()?;
        let listed_elsewhere =
            if listed.origin() == endpoint.origin() { None } else { Some(shown_url(listed.as_str())) };
        let url = url_to_call(listed, endpoint, address);
        Some(Interface { url, version, binding, tenant, security: security.clone(), listed_elsewhere })
    }
}

/// Where the calls go, given the URL that a card lists.
///
/// Only that URL's path and query are taken if its host is not to be followed: credentials stay with the endpoint's
/// host, and a card's `localhost` means the agent's own machine.
fn url_to_call(listed: Url, mut endpoint: Url, address: &Address) -> String {
    let is_local = matches!(listed.host_str(), Some("localhost" | "127.0.0.1" | "0.0.0.0" | "[::1]" | "[::]"));
    if is_local || address.is_pinned || address.has_credentials() {
        endpoint.set_path(listed.path());
        endpoint.set_query(listed.query());
        return endpoint.into();
    }
    listed.into()
}
