//! Writes a response, and cuts one into events.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::wires::draft::{Draft, Member};
use crate::wires::fields::Fields;
use crate::wires::given::{Event, Given};

pub(in crate::wires) fn write_reply(given: &Given) -> Value {
    let Given { turn, usage, model, id, .. } = *given;
    let mut output = Vec::new();
    if !turn.text.is_empty() || turn.calls.is_empty() {
        let content = [json!({"type": "output_text", "text": turn.text, "annotations": []})];
        let id = format!("msg_{id:x}");
        output
            .push(json!({"type": "message", "id": id, "status": "completed", "role": "assistant", "content": content}));
    }
    for (position, call) in turn.calls.iter().enumerate() {
        output.push(json!({
            "type": "function_call",
            "id": format!("fc_{id:x}{position}"),
            "status": "completed",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments_text(),
        }));
    }
    json!({
        "id": format!("resp_{id:x}"),
        "object": "response",
        "created_at": 0,
        "model": model,
        "status": if given.is_cut_off { "incomplete" } else { "completed" },
        "incomplete_details": if given.is_cut_off { json!({"reason": "max_output_tokens"}) } else { Value::Null },
        "output": output,
        "parallel_tool_calls": true,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input + usage.output,
        },
    })
}

pub(in crate::wires) fn unfold(response: &Fields) -> Vec<Event> {
    let mut stream = Stream::default();
    for name in ["response.created", "response.in_progress"] {
        let mut opening = Draft::of(response).with("status", "in_progress").with("output", Vec::<Draft>::new());
        opening.remove("usage");
        stream.push(name, Draft::default().with("response", opening));
    }
    for (index, item) in response.list("output").into_iter().enumerate() {
        stream.push_item(index, item);
    }
    let last = if response.is("status", "incomplete") { "response.incomplete" } else { "response.completed" };
    stream.push(last, Draft::default().with("response", Draft::of(response)));
    stream.events
}

#[derive(Default)]
struct Stream {
    events: Vec<Event>,
}

impl Stream {
    fn push(&mut self, name: &'static str, members: Draft) {
        let members = members.with("type", name).with("sequence_number", Member::of(&self.events.len()));
        self.events.push(Event { name: Some(name), data: members.into_text() });
    }

    fn push_item(&mut self, index: usize, whole: &RawValue) {
        let item = Fields::of(whole.get());
        let at_output = || Draft::default().with("output_index", Member::of(&index));
        let in_item = || at_output().with("item_id", item.text("id").as_str());
        let is_message = item.is("type", "message");
        let arguments = if item.is("type", "function_call") { item.get("arguments") } else { None };
        let mut start = Draft::of(&item);
        if is_message {
            start.set("content", Vec::<Draft>::new());
        } else if arguments.is_some() {
            start.set("arguments", "");
        } else if item.has("summary") {
            start.set("summary", Vec::<Draft>::new());
        }
        self.push("response.output_item.added", at_output().with("item", start));
        if let Some(arguments) = arguments {
            self.push("response.function_call_arguments.delta", in_item().with("delta", arguments));
            let name = item.text("name");
            let done = in_item().with("arguments", arguments).with("name", name.as_str());
            self.push("response.function_call_arguments.done", done);
        }
        for (position, part) in item.list("summary").into_iter().enumerate() {
            self.push_part(&SUMMARY_EVENTS, &|| in_item().with("summary_index", Member::of(&position)), part);
        }
        if is_message {
            for (position, part) in item.list("content").into_iter().enumerate() {
                self.push_part(&CONTENT_EVENTS, &|| in_item().with("content_index", Member::of(&position)), part);
            }
        }
        self.push("response.output_item.done", at_output().with("item", whole));
    }

    fn push_part(&mut self, names: &PartEvents, in_part: &dyn Fn() -> Draft, whole: &RawValue) {
        let part = Fields::of(whole.get());
        if let Some(text) = part.get("text") {
            let in_text = || in_part().with("logprobs", Vec::<Draft>::new());
            self.push(names.added, in_part().with("part", Draft::of(&part).with("text", "")));
            self.push(names.text_delta, in_text().with("delta", text));
            self.push(names.text_done, in_text().with("text", text));
        } else {
            self.push(names.added, in_part().with("part", whole));
        }
        self.push(names.done, in_part().with("part", whole));
    }
}

struct PartEvents {
    added: &'static str,
    text_delta: &'static str,
    text_done: &'static str,
    done: &'static str,
}

const CONTENT_EVENTS: PartEvents = PartEvents {
    added: "response.content_part.added",
    text_delta: "response.output_text.delta",
    text_done: "response.output_text.done",
    done: "response.content_part.done",
};
const SUMMARY_EVENTS: PartEvents = PartEvents {
    added: "response.reasoning_summary_part.added",
    text_delta: "response.reasoning_summary_text.delta",
    text_done: "response.reasoning_summary_text.done",
    done: "response.reasoning_summary_part.done",
};
