//! A provider's side of the wires on which programs' calls are recorded: knowing a request, changing it, and answering it.

use serde_json::{Map, Value, json};

use super::conversation::LONG_INTEGER;
use super::conversation::Wire;
use super::fields::Fields;
use super::given::{Event, Given};
use super::{anthropic, chat, gemini, responses};
use crate::json::{Json, Replacement};

/// What a request's path and body say at a glance.
#[derive(Clone)]
pub(crate) struct Asked {
    pub(crate) wire: Wire,
    pub(crate) model: String,
    pub(crate) wants_stream: bool,
    /// Whether a stream of Chat Completions is to end with a chunk that has the usage alone.
    wants_usage_chunk: bool,
}

impl Asked {
    /// `None` for any other request. Many services have a `/messages` or a `/responses`, so the body must fit too.
    pub(crate) fn of(path: &str, body: &str) -> Option<Self> {
        let fields: Fields = serde_json::from_str(body).ok()?;
        let has_model = fields.has("model");
        let (before_verb, verb) = path.rsplit_once(':').unwrap_or((path, ""));
        let wire = if path.ends_with("/chat/completions") && fields.has("messages") {
            Wire::Chat
        } else if path.ends_with("/responses") && (has_model && fields.has("input") || is_continued(&fields)) {
            Wire::Responses
        } else if path.ends_with("/messages") && has_model && fields.has("messages") {
            Wire::Anthropic
        } else if matches!(verb, "generateContent" | "streamGenerateContent") && fields.has("contents") {
            Wire::Gemini
        } else if matches!(verb, "rawPredict" | "streamRawPredict") && fields.has("anthropic_version") {
            Wire::Anthropic
        } else {
            return None;
        };
        // A response in the background is only queued by its request, and is fetched with others.
        if fields.is_true("background") {
            return None;
        }
        Some(Self {
            wire,
            model: model_in_path(before_verb).map_or_else(|| fields.text("model"), String::from),
            wants_stream: fields.is_true("stream") || verb == "streamGenerateContent",
            wants_usage_chunk: fields.object("stream_options").is_true("include_usage"),
        })
    }

    pub(crate) fn unstreamed(wire: Wire) -> Self {
        Self { wire, model: String::new(), wants_stream: false, wants_usage_chunk: false }
    }

    /// The path and the body of the same request to another model of its provider.
    pub(crate) fn with_model(&self, path: &str, body: &Json, model: &str) -> (String, Json) {
        let mut path = path.to_owned();
        for folder in ["/models/", "/deployments/"] {
            path = path.replacen(&format!("{folder}{}", self.model), &format!("{folder}{model}"), 1);
        }
        let body = edited(body, |members| {
            if let Some(named) = members.get_mut("model") {
                *named = model.into();
            }
        });
        (path, body)
    }

    /// The body with this system prompt in place of all that it had.
    pub(crate) fn with_system_prompt(&self, body: &Json, prompt: &str) -> Json {
        edited(body, |members| {
            for list in ["messages", "input"] {
                if let Some(Value::Array(messages)) = members.get_mut(list) {
                    messages.retain(|message| message["role"] != "system" && message["role"] != "developer");
                }
            }
            match self.wire {
                Wire::Responses => drop(members.insert("instructions".into(), prompt.into())),
                Wire::Anthropic => drop(members.insert("system".into(), prompt.into())),
                Wire::Gemini => {
                    members.shift_remove("system_instruction");
                    members.insert("systemInstruction".into(), json!({"parts": [{"text": prompt}]}));
                }
                Wire::Chat | Wire::Converse | Wire::Ollama => {
                    if let Some(Value::Array(messages)) = members.get_mut("messages") {
                        messages.insert(0, json!({"role": "system", "content": prompt}));
                    }
                }
            }
        })
    }

    pub(crate) fn write_reply(&self, given: &Given) -> Json {
        let reply = Json::of(&match self.wire {
            Wire::Chat => chat::write_reply(given),
            Wire::Responses => responses::write_reply(given),
            Wire::Anthropic => anthropic::write_reply(given),
            Wire::Gemini => gemini::write_reply(given),
            Wire::Converse | Wire::Ollama => unreachable!("no request is known to be on this wire"),
        });
        reply.rewritten(|scalar| Some(Replacement::Number(scalar.text.strip_prefix(LONG_INTEGER)?.to_owned())))
    }

    /// The text of a stream that adds up to this whole reply.
    pub(crate) fn stream_of(&self, reply: &Json) -> String {
        let fields = Fields::of(reply.raw());
        let events = match self.wire {
            Wire::Chat => chat::unfold(&fields, self.wants_usage_chunk),
            Wire::Responses => responses::unfold(&fields),
            Wire::Anthropic => anthropic::unfold(&fields),
            Wire::Gemini => vec![Event { name: None, data: reply.compact().raw().to_owned() }],
            Wire::Converse | Wire::Ollama => unreachable!("no request is known to be on this wire"),
        };
        let mut stream = String::new();
        for Event { name, data } in events {
            if let Some(name) = name {
                stream.extend(["event: ", name, "\n"]);
            }
            stream.extend(["data: ", &data, "\n\n"]);
        }
        stream
    }
}

/// Such a request may leave its model or its input to what OpenAI has stored.
fn is_continued(body: &Fields) -> bool {
    body.has("previous_response_id") || body.object("prompt").has("id")
}

/// Google names the model in the path, and Azure the deployment.
fn model_in_path(path: &str) -> Option<&str> {
    let (_, rest) = path.rsplit_once("/models/").or_else(|| path.rsplit_once("/deployments/"))?;
    let name = rest.strip_suffix("/chat/completions").unwrap_or(rest);
    if name.is_empty() || name.contains('/') || name == "chat" || rest == "responses" { None } else { Some(name) }
}

fn edited(body: &Json, edit: impl FnOnce(&mut Map<String, Value>)) -> Json {
    let mut members = serde_json::from_str(&body.without_half_pairs()).unwrap_or_default();
    edit(&mut members);
    Json::of(&members)
}
