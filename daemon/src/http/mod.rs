//! HTTP clients that follow a run's own proxy and CA settings.

mod public;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::{Certificate, Client, NoProxy, Proxy, Response};

use self::public::PublicOnly;
pub(crate) use self::public::require_public;
use crate::model::{Failure, FailureKind};
use crate::project::Environment;

/// Common agent servers drop an idle connection after 5 s, and a request sent just then would be lost.
const POOL_IDLE: Duration = Duration::from_secs(4);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CLIENTS: usize = 32;
pub(crate) const NETWORK_VARIABLES: [[&str; 2]; 5] = [
    ["https_proxy", "HTTPS_PROXY"],
    ["http_proxy", "HTTP_PROXY"],
    ["all_proxy", "ALL_PROXY"],
    ["no_proxy", "NO_PROXY"],
    ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"],
];

#[derive(Clone, Default)]
pub(crate) struct Clients(Arc<Mutex<HashMap<Settings, Client>>>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Settings {
    proxy: Option<(String, String)>,
    /// Loading the system's certificates takes time and memory, which plain HTTP is spared.
    needs_tls: bool,
    ca_file: Option<String>,
    is_public_only: bool,
}

impl Clients {
    pub(crate) fn for_url(&self, url: &str, env: &Environment) -> Result<Client, Failure> {
        self.guarded(url, env, false)
    }

    /// With `is_public_only`, the client connects to no name that leads to a private address.
    pub(crate) fn guarded(&self, url: &str, env: &Environment, is_public_only: bool) -> Result<Client, Failure> {
        let is_https = !url.starts_with("http:");
        let first = |names: [_; 2]| env.first_of(&names).map(|(_, value)| value.to_owned());
        let [https_proxy, http_proxy, all_proxy, no_proxy, ca_file] = NETWORK_VARIABLES;
        let proxy = first(if is_https { https_proxy } else { http_proxy }).or_else(|| first(all_proxy));
        let needs_tls = is_https || proxy.is_some();
        let settings = Settings {
            proxy: proxy.map(|proxy| (proxy, first(no_proxy).unwrap_or_default())),
            is_public_only,
            needs_tls,
            ca_file: needs_tls.then(|| first(ca_file)).flatten(),
        };
        let mut clients = crate::lock(&self.0);
        if let Some(client) = clients.get(&settings) {
            return Ok(client.clone());
        }
        let client = settings.build().map_err(|cause| {
            Failure::new(
                FailureKind::Config,
                format!("the proxy or CA settings cannot be used: {}", root_cause(&*cause)),
            )
        })?;
        if clients.len() == MAX_CLIENTS {
            clients.clear();
        }
        Ok(clients.entry(settings).or_insert(client).clone())
    }
}

impl Settings {
    fn build(&self) -> Result<Client, Box<dyn std::error::Error>> {
        let mut builder = Client::builder()
            .user_agent(concat!("binex/", env!("CARGO_PKG_VERSION")))
            // A redirect would carry a key to a host that it was not meant for.
            .redirect(reqwest::redirect::Policy::none())
            .pool_idle_timeout(POOL_IDLE)
            .connect_timeout(CONNECT_TIMEOUT)
            .no_proxy();
        if let Some((proxy, exceptions)) = &self.proxy {
            let exceptions = NoProxy::from_string(&format!("localhost,127.0.0.0/8,::1,{exceptions}"));
            builder = builder.proxy(Proxy::all(proxy)?.no_proxy(exceptions));
        }
        if let Some(path) = &self.ca_file {
            builder = builder.tls_certs_merge(Certificate::from_pem_bundle(&std::fs::read(path)?)?);
        }
        if self.is_public_only {
            let proxy = self
                .proxy
                .as_ref()
                .map(|(url, _)| if url.contains("://") { url.clone() } else { format!("http://{url}") });
            builder = builder.dns_resolver(PublicOnly {
                proxy: proxy.and_then(|url| Some(reqwest::Url::parse(&url).ok()?.host_str()?.to_owned())),
            });
        }
        if !self.needs_tls {
            builder = builder.tls_certs_only([]);
        }
        Ok(builder.build()?)
    }
}

/// Reads a body, giving up as soon as it passes the limit.
pub(crate) async fn read_body(mut response: Response, max_bytes: usize) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    if response.content_length().is_some_and(|length| length > max_bytes as u64) {
        return Err(too_large(max_bytes));
    }
    while let Some(chunk) = response.chunk().await.map_err(|error| transport_failure(&error))? {
        if body.len() + chunk.len() > max_bytes {
            return Err(too_large(max_bytes));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub(crate) fn too_large(max_bytes: usize) -> Failure {
    let limit = max_bytes >> 20;
    Failure::new(
        FailureKind::BadReply,
        format!("the output is over the limit of {limit} MiB; raise `limits.artifact_mb` in config.yaml"),
    )
}

pub(crate) fn transport_failure(error: &reqwest::Error) -> Failure {
    let server = error.url().map_or("the server".into(), |url| url.origin().ascii_serialization());
    let (kind, what) = match error {
        _ if error.is_builder() => (FailureKind::Config, "cannot make a request to"),
        _ if error.is_connect() => (FailureKind::Connection, "cannot connect to"),
        _ if error.is_timeout() => (FailureKind::Timeout, "no reply in time from"),
        _ => (FailureKind::Connection, "lost the connection to"),
    };
    Failure::new(kind, format!("{what} {server}: {}", root_cause(error)))
}

pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
