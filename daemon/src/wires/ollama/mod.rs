//! Ollama's own chat API, which takes the options that its OpenAI-style API lacks, such as the size of the context.

mod fold;
mod read;
mod write;

pub(super) use fold::OllamaFold;
pub(super) use read::{read_reply, read_request, read_turn};
pub(crate) use write::OPTIONS;
pub(super) use write::write;
