//! Anthropic's Messages, at Anthropic or on Vertex AI.

mod effort;
mod fold;
mod read;
mod serve;
mod write;

pub(super) use effort::write_thinking;
pub(super) use fold::AnthropicFold;
pub(super) use read::{read_reply, read_request, read_turn};
pub(super) use serve::{unfold, write_reply};
pub(super) use write::write;
