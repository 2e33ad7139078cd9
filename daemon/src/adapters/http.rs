//! `http://` and `https://`: one request, whose reply's `body` and `status` are the node's outputs.

use async_trait::async_trait;
use indexmap::IndexMap;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Method, Response, StatusCode, Url};

use super::a2a::header_safe;
use super::adapter::{Adapter, Reply};
use super::attachments::store_bytes;
use super::call::Call;
use super::request::AttemptRequest;
use crate::http::{Clients, read_body, retry_after, transport_failure};
use crate::model::{BinaryEnvelope, Failure, FailureKind, Json, Output};
use crate::workflow::{Agent, HttpSettings, in_url, setting_input, url_input};

const MAX_REDIRECTS: usize = 10;

pub(super) struct HttpAdapter {
    pub(super) clients: Clients,
}

struct Request {
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Vec<u8>,
}

#[async_trait]
impl Adapter for HttpAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let Agent::Http(settings) = &call.request.node.agent else { unreachable!("only requests are given to it") };
        let response = self.send(request_of(call, settings).await?, call, settings).await?;
        let (status, headers) = (response.status(), response.headers().clone());
        let origin = response.url().origin().ascii_serialization();
        let bytes = read_body(response, call.host.resources.config.limits.artifact_bytes).await?;
        let body = content_of(bytes, &headers, call).await;
        let outputs = vec![Output::new("body", body.clone()), Output::new("status", Json::of(&status.as_u16()))];
        let is_ok = if settings.ok_codes.is_empty() {
            status.is_success()
        } else {
            settings.ok_codes.contains(&status.as_u16())
        };
        if is_ok {
            return Ok(Reply::Outputs(outputs));
        }
        let message = format!("HTTP {status} from {origin}: {}", call.host.resources.quote(&body.text()));
        let failure = Failure::new(FailureKind::of_http_status(status.as_u16()), message.trim_end_matches([':', ' ']));
        match retry_after(&headers) {
            Some(wait) if status == StatusCode::TOO_MANY_REQUESTS => Ok(Reply::Limited(wait, failure)),
            Some(_) | None => Err(failure),
        }
    }
}

impl HttpAdapter {
    /// Another host gets neither the node's headers nor its body, since they may hold a key.
    async fn send(&self, mut request: Request, call: &Call, settings: &HttpSettings) -> Result<Response, Failure> {
        for _ in 0..MAX_REDIRECTS {
            let Request { method, url, headers, body } = &mut request;
            let client = self.clients.for_url(url.as_str(), &call.host.resources.env)?;
            let sending = client.request(method.clone(), url.clone()).headers(headers.clone()).body(body.clone());
            let response = sending.send().await.map_err(|error| transport_failure(&error))?;
            let status = response.status();
            let next = response.headers().get(LOCATION).and_then(|location| url.join(location.to_str().ok()?).ok());
            let Some(next) = next else { return Ok(response) };
            if !status.is_redirection() || settings.ok_codes.contains(&status.as_u16()) {
                return Ok(response);
            }
            let only_reads = [Method::GET, Method::HEAD].contains(method);
            let is_same_host = next.origin() == url.origin();
            if status == StatusCode::SEE_OTHER && !only_reads {
                (*method, *body) = (Method::GET, Vec::new());
            } else if !only_reads && (!is_same_host || status < StatusCode::TEMPORARY_REDIRECT) {
                // Following it would drop the body or give it away, and look like a success.
                return Ok(response);
            }
            if !is_same_host {
                headers.clear();
            }
            *url = next;
        }
        Err(Failure::new(FailureKind::Rejected, format!("there are more than {MAX_REDIRECTS} redirects")))
    }
}

async fn request_of(call: &Call, settings: &HttpSettings) -> Result<Request, Failure> {
    let setting = |key| call.request.inputs.get(&setting_input(key));
    let mut url = url_of(call, settings)?;
    for (name, value) in pairs_of("query", setting("query"))? {
        url.query_pairs_mut().append_pair(&name, &value);
    }
    let (content_type, body) = if let Some(json) = setting("json") {
        ("application/json".to_owned(), json.raw().into())
    } else if let Some(form) = setting("form") {
        let encoded =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs_of("form", Some(form))?).finish();
        ("application/x-www-form-urlencoded".to_owned(), encoded.into())
    } else if let Some(file) = setting("body").and_then(BinaryEnvelope::of) {
        (file.mime, call.host.content.read_file(file.sha256).await?)
    } else if let Some(body) = setting("body") {
        let content_type = if body.is_string() { "text/plain; charset=utf-8" } else { "application/json" };
        (content_type.to_owned(), body.text().as_bytes().into())
    } else {
        (String::new(), Vec::new())
    };

    // A retry and a resume have the same key, so that a server which has acted on the first try does not act again.
    let fingerprint = blake3::Hasher::new().update(url.as_str().as_bytes()).update(&body).finalize().to_hex();
    let AttemptRequest { first_run, id, pass, .. } = &call.request;
    let key = format!("{first_run}_{id}_{pass}_{}", &fingerprint[..8]);
    let own = [("idempotency-key".to_owned(), header_safe(&key)), ("content-type".to_owned(), content_type)];
    let mut headers = HeaderMap::new();
    for (name, value) in
        own.into_iter().filter(|(_, value)| !value.is_empty()).chain(pairs_of("headers", setting("headers"))?)
    {
        let (Ok(header), Ok(value)) = (HeaderName::try_from(&name), HeaderValue::try_from(value.trim())) else {
            return Err(bad_input(format!("`{name}` cannot be sent as a header, which must be one line")));
        };
        headers.insert(header, value);
    }
    Ok(Request { method: settings.method.parse().unwrap_or(Method::GET), url, headers, body })
}

/// Each value stays within its own part of the path or the query.
fn url_of(call: &Call, settings: &HttpSettings) -> Result<Url, Failure> {
    let mut url = settings.origin.clone();
    for (position, piece) in settings.path.iter().enumerate() {
        if let Some(value) = call.request.inputs.get(&url_input(position)).map(Json::text) {
            if matches!(&*value, "" | "." | "..") && !url.contains('?') {
                return Err(bad_input(format!(
                    "a value in its path is `{value}`, which would lead to another address"
                )));
            }
            url += &in_url(&value);
        }
        url += piece;
    }
    Url::parse(&url).map_err(|cause| bad_input(format!("its address is not a URL: {cause}")))
}

/// A list gives its name several times, and null leaves it out.
fn pairs_of(key: &str, mapping: Option<&Json>) -> Result<Vec<(String, String)>, Failure> {
    let Some(mapping) = mapping.filter(|mapping| !mapping.is_null()) else { return Ok(Vec::new()) };
    let entries: IndexMap<String, Json> =
        serde_json::from_str(mapping.raw()).map_err(|_| bad_input(format!("its `{key}` is not a mapping")))?;
    let mut pairs = Vec::new();
    for (name, value) in entries {
        for value in serde_json::from_str(value.raw()).unwrap_or_else(|_| vec![value]) {
            if !value.is_null() {
                pairs.push((name.clone(), value.text().into_owned()));
            }
        }
    }
    Ok(pairs)
}

/// JSON, or text in the charset that the server names, or else a binary artifact.
async fn content_of(bytes: Vec<u8>, headers: &HeaderMap, call: &Call) -> Json {
    let content_type =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default().to_lowercase();
    let mime = content_type.split(';').next().unwrap_or_default().trim();
    let charset = content_type.split_once("charset=").map_or("", |(_, name)| name.trim_matches(['"', ' ', ';']));
    let (text, _, is_malformed) =
        encoding_rs::Encoding::for_label(charset.as_bytes()).unwrap_or(encoding_rs::UTF_8).decode(&bytes);
    if is_malformed || mime == "application/pdf" {
        return store_bytes(
            bytes,
            if mime.is_empty() { "application/octet-stream" } else { mime },
            None,
            &*call.host.content,
        )
        .await;
    }
    if mime.ends_with("json") { Json::or_text(text.into_owned()) } else { Json::of(&text) }
}

fn bad_input(problem: String) -> Failure {
    Failure::new(FailureKind::Input, problem)
}
