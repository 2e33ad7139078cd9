//! Sends one request and reads its reply, streamed or not, up to the limit on a reply's size.
//!
//! The cost is reported from here, whatever becomes of the call: a reply may break off, and the caller may drop the call.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use reqwest::header::CONTENT_TYPE;
use reqwest::{RequestBuilder, Response};
use tokio_util::bytes::Bytes;

use super::call::{Exchanged, ModelCall};
use super::open_call::OpenCall;
use super::refusal::Refusal;
use crate::blocking::blocking;
use crate::http::{read_body, root_cause, too_large, transport_failure};
use crate::model::{Cost, Failure, FailureKind, Timestamp, quote};
use crate::wires::{Events, Flow, Folding, Framing, Reply, StreamError, Unreadable, Wire};

/// The rest of a longer error is not read.
const MAX_ERROR_BYTES: usize = 256 << 10;
/// A longer body is parsed off the async threads.
const MAX_INLINE_BYTES: usize = 256 << 10;
/// A connection can serve another call only once its stream has been read to the end, which is waited for this long.
const END_OF_STREAM: Duration = Duration::from_millis(50);

pub(super) struct Exchange<'a> {
    call: &'a ModelCall<'a>,
    wire: Wire,
    stream: bool,
    open: Arc<OpenCall>,
    status: Option<u16>,
    reply_body: Option<Arc<String>>,
    cost: Option<Cost>,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(call: &'a ModelCall<'a>, wire: Wire, stream: bool, sent_bytes: usize) -> Self {
        let open = Arc::new(OpenCall::new(call.model, call.config, sent_bytes));
        call.observer.opened(&open);
        Self { call, wire, stream, open, status: None, reply_body: None, cost: None }
    }

    pub(super) async fn send(mut self, request: RequestBuilder, body: Bytes) -> Result<Reply, Refusal> {
        let started_at = Timestamp::now();
        let outcome = self.send_and_read(request.body(body.clone())).await;
        self.report(self.open.abandon());
        let exchanged = Exchanged {
            model: self.call.model,
            wire: self.wire,
            started_at,
            request: body,
            status: self.status,
            body: self.reply_body.take(),
            cost: self.cost.take(),
            outcome: outcome.as_ref().map_err(|refusal| &refusal.failure),
        };
        self.call.observer.exchanged(exchanged).await;
        outcome
    }

    fn report(&mut self, cost: Option<Cost>) {
        if let Some(cost) = cost {
            self.call.observer.cost(cost.clone());
            self.cost = Some(cost);
        }
    }

    async fn send_and_read(&mut self, request: RequestBuilder) -> Result<Reply, Refusal> {
        let response = match request.send().await {
            Ok(response) if response.status().is_success() => response,
            Ok(response) => {
                self.open.close_unbilled();
                return Err(self.refusal_in(response).await);
            }
            Err(error) => {
                self.open.close_unbilled();
                return Err(transport_failure(&error).into());
            }
        };
        self.status = Some(response.status().as_u16());
        let reply = match self.framing_of(&response) {
            Some(framing) => self.read_stream(framing, response).await?,
            None => self.read_whole(response).await?,
        };
        self.report(self.open.close_with(&reply));
        Ok(reply)
    }

    /// Some servers stream though they were not asked to, and some do not though they were.
    fn framing_of(&self, response: &Response) -> Option<Framing> {
        let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or("");
        if let Some(framing) = Framing::of_content_type(content_type) {
            return Some(framing);
        }
        // A whole reply of Ollama's is also a stream of one line.
        let is_whole = content_type.contains("json") && self.wire != Wire::Ollama;
        if self.stream && !is_whole { Some(self.wire.framing()) } else { None }
    }

    async fn refusal_in(&mut self, mut response: Response) -> Refusal {
        self.status = Some(response.status().as_u16());
        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        let body = String::from_utf8_lossy(&body);
        Refusal::of_status(response.status().as_u16(), response.headers(), &body, self.call.secrets)
    }

    async fn read_whole(&mut self, response: Response) -> Result<Reply, Refusal> {
        let bytes = match read_body(response, self.max_bytes()).await {
            Ok(bytes) => bytes,
            Err(failure) if failure.kind == FailureKind::BadReply => return Err(self.over_the_limit()),
            Err(failure) => return Err(failure.into()),
        };
        let length = bytes.len();
        let body =
            String::from_utf8(bytes).map_err(|cause| self.refusal_of(Unreadable::Malformed(cause.to_string())))?;
        let reply = self.parse(body).await?;
        self.open.set_received(length);
        Ok(reply)
    }

    /// A stream that ends early gives what it had. Whether that is whole, its stop reason says.
    async fn read_stream(&mut self, framing: Framing, response: Response) -> Result<Reply, Refusal> {
        let bytes = response.bytes_stream().map_err(|error| std::io::Error::other(root_cause(&error)));
        let mut events = Events::new(framing, bytes, self.max_bytes());
        let mut folding = Folding::new(self.wire);
        let why_cut = loop {
            let event = match events.next().await {
                Ok(Some(event)) => event,
                Ok(None) => break None,
                Err(StreamError::TooLarge) => return Err(self.over_the_limit()),
                Err(StreamError::Broken(cause)) => break Some(cause),
            };
            let (text, flow) = match folding.push(&event) {
                Ok(pushed) => pushed,
                Err(Unreadable::Malformed(cause)) => return Err(self.cut_by_malformed_event(&folding, cause)),
                Err(error @ Unreadable::Error(_)) => {
                    self.open.set_received(folding.size());
                    return Err(self.refusal_of(error));
                }
            };
            if folding.is_over(self.max_bytes()) {
                return Err(self.over_the_limit());
            }
            self.show(&text);
            if flow == Flow::Ended {
                let _ = tokio::time::timeout(END_OF_STREAM, read_to_end(&mut events)).await;
                break None;
            }
        };
        self.open.set_received(folding.size());
        let reply = self.parse(folding.into_body()).await?;
        if reply.stop_reason.is_empty() {
            return Err(self.broken_off(&reply, why_cut));
        }
        Ok(reply)
    }

    fn show(&self, text: &str) {
        self.open.add_received(text.len().max(1));
        if text.is_empty() {
            self.call.observer.progress();
        } else {
            self.call.observer.token(text);
        }
    }

    async fn parse(&mut self, body: String) -> Result<Reply, Refusal> {
        let body = self.reply_body.insert(Arc::new(body)).clone();
        let wire = self.wire;
        let read = if body.len() > MAX_INLINE_BYTES {
            blocking(move || wire.read_reply(&body)).await
        } else {
            wire.read_reply(&body)
        };
        read.map_err(|unreadable| self.refusal_of(unreadable))
    }

    fn cut_by_malformed_event(&self, folding: &Folding, cause: String) -> Refusal {
        self.open.set_received(folding.size());
        self.refusal_of(Unreadable::Malformed(cause))
    }

    fn broken_off(&mut self, reply: &Reply, cause: Option<String>) -> Refusal {
        if self.open.received_bytes() == 0 && reply.usage.input == 0 {
            self.open.close_unbilled();
        } else if reply.usage.output > 1 {
            self.report(self.open.close_with(reply));
        }
        let cause = cause.map(|cause| format!(": {}", quote(self.call.secrets, &cause))).unwrap_or_default();
        Failure::new(FailureKind::BadReply, format!("the reply broke off before its end{cause}")).into()
    }

    /// A call in which the model has written nothing is taken to be free.
    fn refusal_of(&self, unreadable: Unreadable) -> Refusal {
        if self.open.received_bytes() == 0 {
            self.open.close_unbilled();
        }
        match unreadable {
            Unreadable::Error(body) => Refusal::of_error_in_reply(&body, self.call.secrets),
            Unreadable::Malformed(cause) => {
                let message = format!("the reply is malformed: {}", quote(self.call.secrets, &cause));
                Failure::new(FailureKind::BadReply, message).into()
            }
        }
    }

    /// Neither another try nor another model is worth that much again.
    fn over_the_limit(&self) -> Refusal {
        Failure { kind: FailureKind::Config, ..too_large(self.max_bytes()) }.into()
    }

    fn max_bytes(&self) -> usize {
        self.call.config.limits.artifact_bytes
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        self.report(self.open.abandon());
    }
}

async fn read_to_end(events: &mut Events) {
    while let Ok(Some(_)) = events.next().await {}
}
