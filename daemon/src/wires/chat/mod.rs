//! OpenAI's Chat Completions, with the liberties that other providers and proxies take with it.

mod calls;
mod fold;
mod nesting;
mod read;
mod serve;
mod write;

pub(super) use fold::ChatFold;
pub(super) use read::{read_reply, read_request, read_tools, read_turn};
pub(super) use serve::{unfold, write_reply};
pub(super) use write::{write, write_tools};
