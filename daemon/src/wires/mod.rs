//! The HTTP bodies in which models are asked and answer. This knows no address, no key and no run.
//!
//! A [`Request`] and a [`Reply`] are the same for every provider. Each [`Wire`] has a folder that turns them into its own
//! JSON and back: `write.rs` writes a request, `read.rs` reads a request or a reply, and `fold.rs` adds up a stream.
//!
//! A fold does not interpret a stream. It builds the body that the provider would have sent unstreamed, and that body is
//! then read like any other. So streaming cannot change a reply.
//!
//! A model's turn is kept as the provider's own JSON, and goes back in that form. Signatures, numbers of any length, and
//! fields that are unknown here therefore survive.
//!
//! The recorder stands in for a provider on four of the wires (`serving.rs`). Each of those has a `serve.rs`, which writes a
//! reply, and cuts one into a stream again.

mod abilities;
mod anthropic;
mod body;
mod chat;
mod conversation;
mod converse;
mod dispatch;
mod draft;
mod events;
mod fields;
mod fold;
mod gemini;
mod given;
mod normal_form;
mod ollama;
mod reply;
mod responses;
mod serving;
mod stream_reader;
#[cfg(test)]
mod tests;
mod thinking;

pub(crate) use abilities::{Abilities, Api, plain_level};
pub(crate) use body::{Caching, Dialect, Extra, Repeated, Sending, Unsendable, Written};
pub(crate) use conversation::{File, Message, Native, Part, Request, Settings, Tool, ToolResult, ToolUse, Turn, Wire};
pub(crate) use dispatch::Folding;
pub(crate) use events::{Events, Framing, StreamError};
pub(crate) use fold::Flow;
pub(crate) use given::Given;
pub(crate) use normal_form::NormalForm;
pub(crate) use ollama::OPTIONS as OLLAMA_OPTIONS;
pub(crate) use reply::{Reply, Stop, Unreadable, Usage};
pub(crate) use serving::Asked;
pub(crate) use stream_reader::StreamReader;
pub(crate) use thinking::without_thinking;
