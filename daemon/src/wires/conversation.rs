//! A request to a model, in no provider's form.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::json::{Json, Replacement};

pub(super) const LONG_INTEGER: &str = "\0integer ";
pub(crate) use crate::wire::Wire;

/// The start of an id that Binex has made up for a tool call.
const OWN_ID_PREFIX: &str = "bx";
/// Mistral takes ids of nine letters and digits only, and every other provider takes those too.
const OWN_ID_LEN: usize = 9;

/// Sampling settings, under the names that Chat Completions gives them, and Ollama's options.
pub(crate) type Settings = Map<String, Value>;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Request {
    pub(crate) messages: Vec<Message>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) settings: Settings,
    /// The JSON schema that the reply is held to, where a provider can do that.
    pub(crate) schema: Option<Value>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Message {
    System(String),
    User(Vec<Part>),
    Assistant(Turn),
    /// The results of the calls in the turn before.
    ToolResults(Vec<ToolResult>),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Part {
    Text(String),
    File(File),
    /// Something else in a request that was read, such as a link to a file, in its wire's own form.
    Other(Value),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct File {
    pub(crate) mime: String,
    pub(crate) name: Option<String>,
    pub(crate) base64: String,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Tool {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) parameters: Value,
}

/// What a model said in one reply.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Turn {
    pub(crate) text: String,
    pub(crate) thinking: String,
    pub(crate) calls: Vec<ToolUse>,
    pub(crate) native: Option<Native>,
}

/// A turn as its provider wrote it: the entries that stand for it in the list of a later request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Native {
    pub(crate) wire: Wire,
    pub(crate) entries: Vec<Json>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ToolUse {
    /// Empty if the provider gave none.
    pub(crate) id: String,
    pub(crate) name: String,
    /// An object, unless the model has slipped. Text that is not JSON is a string here.
    pub(crate) arguments: Json,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct ToolResult {
    pub(crate) call_id: String,
    pub(crate) name: String,
    pub(crate) text: String,
    pub(crate) is_error: bool,
    pub(crate) files: Vec<File>,
}

impl Request {
    /// Takes out what only the provider of the turns so far would accept: its signatures, and its form of ids.
    pub(crate) fn forget_provider(&mut self) {
        let mut round = 0;
        for message in &mut self.messages {
            match message {
                Message::Assistant(turn) => {
                    turn.native = None;
                    if !turn.calls.is_empty() {
                        round += 1;
                    }
                    for (position, call) in turn.calls.iter_mut().enumerate() {
                        call.id = own_id(round, position);
                    }
                }
                Message::ToolResults(results) => {
                    for (position, result) in results.iter_mut().enumerate() {
                        result.call_id = own_id(round, position);
                    }
                }
                Message::System(_) | Message::User(_) => {}
            }
        }
    }

    /// All the system messages, for a wire that has one place for them.
    pub(crate) fn system_prompt(&self) -> Option<String> {
        let mut texts = Vec::new();
        for message in &self.messages {
            if let Message::System(text) = message {
                texts.push(text.as_str());
            }
        }
        if texts.is_empty() { None } else { Some(texts.join("\n\n")) }
    }

    /// Adds a result to those that the request ends with, for wires that give each a message of its own. A result that
    /// does not name its tool gets the name from its call.
    pub(super) fn push_result(&mut self, mut result: ToolResult) {
        if !matches!(self.messages.last(), Some(Message::ToolResults(_))) {
            self.messages.push(Message::ToolResults(Vec::new()));
        }
        if let [.., Message::Assistant(turn), _] = self.messages.as_slice()
            && result.name.is_empty()
            && let Some(call) = turn.calls.iter().find(|call| call.id == result.call_id)
        {
            result.name = call.name.clone();
        }
        if let Some(Message::ToolResults(results)) = self.messages.last_mut() {
            results.push(result);
        }
    }
}

impl Message {
    pub(crate) fn user(text: String) -> Self {
        Self::User(vec![Part::Text(text)])
    }
}

impl Part {
    /// The text of parts that are all text.
    pub(super) fn only_text(parts: &[Self]) -> Option<String> {
        let mut whole = String::new();
        for part in parts {
            let Self::Text(text) = part else { return None };
            whole += text;
        }
        Some(whole)
    }

    /// How many parts make up the first one and the files that go with it.
    pub(super) fn count_of_first_with_files(parts: &[Self]) -> usize {
        let files = parts.iter().skip(1).take_while(|part| matches!(part, Self::File(_)));
        parts.len().min(1) + files.count()
    }
}

impl File {
    pub(super) const PDF: &str = "application/pdf";

    /// A MIME type without its parameters, in the spelling that providers take.
    pub(crate) fn plain_type(mime: &str) -> String {
        let (bare, _) = mime.split_once(';').unwrap_or((mime, ""));
        let bare = bare.trim().to_ascii_lowercase();
        if bare == "image/jpg" { "image/jpeg".to_owned() } else { bare }
    }

    pub(super) fn is_image(&self) -> bool {
        self.mime.starts_with("image/")
    }

    pub(super) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.mime, self.base64)
    }

    pub(super) fn of_data_url(url: &str, name: Option<&str>) -> Option<Self> {
        let (mime, base64) = url.strip_prefix("data:")?.split_once(";base64,")?;
        Some(Self { mime: mime.to_owned(), name: name.map(String::from), base64: base64.to_owned() })
    }

    /// OpenAI wants a name for a PDF, and tells the file's type by the name's ending.
    pub(super) fn pdf_name(&self) -> String {
        match &self.name {
            Some(name) if name.to_lowercase().ends_with(".pdf") => name.clone(),
            Some(name) => format!("{name}.pdf"),
            None => "document.pdf".to_owned(),
        }
    }
}

impl Turn {
    /// Gives an id to each call that has none, or the same as an earlier one. `round` keeps those of two turns apart.
    pub(crate) fn give_distinct_ids(&mut self, round: usize) {
        let mut taken = HashSet::new();
        for (position, call) in self.calls.iter_mut().enumerate() {
            if call.id.is_empty() || !taken.insert(call.id.clone()) {
                call.id = own_id(round, position);
            }
        }
    }

    pub(super) fn add_thinking(&mut self, text: &str) {
        let text = text.trim();
        if !self.thinking.is_empty() && !text.is_empty() {
            self.thinking += "\n\n";
        }
        self.thinking += text;
    }

    /// Providers refuse a history in which a call's arguments are not an object.
    pub(super) fn has_only_object_arguments(&self) -> bool {
        self.calls.iter().all(ToolUse::has_object_arguments)
    }

    /// Whether a wire that needs ids would take the turn back as it came.
    pub(super) fn is_well_formed(&self) -> bool {
        self.has_only_object_arguments() && !self.calls.iter().any(|call| ToolUse::is_own_id(&call.id))
    }
}

impl ToolUse {
    /// Whether Binex has made this id up.
    pub(crate) fn is_own_id(id: &str) -> bool {
        let is_number = |digits: &str| digits.bytes().all(|digit| digit.is_ascii_digit());
        id.len() >= OWN_ID_LEN && id.strip_prefix(OWN_ID_PREFIX).is_some_and(is_number)
    }

    pub(crate) fn has_object_arguments(&self) -> bool {
        self.arguments.raw().starts_with('{')
    }

    /// The arguments as a history may hold them.
    pub(super) fn arguments_text(&self) -> &str {
        if self.has_object_arguments() { self.arguments.raw() } else { "{}" }
    }

    /// A `Value` would round a long integer, so here each is a text that starts with `LONG_INTEGER`.
    pub(super) fn arguments_to_fill_in(&self) -> Value {
        let marked = Json::or_text(self.arguments_text().to_owned()).rewritten(|scalar| {
            if scalar.is_long_integer() {
                Some(Replacement::Text(format!("{LONG_INTEGER}{}", scalar.text)))
            } else {
                None
            }
        });
        serde_json::from_str(marked.raw()).unwrap_or_else(|_| Value::Object(Map::new()))
    }

    pub(super) fn arguments_value(&self) -> Value {
        serde_json::from_str(self.arguments_text()).unwrap_or_else(|_| Value::Object(Map::new()))
    }
}

impl ToolResult {
    /// Takes the texts and the files among the parts of a result that was read.
    pub(super) fn with_parts(mut self, parts: Vec<Part>) -> Self {
        for part in parts {
            match part {
                Part::Text(text) => self.text += &text,
                Part::File(file) => self.files.push(file),
                Part::Other(other) => self.text += &other.to_string(),
            }
        }
        self
    }
}

fn own_id(round: usize, position: usize) -> String {
    format!("{OWN_ID_PREFIX}{round:04}{position:03}")
}
