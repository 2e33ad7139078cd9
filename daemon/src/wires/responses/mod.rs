//! OpenAI's Responses. Nothing is left with the provider: each request has the whole conversation, with the model's
//! reasoning in its encrypted form.

mod fold;
mod read;
mod serve;
mod write;

pub(super) use fold::ResponsesFold;
pub(super) use read::{read_reply, read_request, read_turn};
pub(super) use serve::{unfold, write_reply};
pub(super) use write::write;
