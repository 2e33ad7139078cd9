//! A reply that needed another, as it is stored, with what the conversation did next.

use serde::{Deserialize, Serialize};

use super::format_1_reply::Format1Reply;
use crate::wires::{Native, Turn, Wire};

#[derive(Serialize, Deserialize)]
pub(super) struct SavedTurn {
    /// The position of its model among the node's own and the fallbacks.
    pub(super) model: usize,
    #[serde(rename = "sequel")]
    pub(super) next: NextStep,
    /// The reply as the provider wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    native: Option<Native>,
    /// In place of that, for an answer that Binex has cut at a stop sequence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    /// In place of either, in a turn that 0.1.0 stored.
    #[serde(default, skip_serializing)]
    reply: Option<Format1Reply>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum NextStep {
    /// Make the tool calls in the reply.
    Tools,
    /// Tell the model this about why its answer does not fit the schema.
    Correction(String),
    /// Ask the next model, from where this one's answers began.
    Escalation,
}

impl SavedTurn {
    pub(super) fn new(model: usize, turn: Turn, next: NextStep) -> Self {
        let text = if turn.native.is_none() { Some(turn.text) } else { None };
        Self { model, next, native: turn.native, text, reply: None }
    }

    /// `wire` is that of the turn's model.
    pub(super) fn into_turn(self, wire: Wire) -> Turn {
        if let Some(native) = self.native {
            native.into_turn()
        } else if let Some(reply) = self.reply {
            reply.into_turn(wire)
        } else {
            Turn { text: self.text.unwrap_or_default(), ..Turn::default() }
        }
    }
}
