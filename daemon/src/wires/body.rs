//! The body of a request while a wire writes it, with the settings that have yet to find a place in it.

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Map, Value};

use super::abilities::Abilities;
use super::conversation::{File, Part, Request, Settings, ToolResult, Turn, Wire};
use super::fields::Fields;
use crate::json::Json;

/// Each setting that a wire has: its name here, and its path in the wire's body.
pub(super) type SettingPaths = &'static [(&'static str, &'static str)];

/// How one request is to be written.
pub(crate) struct Sending<'a> {
    pub(crate) model: &'a str,
    pub(crate) dialect: Dialect,
    pub(crate) stream: bool,
    /// These take the place of the request's own.
    pub(crate) settings: Settings,
    /// The token limit for a wire that needs one, in place of the model's usual maximum.
    pub(crate) default_limit: Option<u64>,
    pub(crate) caching: Caching,
    /// What the provider has refused.
    pub(crate) without: &'a [Extra],
    /// Merged into the body last.
    pub(crate) extra_body: Option<&'a Map<String, Value>>,
}

/// A provider's own way with a wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Standard,
    DeepSeek,
    Mistral,
    Vertex,
}

/// Which parts of a prompt will be sent again, and so are worth the surcharge for caching them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Caching {
    pub(crate) opening: Repeated,
    /// Whether the next request will begin with the whole of this one.
    pub(crate) is_continued: bool,
}

/// How much of its opening a request shares with others.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Repeated {
    #[default]
    Nothing,
    /// The tools and the system prompt.
    System,
    /// Those, and the first part of the first user message with the files that follow it.
    FirstPart,
}

/// Something that Binex adds to a request by itself, and that a call can do without.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extra {
    Schema,
    StreamedUsage,
    CacheMarks,
    /// The model's turns as they came, with their thinking.
    NativeTurns,
    EncryptedReasoning,
    /// The files in tools' results.
    ToolFiles,
    DefaultLimit(u64),
}

pub(crate) struct Written {
    pub(crate) body: Vec<u8>,
    pub(crate) extras: Vec<Extra>,
    /// The settings that the wire has no place for.
    pub(crate) unsent: Vec<String>,
    /// What the author should know about how the request differs from what was asked.
    pub(crate) notices: Vec<String>,
}

/// The type of a file that a wire cannot carry.
#[derive(Debug, PartialEq)]
pub(crate) struct Unsendable(pub(crate) String);

pub(super) struct Body<'a> {
    pub(super) sending: Sending<'a>,
    pub(super) abilities: Abilities,
    members: Value,
    /// The list that holds the conversation.
    entries: Vec<Entry>,
    extras: Vec<Extra>,
    notices: Vec<String>,
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Entry {
    Plain(Value),
    Native(Json),
}

impl<'a> Body<'a> {
    pub(super) fn new(sending: Sending<'a>) -> Self {
        Self {
            abilities: Abilities::of(sending.model),
            sending,
            members: Value::Object(Map::new()),
            entries: Vec::new(),
            extras: Vec::new(),
            notices: Vec::new(),
        }
    }

    /// `path` has dots between its keys.
    pub(super) fn set(&mut self, path: &str, value: impl Into<Value>) {
        let mut place = &mut self.members;
        for key in path.split('.') {
            place = &mut place[key];
        }
        *place = value.into();
    }

    pub(super) fn push(&mut self, entry: Value) {
        self.entries.push(Entry::Plain(entry));
    }

    pub(super) fn push_native(&mut self, entry: Json) {
        self.entries.push(Entry::Native(entry));
    }

    /// The entries of a turn, if they are of this wire and the provider takes them back.
    pub(super) fn native_entries<'t>(&mut self, turn: &'t Turn, wire: Wire) -> Option<&'t [Json]> {
        let native = turn.native.as_ref()?;
        if native.wire == wire && self.uses(Extra::NativeTurns) { Some(&native.entries) } else { None }
    }

    /// Whether an extra may go into the request. It is then listed as sent.
    pub(super) fn uses(&mut self, extra: Extra) -> bool {
        let is_allowed = !self.sending.without.contains(&extra);
        if is_allowed && !self.extras.contains(&extra) {
            self.extras.push(extra);
        }
        is_allowed
    }

    pub(super) fn schema_of<'r>(&mut self, request: &'r Request) -> Option<&'r Value> {
        let schema = request.schema.as_ref()?;
        if self.uses(Extra::Schema) { Some(schema) } else { None }
    }

    pub(super) fn caching(&mut self) -> Caching {
        let wanted = self.sending.caching;
        if wanted != Caching::default() && self.uses(Extra::CacheMarks) { wanted } else { Caching::default() }
    }

    pub(super) fn notice(&mut self, text: String) {
        self.notices.push(text);
    }

    pub(super) fn take_setting(&mut self, name: &str) -> Option<Value> {
        self.sending.settings.shift_remove(name)
    }

    pub(super) fn move_settings(&mut self, paths: SettingPaths) {
        for (name, path) in paths {
            if let Some(value) = self.take_setting(name) {
                self.set(path, value);
            }
        }
    }

    pub(super) fn take_effort(&mut self) -> Option<String> {
        self.take_setting("reasoning_effort")?.as_str().map(String::from)
    }

    /// The limit on the reply, under either of its names.
    pub(super) fn take_token_limit(&mut self) -> Option<u64> {
        let completion_limit = self.take_setting("max_completion_tokens");
        self.take_setting("max_tokens").or(completion_limit)?.as_u64()
    }

    /// The node's limit, or else the most that the model can write.
    pub(super) fn token_limit_or(&mut self, usual: u64) -> u64 {
        if let Some(limit) = self.take_token_limit() {
            return limit;
        }
        let limit = self.sending.default_limit.unwrap_or(usual);
        self.uses(Extra::DefaultLimit(limit));
        limit
    }

    /// A result's text, and those of its files that `write` can write. The model is told of the others.
    pub(super) fn result_with_files(
        &mut self,
        result: &ToolResult,
        write: impl Fn(&File) -> Option<Value>,
    ) -> (String, Vec<Value>) {
        let mut text = result.text.clone();
        let mut written = Vec::new();
        for file in &result.files {
            match write(file) {
                Some(part) if self.uses(Extra::ToolFiles) => written.push(part),
                Some(_) | None => {
                    text += &format!("\n[The file of type {} cannot be shown to you.]", file.mime);
                    self.notice(format!("the model cannot be shown the {} that `{}` gave", file.mime, result.name));
                }
            }
        }
        (text, written)
    }

    /// `list_key` is the member that holds the conversation.
    pub(super) fn finish(mut self, list_key: &str) -> Written {
        if let Some(extra_body) = self.sending.extra_body {
            merge(&mut self.members, extra_body);
        }
        let whole = Whole { members: &self.members, list_key, entries: &self.entries };
        Written {
            body: serde_json::to_vec(&whole).expect("JSON values can be written"),
            extras: self.extras,
            unsent: self.sending.settings.into_iter().map(|(name, _)| name).collect(),
            notices: self.notices,
        }
    }
}

/// Writes a user's parts. `file` gives `None` for a file that the wire cannot carry.
pub(super) fn write_parts(
    parts: &[Part],
    text: impl Fn(&str) -> Value,
    file: impl Fn(&File) -> Option<Value>,
) -> Result<Vec<Value>, Unsendable> {
    let mut written = Vec::new();
    for part in parts {
        written.push(match part {
            Part::Text(words) => text(words),
            Part::File(content) => file(content).ok_or_else(|| Unsendable(content.mime.clone()))?,
            Part::Other(other) => other.clone(),
        });
    }
    Ok(written)
}

/// The settings in the body of a request that is read.
pub(super) fn read_settings(body: &Fields, paths: SettingPaths) -> Settings {
    let mut settings = Settings::new();
    for (name, path) in paths {
        let value = match path.split_once('.') {
            Some((group, key)) => body.object(group).value(key),
            None => body.value(path),
        };
        if !value.is_null() {
            settings.insert((*name).to_owned(), value);
        }
    }
    settings
}

/// Objects are merged at every depth. A null takes a member out.
fn merge(target: &mut Value, additions: &Map<String, Value>) {
    let Value::Object(members) = target else { return };
    for (key, addition) in additions {
        if let Value::Object(inner) = addition
            && let Some(existing) = members.get_mut(key)
            && existing.is_object()
        {
            merge(existing, inner);
        } else if addition.is_null() {
            members.shift_remove(key);
        } else {
            members.insert(key.clone(), addition.clone());
        }
    }
}

struct Whole<'a> {
    members: &'a Value,
    list_key: &'a str,
    entries: &'a [Entry],
}

impl Serialize for Whole<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if let Value::Object(members) = self.members {
            for (key, value) in members {
                map.serialize_entry(key, value)?;
            }
        }
        map.serialize_entry(self.list_key, self.entries)?;
        map.end()
    }
}
