//! The same operations on every wire.

use super::body::{Body, Sending, Unsendable, Written};
use super::conversation::{Message, Native, Request, Turn, Wire};
use super::events::Framing;
use super::fields::Fields;
use super::fold::{Flow, Fold};
use super::reply::{Reply, Unreadable};
use super::thinking::{AnswerFilter, separate_thinking};
use super::{anthropic, chat, converse, gemini, ollama, responses};

impl Wire {
    /// As its provider's documents name it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Chat => "Chat Completions",
            Self::Responses => "Responses",
            Self::Anthropic => "Anthropic Messages",
            Self::Gemini => "Gemini",
            Self::Converse => "Bedrock Converse",
            Self::Ollama => "Ollama",
        }
    }

    pub(crate) fn write_request(self, request: &Request, sending: Sending) -> Result<Written, Unsendable> {
        let body = Body::new(sending);
        match self {
            Self::Chat => chat::write(request, body),
            Self::Responses => responses::write(request, body),
            Self::Anthropic => anthropic::write(request, body),
            Self::Gemini => gemini::write(request, body),
            Self::Converse => converse::write(request, body),
            Self::Ollama => ollama::write(request, body),
        }
    }

    /// Reads what any program has sent to a provider.
    pub(crate) fn read_request(self, body: &str) -> Result<Request, Unreadable> {
        let body: Fields = serde_json::from_str(body)?;
        let mut request = match self {
            Self::Chat => chat::read_request(&body),
            Self::Responses => responses::read_request(&body),
            Self::Anthropic => anthropic::read_request(&body),
            Self::Gemini => gemini::read_request(&body),
            Self::Converse => converse::read_request(&body),
            Self::Ollama => ollama::read_request(&body),
        };
        for message in &mut request.messages {
            if let Message::Assistant(turn) = message {
                separate_thinking(turn);
            }
        }
        Ok(request)
    }

    pub(crate) fn read_reply(self, body: &str) -> Result<Reply, Unreadable> {
        let mut reply = match self {
            Self::Chat => chat::read_reply(body),
            Self::Responses => responses::read_reply(body),
            Self::Anthropic => anthropic::read_reply(body),
            Self::Gemini => gemini::read_reply(body),
            Self::Converse => converse::read_reply(body),
            Self::Ollama => ollama::read_reply(body),
        }?;
        separate_thinking(&mut reply.turn);
        Ok(reply)
    }

    pub(crate) fn framing(self) -> Framing {
        match self {
            Self::Chat | Self::Responses | Self::Anthropic | Self::Gemini => Framing::ServerSentEvents,
            Self::Converse => Framing::AwsEvents,
            Self::Ollama => Framing::Lines,
        }
    }
}

impl Native {
    /// The turn that the reply had.
    pub(crate) fn into_turn(self) -> Turn {
        let entries: Vec<_> = self.entries.iter().map(|entry| Fields::of(entry.raw())).collect();
        let nothing = Fields::default();
        let first = entries.first().unwrap_or(&nothing);
        let mut turn = match self.wire {
            Wire::Chat => chat::read_turn(first),
            Wire::Responses => responses::read_turn(&entries),
            Wire::Anthropic => anthropic::read_turn(first),
            Wire::Gemini => gemini::read_turn(first),
            Wire::Converse => converse::read_turn(first),
            Wire::Ollama => ollama::read_turn(first),
        };
        separate_thinking(&mut turn);
        turn
    }
}

/// Adds up the events of one stream.
pub(crate) struct Folding {
    fold: Box<dyn Fold>,
    filter: AnswerFilter,
    /// The most that the fold can hold, going by its last measure and the events since.
    size_bound: usize,
    text_bytes: usize,
}

impl Folding {
    pub(crate) fn new(wire: Wire) -> Self {
        let fold: Box<dyn Fold> = match wire {
            Wire::Chat => Box::<chat::ChatFold>::default(),
            Wire::Responses => Box::<responses::ResponsesFold>::default(),
            Wire::Anthropic => Box::<anthropic::AnthropicFold>::default(),
            Wire::Gemini => Box::<gemini::GeminiFold>::default(),
            Wire::Converse => Box::<converse::ConverseFold>::default(),
            Wire::Ollama => Box::<ollama::OllamaFold>::default(),
        };
        Self { fold, filter: AnswerFilter::default(), size_bound: 0, text_bytes: 0 }
    }

    /// Takes in one event. Returns the part of the answer that can now be shown, which may be empty.
    pub(crate) fn push(&mut self, event: &str) -> Result<(String, Flow), Unreadable> {
        let event = event.trim();
        if event == "[DONE]" {
            return Ok((String::new(), Flow::Ended));
        }
        // Proxies keep a connection alive with words such as `ping`.
        if event.chars().all(|character| character.is_ascii_alphabetic() || character == '-') {
            return Ok((String::new(), Flow::Open));
        }
        let mut text = String::new();
        let flow = self.fold.push(&Fields::of_reply(event)?, &mut text);
        self.size_bound += event.len();
        self.text_bytes += text.len();
        Ok((self.filter.push(text), flow))
    }

    /// A stream is many times as long as its reply, so only what is kept of it counts.
    pub(crate) fn is_over(&mut self, max_bytes: usize) -> bool {
        if self.size_bound > max_bytes {
            self.size_bound = self.size();
        }
        self.size_bound > max_bytes
    }

    /// About the bytes of the reply so far.
    pub(crate) fn size(&self) -> usize {
        self.fold.size().max(self.text_bytes)
    }

    /// The body for [`Wire::read_reply`].
    pub(crate) fn into_body(self) -> String {
        self.fold.into_body().into_text()
    }
}
