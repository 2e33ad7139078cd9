//! The tools that use HTTP. They reach public addresses only, unless the user names others.

use std::sync::LazyLock;
use std::time::Duration;

use fancy_regex::Regex;
use reqwest::{Method, Response, StatusCode, Url};

use super::outcome::Outcome;
use crate::http::{Clients, require_public, transport_failure};
use crate::project::Environment;
use crate::secrets::Secrets;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CHARS: usize = 50_000;
/// A character takes up to four bytes.
const MAX_BYTES: usize = 4 * MAX_CHARS;
const MAX_ERROR_CHARS: usize = 500;
const MAX_REDIRECTS: usize = 5;
const MAX_RESULTS: usize = 10;
const ADVERTISEMENT: &str = "duckduckgo.com/y.js";
const SEARCH_URL: &str = "https://html.duckduckgo.com/html/";

/// The link that holds a search result's title (`result__a`), or its snippet (`result__snippet`).
static RESULT_ANCHOR: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?s)<a (?<attributes>[^>]*class="result__(?<class>a|snippet)"[^>]*)>(?<html>.*?)</a>"#));
static HREF: LazyLock<Regex> = LazyLock::new(|| regex(r#"href="([^"]*)""#));
static TAG: LazyLock<Regex> = LazyLock::new(|| regex("<[^>]*>"));

pub(super) struct Web<'a> {
    pub(super) clients: &'a Clients,
    pub(super) env: &'a Environment,
    pub(super) secrets: &'a Secrets,
}

struct Page {
    status: StatusCode,
    text: String,
}

impl Web<'_> {
    pub(super) async fn fetch(&self, url: &str) -> Outcome {
        let Page { status, text } = self.send(Method::GET, parse_url(url)?, String::new()).await?;
        if !status.is_success() {
            return Err(format!("HTTP {}\n{}", status.as_u16(), self.secrets.cut(&text, MAX_ERROR_CHARS)));
        }
        Ok(self.secrets.cut(&text, MAX_CHARS))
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
        let Page { status, text } = self.send(method, parse_url(url)?, body).await?;
        Ok(format!("HTTP {}\n{}", status.as_u16(), self.secrets.cut(&text, MAX_CHARS)))
    }

    pub(super) async fn search(&self, query: &str) -> Outcome {
        let mut url = parse_url(self.env.setting("BINEX_SEARCH_URL").unwrap_or(SEARCH_URL))?;
        url.query_pairs_mut().append_pair("q", query);
        let Page { status, text } = self.send(Method::GET, url, String::new()).await?;
        // Only 200 will do, since DuckDuckGo turns a caller away with a 202.
        if status != StatusCode::OK {
            return Err(format!("the search engine answered HTTP {}", status.as_u16()));
        }
        let results = search_results_in(&text);
        Ok(if results.is_empty() { "There are no results.".into() } else { results.join("\n\n") })
    }

    async fn send(&self, method: Method, url: Url, body: String) -> Outcome<Page> {
        match tokio::time::timeout(TIMEOUT, self.follow_redirects(method, url, body)).await {
            Ok(outcome) => outcome,
            Err(_) => Err(format!("no reply within {} s", TIMEOUT.as_secs())),
        }
    }

    /// Redirects are followed here and not by the client, so that every address is checked.
    async fn follow_redirects(&self, mut method: Method, mut url: Url, mut body: String) -> Outcome<Page> {
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.client_for(&url).await?.request(method.clone(), url.clone());
            if !body.is_empty() {
                request = request.header("content-type", "application/json").body(body.clone());
            }
            let response = request.send().await.map_err(|error| transport_failure(&error).message)?;
            let Some(next) = redirect_target(&response, &url) else { return read_page(response).await };
            url = parse_url(next.as_str())?;
            // The later statuses, 307 and 308, keep the method and the body.
            if response.status() <= StatusCode::SEE_OTHER {
                method = Method::GET;
                body = String::new();
            }
        }
        Err(format!("there are more than {MAX_REDIRECTS} redirects"))
    }

    async fn client_for(&self, url: &Url) -> Outcome<reqwest::Client> {
        let host = url.host_str().unwrap_or_default();
        let port = url.port_or_known_default().unwrap_or_default();
        let must_be_public = !self.may_be_private(host, port);
        if must_be_public {
            // The client checks each address that it looks up. This check is for what it never looks up: a literal
            // address, or a name that goes to a proxy.
            let addresses = match tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await {
                Ok(found) => found.collect(),
                Err(_) => Vec::new(),
            };
            require_public(host, &addresses)?;
        }
        self.clients.guarded(url.as_str(), self.env, must_be_public).map_err(|failure| failure.message)
    }

    /// The user lists hosts, each with or without a port, or writes `1` to allow all.
    fn may_be_private(&self, host: &str, port: u16) -> bool {
        let Some(allowed) = self.env.setting("BINEX_ALLOW_PRIVATE_URLS") else { return false };
        let host_and_port = format!("{host}:{port}");
        allowed.split(',').map(str::trim).any(|entry| entry == "1" || entry == host || entry == host_and_port)
    }
}

fn parse_url(written: &str) -> Outcome<Url> {
    match Url::parse(written.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(format!("`{written}` is not an http or https URL")),
    }
}

fn redirect_target(response: &Response, requested: &Url) -> Option<Url> {
    if !response.status().is_redirection() {
        return None;
    }
    let location = response.headers().get("location")?.to_str().ok()?;
    requested.join(location).ok()
}

/// Reads little more of the body than a model will be shown.
async fn read_page(mut response: Response) -> Outcome<Page> {
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_BYTES
        && let Some(chunk) = response.chunk().await.map_err(|error| transport_failure(&error).message)?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(Page { status: response.status(), text: String::from_utf8_lossy(&bytes).into_owned() })
}

/// The results on a page of DuckDuckGo's. Each has a line for its title, its link and its snippet.
fn search_results_in(page: &str) -> Vec<String> {
    let mut results: Vec<String> = Vec::new();
    for anchor in RESULT_ANCHOR.captures_iter(page).flatten() {
        let text = plain_text(&anchor["html"]);
        let is_title = &anchor["class"] == "a";
        if is_title {
            results.push(format!("{text}\n{}", link_in(&anchor["attributes"])));
        } else if let Some(result) = results.last_mut() {
            result.push('\n');
            result.push_str(&text);
        }
    }
    results.retain(|result| !result.contains(ADVERTISEMENT));
    results.truncate(MAX_RESULTS);
    results
}

fn link_in(attributes: &str) -> String {
    let Ok(Some(href)) = HREF.captures(attributes) else { return String::new() };
    let link = plain_text(&href[1]);
    destination_of(&link).unwrap_or(link)
}

/// DuckDuckGo links to a redirect of its own, which has the real address in the parameter `uddg`.
fn destination_of(link: &str) -> Option<String> {
    let url = Url::parse(SEARCH_URL).ok()?.join(link).ok()?;
    let (_, destination) = url.query_pairs().find(|(name, _)| name == "uddg")?;
    Some(destination.into_owned())
}

fn plain_text(html: &str) -> String {
    html_escape::decode_html_entities(TAG.replace_all(html, "").trim()).into_owned()
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a tested pattern")
}
