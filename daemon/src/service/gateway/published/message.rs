//! The messages between a caller and its task, and what a workflow makes of them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::task_error::TaskError;
use crate::model::{Json, Timestamp};
use crate::project::Variables;

/// Ids are kept in the store's small records, which must hold them even if each character needs an escape.
const MAX_ID_CHARS: usize = 500;

/// One message of a task. The first is stored with its run, in this form.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Message {
    pub(crate) id: String,
    pub(crate) role: Role,
    pub(crate) parts: Vec<MessagePart>,
    /// Its `inputs` are values by name, which come beside the parts.
    pub(crate) metadata: Map<String, Value>,
    pub(crate) extensions: Vec<String>,
    pub(crate) referenced_tasks: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    #[default]
    Caller,
    Agent,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MessagePart {
    Text(String),
    Data(Value),
}

/// What a caller sends to start a task, or to answer the question of one.
#[derive(Debug)]
pub(crate) struct CallerMessage {
    pub(crate) message: Message,
    /// The whole message with its keys in order, by which a message that is sent again is recognised.
    pub(crate) identity: String,
    /// The task whose question the message answers. Without a task, the message starts one.
    pub(crate) task: Option<String>,
    /// The caller's own name for the conversation.
    pub(crate) context: Option<String>,
}

/// The record of a message that answers a question, so that sending it again does not answer the next question. The
/// answer itself is in the run's log.
#[derive(Serialize, Deserialize)]
pub(super) struct AnsweringMessage {
    pub(super) key: String,
    pub(super) question: usize,
    #[serde(default)]
    pub(super) id: Option<String>,
    /// A crash can come between this record and its answer, so a question may have several. The latest has answered it.
    #[serde(default)]
    pub(super) received_at: Timestamp,
    /// Whether the answer is the JSON of the message's only part.
    #[serde(default)]
    pub(super) is_data: bool,
}

impl CallerMessage {
    pub(super) fn require_short_ids(&self) -> Result<(), TaskError> {
        for (name, id) in [("messageId", Some(&self.message.id)), ("contextId", self.context.as_ref())] {
            if id.is_some_and(|id| id.chars().nth(MAX_ID_CHARS).is_some()) {
                return Err(TaskError::Invalid(format!("`{name}` may have at most {MAX_ID_CHARS} characters")));
            }
        }
        Ok(())
    }
}

impl Message {
    pub(super) fn of_agent(id: String, text: String) -> Self {
        Self { id, role: Role::Agent, parts: vec![MessagePart::Text(text)], ..Self::default() }
    }

    /// The parts, with a line break between them.
    pub(super) fn text(&self) -> String {
        Vec::from_iter(self.parts.iter().map(MessagePart::text)).join("\n")
    }

    /// Named values fill the variables of their names. If one that is needed is left, the rest of the message fills it.
    pub(super) fn vars(&self, wanted: &BTreeSet<String>, optional: &BTreeSet<String>) -> Result<Variables, TaskError> {
        let mut objects = Vec::from_iter(self.metadata.get("inputs"));
        let mut other_parts = Vec::new();
        for part in &self.parts {
            if let MessagePart::Data(data) = part
                && wanted.iter().any(|name| data.get(name).is_some())
            {
                objects.push(data);
            } else {
                other_parts.push(part.text());
            }
        }
        let mut vars = Variables::new();
        for object in objects {
            for name in wanted {
                if let Some(value) = object.get(name) {
                    vars.insert(name.clone(), Json::of(value).text().into_owned());
                }
            }
        }
        let rest = other_parts.join("\n");
        let missing: Vec<_> =
            wanted.difference(optional).filter(|name| !vars.contains_key(*name)).map(String::as_str).collect();
        if let [only] = missing[..]
            && !rest.is_empty()
        {
            vars.insert(only.to_owned(), rest);
        } else if !missing.is_empty() {
            return Err(TaskError::Invalid(format!("send a data part with the keys: {}", missing.join(", "))));
        }
        Ok(vars)
    }
}

impl MessagePart {
    fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Data(data) => data.to_string(),
        }
    }
}

impl AnsweringMessage {
    pub(super) fn new(key: String, question: usize, message: &Message) -> Self {
        let is_data = matches!(message.parts[..], [MessagePart::Data(_)]);
        Self { key, question, id: Some(message.id.clone()), received_at: Timestamp::now(), is_data }
    }

    /// The message for a task's history, given the answer that the run has stored.
    pub(super) fn into_message(self, answer: &str) -> Message {
        let part = match serde_json::from_str(answer) {
            Ok(data) if self.is_data => MessagePart::Data(data),
            Ok(_) | Err(_) => MessagePart::Text(answer.to_owned()),
        };
        Message { id: self.id.unwrap_or(self.key), parts: vec![part], ..Message::default() }
    }
}
