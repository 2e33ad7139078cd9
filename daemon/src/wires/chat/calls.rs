//! Puts streamed tool calls together from their pieces.
//!
//! OpenAI gives each call an `index` from 0, and its `id` and `name` once, in its first piece. Other servers count from 1,
//! give every call index 0 or none, repeat the id or the name in every piece, make up an id for each piece, give all calls
//! one id, or send a finished call again. So a piece is first matched to the call that it most likely belongs to, and then
//! what it carries decides whether it continues that call or opens another.

use std::collections::HashSet;

use serde_json::value::RawValue;

use super::nesting::Nesting;
use crate::json::Json;
use crate::wires::draft::Draft;
use crate::wires::fields::{Fields, is_string, text_of};

#[derive(Default)]
pub(super) struct Calls(Vec<Call>);

#[derive(Default)]
struct Call {
    index: Option<u64>,
    id: String,
    name: String,
    /// Its members other than those above, such as a signature.
    others: Draft,
    /// The members of its `function` other than the name.
    function: Draft,
    nesting: Nesting,
    /// Whether it was opened by a piece that may only have repeated an earlier call.
    may_be_a_repeat: bool,
}

struct Piece<'a> {
    index: Option<u64>,
    id: String,
    name: String,
    /// `None` if they are empty.
    arguments: Option<&'a RawValue>,
}

enum Role {
    Continues(usize),
    Opens,
    /// It opens a call, or else says again what is known of the last one.
    OpensOrRepeats,
}

impl Calls {
    pub(super) fn push(&mut self, fields: &Fields) {
        let function = fields.object("function");
        let piece = Piece {
            index: fields.index("index"),
            id: fields.text("id"),
            name: function.text("name"),
            arguments: function.get("arguments").filter(|raw| raw.get() != "\"\""),
        };
        let call = match self.role_of(&piece) {
            Role::Continues(position) => &mut self.0[position],
            Role::Opens => self.0.push_mut(Call { index: piece.index, ..Call::default() }),
            Role::OpensOrRepeats => {
                self.0.push_mut(Call { index: piece.index, may_be_a_repeat: true, ..Call::default() })
            }
        };
        call.take(piece);
        for (key, raw) in fields.iter().filter(|(key, _)| !matches!(*key, "index" | "id" | "function")) {
            call.others.set(key, raw);
        }
        for (key, raw) in function.iter().filter(|(key, _)| !matches!(*key, "name" | "arguments")) {
            call.function.set(key, raw);
        }
    }

    fn role_of(&self, piece: &Piece) -> Role {
        let Some(position) = self.likeliest_call(piece) else { return Role::Opens };
        let call = &self.0[position];
        if piece.name.is_empty() || call.name.is_empty() {
            let has_other_id = !piece.id.is_empty() && piece.id != call.id;
            // A call's id may come before its name.
            let opens = has_other_id && !call.id.is_empty() && piece.arguments.is_none() && call.is_complete();
            return if opens { Role::Opens } else { Role::Continues(position) };
        }
        let has_other_id = !piece.id.is_empty() && !call.id.is_empty() && piece.id != call.id;
        let has_same_id = !piece.id.is_empty() && piece.id == call.id;
        let has_other_name = piece.name != call.name;
        if !call.has_arguments() {
            // With nothing else to go by, a second name under one index is the rest of the first.
            let may_be_rest_of_name = !call.may_be_a_repeat && (piece.index.is_some() || has_same_id);
            let opens = has_other_id || (has_other_name && !may_be_rest_of_name);
            return if opens { Role::Opens } else { Role::Continues(position) };
        }
        if has_other_name || (has_other_id && piece.may_be_first()) {
            Role::Opens
        } else if !call.is_complete() {
            Role::Continues(position)
        } else {
            Role::OpensOrRepeats
        }
    }

    fn likeliest_call(&self, piece: &Piece) -> Option<usize> {
        let fits_index = |call: &Call| piece.index.is_none() || call.index.is_none() || call.index == piece.index;
        if !piece.id.is_empty()
            && let Some(position) = self.0.iter().rposition(|call| call.id == piece.id && fits_index(call))
        {
            return Some(position);
        }
        if let Some(position) = self.0.iter().rposition(fits_index) {
            return Some(position);
        }
        // Some servers count pieces in place of calls.
        let last = self.0.last()?;
        let is_its_rest = piece.name.is_empty() && (piece.id.is_empty() || piece.id == last.id) && !last.is_complete();
        if is_its_rest { Some(self.0.len() - 1) } else { None }
    }

    pub(super) fn size(&self) -> usize {
        self.0.iter().map(|call| call.id.len() + call.name.len() + call.others.size() + call.function.size()).sum()
    }

    pub(super) fn into_whole_calls(mut self) -> Vec<Draft> {
        self.0.retain(|call| !call.name.is_empty() || call.has_arguments());
        let mut known = HashSet::new();
        self.0.retain(|call| {
            let is_new = known.insert(call.identity());
            // Without ids, two calls that are alike are taken for two.
            let is_sent_again = !is_new && !call.id.is_empty();
            !(call.may_be_a_repeat && (is_sent_again || !call.has_arguments()))
        });
        if self.0.iter().all(|call| call.index.is_some()) {
            self.0.sort_by_key(|call| call.index);
        }
        let mut calls = Vec::new();
        for Call { id, name, others, function, .. } in self.0 {
            calls.push(others.with("id", id.as_str()).with("function", function.with("name", name.as_str())));
        }
        calls
    }
}

impl Piece<'_> {
    /// Whether a call's arguments could begin as this piece does.
    fn may_be_first(&self) -> bool {
        self.arguments.is_none_or(|raw| !is_string(raw) || text_of(raw.get()).trim_start().starts_with('{'))
    }
}

impl Call {
    fn take(&mut self, piece: Piece) {
        if self.id.is_empty() {
            self.id = piece.id;
        }
        if piece.name != self.name {
            self.name += &piece.name;
        }
        let Some(arguments) = piece.arguments else { return };
        // An object comes whole. Some servers send `{}` before the real arguments, or all of them again after the last.
        let is_placeholder = self.arguments() == "{}" && arguments.get().starts_with("\"{");
        let is_sent_again = self.is_complete() && self.function.holds("arguments", arguments);
        if !is_string(arguments) || is_placeholder || is_sent_again {
            self.function.remove("arguments");
            self.nesting = Nesting::default();
        }
        if is_string(arguments) {
            self.nesting.read(&text_of(arguments.get()));
        } else {
            self.nesting.read(arguments.get());
        }
        self.function.append("arguments", arguments);
    }

    fn arguments(&self) -> &str {
        self.function.escaped("arguments")
    }

    fn has_arguments(&self) -> bool {
        !self.arguments().is_empty()
    }

    fn is_complete(&self) -> bool {
        self.nesting.is_closed()
    }

    /// A call that is sent again may have its arguments spaced differently.
    fn identity(&self) -> (String, String, String) {
        let text = self.function.text("arguments");
        let arguments = match Json::parse(text.clone()) {
            Ok(json) => json.compact().raw().to_owned(),
            Err(_) => text,
        };
        (self.id.clone(), self.name.clone(), arguments)
    }
}
