//! The shapes of standard A2A in its two versions, for calling agents and for serving workflows as agents.

use serde_json::{Value, json};

use super::execute::Attachment;
use crate::model::{Json, Protocol};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Version {
    V1,
    V03,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Call {
    Send,
    Get,
    Cancel,
}

const METHODS: [(Call, &str, &str); 3] = [
    (Call::Send, "SendMessage", "message/send"),
    (Call::Get, "GetTask", "tasks/get"),
    (Call::Cancel, "CancelTask", "tasks/cancel"),
];

impl Version {
    pub(super) fn of(protocol: Protocol) -> Option<Self> {
        match protocol {
            Protocol::Binex => None,
            Protocol::A2a1 => Some(Self::V1),
            Protocol::A2a03 => Some(Self::V03),
        }
    }

    fn pick<T>(self, current: T, old: T) -> T {
        if self == Self::V1 { current } else { old }
    }

    pub(super) fn header(self) -> &'static str {
        self.pick("1.0", "0.3")
    }

    pub(super) fn method(self, call: Call) -> &'static str {
        METHODS.iter().find(|(known, ..)| *known == call).map_or("", |&(_, current, old)| self.pick(current, old))
    }

    pub(crate) fn of_method(method: &str) -> Option<(Self, Call)> {
        let mut all = METHODS.iter().flat_map(|&(call, ..)| [(Self::V1, call), (Self::V03, call)]);
        all.find(|&(version, call)| version.method(call) == method)
    }

    /// `name` is in 0.3's spelling, such as `input-required`.
    pub(crate) fn state(self, name: &str) -> String {
        self.pick(format!("TASK_STATE_{}", name.to_uppercase().replace('-', "_")), name.to_owned())
    }

    /// 0.3 marks each object with its kind.
    pub(crate) fn marked(self, kind: &str, mut object: Value) -> Value {
        if self == Self::V03 {
            object["kind"] = kind.into();
        }
        object
    }

    /// `role` is `user` or `agent`.
    pub(crate) fn message(self, id: &str, role: &str, parts: Vec<Value>) -> Value {
        let role = self.pick(format!("ROLE_{}", role.to_uppercase()), role.to_owned());
        self.marked("message", json!({"messageId": id, "role": role, "parts": parts}))
    }

    /// Text as text, bytes as a file, and anything else as data.
    pub(crate) fn part(self, content: &Json) -> Value {
        if let Some(Attachment { mime, name, base64, .. }) = Attachment::of(content) {
            let name = name.unwrap_or("file".into());
            return match self {
                Self::V1 => json!({"raw": base64, "mediaType": mime, "filename": name}),
                Self::V03 => json!({"kind": "file", "file": {"bytes": base64, "mimeType": mime, "name": name}}),
            };
        }
        match serde_json::from_str(content.raw()) {
            Ok(data @ Value::Object(_)) => self.marked("data", json!({"data": data})),
            Ok(data @ (Value::Array(_) | Value::Number(_) | Value::Bool(_))) => {
                self.marked("data", json!({"data": if self == Self::V1 { data } else { json!({"value": data}) }}))
            }
            _ => self.marked("text", json!({"text": content.text()})),
        }
    }
}

/// A task's state in 0.3's spelling, whichever version it came in.
pub(crate) fn state_of(task: &Value) -> String {
    let state = task["status"]["state"].as_str().unwrap_or("").to_lowercase();
    state.trim_start_matches("task_state_").replace('_', "-")
}

pub(crate) enum Part {
    Text(String),
    Data(Value),
    File(Attachment),
}

/// The parts of a message or an artifact of either version. Adjacent texts, which are often a stream's pieces, are one.
pub(crate) fn parts_of(holder: &Value) -> Vec<Part> {
    let mut parts = Vec::new();
    for part in holder["parts"].as_array().into_iter().flatten() {
        let either = |current: &str, old: &str| part[current].as_str().or(part["file"][old].as_str()).map(String::from);
        let (mime, name) = (either("mediaType", "mimeType"), either("filename", "name"));
        if let Some(text) = part["text"].as_str() {
            match parts.last_mut() {
                Some(Part::Text(before)) => before.push_str(text),
                _ => parts.push(Part::Text(text.to_owned())),
            }
        } else if let Some(base64) = either("raw", "bytes") {
            parts.push(Part::File(Attachment::new(mime.unwrap_or("application/octet-stream".into()), name, base64)));
        } else if let Some(url) = either("url", "uri") {
            parts.push(Part::Data(json!({"kind": "url", "url": url, "mime": mime, "name": name})));
        } else if let Some(data) = part.get("data") {
            parts.push(Part::Data(if part.get("kind").is_some() {
                data.clone()
            } else {
                with_whole_numbers(data.clone())
            }));
        }
    }
    parts
}

pub(crate) fn text_of(holder: &Value) -> String {
    let text = |part| match part {
        Part::Text(text) => Some(text),
        Part::Data(data) => Some(data.to_string()),
        Part::File(_) => None,
    };
    parts_of(holder).into_iter().filter_map(text).collect::<Vec<_>>().join("\n")
}

/// 1.0's data is a protobuf value, in which every number is a double, so `1` arrives as `1.0`.
pub(crate) fn with_whole_numbers(value: Value) -> Value {
    const EXACT: f64 = (1_u64 << 53) as f64;
    match value {
        Value::Number(number) => match number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < EXACT) {
            Some(whole) => (whole as i64).into(),
            None => number.into(),
        },
        Value::Array(items) => items.into_iter().map(with_whole_numbers).collect(),
        Value::Object(map) => map.into_iter().map(|(key, item)| (key, with_whole_numbers(item))).collect(),
        other => other,
    }
}
