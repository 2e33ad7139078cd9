//! What the two transports over HTTP share: requests with the workflow's headers, and events of a limited size.

use std::collections::{BTreeMap, HashMap};
use std::io;

use futures_util::{Stream, StreamExt, TryStreamExt};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, LOCATION};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use sse_stream::{Sse, SseStream};

use crate::http::{read_body, take_login, too_large, transport_failure};

pub(super) const EVENT_STREAM: &str = "text/event-stream";
const MAX_REDIRECTS: usize = 5;
/// A longer body is a page for a browser, and is left out of an error.
const MAX_QUOTED_BYTES: usize = 500;

#[derive(Clone)]
pub(super) struct Remote {
    client: Client,
    pub(super) url: Url,
    headers: HeaderMap,
    pub(super) max_bytes: usize,
}

impl Remote {
    pub(super) fn new(
        client: Client,
        url: &str,
        headers: &BTreeMap<String, String>,
        max_bytes: usize,
    ) -> Result<Self, String> {
        let mut url = Url::parse(url).map_err(|cause| format!("its `url` cannot be used: {cause}"))?;
        let mut headers = HeaderMap::try_from(&HashMap::<_, _>::from_iter(headers.clone()))
            .map_err(|cause| format!("its `headers` cannot be used: {cause}"))?;
        // The URLs that the server names, in a redirect or as its endpoint, lack the login.
        if let Some(login) = take_login(&mut url) {
            headers.entry(AUTHORIZATION).or_insert(login);
        }
        Ok(Self { client, url, headers, max_bytes })
    }

    /// Many servers redirect `/mcp` to `/mcp/`. No other host is followed to, since the headers may hold a key.
    pub(super) async fn send(
        &self,
        method: Method,
        url: &Url,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, String> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let request = complete(self.client.request(method.clone(), url.clone()).headers(self.headers.clone()));
            let response = request.send().await.map_err(|error| transport_failure(&error).message)?;
            match redirect_of(&response, &url) {
                Some(next) if next.origin() == url.origin() => url = next,
                Some(_) | None => return Ok(response),
            }
        }
        Err(format!("it redirects more than {MAX_REDIRECTS} times"))
    }

    /// The events of a response. An error is the last item.
    pub(super) fn events(&self, response: Response) -> impl Stream<Item = Result<Sse, EventError>> + use<> {
        let mut size = EventSize { bytes: 0, is_at_line_start: true, max_bytes: self.max_bytes };
        let chunks = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(|error| io::Error::other(transport_failure(&error).message))?;
            size.add(&chunk)?;
            io::Result::Ok(chunk)
        });
        SseStream::from_bytes_stream(chunks).map_err(EventError::of)
    }
}

fn redirect_of(response: &Response, from: &Url) -> Option<Url> {
    if !matches!(response.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT) {
        return None;
    }
    from.join(response.headers().get(LOCATION)?.to_str().ok()?).ok()
}

pub(super) fn has_events(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    response.status().is_success() && content_type.is_some_and(|text| text.to_lowercase().starts_with(EVENT_STREAM))
}

/// Describes a response that is not what was asked for.
pub(super) async fn describe_response(response: Response) -> String {
    let status = response.status();
    describe_status(status, &read_body(response, MAX_QUOTED_BYTES).await.unwrap_or_default())
}

pub(super) fn describe_status(status: StatusCode, body: &[u8]) -> String {
    let mut text = format!("HTTP {status}");
    if !body.trim_ascii().is_empty() && body.len() <= MAX_QUOTED_BYTES {
        text += &format!(": {}", String::from_utf8_lossy(body.trim_ascii()));
    }
    if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        text += "; check the server's `headers`";
    } else if status.is_success() || status.is_redirection() {
        text += ", which is no reply in MCP; check the server's `url`";
    }
    text
}

pub(super) enum EventError {
    TooLarge(String),
    Lost(String),
}

impl EventError {
    fn of(error: sse_stream::Error) -> Self {
        let sse_stream::Error::Body(cause) = &error else {
            return Self::Lost(format!("its events cannot be read: {error}"));
        };
        match cause.downcast_ref::<io::Error>() {
            Some(cause) if cause.kind() == io::ErrorKind::FileTooLarge => Self::TooLarge(cause.to_string()),
            Some(_) | None => Self::Lost(cause.to_string()),
        }
    }
}

impl From<EventError> for String {
    fn from(error: EventError) -> Self {
        match error {
            EventError::TooLarge(message) | EventError::Lost(message) => message,
        }
    }
}

/// Counts the bytes since the last blank line, which is what ends an event.
struct EventSize {
    bytes: usize,
    is_at_line_start: bool,
    max_bytes: usize,
}

impl EventSize {
    fn add(&mut self, chunk: &[u8]) -> io::Result<()> {
        for &byte in chunk {
            match byte {
                b'\r' => {}
                b'\n' if self.is_at_line_start => self.bytes = 0,
                b'\n' => self.is_at_line_start = true,
                _ => self.is_at_line_start = false,
            }
            self.bytes += 1;
            if self.bytes > self.max_bytes {
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, too_large(self.max_bytes).message));
            }
        }
        Ok(())
    }
}

#[test]
fn the_limit_is_on_each_event_however_the_chunks_fall() {
    let fits = |text: &str, chunk_size: usize| {
        let mut size = EventSize { bytes: 0, is_at_line_start: true, max_bytes: 20 };
        text.as_bytes().chunks(chunk_size).all(|chunk| size.add(chunk).is_ok())
    };
    for chunk_size in 1..40 {
        assert!(fits(&"data: 12345678\n\ndata: 12345678\r\n\r\n".repeat(9), chunk_size));
        assert!(!fits("data: 12345678\ndata: 12345678\n\n", chunk_size));
    }
}
