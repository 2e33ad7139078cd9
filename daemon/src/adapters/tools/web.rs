//! The tools that use HTTP. They reach public addresses only, unless the user names others.

use std::sync::LazyLock;
use std::time::Duration;

use fancy_regex::Regex;
use reqwest::{Method, StatusCode, Url};

use super::outcome::Outcome;
use crate::http::{Clients, require_public, transport_failure};
use crate::project::Environment;
use crate::secrets::Secrets;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CHARS: usize = 50_000;
const MAX_REDIRECTS: usize = 5;
const MAX_RESULTS: usize = 10;
const ADVERTISEMENT: &str = "duckduckgo.com/y.js";
const SEARCH_URL: &str = "https://html.duckduckgo.com/html/";

pub(super) struct Web<'a> {
    pub(super) clients: &'a Clients,
    pub(super) env: &'a Environment,
    pub(super) secrets: &'a Secrets,
}

impl Web<'_> {
    pub(super) async fn fetch(&self, url: &str) -> Outcome {
        match self.send(Method::GET, parse(url)?, String::new()).await? {
            (status, text) if status.is_success() => Ok(self.secrets.cut(&text, MAX_CHARS)),
            (status, text) => Err(format!("HTTP {}\n{}", status.as_u16(), self.secrets.cut(&text, 500))),
        }
    }

    pub(super) async fn request(&self, url: &str, method: &str, body: String) -> Outcome {
        let (method, body) = match method.trim().to_uppercase().as_str() {
            "" | "GET" => (Method::GET, String::new()),
            "DELETE" => (Method::DELETE, String::new()),
            "POST" => (Method::POST, body),
            "PUT" => (Method::PUT, body),
            "PATCH" => (Method::PATCH, body),
            other => return Err(format!("`{other}` is not one of GET, POST, PUT, PATCH and DELETE")),
        };
        let (status, text) = self.send(method, parse(url)?, body).await?;
        Ok(format!("HTTP {}\n{}", status.as_u16(), self.secrets.cut(&text, MAX_CHARS)))
    }

    pub(super) async fn search(&self, query: &str) -> Outcome {
        let mut url = parse(self.env.setting("BINEX_SEARCH_URL").unwrap_or(SEARCH_URL))?;
        url.query_pairs_mut().append_pair("q", query);
        match self.send(Method::GET, url, String::new()).await? {
            (StatusCode::OK, page) => {
                Ok(Some(results_in(&page)).filter(|found| !found.is_empty()).unwrap_or("There are no results.".into()))
            }
            // DuckDuckGo turns a caller away with a 202.
            (status, _) => Err(format!("the search engine answered HTTP {}", status.as_u16())),
        }
    }

    async fn send(&self, mut method: Method, mut url: Url, mut body: String) -> Outcome<(StatusCode, String)> {
        let failed = |error| transport_failure(&error).message;
        let exchange = async {
            for _ in 0..=MAX_REDIRECTS {
                let request = self.client_for(&url).await?.request(method.clone(), url.clone());
                let request = if body.is_empty() {
                    request
                } else {
                    request.header("content-type", "application/json").body(body.clone())
                };
                let mut response = request.send().await.map_err(failed)?;
                let (status, next) = (
                    response.status(),
                    response.headers().get("location").and_then(|to| url.join(to.to_str().ok()?).ok()),
                );
                if let Some(next) = next.filter(|_| status.is_redirection()) {
                    url = parse(next.as_str())?;
                    if status.as_u16() <= 303 {
                        (method, body) = (Method::GET, String::new());
                    }
                    continue;
                }
                let mut bytes = Vec::new();
                while bytes.len() <= 4 * MAX_CHARS
                    && let Some(chunk) = response.chunk().await.map_err(failed)?
                {
                    bytes.extend_from_slice(&chunk);
                }
                return Ok((status, String::from_utf8_lossy(&bytes).into_owned()));
            }
            Err(format!("there are more than {MAX_REDIRECTS} redirects"))
        };
        tokio::time::timeout(TIMEOUT, exchange).await.map_err(|_| format!("no reply within {} s", TIMEOUT.as_secs()))?
    }

    async fn client_for(&self, url: &Url) -> Outcome<reqwest::Client> {
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        let mut allowed = self.env.setting("BINEX_ALLOW_PRIVATE_URLS").into_iter().flat_map(|list| list.split(','));
        let is_exempt = allowed.any(|entry| ["1", host, &format!("{host}:{port}")].contains(&entry.trim()));
        if !is_exempt {
            // The client checks the address that it connects to. This is for what it never looks up: a literal
            // address, or a name that goes to a proxy.
            let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
            require_public(host, &Vec::from_iter(found.into_iter().flatten()))?;
        }
        self.clients.guarded(url.as_str(), self.env, !is_exempt).map_err(|failure| failure.message)
    }
}

fn parse(written: &str) -> Outcome<Url> {
    let url = Url::parse(written.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| format!("`{written}` is not an http or https URL"))
}

/// The titles, links and snippets on a page of DuckDuckGo's.
fn results_in(page: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [r#"(?s)<a ([^>]*class="result__(a|snippet)"[^>]*)>(.*?)</a>"#, r#"href="([^"]*)""#, "<[^>]*>"]
            .map(|pattern| Regex::new(pattern).expect("a tested pattern"))
    });
    let [anchor, address, tag] = &*PATTERNS;
    let plain = |html: &str| html_escape::decode_html_entities(tag.replace_all(html, "").trim()).into_owned();
    let mut results: Vec<String> = Vec::new();
    for found in anchor.captures_iter(page).flatten() {
        if &found[2] == "snippet" {
            results.last_mut().into_iter().for_each(|last| last.extend(["\n", &plain(&found[3])]));
            continue;
        }
        let link = address.captures(&found[1]).ok().flatten().map(|link| plain(&link[1])).unwrap_or_default();
        let wrapped = Url::parse(SEARCH_URL).and_then(|base| base.join(&link)).ok();
        let target = wrapped.and_then(|url| Some(url.query_pairs().find(|(name, _)| name == "uddg")?.1.into_owned()));
        results.push(format!("{}\n{}", plain(&found[3]), target.unwrap_or(link)));
    }
    results.retain(|result| !result.contains(ADVERTISEMENT));
    results.truncate(MAX_RESULTS);
    results.join("\n\n")
}
