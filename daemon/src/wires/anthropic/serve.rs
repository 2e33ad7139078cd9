//! Writes a message, and cuts one into events.

use serde_json::{Value, json};

use crate::wires::draft::{Draft, Member};
use crate::wires::fields::Fields;
use crate::wires::given::{Event, Given};

pub(in crate::wires) fn write_reply(given: &Given) -> Value {
    let Given { turn, usage, model, id, .. } = *given;
    let mut content = Vec::new();
    let mut stop_reason = if given.is_cut_off { "max_tokens" } else { "end_turn" };
    if !turn.text.is_empty() || turn.calls.is_empty() {
        content.push(json!({"type": "text", "text": turn.text}));
    }
    for call in &turn.calls {
        content
            .push(json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments_to_fill_in()}));
        stop_reason = "tool_use";
    }
    json!({
        "id": format!("msg_{id:x}"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": null,
        "usage": {"input_tokens": usage.input, "output_tokens": usage.output},
    })
}

pub(in crate::wires) fn unfold(message: &Fields) -> Vec<Event> {
    let usage = || {
        let mut usage = Draft::default().with("input_tokens", Member::of(&0)).with("output_tokens", Member::of(&0));
        usage.set_all(&message.object("usage"));
        usage
    };
    let mut opening = Draft::of(message).with("content", Vec::<Draft>::new());
    opening.set("usage", usage().with("output_tokens", Member::of(&0)));
    let mut ending = Draft::default();
    for key in ["stop_reason", "stop_sequence", "stop_details"] {
        ending.set(key, opening.remove(key).unwrap_or(Member::of(&())));
        opening.set(key, Member::of(&()));
    }

    let mut events = vec![event("message_start", Draft::default().with("message", opening))];
    for (index, block) in message.objects("content").iter().enumerate() {
        let at_index = || Draft::default().with("index", Member::of(&index));
        let (start, deltas) = cut_block(block);
        events.push(event("content_block_start", at_index().with("content_block", start)));
        for delta in deltas {
            events.push(event("content_block_delta", at_index().with("delta", delta)));
        }
        events.push(event("content_block_stop", at_index()));
    }
    events.push(event("message_delta", Draft::default().with("delta", ending).with("usage", usage())));
    events.push(event("message_stop", Draft::default()));
    events
}

/// A block as it starts, and the pieces that fill it.
fn cut_block(block: &Fields) -> (Draft, Vec<Draft>) {
    let delta = |kind: &str| Draft::default().with("type", kind);
    let mut start = Draft::of(block);
    let mut deltas = Vec::new();
    for (key, kind) in [("text", "text_delta"), ("thinking", "thinking_delta"), ("signature", "signature_delta")] {
        if let Some(text) = block.get(key) {
            start.set(key, "");
            deltas.push(delta(kind).with(key, text));
        }
    }
    for citation in block.list("citations") {
        start.remove("citations");
        deltas.push(delta("citations_delta").with("citation", citation));
    }
    if let Some(input) = block.get("input") {
        start.set("input", Draft::default());
        deltas.push(delta("input_json_delta").with("partial_json", input.get()));
    }
    (start, deltas)
}

fn event(name: &'static str, members: Draft) -> Event {
    Event { name: Some(name), data: members.with("type", name).into_text() }
}
