//! HTTP clients that follow a run's own proxy and CA settings. Runs with the same settings share a client.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::{Client, NoProxy, Proxy, Url};

use super::public::PublicOnly;
use super::responses::root_cause;
use super::tls::{self, Reading};
use super::trust::TrustPaths;
use crate::model::{Failure, FailureKind};
use crate::project::Environment;

/// Common agent servers drop an idle connection after 5 s, and a request sent just then would be lost.
const POOL_IDLE: Duration = Duration::from_secs(4);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CLIENTS: usize = 32;

// Each setting has two names, of which the first wins.
const HTTPS_PROXY: [&str; 2] = ["https_proxy", "HTTPS_PROXY"];
const HTTP_PROXY: [&str; 2] = ["http_proxy", "HTTP_PROXY"];
const ALL_PROXY: [&str; 2] = ["all_proxy", "ALL_PROXY"];
const NO_PROXY: [&str; 2] = ["no_proxy", "NO_PROXY"];

/// Whether a client is built from this variable.
pub(crate) fn is_network_variable(name: &str) -> bool {
    let for_proxies = [HTTPS_PROXY, HTTP_PROXY, ALL_PROXY, NO_PROXY];
    for_proxies.as_flattened().contains(&name) || binex_proto::is_certificate_variable(name)
}

#[derive(Clone, Default)]
pub(crate) struct Clients(Arc<Mutex<HashMap<ClientSettings, Client>>>);

/// All that a client is built from. Equal settings reach a URL in the same way.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ClientSettings {
    proxy: Option<ProxySettings>,
    trust: TrustPaths,
    reading: Reading,
    is_plain_http: bool,
    is_public_only: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct ProxySettings {
    /// The proxy's address, which may lack a scheme.
    url: String,
    /// The hosts that are reached directly, with commas between them.
    exceptions: String,
}

impl Clients {
    pub(crate) fn for_url(&self, url: &str, env: &Environment) -> Result<Client, Failure> {
        self.with_settings(&ClientSettings::for_url(url, env))
    }

    /// With `is_public_only`, the client connects to no name that leads to a private address.
    pub(crate) fn guarded(&self, url: &str, env: &Environment, is_public_only: bool) -> Result<Client, Failure> {
        self.with_settings(&ClientSettings { is_public_only, ..ClientSettings::for_url(url, env) })
    }

    pub(crate) fn with_settings(&self, settings: &ClientSettings) -> Result<Client, Failure> {
        let mut clients = crate::lock(&self.0);
        if let Some(client) = clients.get(settings) {
            return Ok(client.clone());
        }
        let client = settings.build().map_err(|cause| {
            let message = format!("the proxy or CA settings cannot be used: {}", root_cause(&*cause));
            Failure::new(FailureKind::Config, message)
        })?;
        if clients.len() == MAX_CLIENTS {
            clients.clear();
        }
        clients.insert(settings.clone(), client.clone());
        Ok(client)
    }
}

impl ClientSettings {
    pub(crate) fn for_url(url: &str, env: &Environment) -> Self {
        let is_https = !url.starts_with("http:");
        let proxy_for_scheme = if is_https { HTTPS_PROXY } else { HTTP_PROXY };
        let proxy_url = setting(env, proxy_for_scheme).or_else(|| setting(env, ALL_PROXY));
        let proxy = proxy_url.map(|url| ProxySettings { url, exceptions: setting(env, NO_PROXY).unwrap_or_default() });
        let trust = TrustPaths::of(env);
        let reading = if is_https { Reading::Once { version: trust.version() } } else { Reading::AtEachHandshake };
        Self { proxy, trust, reading, is_plain_http: !is_https, is_public_only: false }
    }

    /// The host of the proxy through which a URL is reached. A few of `no_proxy`'s forms are not read here.
    pub(crate) fn proxy_host_for(&self, url: &Url) -> Option<String> {
        let proxy = self.proxy.as_ref()?;
        let host = url.host_str()?;
        let exceptions = proxy.exceptions.split(',').map(|name| name.trim().trim_start_matches('.'));
        let mut exceptions = exceptions.filter(|name| !name.is_empty()).chain(["localhost", "127.0.0.1", "[::1]"]);
        if exceptions.any(|name| name == "*" || host.ends_with(name)) { None } else { proxy.host() }
    }

    fn build(&self) -> Result<Client, Box<dyn std::error::Error>> {
        let mut builder = Client::builder()
            .user_agent(concat!("binex/", env!("CARGO_PKG_VERSION")))
            // A redirect would carry a key to a host that it was not meant for.
            .redirect(reqwest::redirect::Policy::none())
            .pool_idle_timeout(POOL_IDLE)
            .connect_timeout(CONNECT_TIMEOUT)
            .tls_backend_preconfigured(tls::config(&self.trust, self.reading)?)
            .no_proxy();
        if self.is_plain_http {
            // reqwest copies each request, to send it again if HTTP/2 refuses it. Without TLS there is no HTTP/2.
            builder = builder.retry(reqwest::retry::never());
        }
        if let Some(proxy) = &self.proxy {
            let exceptions = NoProxy::from_string(&format!("localhost,127.0.0.0/8,::1,{}", proxy.exceptions));
            builder = builder.proxy(Proxy::all(&proxy.url)?.no_proxy(exceptions));
        }
        if self.is_public_only {
            let proxy_host = self.proxy.as_ref().and_then(ProxySettings::host);
            builder = builder.dns_resolver(PublicOnly { proxy_host });
        }
        Ok(builder.build()?)
    }
}

impl ProxySettings {
    fn host(&self) -> Option<String> {
        let with_scheme = if self.url.contains("://") { self.url.clone() } else { format!("http://{}", self.url) };
        Url::parse(&with_scheme).ok()?.host_str().map(String::from)
    }
}

fn setting(env: &Environment, names: [&str; 2]) -> Option<String> {
    env.first_of(&names).map(|(_, value)| value.to_owned())
}
