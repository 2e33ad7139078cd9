//! Cuts the bytes of a streamed reply into its events, each of which is the text of one JSON object.
//!
//! The bytes may arrive cut anywhere. An event that is longer than the limit is refused before it is whole.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use aws_smithy_types::event_stream::Message;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use serde_json::{Value, json};
use sse_stream::SseStream;
use tokio_util::bytes::{Bytes, BytesMut};
use tokio_util::codec::{Decoder, FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Framing {
    ServerSentEvents,
    /// One JSON object to a line.
    Lines,
    /// AWS's binary event stream.
    AwsEvents,
}

#[derive(Debug, PartialEq)]
pub(crate) enum StreamError {
    TooLarge,
    /// The connection was lost, or the bytes are not in this framing.
    Broken(String),
}

pub(crate) struct Events {
    events: BoxStream<'static, Result<String, String>>,
    /// The bytes that have come since the last event.
    pending: Arc<AtomicUsize>,
    max_bytes: usize,
}

impl Framing {
    pub(crate) fn of_content_type(content_type: &str) -> Option<Self> {
        match content_type.split(';').next()?.trim() {
            "text/event-stream" => Some(Self::ServerSentEvents),
            "application/x-ndjson" => Some(Self::Lines),
            "application/vnd.amazon.eventstream" => Some(Self::AwsEvents),
            _ => None,
        }
    }
}

impl Events {
    pub(crate) fn new(
        framing: Framing,
        bytes: impl Stream<Item = std::io::Result<Bytes>> + Send + 'static,
        max_bytes: usize,
    ) -> Self {
        let pending = Arc::new(AtomicUsize::new(0));
        let counter = pending.clone();
        let bytes = bytes.map(move |chunk| {
            let chunk = chunk?;
            let before = counter.fetch_add(chunk.len(), Ordering::Relaxed);
            if before > max_bytes { Err(std::io::Error::other("too large")) } else { Ok(chunk) }
        });
        let events = match framing {
            Framing::ServerSentEvents => {
                // Some servers end their last event with the stream, and not with an empty line.
                let bytes = bytes.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
                let events = SseStream::from_bytes_stream(bytes).map_ok(|event| event.data.unwrap_or_default());
                events.map_err(|cause| cause.to_string()).boxed()
            }
            Framing::Lines => {
                FramedRead::new(StreamReader::new(bytes), LinesCodec::new()).map_err(|cause| cause.to_string()).boxed()
            }
            Framing::AwsEvents => FramedRead::new(StreamReader::new(bytes), AwsCodec(MessageFrameDecoder::new()))
                .map_err(|cause| cause.to_string())
                .boxed(),
        };
        Self { events, pending, max_bytes }
    }

    pub(crate) async fn next(&mut self) -> Result<Option<String>, StreamError> {
        let event = self.events.try_next().await;
        let pending = self.pending.swap(0, Ordering::Relaxed);
        match event {
            Ok(event) => Ok(event),
            Err(_) if pending > self.max_bytes => Err(StreamError::TooLarge),
            Err(cause) => Err(StreamError::Broken(cause)),
        }
    }
}

struct AwsCodec(MessageFrameDecoder);

impl Decoder for AwsCodec {
    type Item = String;
    type Error = std::io::Error;

    fn decode(&mut self, bytes: &mut BytesMut) -> std::io::Result<Option<String>> {
        match self.0.decode_frame(bytes).map_err(std::io::Error::other)? {
            DecodedFrame::Complete(message) => Ok(Some(json_of(&message))),
            DecodedFrame::Incomplete => Ok(None),
        }
    }
}

/// An event is an object whose one key is its type, as AWS's SDKs give it. An exception is an `error`.
fn json_of(message: &Message) -> String {
    let payload = String::from_utf8_lossy(message.payload());
    if let Some(kind) = header(message, ":event-type") {
        return format!("{{{}: {payload}}}", Value::from(kind));
    }
    let kind = header(message, ":exception-type").or_else(|| header(message, ":error-code"));
    let details: Value = serde_json::from_str(&payload).unwrap_or_default();
    let text = details["message"].as_str().or_else(|| header(message, ":error-message"));
    json!({"error": {"type": kind, "message": text}}).to_string()
}

fn header<'a>(message: &'a Message, name: &str) -> Option<&'a str> {
    let header = message.headers().iter().find(|header| header.name().as_str() == name)?;
    Some(header.value().as_string().ok()?.as_str())
}
