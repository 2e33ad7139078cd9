//! Whether a reply is an answer.

use serde_json::Value;

use super::refusal::Refusal;
use crate::model::{Failure, FailureKind, quote};
use crate::secrets::Secrets;
use crate::wires::{Reply, Stop};

/// A text that stops at the token limit is let through, since only the caller knows whether it set that limit.
pub(super) fn require_usable(reply: Reply, secrets: &Secrets) -> Result<Reply, Refusal> {
    let Some((kind, problem)) = defect_of(&reply) else { return Ok(reply) };
    let reason = if reply.stop_reason.is_empty() { "none".to_owned() } else { quote(secrets, &reply.stop_reason) };
    let mut message = format!("{problem} (finish reason: {reason})");
    if let Some(refusal) = reply.refusal.as_deref().map(str::trim)
        && !refusal.is_empty()
    {
        message += &format!(": {}", quote(secrets, refusal));
    }
    Err(Refusal { thinking: reply.turn.thinking, ..Failure::new(kind, message).into() })
}

fn defect_of(reply: &Reply) -> Option<(FailureKind, &'static str)> {
    let calls_tools = !reply.turn.calls.is_empty();
    let is_empty = !calls_tools && reply.turn.text.trim().is_empty();
    let problem = match reply.stop() {
        Stop::Withheld => return Some((FailureKind::Rejected, "the provider withheld the reply")),
        Stop::ContextFull => return Some((FailureKind::ContextOverflow, "the reply filled the model's context")),
        Stop::BrokenOff => "the reply broke off",
        Stop::TokenLimit if calls_tools => "a tool call stopped at the token limit; raise `max_tokens`",
        Stop::TokenLimit if is_empty => "the reply is empty: the token limit was spent first; raise `max_tokens`",
        Stop::Finished if is_empty => "the reply is empty",
        Stop::Finished if !calls_tools && reply.promises_calls() => "the reply's tool calls are missing",
        Stop::Finished | Stop::TokenLimit => return None,
    };
    Some((FailureKind::BadReply, problem))
}

/// Does what the provider would have done, had it taken `stop`.
pub(super) fn cut_at_stop_sequence(reply: &mut Reply, stop: &Value) {
    let Some(sequences) = stop.as_array() else { return };
    let sequences = sequences.iter().filter_map(Value::as_str).filter(|sequence| !sequence.is_empty());
    if reply.turn.calls.is_empty()
        && matches!(reply.stop(), Stop::Finished | Stop::TokenLimit)
        && let Some(end) = sequences.filter_map(|sequence| reply.turn.text.find(sequence)).min()
    {
        reply.turn.text.truncate(end);
        reply.turn.native = None;
        reply.stop_reason = "stop_sequence".to_owned();
    }
}
