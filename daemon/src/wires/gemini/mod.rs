//! Gemini's `generateContent`, at Google AI or on Vertex AI.

mod fold;
mod read;
mod serve;
mod write;

pub(super) use fold::GeminiFold;
pub(super) use read::{read_reply, read_request, read_turn};
pub(super) use serve::write_reply;
pub(super) use write::write;
