//! The requests of streamable HTTP. rmcp decides which to make, and with which of the protocol's headers.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use reqwest::header::{ACCEPT, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, JsonRpcRequest, RequestId, ServerJsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::Sse;

use super::messages::{decode, error_reply};
use super::remote::{EventError, Remote, describe_response, describe_status, has_events};
use super::session::{Ending, Session};
use crate::http::read_body;
use crate::model::Json;

const SESSION_ID: &str = "mcp-session-id";
/// How often a broken stream is tried again before its call fails.
const MAX_RECONNECTS: usize = 3;

type Error = StreamableHttpError<io::Error>;
type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;
type ProtocolHeaders = HashMap<HeaderName, HeaderValue>;

pub(super) fn open(remote: &Remote) -> Session {
    let mut backoff = ExponentialBackoff::default();
    backoff.max_times = Some(MAX_RECONNECTS);
    let mut config = StreamableHttpClientTransportConfig::with_uri(remote.url.as_str());
    config.retry_config = Arc::new(backoff);
    // The run's own caps limit the calls. One that waited here would miss its heartbeat.
    config.max_concurrent_requests = usize::MAX;
    let ending = Ending::default();
    let requests = Requests { remote: remote.clone(), ending: ending.clone() };
    Session::over(StreamableHttpClientTransport::with_client(requests, config), ending, None)
}

#[derive(Clone)]
struct Requests {
    remote: Remote,
    ending: Ending,
}

impl StreamableHttpClient for Requests {
    type Error = io::Error;

    async fn post_message(
        &self,
        _url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: ProtocolHeaders,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let has_session = session.is_some();
        let sent = self.send(Method::POST, session, headers, |request| request.json(&message)).await;
        let JsonRpcMessage::Request(JsonRpcRequest { id, .. }) = message else {
            let response = sent?;
            if response.status().is_success() {
                return Ok(StreamableHttpPostResponse::Accepted);
            }
            return Err(failed(describe_response(response).await));
        };
        // A failure is given as a reply, since rmcp loses the cause if a session's first request fails.
        let response = match sent {
            Err(Error::Io(problem)) => {
                return Ok(StreamableHttpPostResponse::Json(error_reply(id, problem.to_string()), None));
            }
            sent => sent?,
        };
        let status = response.status();
        // The reply may then come on the session's own stream. Without a session there is no such stream.
        if status == StatusCode::ACCEPTED && has_session {
            return Ok(StreamableHttpPostResponse::Accepted);
        }
        let session = response.headers().get(SESSION_ID).and_then(|id| id.to_str().ok()).map(String::from);
        if has_events(&response) {
            return Ok(StreamableHttpPostResponse::Sse(self.events(response, Some(id)), session));
        }
        let reply = self.reply_in(response, id.clone()).await.unwrap_or_else(|problem| error_reply(id, problem));
        if has_session && status == StatusCode::BAD_REQUEST && is_about_session(&reply) {
            return Err(Error::SessionExpired);
        }
        Ok(StreamableHttpPostResponse::Json(reply, session))
    }

    async fn get_stream(
        &self,
        _url: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        _token: Option<String>,
        mut headers: ProtocolHeaders,
    ) -> Result<Events, Error> {
        if self.ending.reason().is_some() {
            return Err(Error::ServerDoesNotSupportSse);
        }
        if let Some(id) = last_event_id.and_then(|id| id.parse().ok()) {
            headers.insert(HeaderName::from_static("last-event-id"), id);
        }
        let response = self.send(Method::GET, session, headers, |request| request).await?;
        if has_events(&response) {
            Ok(self.events(response, None))
        } else if response.status().is_server_error() {
            Err(failed(format!("HTTP {}", response.status())))
        } else {
            Err(Error::ServerDoesNotSupportSse)
        }
    }

    /// A server need not allow this, and forgets an idle session by itself.
    async fn delete_session(
        &self,
        _url: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: ProtocolHeaders,
    ) -> Result<(), Error> {
        let _ = self.send(Method::DELETE, Some(session), headers, |request| request).await;
        Ok(())
    }
}

impl Requests {
    async fn send(
        &self,
        method: Method,
        session: Option<Arc<str>>,
        headers: ProtocolHeaders,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Error> {
        let mut headers = HeaderMap::from_iter(headers);
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        if let Some(id) = session.as_ref().and_then(|id| id.parse().ok()) {
            headers.insert(SESSION_ID, id);
        }
        let sent = self.remote.send(method, &self.remote.url, |request| complete(request.headers(headers.clone())));
        let response = sent.await.map_err(failed)?;
        if response.status() == StatusCode::NOT_FOUND && session.is_some() {
            return Err(Error::SessionExpired);
        }
        Ok(response)
    }

    /// The reply in a body that is no stream.
    async fn reply_in(&self, response: Response, id: RequestId) -> Result<ServerJsonRpcMessage, String> {
        let status = response.status();
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Err(describe_response(response).await);
        }
        let body = read_body(response, self.remote.max_bytes).await.map_err(|failure| failure.message)?;
        let otherwise = describe_status(status, &body);
        for message in decode(body).await {
            match message {
                JsonRpcMessage::Response(_) if status.is_success() => return Ok(message),
                // A server that refuses a request unread cannot give its id.
                JsonRpcMessage::Error(refusal) => return Ok(JsonRpcMessage::error(refusal.error, Some(id))),
                JsonRpcMessage::Response(_) | JsonRpcMessage::Request(_) | JsonRpcMessage::Notification(_) => {}
            }
        }
        Err(otherwise)
    }

    /// `request` is the one that the stream answers, where that is known.
    fn events(&self, response: Response, request: Option<RequestId>) -> Events {
        let ending = self.ending.clone();
        let events = self.remote.events(response).then(move |event| for_rmcp(event, request.clone(), ending.clone()));
        events.flat_map(stream::iter).boxed()
    }
}

/// One event as rmcp must see it: a plain event for each message in it, and then what is needed to resume after it.
async fn for_rmcp(
    event: Result<Sse, EventError>,
    request: Option<RequestId>,
    ending: Ending,
) -> Vec<Result<Sse, sse_stream::Error>> {
    let with_message = |message: ServerJsonRpcMessage| Ok(Sse::default().data(Json::of(&message).raw()));
    let problem = match event {
        Ok(event) if event.event.as_deref() == Some("endpoint") => "it speaks the older transport".to_owned(),
        Ok(mut event) => {
            let messages = decode(event.data.take().unwrap_or_default().into_bytes()).await;
            return messages.into_iter().map(with_message).chain([Ok(event)]).collect();
        }
        Err(EventError::TooLarge(problem)) => problem,
        Err(EventError::Lost(problem)) => return vec![Err(sse_stream::Error::Body(problem.into()))],
    };
    // Resuming the stream would only meet the same event again.
    if let Some(id) = request {
        return vec![with_message(error_reply(id, problem))];
    }
    ending.set(problem.clone());
    vec![Err(sse_stream::Error::Body(problem.into()))]
}

/// The protocol has 404 for a session that a restart has lost. Many servers answer 400, and say why only in words.
fn is_about_session(reply: &ServerJsonRpcMessage) -> bool {
    matches!(reply, JsonRpcMessage::Error(refusal) if refusal.error.message.to_lowercase().contains("session"))
}

fn failed(problem: String) -> Error {
    Error::Io(io::Error::other(problem))
}
