//! The wires, without a network: seeded properties of streams and requests, and single cases as providers send them.

mod cases;
mod recorded;
mod requests;
mod streams;
mod transcripts;

use futures_util::{FutureExt, stream};
use serde_json::Value;
use tokio_util::bytes::Bytes;

use super::*;

const WIRES: [Wire; 6] = [Wire::Chat, Wire::Responses, Wire::Anthropic, Wire::Gemini, Wire::Converse, Wire::Ollama];

struct Folded {
    reply: Result<Reply, Unreadable>,
    shown: String,
}

/// Reads a stream that arrives in these chunks, up to its end or its first fault.
fn fold(wire: Wire, chunks: Vec<Vec<u8>>) -> Folded {
    let mut events =
        Events::new(wire.framing(), stream::iter(chunks.into_iter().map(|chunk| Ok(Bytes::from(chunk)))), 1 << 20);
    let mut folding = Folding::new(wire);
    let mut shown = String::new();
    while let Ok(Some(event)) = events.next().now_or_never().unwrap() {
        match folding.push(&event) {
            Ok((text, _)) => shown += &text,
            Err(unreadable) => return Folded { reply: Err(unreadable), shown },
        }
    }
    Folded { reply: wire.read_reply(&folding.into_body()), shown }
}

fn sending<'a>(model: &'a str, request: &Request) -> Sending<'a> {
    Sending {
        model,
        dialect: Dialect::Standard,
        stream: false,
        settings: request.settings.clone(),
        default_limit: None,
        caching: Caching::default(),
        without: &[],
        extra_body: None,
    }
}

fn written(wire: Wire, model: &str, request: &Request) -> String {
    String::from_utf8(wire.write_request(request, sending(model, request)).unwrap().body).unwrap()
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}
