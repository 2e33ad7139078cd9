//! What each wire's `serve.rs` takes and gives.

use super::conversation::Turn;
use super::reply::{Reply, Stop, Usage};

/// A reply that Binex writes in a provider's name.
pub(crate) struct Given<'a> {
    pub(super) turn: &'a Turn,
    pub(super) is_cut_off: bool,
    pub(super) usage: Usage,
    pub(super) model: &'a str,
    /// Goes into each id that the reply needs.
    pub(super) id: u64,
}

/// One server-sent event.
pub(super) struct Event {
    pub(super) name: Option<&'static str>,
    pub(super) data: String,
}

impl<'a> Given<'a> {
    pub(crate) fn new(reply: &'a Reply, model: &'a str, id: u64) -> Self {
        Self { turn: &reply.turn, is_cut_off: reply.stop() == Stop::TokenLimit, usage: reply.usage, model, id }
    }
}
