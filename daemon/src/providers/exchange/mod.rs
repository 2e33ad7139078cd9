//! One request to a model and its reply, streamed or not.
//!
//! genai speaks each provider's protocol. This module turns what it gives into a [`Completion`] or a [`Refusal`]. The
//! caller reports the cost of a completion. The cost of a request that is dropped, or whose reply breaks off, is
//! reported from here, since the provider may bill it all the same.

mod completion;
mod refusal;
mod send;
mod unfinished;

pub(crate) use completion::Completion;
pub(super) use refusal::Refusal;
pub(super) use send::{send, send_streamed};
