//! The forms in which models are asked. `wires/` reads and writes them, and a stored call names its own.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Wire {
    /// OpenAI's Chat Completions, which most other providers speak too.
    Chat,
    Responses,
    Anthropic,
    Gemini,
    /// Bedrock's.
    Converse,
    Ollama,
}
