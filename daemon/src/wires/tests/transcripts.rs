//! One random reply as each wire sends it: whole, and as a stream that is cut and numbered in a random way.

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message as Frame};
use fastrand::Rng;

use super::*;

const WORDS: [&str; 12] =
    ["owl", " ", "\n", "é", "日本", "🦉", "\"", "\\", "}", "{\"a\":1}", "data: [DONE]", "\u{2028}"];

pub(super) struct Said {
    pub(super) thinking: String,
    pub(super) text: String,
    /// Each call's name and arguments.
    pub(super) calls: Vec<(String, String)>,
}

/// The ways in which servers number streamed calls.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Numbering {
    From(usize),
    AllZero,
    Absent,
}

/// The ways in which they give ids.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Ids {
    InFirstPiece,
    InEveryPiece,
    NewForEachPiece,
    OneForAll,
    Empty,
    Absent,
}

impl Said {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let mut calls = Vec::new();
        for number in 0..rng.usize(..4) {
            let arguments =
                format!(r#"{{"n":1234567890123456789012345678{number},"s":{{"t":{}}}}}"#, quoted(&random_text(rng)));
            calls.push((["look", "look_up"][rng.usize(..2)].to_owned(), arguments));
        }
        let thinking = if rng.bool() { random_text(rng) } else { String::new() };
        Self { thinking, text: if calls.is_empty() || rng.bool() { random_text(rng) } else { String::new() }, calls }
    }

    pub(super) fn whole(&self, wire: Wire) -> String {
        let (thinking, text) = (quoted(&self.thinking), quoted(&self.text));
        let mut items = Vec::new();
        if !self.thinking.is_empty() {
            items.extend(thinking_item(wire, &thinking));
        }
        if !self.text.is_empty() {
            items.extend(text_item(wire, &text));
        }
        items.extend(self.calls.iter().enumerate().map(|(number, call)| call_item(wire, number, call)));
        let items = items.join(",");
        let ending = ending(wire);
        match wire {
            Wire::Chat => format!(
                r#"{{"choices":[{{"message":{{"content":{text},"reasoning_content":{thinking},"tool_calls":[{items}]}},"finish_reason":"stop"}}],{ending}}}"#
            ),
            Wire::Responses => format!(r#"{{"output":[{items}],{ending}}}"#),
            Wire::Anthropic => format!(r#"{{"content":[{items}],"stop_reason":"end_turn",{ending}}}"#),
            Wire::Gemini => {
                format!(r#"{{"candidates":[{{"content":{{"parts":[{items}]}},"finishReason":"STOP"}}],{ending}}}"#)
            }
            Wire::Converse => {
                format!(r#"{{"output":{{"message":{{"content":[{items}]}}}},"stopReason":"end_turn",{ending}}}"#)
            }
            Wire::Ollama => {
                format!(r#"{{"message":{{"content":{text},"thinking":{thinking},"tool_calls":[{items}]}},{ending}}}"#)
            }
        }
    }

    pub(super) fn streamed(&self, wire: Wire, rng: &mut Rng) -> Vec<u8> {
        let events = match wire {
            Wire::Chat => self.chat_events(rng),
            Wire::Responses => self.responses_events(rng),
            Wire::Anthropic => self.anthropic_events(rng),
            Wire::Gemini => self.gemini_events(rng),
            Wire::Converse => return self.converse_frames(rng),
            Wire::Ollama => return self.ollama_lines(rng).join("\n").into_bytes(),
        };
        let (lead, end) =
            [("data: ", "\n\n"), ("data:", "\r\n\r\n"), (": ping\n\nevent: x\ndata: ", "\n\n")][rng.usize(..3)];
        let mut stream: String = events.iter().map(|event| format!("{lead}{event}{end}")).collect();
        if rng.bool() {
            stream.truncate(stream.trim_end().len());
        }
        stream.into_bytes()
    }

    fn chat_events(&self, rng: &mut Rng) -> Vec<String> {
        let mut deltas = Vec::new();
        for (key, text) in [("reasoning_content", &self.thinking), ("content", &self.text)] {
            deltas.extend(pieces(text, rng).iter().map(|piece| format!(r#""{key}":{piece}"#)));
        }
        deltas.extend(self.call_pieces(rng).iter().map(|piece| format!(r#""content":null,"tool_calls":[{piece}]"#)));
        let mut events: Vec<_> = deltas
            .iter()
            .map(|delta| format!(r#"{{"choices":[{{"delta":{{"role":"assistant",{delta}}}}}],"usage":null}}"#))
            .collect();
        events.push(r#"{"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}"#.to_owned());
        let last_choices = ["[]", r#"[{"delta":{},"finish_reason":null}]"#][rng.usize(..2)];
        events.push(format!(r#"{{"choices":{last_choices},{}}}"#, ending(Wire::Chat)));
        if rng.bool() {
            events.push("[DONE]".to_owned());
        }
        events
    }

    fn call_pieces(&self, rng: &mut Rng) -> Vec<String> {
        let numbering = [Numbering::From(0), Numbering::From(1), Numbering::AllZero, Numbering::Absent][rng.usize(..4)];
        let ids = [Ids::InFirstPiece, Ids::InEveryPiece, Ids::NewForEachPiece, Ids::OneForAll, Ids::Empty, Ids::Absent];
        let ids = ids[rng.usize(..ids.len())];
        let repeats_names = ids != Ids::NewForEachPiece && rng.bool();
        let mut by_call = Vec::new();
        for (number, (name, arguments)) in self.calls.iter().enumerate() {
            let mut parts = if rng.u8(..4) == 0 { vec![arguments.clone()] } else { pieces(arguments, rng) };
            if rng.bool() {
                parts.insert(0, "\"\"".to_owned());
            }
            if rng.bool() && ids != Ids::NewForEachPiece {
                parts.push("\"\"".to_owned());
            }
            let mut written = Vec::new();
            for (position, part) in parts.iter().enumerate() {
                let name = if position == 0 || repeats_names { format!(r#""name":"{name}","#) } else { String::new() };
                let (index, id) = (index_member(numbering, number), id_member(ids, number, position));
                written.push(format!(
                    r#"{{{index}{id}"extra":{{"signed":"S"}},"function":{{{name}"arguments":{part}}}}}"#
                ));
            }
            by_call.push(written);
        }
        let can_tell_apart = matches!(numbering, Numbering::From(_)) || ids == Ids::InEveryPiece;
        if can_tell_apart && rng.bool() { interleaved(&by_call) } else { by_call.concat() }
    }

    fn responses_events(&self, rng: &mut Rng) -> Vec<String> {
        let delta = |piece: &String| format!(r#"{{"type":"response.output_text.delta","delta":{piece}}}"#);
        let mut events: Vec<_> = pieces(&self.text, rng).iter().map(delta).collect();
        let whole = self.whole(Wire::Responses);
        for item in crate::wires::fields::Fields::of(&whole).list("output") {
            events.push(format!(r#"{{"type":"response.output_item.done","item":{item}}}"#));
        }
        let response =
            if rng.bool() { whole.clone() } else { format!(r#"{{"output":[],{}}}"#, ending(Wire::Responses)) };
        events.push(format!(r#"{{"type":"response.completed","response":{response}}}"#));
        events
    }

    fn anthropic_events(&self, rng: &mut Rng) -> Vec<String> {
        let mut blocks = Vec::new();
        if !self.thinking.is_empty() {
            blocks.push((r#"{"type":"thinking","thinking":"","signature":""}"#.to_owned(), "thinking", &self.thinking));
        }
        blocks.push((r#"{"type":"text","text":""}"#.to_owned(), "text", &self.text));
        for (number, (name, arguments)) in self.calls.iter().enumerate() {
            blocks.push((call_item(Wire::Anthropic, number, &(name.clone(), "{}".into())), "partial_json", arguments));
        }
        let numbering = [Numbering::From(0), Numbering::From(1), Numbering::AllZero, Numbering::Absent][rng.usize(..4)];
        let mut events =
            vec![format!(r#"{{"type":"message_start","message":{{"content":[],{}}}}}"#, ending(Wire::Anthropic))];
        for (number, (start, key, text)) in blocks.iter().enumerate() {
            let index = index_member(numbering, number);
            events.push(format!(r#"{{{index}"type":"content_block_start","content_block":{start}}}"#));
            let mut deltas: Vec<_> = pieces(text, rng).iter().map(|piece| format!(r#""{key}":{piece}"#)).collect();
            if *key == "thinking" {
                deltas.push(r#""signature":"S""#.to_owned());
            }
            events.extend(
                deltas.iter().map(|delta| format!(r#"{{{index}"type":"content_block_delta","delta":{{{delta}}}}}"#)),
            );
        }
        events.push(r#"{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":0,"output_tokens":20}}"#.into());
        events
    }

    fn gemini_events(&self, rng: &mut Rng) -> Vec<String> {
        let mut parts: Vec<_> =
            pieces(&self.thinking, rng).iter().filter_map(|piece| thinking_item(Wire::Gemini, piece)).collect();
        parts.extend(pieces(&self.text, rng).iter().filter_map(|piece| text_item(Wire::Gemini, piece)));
        parts.extend(self.calls.iter().enumerate().map(|(number, call)| call_item(Wire::Gemini, number, call)));
        let mut events: Vec<_> =
            parts.iter().map(|part| format!(r#"{{"candidates":[{{"content":{{"parts":[{part}]}}}}]}}"#)).collect();
        let last = r#"{"content":{"parts":[{"text":""}]},"finishReason":"STOP"}"#;
        events.push(format!(r#"{{"candidates":[{last}],{}}}"#, ending(Wire::Gemini)));
        events
    }

    fn converse_frames(&self, rng: &mut Rng) -> Vec<u8> {
        let delta = |index: usize, delta: String| {
            ("contentBlockDelta", format!(r#"{{"contentBlockIndex":{index},"delta":{delta}}}"#))
        };
        let mut events = Vec::new();
        for piece in pieces(&self.thinking, rng) {
            events.push(delta(0, format!(r#"{{"reasoningContent":{{"text":{piece}}}}}"#)));
        }
        if !self.thinking.is_empty() {
            events.push(delta(0, r#"{"reasoningContent":{"signature":"S"}}"#.into()));
        }
        events.extend(pieces(&self.text, rng).iter().map(|piece| delta(1, format!(r#"{{"text":{piece}}}"#))));
        for (number, (name, arguments)) in self.calls.iter().enumerate() {
            let start = format!(r#"{{"toolUse":{{"toolUseId":"c{number}","name":"{name}"}}}}"#);
            events.push(("contentBlockStart", format!(r#"{{"contentBlockIndex":{},"start":{start}}}"#, number + 2)));
            events.extend(
                pieces(arguments, rng)
                    .iter()
                    .map(|piece| delta(number + 2, format!(r#"{{"toolUse":{{"input":{piece}}}}}"#))),
            );
        }
        events.push(("messageStop", r#"{"stopReason":"end_turn"}"#.into()));
        events.push(("metadata", format!("{{{}}}", ending(Wire::Converse))));
        events.into_iter().flat_map(|(kind, payload)| aws_frame(":event-type", kind, payload)).collect()
    }

    fn ollama_lines(&self, rng: &mut Rng) -> Vec<String> {
        let mut members = Vec::new();
        for (key, text) in [("thinking", &self.thinking), ("content", &self.text)] {
            members.extend(pieces(text, rng).iter().map(|piece| format!(r#""{key}":{piece}"#)));
        }
        let calls = self.calls.iter().enumerate();
        members
            .extend(calls.map(|(number, call)| format!(r#""tool_calls":[{}]"#, call_item(Wire::Ollama, number, call))));
        let mut lines: Vec<_> =
            members.iter().map(|member| format!(r#"{{"message":{{{member}}},"done":false}}"#)).collect();
        lines.push(format!(r#"{{"message":{{"content":""}},{}}}"#, ending(Wire::Ollama)));
        lines
    }
}

pub(super) fn aws_frame(header: &'static str, kind: &'static str, payload: String) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_message_to(
        &Frame::new(payload).add_header(Header::new(header, HeaderValue::String(kind.into()))),
        &mut bytes,
    )
    .unwrap();
    bytes
}

/// The members that say 100 tokens in, of which 60 were cached where the wire can say so, and 20 out.
fn ending(wire: Wire) -> &'static str {
    match wire {
        Wire::Chat => {
            r#""usage":{"prompt_tokens":100,"completion_tokens":20,"prompt_tokens_details":{"cached_tokens":60}}"#
        }
        Wire::Responses => {
            r#""status":"completed","error":null,"usage":{"input_tokens":100,"output_tokens":20,"input_tokens_details":{"cached_tokens":60}}"#
        }
        Wire::Anthropic => r#""usage":{"input_tokens":40,"cache_read_input_tokens":60,"output_tokens":20}"#,
        Wire::Gemini => {
            r#""usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":60,"candidatesTokenCount":5,"thoughtsTokenCount":15}"#
        }
        Wire::Converse => r#""usage":{"inputTokens":40,"cacheReadInputTokens":60,"outputTokens":20}"#,
        Wire::Ollama => r#""done":true,"done_reason":"stop","prompt_eval_count":100,"eval_count":20"#,
    }
}

fn thinking_item(wire: Wire, text: &str) -> Option<String> {
    Some(match wire {
        Wire::Chat | Wire::Ollama => return None,
        Wire::Responses => format!(r#"{{"type":"reasoning","encrypted_content":"S","summary":[{{"text":{text}}}]}}"#),
        Wire::Anthropic => format!(r#"{{"type":"thinking","thinking":{text},"signature":"S"}}"#),
        Wire::Gemini => format!(r#"{{"text":{text},"thought":true}}"#),
        Wire::Converse => format!(r#"{{"reasoningContent":{{"reasoningText":{{"text":{text},"signature":"S"}}}}}}"#),
    })
}

fn text_item(wire: Wire, text: &str) -> Option<String> {
    Some(match wire {
        Wire::Chat | Wire::Ollama => return None,
        Wire::Responses => {
            format!(r#"{{"type":"message","role":"assistant","content":[{{"type":"output_text","text":{text}}}]}}"#)
        }
        Wire::Anthropic => format!(r#"{{"type":"text","text":{text}}}"#),
        Wire::Gemini | Wire::Converse => format!(r#"{{"text":{text}}}"#),
    })
}

fn call_item(wire: Wire, number: usize, (name, arguments): &(String, String)) -> String {
    let text = quoted(arguments);
    match wire {
        Wire::Chat => format!(
            r#"{{"id":"c{number}","extra":{{"signed":"S"}},"function":{{"name":"{name}","arguments":{text}}}}}"#
        ),
        Wire::Responses => {
            format!(r#"{{"type":"function_call","call_id":"c{number}","name":"{name}","arguments":{text}}}"#)
        }
        Wire::Anthropic => format!(r#"{{"type":"tool_use","id":"c{number}","name":"{name}","input":{arguments}}}"#),
        Wire::Gemini => format!(r#"{{"functionCall":{{"name":"{name}","args":{arguments}}},"thoughtSignature":"S"}}"#),
        Wire::Converse => format!(r#"{{"toolUse":{{"toolUseId":"c{number}","name":"{name}","input":{arguments}}}}}"#),
        Wire::Ollama => format!(r#"{{"function":{{"name":"{name}","arguments":{arguments}}}}}"#),
    }
}

fn index_member(numbering: Numbering, number: usize) -> String {
    match numbering {
        Numbering::From(first) => format!(r#""index":{},"#, first + number),
        Numbering::AllZero => r#""index":0,"#.to_owned(),
        Numbering::Absent => String::new(),
    }
}

fn id_member(ids: Ids, number: usize, position: usize) -> String {
    let id = match ids {
        Ids::InFirstPiece if position > 0 => return String::new(),
        Ids::NewForEachPiece if position > 0 => format!("c{number}-{position}"),
        Ids::InFirstPiece | Ids::InEveryPiece | Ids::NewForEachPiece => format!("c{number}"),
        Ids::OneForAll => "call".to_owned(),
        Ids::Empty => String::new(),
        Ids::Absent => return String::new(),
    };
    format!(r#""id":"{id}","#)
}

fn interleaved(lists: &[Vec<String>]) -> Vec<String> {
    let longest = lists.iter().map(Vec::len).max().unwrap_or(0);
    (0..longest).flat_map(|position| lists.iter().filter_map(move |list| list.get(position).cloned())).collect()
}

/// It begins and ends with a letter.
pub(super) fn random_text(rng: &mut Rng) -> String {
    let middle: String = (0..rng.usize(..8)).map(|_| WORDS[rng.usize(..WORDS.len())]).collect();
    format!("a{middle}z")
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// Cuts a text into JSON strings. Now and then it does so as JavaScript would, between the halves of a surrogate pair.
fn pieces(text: &str, rng: &mut Rng) -> Vec<String> {
    let units: Vec<String> = if rng.u8(..4) == 0 {
        text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
    } else {
        let escaped = text.chars().map(|character| quoted(&character.to_string()));
        escaped.map(|literal| literal[1..literal.len() - 1].to_owned()).collect()
    };
    cut(&units, rng).iter().map(|piece| format!("\"{}\"", piece.concat())).collect()
}

pub(super) fn cut<T: Clone>(mut items: &[T], rng: &mut Rng) -> Vec<Vec<T>> {
    let longest = [1, 3, 20, 1000][rng.usize(..4)];
    let mut pieces = Vec::new();
    while !items.is_empty() {
        let (piece, rest) = items.split_at(rng.usize(1..=longest).min(items.len()));
        pieces.push(piece.to_vec());
        items = rest;
    }
    pieces
}
