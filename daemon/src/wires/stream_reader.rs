//! Follows a stream that is passed on to someone else, who decides when its next bytes are read.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use futures_util::FutureExt;
use serde_json::value::RawValue;
use tokio_util::bytes::Bytes;

use super::conversation::Wire;
use super::dispatch::Folding;
use super::events::{Events, Framing, StreamError};
use super::fold::Flow;
use super::reply::Unreadable;

pub(crate) struct StreamReader {
    wire: Wire,
    unread: Arc<Mutex<VecDeque<Bytes>>>,
    events: Events,
    folding: Folding,
    max_bytes: usize,
    is_ending: bool,
    has_ended: bool,
    is_too_large: bool,
    problem: Option<Unreadable>,
}

impl StreamReader {
    pub(crate) fn new(wire: Wire, max_bytes: usize) -> Self {
        let unread = Arc::<Mutex<VecDeque<Bytes>>>::default();
        let source = unread.clone();
        let bytes = futures_util::stream::poll_fn(move |_| match crate::lock(&source).pop_front() {
            Some(chunk) => Poll::Ready(Some(Ok(chunk))),
            None => Poll::Pending,
        });
        Self {
            wire,
            unread,
            events: Events::new(Framing::ServerSentEvents, bytes, max_bytes),
            folding: Folding::new(wire),
            max_bytes,
            is_ending: false,
            has_ended: false,
            is_too_large: false,
            problem: None,
        }
    }

    pub(crate) fn push(&mut self, chunk: Bytes) {
        crate::lock(&self.unread).push_back(chunk);
        while let Some(event) = self.events.next().now_or_never() {
            match event {
                Ok(Some(event)) => self.push_event(&event),
                Ok(None) => return,
                Err(StreamError::TooLarge) => return self.is_too_large = true,
                Err(StreamError::Broken(cause)) => return self.problem = Some(Unreadable::Malformed(cause)),
            }
        }
    }

    /// Without `alt=sse`, Gemini sends its events as one JSON list.
    pub(crate) fn push_list(&mut self, events: &str) {
        for event in serde_json::from_str::<Vec<&RawValue>>(events).unwrap_or_default() {
            self.push_event(event.get());
        }
    }

    fn push_event(&mut self, event: &str) {
        match self.folding.push(event) {
            Ok((_, flow)) => self.has_ended |= flow == Flow::Ended,
            Err(problem) => drop(self.problem.get_or_insert(problem)),
        }
        // Gemini has no last event, so a reader may act on the one that says why the model stopped.
        self.is_ending |= self.has_ended || (self.wire == Wire::Gemini && event.contains("\"finishReason\""));
        self.is_too_large |= self.folding.is_over(self.max_bytes);
    }

    /// Whether a reader of the bytes so far would take the reply for whole.
    pub(crate) fn is_ending(&self) -> bool {
        self.is_ending
    }

    /// Whether the wire's last event has come.
    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub(crate) fn is_too_large(&self) -> bool {
        self.is_too_large
    }

    pub(crate) fn size(&self) -> usize {
        self.folding.size()
    }

    /// Takes in a last event that lacks its empty line.
    pub(crate) fn end(&mut self) {
        self.push(Bytes::from_static(b"\n\n"));
    }

    /// The body of an unstreamed reply that says the same, and the first event that was an error or could not be read.
    pub(crate) fn into_body(self) -> (String, Option<Unreadable>) {
        (self.folding.into_body(), self.problem)
    }
}
