//! Adds up the chunks of a chat completion. `calls.rs` does so for its tool calls.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::calls::Calls;
use crate::wires::draft::{Draft, Member};
use crate::wires::fields::{Fields, is_error, is_string};
use crate::wires::fold::{Flow, Fold};
use crate::wires::reply::Stop;

/// The strings of a message that come in pieces, besides its `content`.
const GROWING: [&str; 3] = ["reasoning_content", "reasoning", "refusal"];

#[derive(Default)]
pub(in crate::wires) struct ChatFold {
    completion: Draft,
    choices: BTreeMap<u64, ChoiceFold>,
}

#[derive(Default)]
struct ChoiceFold {
    choice: Draft,
    message: Draft,
    logprobs: Draft,
    calls: Calls,
    /// OpenRouter's `reasoning_details`.
    details: Vec<Draft>,
    /// The one part that Mistral's pieces of thinking make.
    thought: Draft,
}

impl Fold for ChatFold {
    fn push(&mut self, chunk: &Fields, text: &mut String) -> Flow {
        for (key, raw) in chunk.iter() {
            // Azure's first chunk has an empty id and name. OpenAI pads each chunk with `obfuscation`.
            let is_of_chunk = matches!(key, "choices" | "usage" | "object" | "obfuscation" | "x_groq");
            if !is_of_chunk && !matches!(raw.get(), "\"\"" | "[]") && !self.completion.has(key) {
                self.completion.set(key, raw);
            }
        }
        self.take_usage(chunk);
        self.take_usage(&chunk.object("x_groq"));
        for choice in chunk.objects("choices") {
            self.take_usage(&choice);
            let index = choice.count("index");
            let fold = self.choices.entry(index).or_default();
            let mut text_of_other_choice = String::new();
            fold.take_end(&choice);
            fold.take_logprobs(&choice.object("logprobs"));
            fold.take_delta(&choice.object("delta"), if index == 0 { text } else { &mut text_of_other_choice });
        }
        Flow::Open
    }

    fn size(&self) -> usize {
        self.choices.values().map(ChoiceFold::size).sum()
    }

    fn into_body(mut self: Box<Self>) -> Draft {
        self.choices.entry(0).or_default();
        let choices = Vec::from_iter(self.choices.into_values().map(ChoiceFold::into_choice));
        self.completion.with("choices", choices)
    }
}

impl ChatFold {
    /// Usage may come in any chunk, as a running total. Some servers send zeros until the last, and some after it.
    fn take_usage(&mut self, holder: &Fields) {
        let Some(raw) = holder.get("usage") else { return };
        let usage = Fields::of(raw.get());
        if usage.count("prompt_tokens") > 0 || usage.count("completion_tokens") > 0 || usage.has("cost") {
            self.completion.set("usage", raw);
        }
    }
}

impl ChoiceFold {
    fn size(&self) -> usize {
        let details: usize = self.details.iter().map(Draft::size).sum();
        self.message.size() + self.logprobs.size() + self.calls.size() + details + self.thought.size()
    }

    fn into_choice(self) -> Draft {
        let Self { mut choice, mut message, logprobs, calls, details, thought } = self;
        if thought.has("text") {
            let thinking =
                Draft::default().with("type", "thinking").with("thinking", vec![thought.with("type", "text")]);
            let mut parts = vec![thinking];
            if let Some(text) = message.remove("content") {
                parts.push(Draft::default().with("type", "text").with("text", text));
            }
            message.set("content", parts);
        }
        if !details.is_empty() {
            message.set("reasoning_details", details);
        }
        for call in calls.into_whole_calls() {
            message.push("tool_calls", call);
        }
        if logprobs != Draft::default() {
            choice.set("logprobs", logprobs);
        }
        choice.with("message", message)
    }

    fn take_logprobs(&mut self, logprobs: &Fields) {
        for key in ["content", "refusal"] {
            for token in logprobs.list(key) {
                self.logprobs.push(key, token);
            }
        }
    }

    /// Proxies add a last chunk that says `stop`, also to a reply that was cut or withheld.
    fn take_end(&mut self, choice: &Fields) {
        let reason = choice.text("finish_reason");
        let earlier = self.choice.escaped("finish_reason");
        if !reason.is_empty() && (earlier.is_empty() || Stop::of(earlier) == Stop::Finished) {
            self.choice.set("finish_reason", reason.as_str());
        }
        if let Some(error) = choice.get("error")
            && is_error(Some(error))
        {
            self.choice.set("error", error);
        }
    }

    fn take_delta(&mut self, delta: &Fields, text: &mut String) {
        for (key, raw) in delta.iter() {
            match key {
                "content" if is_string(raw) => {
                    self.message.append(key, raw);
                    *text += &delta.text(key);
                }
                "content" => self.take_parts(&delta.objects(key), text),
                "tool_calls" => {
                    for piece in delta.objects(key) {
                        self.calls.push(&piece);
                    }
                }
                "reasoning_details" => {
                    for piece in delta.objects(key) {
                        self.take_detail(&piece);
                    }
                }
                _ if raw.get().starts_with('[') => {
                    for item in delta.list(key) {
                        self.message.push(key, item);
                    }
                }
                _ => self.take_other(key, raw),
            }
        }
    }

    /// A string that is unknown here grows too, unless it is only said again, as `role` may be in every chunk.
    fn take_other(&mut self, key: &str, raw: &RawValue) {
        if !is_string(raw) {
            self.message.set(key, Member::from(raw));
        } else if GROWING.contains(&key) || !self.message.holds(key, raw) {
            self.message.append(key, raw);
        }
    }

    fn take_parts(&mut self, parts: &[Fields], text: &mut String) {
        for part in parts {
            if let Some(piece) = part.get("text") {
                self.message.append("content", piece);
                *text += &part.text("text");
            }
            for thought in part.objects("thinking") {
                self.thought.append_from(&thought, "text");
            }
        }
    }

    /// The pieces of one block of thinking share a type and an index. An encrypted block comes whole.
    fn take_detail(&mut self, piece: &Fields) {
        let is_shared = |detail: &Draft, key| piece.get(key).is_none_or(|raw| detail.holds(key, raw));
        let Some(detail) = self
            .details
            .last_mut()
            .filter(|last| !piece.has("data") && is_shared(last, "type") && is_shared(last, "index"))
        else {
            return self.details.push(Draft::of(piece));
        };
        for (key, raw) in piece.iter() {
            if matches!(key, "text" | "summary" | "signature") {
                detail.append(key, raw);
            } else {
                detail.set(key, raw);
            }
        }
    }
}
