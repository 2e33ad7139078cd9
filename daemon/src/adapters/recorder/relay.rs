//! Passes a request on to its provider, and the reply back, with their bytes unchanged.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::incoming::{Incoming, Sender, header};
use super::live_call::Outcome;
use super::outgoing::Outgoing;
use super::refused::Refused;
use super::responses::{make_it_yourself, passed_on};
use super::session::Session;
use crate::http::{ClientSettings, read_body, root_cause, transport_failure};
use crate::model::{FailureKind, Json, quote};
use crate::providers::{OpenCall, Refusal};
use crate::wires::{Asked, Framing, StreamReader, Unreadable, Wire};

/// How long a stream's connection may stay open after its last event.
const END_OF_STREAM: Duration = Duration::from_millis(50);
/// A program may stop reading at the stop reason. The usage that follows is waited for this long.
const AFTER_HANG_UP: Duration = Duration::from_millis(200);
const CHUNKS_AHEAD: usize = 64;

/// Notes a call as abandoned if its program hangs up, which drops the request's handler.
pub(super) struct Ticket<'a> {
    pub(super) session: &'a Session,
    pub(super) number: u64,
}

impl Ticket<'_> {
    /// For a call that outlasts its request's handler.
    fn hand_over(self) -> u64 {
        std::mem::ManuallyDrop::new(self).number
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.session.abandon(self.number);
    }
}

impl Session {
    pub(super) async fn relay(self: &Arc<Self>, outgoing: Outgoing) -> Result<Response, Refused> {
        let slot = self.admit(&outgoing.model).await?;
        let ticket = Ticket { session: self, number: self.begin(&outgoing, Some(slot)) };
        let open = self.start_billing(ticket.number, &outgoing);
        let Outgoing { incoming, asked, .. } = outgoing;
        let settings = ClientSettings::for_url(incoming.url.as_str(), &self.host.resources.env);
        if let Sender::Hook { via } = &incoming.sender
            && *via != settings.proxy_host_for(&incoming.url)
        {
            return Ok(make_it_yourself(Some((ticket.hand_over(), &incoming))));
        }
        let response = match self.send(&incoming, &settings).await {
            Ok(response) => response,
            // The program's own client may trust the server, and otherwise raises the error that the program expects.
            Err(Unsent::NotConnected(_)) if matches!(incoming.sender, Sender::Hook { .. }) => {
                return Ok(make_it_yourself(Some((ticket.hand_over(), &incoming))));
            }
            Err(Unsent::NotConnected(message) | Unsent::Lost(message)) => {
                open.close_unbilled();
                self.finish(ticket.number, Outcome::failed(None, &message)).await?;
                return Err(Refused::new(StatusCode::BAD_GATEWAY, self.host.hide(&message)));
            }
        };
        let (status, headers) = (response.status(), response.headers().clone());
        if status.is_success() && is_stream(&asked, &headers) {
            let (sender, chunks) = mpsc::channel(CHUNKS_AHEAD);
            let stream = Stream { session: self.clone(), ticket: ticket.hand_over(), open, sender };
            let closed = self.closed.clone();
            self.streams.spawn(closed.run_until_cancelled_owned(stream.pass_on(response, asked.wire)));
            return Ok(passed_on(status, &headers, Body::from_stream(ReceiverStream::new(chunks))));
        }
        let body = match read_body(response, self.max_bytes()).await {
            Ok(body) => Bytes::from(body),
            Err(failure) => {
                self.finish(ticket.number, Outcome::failed(Some(status.as_u16()), &failure.message)).await?;
                if failure.kind == FailureKind::BadReply {
                    return Err(self.refuse_as_too_large("reply"));
                }
                return Err(Refused::new(StatusCode::BAD_GATEWAY, self.host.hide(&failure.message)));
            }
        };
        self.finish(ticket.number, self.outcome_of_whole(&asked, (status, &headers), &body, &open)).await?;
        Ok(passed_on(status, &headers, body.into()))
    }

    /// Stores the reply that a program has got by itself, and gives it back. Without `binex-status`, the body is its error.
    pub(super) async fn take_own_reply(
        &self,
        ticket: &str,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Result<Response, Refused> {
        let ticket = Ticket { session: self, number: ticket.parse().unwrap_or_default() };
        let found = self.state().open_calls.get(&ticket.number).map(|call| (call.asked.clone(), call.open.clone()));
        let Some((asked, Some(open))) = found else { return Err(Refused::for_no_attempt()) };
        let Some(status) = header(headers, "binex-status").and_then(|status| status.parse::<StatusCode>().ok()) else {
            open.close_unbilled();
            let error = quote(&self.host.resources.secrets, &String::from_utf8_lossy(&body));
            self.finish(ticket.number, Outcome::failed(None, error)).await?;
            return Ok(StatusCode::NO_CONTENT.into_response());
        };
        self.finish(ticket.number, self.outcome_of_whole(&asked, (status, headers), &body, &open)).await?;
        Ok(passed_on(status, headers, body.into()))
    }

    pub(super) async fn pass_through(&self, incoming: Incoming) -> Result<Response, Refused> {
        match self.send(&incoming, &ClientSettings::for_url(incoming.url.as_str(), &self.host.resources.env)).await {
            Ok(response) => {
                let (status, headers) = (response.status(), response.headers().clone());
                Ok(passed_on(status, &headers, Body::from_stream(response.bytes_stream())))
            }
            Err(Unsent::NotConnected(message) | Unsent::Lost(message)) => {
                Err(Refused::new(StatusCode::BAD_GATEWAY, self.host.hide(&message)))
            }
        }
    }

    async fn send(&self, incoming: &Incoming, settings: &ClientSettings) -> Result<reqwest::Response, Unsent> {
        let client = self.outside.http.with_settings(settings).map_err(|it| Unsent::NotConnected(it.message))?;
        let request = client.request(incoming.method.clone(), incoming.url.clone()).headers(incoming.headers.clone());
        request.body(incoming.body.clone()).send().await.map_err(|error| {
            let message = transport_failure(&error).message;
            if error.is_connect() || error.is_builder() { Unsent::NotConnected(message) } else { Unsent::Lost(message) }
        })
    }

    fn outcome_of_whole(
        &self,
        asked: &Asked,
        (status, headers): (StatusCode, &HeaderMap),
        body: &Bytes,
        open: &OpenCall,
    ) -> Outcome {
        let text = String::from_utf8_lossy(body).into_owned();
        if !status.is_success() {
            open.close_unbilled();
            let error =
                Refusal::of_status(status.as_u16(), headers, &text, &self.host.resources.secrets).failure.message;
            return Outcome { body: Some(Json::or_text(text)), ..Outcome::failed(Some(status.as_u16()), error) };
        }
        let is_list = asked.wire == Wire::Gemini && text.trim_start().starts_with('[');
        if !is_list && !is_stream(asked, headers) {
            open.set_received(text.len());
            return self.outcome_of_body(asked.wire, text, None);
        }
        let mut reader = StreamReader::new(asked.wire, self.max_bytes());
        if is_list {
            reader.push_list(&text);
        } else {
            reader.push(body.clone());
        }
        open.set_received(reader.size());
        self.outcome_of_stream(asked.wire, reader, None)
    }

    /// `cut` says why the stream was not read to its end.
    fn outcome_of_stream(&self, wire: Wire, mut reader: StreamReader, cut: Option<String>) -> Outcome {
        reader.end();
        let has_ended = reader.has_ended();
        let (body, problem) = reader.into_body();
        let mut outcome = self.outcome_of_body(wire, body, problem);
        let has_stop_reason = outcome.reply.as_ref().is_some_and(|reply| !reply.stop_reason.is_empty());
        if !has_ended && (cut.is_some() || !has_stop_reason) {
            outcome.error.get_or_insert(cut.unwrap_or_else(|| "the reply broke off before its end".to_owned()));
        }
        outcome
    }

    fn outcome_of_body(&self, wire: Wire, body: String, problem: Option<Unreadable>) -> Outcome {
        let secrets = &self.host.resources.secrets;
        let (reply, problem) = match wire.read_reply(&body) {
            Ok(reply) => (Some(reply), problem),
            Err(unreadable) => (None, problem.or(Some(unreadable))),
        };
        let error = problem.map(|problem| match problem {
            Unreadable::Error(error) => Refusal::of_error_in_reply(&error, secrets).failure.message,
            Unreadable::Malformed(cause) => format!("the reply is malformed: {}", quote(secrets, &cause)),
        });
        Outcome { status: Some(200), body: Some(Json::or_text(body)), reply, error, cost: None }
    }

    fn max_bytes(&self) -> usize {
        self.host.resources.config.limits.artifact_bytes
    }
}

enum Unsent {
    NotConnected(String),
    /// The provider may have got it.
    Lost(String),
}

/// Some servers stream though they were not asked to, and some do not though they were.
fn is_stream(asked: &Asked, headers: &HeaderMap) -> bool {
    let content_type = header(headers, "content-type").unwrap_or_default();
    Framing::of_content_type(content_type) == Some(Framing::ServerSentEvents)
        || (asked.wants_stream && !content_type.contains("json"))
}

/// Reads a whole chunk, and returns how many of its bytes come before the stream's end. A fast provider sends its first
/// token and its end in one chunk, of which only the end must wait for the disk.
fn read_up_to_end(reader: &mut StreamReader, chunk: &Bytes) -> usize {
    let mut ready_bytes = 0;
    let ends_of_events = memchr::memmem::find_iter(chunk, b"\n\n").map(|position| position + 2);
    for end in ends_of_events.chain([chunk.len()]) {
        reader.push(chunk.slice(ready_bytes..end));
        if reader.is_ending() {
            reader.push(chunk.slice(end..));
            break;
        }
        ready_bytes = end;
    }
    ready_bytes
}

struct Stream {
    session: Arc<Session>,
    ticket: u64,
    open: Arc<OpenCall>,
    sender: mpsc::Sender<io::Result<Bytes>>,
}

impl Stream {
    async fn pass_on(self, mut response: reqwest::Response, wire: Wire) {
        let session = &self.session;
        let mut reader = StreamReader::new(wire, session.max_bytes());
        let mut held_back = Vec::new();
        let mut hung_up = std::pin::pin!(async {
            self.sender.closed().await;
            tokio::time::sleep(AFTER_HANG_UP).await;
        });
        let cut = loop {
            let chunk = tokio::select! {
                biased;
                () = &mut hung_up => break Some("the program stopped reading the reply".to_owned()),
                chunk = response.chunk() => chunk,
                () = tokio::time::sleep(END_OF_STREAM), if reader.has_ended() => break None,
            };
            let chunk = match chunk {
                Ok(Some(chunk)) => chunk,
                Ok(None) => break None,
                Err(error) => break Some(format!("the reply broke off: {}", root_cause(&error))),
            };
            let ready_bytes = read_up_to_end(&mut reader, &chunk);
            if reader.is_too_large() || held_back.len() > session.max_bytes() {
                session.refuse_as_too_large("reply");
                break Some("the reply is over the limit".to_owned());
            }
            self.open.add_received(1);
            session.host.reporter.progress();
            held_back.extend_from_slice(&chunk[ready_bytes..]);
            if ready_bytes > 0 {
                let _ = self.sender.send(Ok(chunk.slice(..ready_bytes))).await;
            }
        };
        self.open.set_received(reader.size());
        let is_broken = cut.is_some() && !reader.has_ended();
        let is_stored = session.finish(self.ticket, session.outcome_of_stream(wire, reader, cut)).await.is_ok();
        if is_stored && !held_back.is_empty() {
            let _ = self.sender.send(Ok(held_back.into())).await;
        }
        if is_broken || !is_stored {
            let _ = self.sender.send(Err(io::ErrorKind::ConnectionAborted.into())).await;
        }
    }
}
