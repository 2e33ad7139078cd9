//! The JSON of standard A2A in its versions 1.0 and 0.3, for calling agents and for serving workflows as agents.
//!
//! The two differ mostly in spelling. `Version` writes either, and the free functions read both.

use serde_json::{Value, json};

use super::execute::Attachment;
use crate::json::parse_keeping_digits;
use crate::model::{Json, Protocol};

pub(crate) const VERSION_HEADER: &str = "A2A-Version";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Version {
    V1,
    V03,
}

/// The calls of A2A that Binex makes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Call {
    Send,
    Get,
    Cancel,
}

/// One piece of a message or of an artifact.
pub(crate) enum Part {
    Text(String),
    Data(Value),
    File(Attachment),
}

impl Version {
    pub(super) fn of(protocol: Protocol) -> Option<Self> {
        match protocol {
            Protocol::Binex => None,
            Protocol::A2a1 => Some(Self::V1),
            Protocol::A2a03 => Some(Self::V03),
        }
    }

    /// The value of the `A2A-Version` header.
    pub(crate) fn header(self) -> &'static str {
        match self {
            Self::V1 => "1.0",
            Self::V03 => "0.3",
        }
    }

    /// The name of a call's JSON-RPC method.
    pub(super) fn method(self, call: Call) -> &'static str {
        match (self, call) {
            (Self::V1, Call::Send) => "SendMessage",
            (Self::V1, Call::Get) => "GetTask",
            (Self::V1, Call::Cancel) => "CancelTask",
            (Self::V03, Call::Send) => "message/send",
            (Self::V03, Call::Get) => "tasks/get",
            (Self::V03, Call::Cancel) => "tasks/cancel",
        }
    }

    /// A task's state in this version's spelling. `name` is in 0.3's, such as `input-required`.
    pub(crate) fn state(self, name: &str) -> String {
        match self {
            Self::V1 => format!("TASK_STATE_{}", name.to_uppercase().replace('-', "_")),
            Self::V03 => name.to_owned(),
        }
    }

    /// Adds the `kind` with which 0.3 marks each object.
    pub(crate) fn marked(self, kind: &str, mut object: Value) -> Value {
        if self == Self::V03 {
            object["kind"] = kind.into();
        }
        object
    }

    /// `name` is `user` or `agent`.
    pub(crate) fn role(self, name: &str) -> String {
        match self {
            Self::V1 => format!("ROLE_{}", name.to_uppercase()),
            Self::V03 => name.to_owned(),
        }
    }

    pub(super) fn user_message(self, id: &str, parts: Vec<Value>) -> Value {
        self.marked("message", json!({"messageId": id, "role": self.role("user"), "parts": parts}))
    }

    pub(super) fn part(self, content: &Json) -> Value {
        self.write_part(Part::of(content))
    }

    pub(crate) fn write_part(self, part: Part) -> Value {
        match part {
            Part::Text(text) => self.marked("text", json!({"text": text})),
            Part::Data(data) if self == Self::V03 => self.marked("data", json!({"data": as_object(data)})),
            Part::Data(data) => json!({"data": data}),
            Part::File(attachment) => self.file_part(attachment),
        }
    }

    fn file_part(self, attachment: Attachment) -> Value {
        let Attachment { mime, name, base64, .. } = attachment;
        let name = name.unwrap_or("file".into());
        match self {
            Self::V1 => json!({"raw": base64, "mediaType": mime, "filename": name}),
            Self::V03 => json!({"kind": "file", "file": {"bytes": base64, "mimeType": mime, "name": name}}),
        }
    }
}

impl Part {
    /// A part for some content: text as text, bytes as a file, and anything else as data.
    pub(crate) fn of(content: &Json) -> Self {
        if let Some(attachment) = Attachment::of(content) {
            return Self::File(attachment);
        }
        match parse_keeping_digits(content.raw().as_bytes()) {
            Ok(Value::String(_) | Value::Null) | Err(_) => Self::Text(content.text().into_owned()),
            Ok(data) => Self::Data(data),
        }
    }
}

/// In 0.3, data must be an object.
pub(crate) fn as_object(data: Value) -> Value {
    if data.is_object() { data } else { json!({"value": data}) }
}

/// A task's state in 0.3's spelling, whichever version it came in.
pub(super) fn state_of(task: &Value) -> String {
    let state = task["status"]["state"].as_str().unwrap_or("").to_lowercase();
    state.trim_start_matches("task_state_").replace('_', "-")
}

/// The parts of a message or an artifact. Adjacent texts, which are often the pieces of a stream, are joined.
pub(super) fn parts_of(holder: &Value) -> Vec<Part> {
    let mut parts = Vec::new();
    for written in items_of(&holder["parts"]) {
        let Some(part) = read_part(written) else { continue };
        if let Part::Text(text) = &part
            && let Some(Part::Text(previous)) = parts.last_mut()
        {
            previous.push_str(text);
        } else {
            parts.push(part);
        }
    }
    parts
}

fn read_part(part: &Value) -> Option<Part> {
    if let Some(text) = part["text"].as_str() {
        return Some(Part::Text(text.to_owned()));
    }
    let mime = file_field(part, "mediaType", "mimeType");
    let name = file_field(part, "filename", "name");
    if let Some(base64) = file_field(part, "raw", "bytes") {
        return Some(Part::File(Attachment::new(mime.unwrap_or("application/octet-stream".into()), name, base64)));
    }
    if let Some(url) = file_field(part, "url", "uri") {
        return Some(Part::Data(json!({"kind": "url", "url": url, "mime": mime, "name": name})));
    }
    let data = part.get("data")?.clone();
    let is_v03 = part.get("kind").is_some();
    Some(Part::Data(if is_v03 { data } else { with_whole_numbers(data) }))
}

/// A field of a file, which 1.0 has in the part itself, and 0.3 has under `file` by another name.
fn file_field(part: &Value, name_in_v1: &str, name_in_v03: &str) -> Option<String> {
    part[name_in_v1].as_str().or(part["file"][name_in_v03].as_str()).map(String::from)
}

/// The text and data parts of a message or an artifact, with a line break between them.
pub(super) fn text_of(holder: &Value) -> String {
    let mut texts = Vec::new();
    for part in parts_of(holder) {
        match part {
            Part::Text(text) => texts.push(text),
            Part::Data(data) => texts.push(data.to_string()),
            Part::File(_) => {}
        }
    }
    texts.join("\n")
}

/// The items of a list. Any other value has none.
pub(super) fn items_of(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Turns `1.0` back into `1`. Data in A2A 1.0 is a protobuf value, in which every number is a double.
pub(crate) fn with_whole_numbers(value: Value) -> Value {
    // Below this, a double holds every whole number exactly.
    const EXACT_BELOW: f64 = (1_u64 << 53) as f64;
    match value {
        Value::Number(number) => match number.as_f64() {
            Some(double) if double.fract() == 0.0 && double.abs() < EXACT_BELOW => (double as i64).into(),
            _ => number.into(),
        },
        Value::Array(items) => items.into_iter().map(with_whole_numbers).collect(),
        Value::Object(map) => map.into_iter().map(|(key, item)| (key, with_whole_numbers(item))).collect(),
        Value::Null | Value::Bool(_) | Value::String(_) => value,
    }
}
