//! Reads an `http://` or `https://` node. Each value in its request becomes one of the node's inputs.

use super::loader::Loader;
use super::placeholder::{Namespace, Place, Placeholder};
use crate::document::{Fields, Item, Piece, Read, scan};
use crate::workflow::{HttpSettings, InputValue, in_url, setting_input, url_input};

const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
const KEYS: [&str; 6] = ["method", "headers", "query", "json", "form", "body"];
const BODY_KEYS: [&str; 3] = ["json", "form", "body"];

impl Loader<'_> {
    /// All but the address, which is read with the node's inputs.
    pub(super) fn http(&mut self, node: Fields) -> HttpSettings {
        let config = node.get("config").and_then(|config| self.exact_fields(config, &KEYS));
        let bodies = Vec::from_iter(BODY_KEYS.iter().filter_map(|key| config?.key_span(key)));
        if let Some(second) = bodies.get(1) {
            self.findings.error(second, "a request has one body").hint("keep one of `json`, `form` and `body`");
        }
        let method = config.and_then(|config| self.choice(config.get("method")?, &METHODS.map(|name| (name, name))));
        let codes = self.list(node.get("ok_codes"));
        HttpSettings {
            method: method.unwrap_or(if bodies.is_empty() { "GET" } else { "POST" }).to_owned(),
            origin: String::new(),
            path: Vec::new(),
            ok_codes: codes.iter().filter_map(|code| self.scalar(code, "a status", |text| text.parse().ok())).collect(),
        }
    }

    pub(super) fn read_request(
        &mut self,
        settings: &mut HttpSettings,
        node: Fields,
        inputs: &mut Vec<(String, InputValue)>,
    ) {
        if let Some(agent) = node.get("agent") {
            self.read_address(settings, agent, inputs);
        }
        for key in &KEYS[1..] {
            let Some(item) = node.get("config").and_then(|config| config.get(key)) else { continue };
            let mut value = self.input_value(item, Place::Input);
            if let ("headers" | "query", InputValue::Map(entries)) = (*key, &mut value) {
                for (_, entry) in entries {
                    if let InputValue::Text(template) = entry {
                        *template = std::mem::take(template).into_one_word();
                    }
                }
            } else if ["headers", "query", "form"].contains(key)
                && item.as_written().is_none_or(|it| !it.starts_with("${"))
            {
                self.map(item);
            }
            inputs.push((setting_input(key), value));
        }
    }

    fn read_address(
        &mut self,
        settings: &mut HttpSettings,
        item: &Item,
        inputs: &mut Vec<(String, InputValue)>,
    ) -> Option<()> {
        // The first piece has the origin in it, which is whole before any value can follow.
        let mut pieces = vec![String::new()];
        for piece in scan(item.as_written()?.trim()) {
            let text = match piece {
                Piece::Text(text) => text.to_owned(),
                Piece::Placeholder(written) => {
                    let placeholder = Placeholder { written, item, place: Place::Input };
                    let is_in_origin = end_of_origin(&pieces[0]).is_none();
                    let is_in_query = pieces.iter().any(|piece| piece.contains('?'));
                    if !is_in_query && matches!(placeholder.variable(), Some((Namespace::Env, _))) {
                        let value = self.plain_text(item, written, Place::Setting)?;
                        // In a path, a setting may stand for several of its parts.
                        if is_in_origin { value } else { Vec::from_iter(value.split('/').map(in_url)).join("/") }
                    } else if is_in_origin {
                        self.part_of_origin(placeholder, &pieces[0])?
                    } else {
                        let value = self.template(item, written, Place::Input)?.into_one_word();
                        inputs.push((url_input(pieces.len()), InputValue::Text(value)));
                        pieces.push(String::new());
                        continue;
                    }
                }
            };
            pieces.last_mut()?.push_str(&text);
        }
        let end = end_of_origin(&pieces[0]).unwrap_or(pieces[0].len());
        settings.origin = self.url(item, pieces[0].drain(..end).as_str())?;
        settings.path = pieces;
        Some(())
    }

    /// A `${user.*}` may be the whole start of the address, or a whole part of its host, or its port.
    fn part_of_origin(&mut self, placeholder: Placeholder, before: &str) -> Option<String> {
        let Placeholder { written, item, .. } = placeholder;
        if placeholder.variable().is_some() {
            let value = self.plain_text(item, written, Place::Setting)?;
            let is_a_name = value.chars().all(|character| character.is_alphanumeric() || "-_.:".contains(character));
            if before.is_empty() || (before.ends_with(['/', '.', '-', ':']) && is_a_name) {
                return Some(value);
            }
        }
        self.findings
            .error(&placeholder.span_in(self.source), format!("`{written}` could change the host"))
            .hint("write the host out, or take it from `${env.NAME}`, and put a `/` after it");
        None
    }
}

/// Where the path or the query of an address begins.
fn end_of_origin(url: &str) -> Option<usize> {
    let start_of_host = url.find("://")? + "://".len();
    Some(start_of_host + url[start_of_host..].find(['/', '?', '#'])?)
}
