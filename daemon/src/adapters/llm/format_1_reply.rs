//! A model's reply as 0.1.0 stored it, in one form for all providers.
//!
//! A provider takes its signatures back only in its own form, so that is put together again here.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::Json;
use crate::wires::{Native, ToolUse, Turn, Wire};

#[derive(Deserialize)]
pub(super) struct Format1Reply {
    content: Vec<StoredPart>,
}

#[derive(Deserialize)]
enum StoredPart {
    Text(String),
    ToolCall(StoredCall),
    /// It belongs to the `ReasoningContent` that follows it, or else stands for thinking that is encrypted.
    ThoughtSignature(String),
    ReasoningContent(String),
    /// A block of Anthropic's, or one of OpenRouter's `reasoning_details`.
    Custom {
        data: Value,
    },
    Binary(serde::de::IgnoredAny),
}

#[derive(Deserialize)]
struct StoredCall {
    call_id: String,
    fn_name: String,
    fn_arguments: Value,
    #[serde(default)]
    thought_signatures: Vec<String>,
}

/// A reply's parts, by kind.
#[derive(Default)]
struct Parts {
    text: String,
    calls: Vec<StoredCall>,
    /// In their order, which Anthropic holds a request to.
    thoughts: Vec<Thought>,
}

enum Thought {
    Signed { signature: String, text: Option<String> },
    Unsigned(String),
    Block(Value),
}

impl Format1Reply {
    pub(super) fn into_turn(self, wire: Wire) -> Turn {
        let mut parts = Parts::default();
        for part in self.content {
            match part {
                StoredPart::Text(text) => parts.text += &text,
                StoredPart::ToolCall(call) => parts.calls.push(call),
                StoredPart::ThoughtSignature(signature) => {
                    parts.thoughts.push(Thought::Signed { signature, text: None });
                }
                StoredPart::ReasoningContent(thought) => parts.add_thought(thought),
                StoredPart::Custom { data } => parts.thoughts.push(Thought::Block(data)),
                StoredPart::Binary(_) => {}
            }
        }
        let entries = match wire {
            Wire::Chat => vec![parts.chat_message()],
            Wire::Responses => parts.responses_items(),
            Wire::Anthropic => vec![parts.anthropic_message()],
            Wire::Gemini => vec![parts.gemini_content()],
            Wire::Converse => vec![parts.converse_message()],
            Wire::Ollama => return parts.plain_turn(),
        };
        Native { wire, entries: entries.iter().map(Json::of).collect() }.into_turn()
    }
}

impl Parts {
    fn add_thought(&mut self, thought: String) {
        match self.thoughts.last_mut() {
            Some(Thought::Signed { text: text @ None, .. }) => *text = Some(thought),
            Some(_) | None => self.thoughts.push(Thought::Unsigned(thought)),
        }
    }

    /// Each signature, with its text if it has one.
    fn signed_thoughts(&self) -> impl Iterator<Item = (&String, &Option<String>)> {
        self.thoughts.iter().filter_map(|thought| match thought {
            Thought::Signed { signature, text } => Some((signature, text)),
            Thought::Unsigned(_) | Thought::Block(_) => None,
        })
    }

    fn plain_turn(self) -> Turn {
        let mut turn = Turn { text: self.text, ..Turn::default() };
        for call in self.calls {
            turn.calls.push(ToolUse { id: call.call_id, name: call.fn_name, arguments: Json::of(&call.fn_arguments) });
        }
        turn
    }

    fn chat_message(&self) -> Value {
        let mut calls = Vec::new();
        for call in &self.calls {
            calls.push(json!({"id": call.call_id, "function": {"name": call.fn_name, "arguments": call.fn_arguments}}));
        }
        let mut message = json!({"content": self.text, "tool_calls": calls});
        let mut details = Vec::new();
        for thought in &self.thoughts {
            match thought {
                Thought::Unsigned(text) => message["reasoning_content"] = text.as_str().into(),
                Thought::Block(detail) => details.push(detail.clone()),
                Thought::Signed { .. } => {}
            }
        }
        message["reasoning_details"] = details.into();
        message
    }

    fn responses_items(&self) -> Vec<Value> {
        let mut items = Vec::new();
        for (signature, _) in self.signed_thoughts() {
            items.push(json!({"type": "reasoning", "encrypted_content": signature, "summary": []}));
        }
        if !self.text.is_empty() {
            items.push(json!({"role": "assistant", "content": self.text}));
        }
        for StoredCall { call_id, fn_name, fn_arguments, .. } in &self.calls {
            let arguments = fn_arguments.as_str().map_or_else(|| fn_arguments.to_string(), String::from);
            items.push(json!({"type": "function_call", "call_id": call_id, "name": fn_name, "arguments": arguments}));
        }
        items
    }

    fn anthropic_message(&self) -> Value {
        let mut blocks = Vec::new();
        for thought in &self.thoughts {
            match thought {
                Thought::Signed { signature, text } => {
                    let text = text.as_deref().unwrap_or("");
                    blocks.push(json!({"type": "thinking", "thinking": text, "signature": signature}));
                }
                Thought::Block(block) => blocks.push(block.clone()),
                Thought::Unsigned(_) => {}
            }
        }
        blocks.push(json!({"type": "text", "text": self.text}));
        for call in &self.calls {
            blocks.push(
                json!({"type": "tool_use", "id": call.call_id, "name": call.fn_name, "input": call.fn_arguments}),
            );
        }
        json!({"content": blocks})
    }

    fn gemini_content(&self) -> Value {
        let mut parts = vec![json!({"text": self.text})];
        for (position, call) in self.calls.iter().enumerate() {
            let mut part = json!({"functionCall": {"name": call.fn_name, "args": call.fn_arguments}});
            // Where Gemini gave no id, 0.1.0 made one up with `#` in it.
            if !call.call_id.contains('#') {
                part["functionCall"]["id"] = call.call_id.as_str().into();
            }
            let of_turn =
                if position == 0 { self.signed_thoughts().last().map(|(signature, _)| signature) } else { None };
            if let Some(signature) = call.thought_signatures.first().or(of_turn) {
                part["thoughtSignature"] = signature.as_str().into();
            }
            parts.push(part);
        }
        json!({"parts": parts})
    }

    fn converse_message(&self) -> Value {
        let mut blocks = Vec::new();
        for (signature, text) in self.signed_thoughts() {
            blocks.push(match text {
                Some(text) => json!({"reasoningContent": {"reasoningText": {"text": text, "signature": signature}}}),
                None => json!({"reasoningContent": {"redactedContent": signature}}),
            });
        }
        blocks.push(json!({"text": self.text}));
        for call in &self.calls {
            blocks.push(
                json!({"toolUse": {"toolUseId": call.call_id, "name": call.fn_name, "input": call.fn_arguments}}),
            );
        }
        json!({"content": blocks})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The parts are as 0.1.0 stored them, and the thinking must go back as 0.1.0 sent it.
    #[test]
    fn signatures_go_back_in_each_providers_form() {
        let signed = r#"{"ThoughtSignature":"S"},{"ReasoningContent":"hm"}"#;
        let redacted =
            r#"{"Custom":{"model_iden":{"adapter_kind":"Anthropic"},"data":{"type":"redacted_thinking","data":"R"}}}"#;
        let detail = r#"{"Custom":{"data":{"signature":"S"}}},{"ReasoningContent":"hm"}"#;
        let cases = [
            (
                Wire::Anthropic,
                &*format!("{signed},{redacted}"),
                r#"[{"type":"thinking","thinking":"hm","signature":"S"},{"type":"redacted_thinking""#,
            ),
            (Wire::Converse, signed, r#"[{"reasoningContent":{"reasoningText":{"text":"hm","signature":"S"}}}"#),
            (
                Wire::Responses,
                r#"{"ThoughtSignature":"S"}"#,
                r#"{"type":"reasoning","encrypted_content":"S","summary":[]}"#,
            ),
            (Wire::Gemini, r#"{"ThoughtSignature":"S"}"#, r#""args":{"a":1}},"thoughtSignature":"S"}"#),
            (Wire::Chat, detail, r#""reasoning_content":"hm","reasoning_details":[{"signature":"S"}]"#),
        ];
        let call = r#"{"ToolCall":{"call_id":"call#look#0","fn_name":"look","fn_arguments":{"a":1}}}"#;
        for (wire, thinking, expected) in cases {
            let stored = format!(r#"{{"role":"Assistant","content":[{thinking},{{"Text":"so"}},{call}]}}"#);
            let turn = serde_json::from_str::<Format1Reply>(&stored).unwrap().into_turn(wire);
            assert_eq!((turn.text.as_str(), turn.calls[0].arguments.raw()), ("so", r#"{"a":1}"#));
            let entry = &turn.native.unwrap().entries[0];
            assert!(entry.raw().contains(expected), "{}", entry.raw());
        }
    }
}
