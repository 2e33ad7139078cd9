//! A JSON object that is put together from pieces of other JSON, with their text unchanged.
//!
//! A string grows in its escaped form. So a stream may cut it anywhere, even between the halves of a surrogate pair.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;

use super::fields::{Fields, is_string, text_of};
use crate::json::Json;

#[derive(Default, PartialEq)]
pub(super) struct Draft(IndexMap<String, Member>);

#[derive(PartialEq)]
pub(super) enum Member {
    /// Any JSON.
    Whole(String),
    /// What stands between the quotes of a string.
    Text(String),
    Object(Draft),
    List(Vec<Member>),
}

impl Draft {
    pub(super) fn of(fields: &Fields) -> Self {
        let mut draft = Self::default();
        draft.set_all(fields);
        draft
    }

    pub(super) fn with(mut self, key: &str, member: impl Into<Member>) -> Self {
        self.set(key, member);
        self
    }

    pub(super) fn set(&mut self, key: &str, member: impl Into<Member>) {
        self.0.insert(key.to_owned(), member.into());
    }

    /// Nulls are left out.
    pub(super) fn set_all(&mut self, fields: &Fields) {
        for (key, raw) in fields.iter() {
            self.set(key, raw);
        }
    }

    /// Adds a string to the end of one. Any other value is added as its text.
    pub(super) fn append(&mut self, key: &str, piece: &RawValue) {
        let quoted;
        let literal = if is_string(piece) {
            piece.get()
        } else {
            quoted = Json::of(piece.get());
            quoted.raw()
        };
        match self.0.get_mut(key) {
            Some(Member::Text(text)) => *text += inside_quotes(literal),
            Some(_) | None => self.set(key, Member::Text(inside_quotes(literal).to_owned())),
        }
    }

    /// Appends the string that `fields` has under the same key, if it has one.
    pub(super) fn append_from(&mut self, fields: &Fields, key: &str) {
        if let Some(piece) = fields.get(key) {
            self.append(key, piece);
        }
    }

    /// Adds an item to the end of a list.
    pub(super) fn push(&mut self, key: &str, item: impl Into<Member>) {
        match self.0.get_mut(key) {
            Some(Member::List(items)) => items.push(item.into()),
            Some(_) | None => self.set(key, Member::List(vec![item.into()])),
        }
    }

    pub(super) fn remove(&mut self, key: &str) -> Option<Member> {
        self.0.shift_remove(key)
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub(super) fn holds(&self, key: &str, raw: &RawValue) -> bool {
        self.0.get(key) == Some(&raw.into())
    }

    /// A string as it stands between its quotes. Empty for any other member.
    pub(super) fn escaped(&self, key: &str) -> &str {
        if let Some(Member::Text(text)) = self.0.get(key) { text } else { "" }
    }

    pub(super) fn text(&self, key: &str) -> String {
        text_of(&format!("\"{}\"", self.escaped(key)))
    }

    /// Takes out a string that holds JSON, and gives that JSON. Text that is not JSON stays a string.
    pub(super) fn take_as_json(&mut self, key: &str) -> Option<Member> {
        let text = self.text(key);
        let string = self.remove(key)?;
        if text.trim().is_empty() {
            return None;
        }
        Some(if is_json(&text) { Member::Whole(text) } else { string })
    }

    /// About the length of its JSON.
    pub(super) fn size(&self) -> usize {
        self.0.iter().map(|(key, member)| key.len() + member.size()).sum()
    }

    pub(super) fn into_text(self) -> String {
        let mut json = String::with_capacity(self.size() + 256);
        Member::Object(self).write_to(&mut json);
        json
    }

    pub(super) fn into_json(self) -> Json {
        Json::parse(self.into_text()).expect("a draft is made of whole JSON values")
    }
}

impl Member {
    pub(super) fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self::Whole(Json::of(value).raw().to_owned())
    }

    pub(super) fn size(&self) -> usize {
        match self {
            Self::Whole(text) | Self::Text(text) => text.len(),
            Self::Object(draft) => draft.size(),
            Self::List(items) => items.iter().map(Self::size).sum(),
        }
    }

    fn write_to(self, json: &mut String) {
        match self {
            Self::Whole(text) => *json += &text,
            Self::Text(text) => json.extend(["\"", &text, "\""]),
            Self::Object(draft) => {
                json.push('{');
                for (position, (key, member)) in draft.0.into_iter().enumerate() {
                    json.extend([if position > 0 { "," } else { "" }, Json::of(&key).raw(), ":"]);
                    member.write_to(json);
                }
                json.push('}');
            }
            Self::List(items) => {
                json.push('[');
                for (position, item) in items.into_iter().enumerate() {
                    *json += if position > 0 { "," } else { "" };
                    item.write_to(json);
                }
                json.push(']');
            }
        }
    }
}

impl From<&RawValue> for Member {
    fn from(raw: &RawValue) -> Self {
        if is_string(raw) { Self::Text(inside_quotes(raw.get()).to_owned()) } else { Self::Whole(raw.get().to_owned()) }
    }
}

impl From<&str> for Member {
    fn from(text: &str) -> Self {
        Self::Text(inside_quotes(Json::of(text).raw()).to_owned())
    }
}

impl From<Draft> for Member {
    fn from(draft: Draft) -> Self {
        Self::Object(draft)
    }
}

impl<T: Into<Member>> From<Vec<T>> for Member {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}

fn inside_quotes(literal: &str) -> &str {
    &literal[1..literal.len() - 1]
}
