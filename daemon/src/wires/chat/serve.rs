//! Writes a chat completion, and cuts one into chunks.

use serde_json::{Value, json};

use crate::wires::draft::{Draft, Member};
use crate::wires::fields::Fields;
use crate::wires::given::{Event, Given};

pub(in crate::wires) fn write_reply(given: &Given) -> Value {
    let Given { turn, usage, model, id, .. } = *given;
    let mut message = json!({"role": "assistant", "content": turn.text});
    let mut finish_reason = if given.is_cut_off { "length" } else { "stop" };
    if !turn.calls.is_empty() {
        let mut calls = Vec::new();
        for call in &turn.calls {
            let function = json!({"name": call.name, "arguments": call.arguments_text()});
            calls.push(json!({"id": call.id, "type": "function", "function": function}));
        }
        message["tool_calls"] = calls.into();
        finish_reason = "tool_calls";
    }
    json!({
        "id": format!("chatcmpl-{id:x}"),
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": usage.input, "completion_tokens": usage.output, "total_tokens": usage.input + usage.output},
    })
}

pub(in crate::wires) fn unfold(completion: &Fields, wants_usage_chunk: bool) -> Vec<Event> {
    let chunk_with = |choices: Vec<Draft>| {
        let mut chunk = Draft::of(completion).with("object", "chat.completion.chunk").with("choices", choices);
        chunk.remove("usage");
        chunk
    };
    let mut chunks = Vec::new();
    for (index, choice) in completion.objects("choices").iter().enumerate() {
        let open = |delta: Draft| {
            Draft::default()
                .with("index", Member::of(&index))
                .with("delta", delta)
                .with("finish_reason", Member::of(&()))
        };
        chunks.push(chunk_with(vec![open(Draft::default().with("role", "assistant"))]));
        let mut whole = open(delta_of(&choice.object("message")));
        if let Some(logprobs) = choice.get("logprobs") {
            whole.set("logprobs", logprobs);
        }
        chunks.push(chunk_with(vec![whole]));
        if let Some(reason) = choice.get("finish_reason") {
            chunks.push(chunk_with(vec![open(Draft::default()).with("finish_reason", reason)]));
        }
    }
    // Code that has not asked for the usage may take it for granted that each chunk has a choice.
    if let Some(usage) = completion.get("usage") {
        if wants_usage_chunk {
            chunks.push(chunk_with(Vec::new()));
        }
        if let Some(last) = chunks.last_mut() {
            last.set("usage", usage);
        }
    }
    let data = chunks.into_iter().map(Draft::into_text).chain(["[DONE]".to_owned()]);
    data.map(|data| Event { name: None, data }).collect()
}

fn delta_of(message: &Fields) -> Draft {
    let mut delta = Draft::of(message);
    delta.remove("role");
    delta.remove("tool_calls");
    for (index, call) in message.objects("tool_calls").iter().enumerate() {
        delta.push("tool_calls", Draft::of(call).with("index", Member::of(&index)));
    }
    delta
}
