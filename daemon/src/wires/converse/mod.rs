//! Bedrock's Converse, which serves the models of every maker there.

mod fold;
mod read;
mod write;

pub(super) use fold::ConverseFold;
pub(super) use read::{read_reply, read_request, read_turn};
pub(super) use write::write;
