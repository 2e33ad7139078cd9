//! Writes generated content. A whole reply is also a stream's one event.

use serde_json::{Value, json};

use crate::wires::given::Given;

pub(in crate::wires) fn write_reply(given: &Given) -> Value {
    let Given { turn, usage, model, id, .. } = *given;
    let mut parts = Vec::new();
    if !turn.text.is_empty() || turn.calls.is_empty() {
        parts.push(json!({"text": turn.text}));
    }
    for call in &turn.calls {
        let function = json!({"name": call.name, "args": call.arguments_to_fill_in()});
        parts.push(json!({"functionCall": function, "thoughtSignature": super::write::NO_SIGNATURE}));
    }
    let finish_reason = if given.is_cut_off { "MAX_TOKENS" } else { "STOP" };
    json!({
        "responseId": format!("{id:x}"),
        "modelVersion": model,
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": finish_reason}],
        "usageMetadata": {
            "promptTokenCount": usage.input,
            "candidatesTokenCount": usage.output,
            "totalTokenCount": usage.input + usage.output,
        },
    })
}
