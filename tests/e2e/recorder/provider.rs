//! A provider that speaks the four wires, streamed or not.

use serde_json::{Value, json};

use crate::harness::{Mock, Reply, Seen};

/// Answers `Q` with `Q#N`, where N counts all its requests from 1. So no two replies are the same.
pub(super) fn counting() -> Mock {
    holding(|_| false)
}

pub(super) fn holding(is_held: impl Fn(&Seen) -> bool + Send + Sync + 'static) -> Mock {
    Mock::new(move |request| numbered(request).held_if(is_held(request)))
}

pub(super) fn numbered(request: &Seen) -> Reply {
    let text = format!("{}#{}", last_message(request), request.number + 1);
    if request.path.ends_with("/responses") {
        responses(request, &text)
    } else if request.path.contains("/messages") {
        anthropic(request, &text)
    } else if request.path.contains("Content") {
        gemini(request, &text)
    } else {
        Reply::text(request, &text)
    }
}

pub(super) fn last_message(request: &Seen) -> String {
    let mut value = &request.body;
    while !value.is_string() {
        let inner = ["messages", "input", "contents", "content", "parts", "text"].iter().find_map(|key| value.get(key));
        let Some(inner) = inner.or_else(|| value.as_array()?.last()) else { return String::new() };
        value = inner;
    }
    value.as_str().unwrap().to_owned()
}

fn named_events(events: &[Value]) -> Reply {
    let named = events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()));
    Reply::body("text/event-stream; charset=utf-8", named.collect::<String>())
}

fn responses(request: &Seen, text: &str) -> Reply {
    let id = format!("msg_{}", request.number);
    let part = |text: &str| json!({"type": "output_text", "text": text, "annotations": []});
    let item = |status: &str, content: Value| json!({"type": "message", "id": id, "role": "assistant", "status": status, "content": content});
    let response = |status: &str, output: Value| {
        json!({
            "id": format!("resp_{}", request.number), "object": "response", "created_at": 1, "status": status,
            "model": request.body["model"], "output": output, "tools": [], "tool_choice": "auto", "parallel_tool_calls": true,
            "usage": {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100,
                "input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}},
        })
    };
    let whole = response("completed", json!([item("completed", json!([part(text)]))]));
    if request.body["stream"] != true {
        return Reply::json(whole);
    }
    named_events(&[
        json!({"type": "response.created", "response": response("in_progress", json!([]))}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": item("in_progress", json!([]))}),
        json!({"type": "response.content_part.added", "item_id": id, "output_index": 0, "content_index": 0, "part": part("")}),
        json!({"type": "response.output_text.delta", "item_id": id, "output_index": 0, "content_index": 0, "delta": text}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": whole["output"][0]}),
        json!({"type": "response.completed", "response": whole}),
    ])
}

fn anthropic(request: &Seen, text: &str) -> Reply {
    let message = |content: Value, stop_reason: Value, output_tokens: u32| {
        json!({
            "id": "msg_1", "type": "message", "role": "assistant", "model": request.body["model"], "content": content,
            "stop_reason": stop_reason, "stop_sequence": null, "usage": {"input_tokens": 1000, "output_tokens": output_tokens},
        })
    };
    if request.body["stream"] != true {
        return Reply::json(message(json!([{"type": "text", "text": text}]), json!("end_turn"), 100));
    }
    named_events(&[
        json!({"type": "message_start", "message": message(json!([]), Value::Null, 1)}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "ping"}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 100}}),
        json!({"type": "message_stop"}),
    ])
}

fn gemini(request: &Seen, text: &str) -> Reply {
    let piece =
        |text: &str| json!({"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "index": 0}]});
    let last = |text: &str| {
        let mut last = piece(text);
        last["candidates"][0]["finishReason"] = "STOP".into();
        last["usageMetadata"] = json!({"promptTokenCount": 1000, "candidatesTokenCount": 100, "totalTokenCount": 1100});
        last
    };
    if !request.path.contains(":stream") {
        return Reply::json(last(text));
    }
    let (start, end) = text.split_at(text.floor_char_boundary(2));
    Reply::body("text/event-stream", format!("data: {}\r\n\r\ndata: {}\r\n\r\n", piece(start), last(end)))
}
