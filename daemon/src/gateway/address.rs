//! Where a remote agent is, and what it takes to call it.

use reqwest::header::{AUTHORIZATION, COOKIE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Url};

use crate::http::{basic_authorization, take_login};
use crate::model::Protocol;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    /// The URL of the agent or of its card, without a trailing slash.
    pub(crate) endpoint: String,
    /// The `api_key`, which goes where the agent's card wants it.
    pub(crate) key: Option<String>,
    /// These go with every request as they are.
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
    /// `None` to go by the agent's card.
    pub(crate) protocol: Option<Protocol>,
    /// Whether calls stay with the endpoint's host, wherever the agent's card points.
    pub(crate) is_pinned: bool,
}

/// Where a request carries the key.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum KeyPlace {
    Header(HeaderName),
    Query(String),
    Cookie(String),
    Bearer,
    /// The key is `USER:PASSWORD`.
    Basic,
}

impl KeyPlace {
    /// For an agent that does not say.
    pub(super) const USUAL: Self = Self::Header(HeaderName::from_static("x-api-key"));

    pub(super) fn fits(&self, key: &str) -> bool {
        match self {
            Self::Basic => key.contains(':'),
            Self::Cookie(_) => !key.contains(';'),
            Self::Header(_) | Self::Query(_) | Self::Bearer => true,
        }
    }
}

impl Address {
    /// The address of an agent that needs no credentials, and whose card says how to call it.
    pub(crate) fn without_credentials(endpoint: &str) -> Self {
        Self {
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            key: None,
            headers: Vec::new(),
            protocol: None,
            is_pinned: false,
        }
    }

    /// Turns the `user:password@` of the endpoint into a header, since endpoints are shown, and a card's URLs lack it.
    pub(crate) fn with_login_as_header(mut self) -> Self {
        if !self.endpoint.contains('@') {
            return self;
        }
        let Ok(mut url) = Url::parse(&self.endpoint) else { return self };
        let Some(login) = take_login(&mut url) else { return self };
        self.headers.push((AUTHORIZATION, login));
        self.endpoint = url.as_str().trim_end_matches('/').to_owned();
        self
    }

    pub(super) fn has_credentials(&self) -> bool {
        self.key.is_some() || !self.headers.is_empty()
    }

    /// Whether the address has a key or a protocol. These count for more than a gateway's entry for the same endpoint.
    pub(crate) fn has_own_settings(&self) -> bool {
        self.has_credentials() || self.protocol.is_some()
    }

    /// Whether the endpoint is the URL of the agent's card, which then is all that says where the agent is.
    pub(super) fn is_of_card(&self) -> bool {
        Url::parse(&self.endpoint).is_ok_and(|url| url.path().ends_with(".json"))
    }

    pub(super) fn card_url(&self) -> String {
        if self.is_of_card() { self.endpoint.clone() } else { format!("{}/.well-known/agent-card.json", self.endpoint) }
    }

    pub(super) fn header(&self, name: &HeaderName) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(found, _)| found == name)?;
        Some(value.to_str().unwrap_or(""))
    }

    /// A request with the agent's credentials.
    pub(super) fn request(&self, client: &Client, method: Method, url: &str, place: &KeyPlace) -> RequestBuilder {
        let mut headers = HeaderMap::from_iter(self.headers.iter().cloned());
        let Some(key) = &self.key else { return client.request(method, url).headers(headers) };
        let (name, value) = match place {
            KeyPlace::Query(name) => return client.request(method, with_parameter(url, name, key)).headers(headers),
            KeyPlace::Header(name) => (name.clone(), key.clone()),
            KeyPlace::Bearer => (AUTHORIZATION, format!("Bearer {}", key.trim_start_matches("Bearer "))),
            KeyPlace::Basic => (AUTHORIZATION, basic_authorization(key.as_bytes())),
            KeyPlace::Cookie(name) => match self.header(&COOKIE) {
                Some(others) => (COOKIE, format!("{others}; {name}={key}")),
                None => (COOKIE, format!("{name}={key}")),
            },
        };
        headers.remove(&name);
        client.request(method, url).headers(headers).header(name, value)
    }

    /// A request for a path below the endpoint, with the agent's credentials.
    pub(super) fn request_path(&self, client: &Client, method: Method, path: &str) -> RequestBuilder {
        self.request(client, method, &format!("{}/{path}", self.endpoint), &KeyPlace::USUAL)
    }
}

fn with_parameter(url: &str, name: &str, value: &str) -> String {
    let Ok(mut url) = Url::parse(url) else { return url.to_owned() };
    url.query_pairs_mut().append_pair(name, value);
    url.into()
}
