//! Where a remote agent is, and what it takes to call it.

use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder};

use crate::model::Protocol;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    /// The agent's URL, without a trailing slash.
    pub(crate) endpoint: String,
    /// The credentials that go with every request.
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
    /// `None` to go by the agent's card.
    pub(crate) protocol: Option<Protocol>,
    /// Whether calls stay with the endpoint's host, wherever the agent's card points.
    pub(crate) is_pinned: bool,
}

impl Address {
    /// The address of an agent that needs no credentials, and whose card says how to call it.
    pub(crate) fn without_credentials(endpoint: &str) -> Self {
        Self {
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            headers: Vec::new(),
            protocol: None,
            is_pinned: false,
        }
    }

    /// Whether the address has a key or a protocol. These count for more than a gateway's entry for the same endpoint.
    pub(crate) fn has_own_settings(&self) -> bool {
        !self.headers.is_empty() || self.protocol.is_some()
    }

    /// A request with the agent's credentials.
    pub(super) fn request(&self, client: &Client, method: Method, url: &str) -> RequestBuilder {
        let mut request = client.request(method, url);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        request
    }

    /// A request for a path below the endpoint, with the agent's credentials.
    pub(super) fn request_path(&self, client: &Client, method: Method, path: &str) -> RequestBuilder {
        self.request(client, method, &format!("{}/{path}", self.endpoint))
    }
}
