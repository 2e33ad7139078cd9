//! Turns `reasoning_effort` into the settings that each generation of Claude takes.

use serde_json::json;

use crate::wires::abilities::{Thinking, budget_of};
use crate::wires::body::Body;

/// Anthropic takes no smaller budget.
const LEAST_BUDGET: u64 = 1024;

/// `prefix` is the path under which the wire has Anthropic's own members, with its last dot.
pub(in crate::wires) fn write_thinking(body: &mut Body, prefix: &str, token_limit: u64) {
    let Some(effort) = body.take_effort() else { return };
    let thinking = format!("{prefix}thinking");
    let level = format!("{prefix}output_config.effort");
    match (body.abilities.thinking, effort.as_str()) {
        (Thinking::Adaptive { can_stop: true }, "none") => body.set(&thinking, json!({"type": "disabled"})),
        (Thinking::Adaptive { can_stop: false }, "none") => {
            body.set(&level, "low");
            body.notice("this model always thinks, so `reasoning_effort: none` is sent as `low`".into());
        }
        (Thinking::Adaptive { .. }, effort) => {
            body.set(&thinking, json!({"type": "adaptive", "display": "summarized"}));
            body.set(&level, if effort == "minimal" { "low" } else { effort });
        }
        // These models think only when they are asked to.
        (_, "none") => {}
        _ if token_limit <= LEAST_BUDGET => {
            body.notice(format!("`reasoning_effort` is not sent, since it needs `max_tokens` above {LEAST_BUDGET}"));
        }
        (_, effort) => {
            // Thinking counts towards the limit, and must leave room for the answer.
            let budget = budget_of(effort).min(token_limit / 4 * 3).max(LEAST_BUDGET);
            body.set(&thinking, json!({"type": "enabled", "budget_tokens": budget}));
        }
    }
}
