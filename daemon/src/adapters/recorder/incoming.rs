//! A request as a program sent it, and where it was going.

use axum::body::{Body, Bytes};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use futures_util::StreamExt;
use jiff::civil::{DateTime, time};
use jiff::tz::TimeZone;
use reqwest::Url;

use super::addresses::upstream_of;
use super::refused::Refused;
use crate::model::{Circumstances, Folders, Json};
use crate::project::Environment;
use crate::secrets::has_secret_name;
use crate::wires::Asked;

const CONNECTION_HEADERS: [&str; 10] = [
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

pub(super) struct Incoming {
    pub(super) method: Method,
    pub(super) url: Url,
    /// Those to pass on. They hold the program's key, and are never stored.
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    pub(super) sender: Sender,
    pub(super) hints: Hints,
}

pub(super) enum Sender {
    /// A program that takes the recorder for its provider, or a hook that cannot make the call by itself.
    Unaware,
    /// A hooked client, which can make the call by itself. `via` is its proxy's host, or another word for a way of its own.
    Hook { via: Option<String> },
}

/// What a hook knows of the place in its program from which a request comes.
#[derive(Default)]
pub(super) struct Hints {
    lane: String,
    tasks: Vec<String>,
    clock: Option<DateTime>,
}

impl Incoming {
    pub(super) fn from_hook(head: &Parts, body: Bytes) -> Result<Self, Refused> {
        let sender = match header(&head.headers, "binex-via") {
            Some("recorder-only") => Sender::Unaware,
            via => Sender::Hook { via: via.map(String::from) },
        };
        Self::new(head, header(&head.headers, "binex-url").unwrap_or_default(), body, sender)
    }

    /// `route` is a variable's name, and then the rest of the address.
    pub(super) fn via_variable(head: &Parts, route: &str, body: Bytes, env: &Environment) -> Result<Self, Refused> {
        let (variable, rest) = route.split_at(route.find(['/', '?']).unwrap_or(route.len()));
        let base = upstream_of(variable, env).unwrap_or_default();
        Self::new(head, &format!("{}{rest}", base.trim_end_matches('/')), body, Sender::Unaware)
    }

    fn new(head: &Parts, url: &str, body: Bytes, sender: Sender) -> Result<Self, Refused> {
        let Ok(url) = Url::parse(url) else {
            return Err(Refused::new(StatusCode::BAD_REQUEST, "the provider's address is not a URL"));
        };
        let mut headers = without_connection_headers(&head.headers);
        // The reply must be read on its way.
        headers.remove("accept-encoding");
        Ok(Self { method: head.method.clone(), url, headers, body, sender, hints: Hints::of(&head.headers) })
    }

    /// `None` unless it is a call to a model.
    pub(super) fn read(&self) -> Option<(Asked, Json)> {
        if self.method != Method::POST {
            return None;
        }
        let text = str::from_utf8(&self.body).ok()?;
        Some((Asked::of(self.url.path(), text)?, Json::parse(text.to_owned()).ok()?))
    }

    /// Without a login or a query, either of which may hold a key.
    pub(super) fn plain_url(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }

    pub(super) fn key_variable(&self, env: &Environment) -> Option<String> {
        let names = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
        let key = names.iter().find_map(|name| header(&self.headers, name))?.trim_start_matches("Bearer ");
        let holders = env.0.iter().filter(|(_, value)| value.trim() == key && !key.is_empty());
        holders.map(|(name, _)| name).find(|name| has_secret_name(name)).cloned()
    }
}

impl Hints {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        Self {
            lane: header(headers, "binex-lane").unwrap_or_default().to_owned(),
            tasks: header(headers, "binex-tasks").unwrap_or_default().split_whitespace().map(String::from).collect(),
            clock: header(headers, "binex-clock").and_then(|clock| clock.parse().ok()),
        }
    }

    pub(super) fn circumstances(&self, folders: &Folders, own_task: Option<&String>) -> Circumstances {
        let now_in = |zone: TimeZone| zone.to_datetime(jiff::Timestamp::now());
        let clocks = [self.clock.unwrap_or_else(|| now_in(TimeZone::system())), now_in(TimeZone::UTC)];
        let mut days = Vec::from(clocks.map(|clock| clock.date()));
        days.dedup();
        let times = clocks.map(|clock| time(clock.hour(), clock.minute(), 0, 0)).into();
        let tasks = own_task.into_iter().chain(&self.tasks).cloned().collect();
        Circumstances { lane: self.lane.clone(), tasks, days, times, folders: folders.clone() }
    }
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// `None` if it is longer, or breaks off. The rest of a long one is read and dropped, so that its sender gets to the refusal.
pub(super) async fn read_body(body: Body, max_bytes: usize) -> Option<Bytes> {
    let mut chunks = body.into_data_stream();
    let mut whole = Some(Vec::new());
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.ok()?;
        whole = whole.filter(|whole| whole.len() + chunk.len() <= max_bytes);
        if let Some(whole) = &mut whole {
            whole.extend_from_slice(&chunk);
        }
    }
    whole.map(Bytes::from)
}

/// Also without those that are meant for the recorder.
pub(super) fn without_connection_headers(headers: &HeaderMap) -> HeaderMap {
    let mut kept = HeaderMap::with_capacity(headers.len());
    for (name, value) in headers {
        if !CONNECTION_HEADERS.contains(&name.as_str()) && !name.as_str().starts_with("binex-") {
            kept.append(name, value.clone());
        }
    }
    kept
}
