//! Reads text that may hold `${…}`. Variables are filled in at once, and references to nodes are kept for the run.

use binex_proto::Severity;

use super::inputs::Declared;
use super::loader::Loader;
use super::options::Purpose;
use super::placeholder::{Namespace, Place, Placeholder};
use super::references::Resolution;
use crate::document::{Findings, Item, Piece, Read, Value, nearest, scan};
use crate::model::Json;
use crate::workflow::condition_syntax::is_left_side;
use crate::workflow::template::Segment;
use crate::workflow::{InputValue, Template};

impl Read for Loader<'_> {
    fn findings(&mut self) -> &mut Findings {
        &mut self.findings
    }

    fn expand(&mut self, item: &Item, text: &str) -> Option<String> {
        self.plain_text(item, text, Place::Setting)
    }
}

impl Loader<'_> {
    /// `None` if a setting has a variable that is unset, or a condition has a reference that names no node. Any other
    /// placeholder that cannot be resolved stays as it was written.
    pub(super) fn template(&mut self, item: &Item, text: &str, place: Place) -> Option<Template> {
        let mut template = Template::default();
        let mut has_unset_variable = false;
        let pieces = scan(text);
        for (index, piece) in pieces.iter().enumerate() {
            let placeholder = match *piece {
                Piece::Placeholder(written) => Placeholder { written, item, place },
                Piece::Text(text) => {
                    template.push_text(text);
                    continue;
                }
            };
            if let Some((namespace, name)) = placeholder.variable() {
                let value = self.text_of_variable(placeholder, namespace, name);
                has_unset_variable |= value.is_none();
                let value = value.as_deref().unwrap_or(placeholder.written);
                if place == Place::Condition && is_compared(&template, pieces.get(index + 1)) {
                    template.segments.push(Segment::Variable(value.to_owned()));
                } else {
                    template.push_text(value);
                }
            } else {
                match self.resolve_reference(placeholder) {
                    Resolution::Reference(reference) => template.segments.push(Segment::Reference(reference)),
                    Resolution::UnknownNode if place == Place::Condition => return None,
                    Resolution::UnknownNode | Resolution::NoReference => template.push_text(placeholder.written),
                }
            }
        }
        if has_unset_variable && place == Place::Setting { None } else { Some(template) }
    }

    fn text_of_variable(&mut self, placeholder: Placeholder, namespace: Namespace, name: &str) -> Option<String> {
        match self.declared_value(placeholder) {
            Declared::Value(value) => return Some(value.text().into_owned()),
            Declared::WithoutValue => return None,
            Declared::No => {}
        }
        let value = self.use_variable(namespace, name);
        if value.is_none() {
            self.report_unset(placeholder, namespace, name);
        }
        value.map(String::from)
    }

    /// A text with its variables filled in, for a place that takes no references.
    pub(super) fn plain_text(&mut self, item: &Item, text: &str, place: Place) -> Option<String> {
        if !text.contains("${") {
            return Some(text.to_owned());
        }
        Some(self.template(item, text, place)?.render_without_references())
    }

    /// Any value, with its variables filled in.
    pub(super) fn plain_json(&mut self, item: &Item) -> Json {
        self.input_value(item, Place::Config).render_without_references()
    }

    pub(super) fn input_value(&mut self, item: &Item, place: Place) -> InputValue {
        match &item.value {
            Value::Null => InputValue::Scalar(Json::null()),
            Value::Bool(flag) => InputValue::Scalar(Json::of(flag)),
            Value::Number(text) => InputValue::Scalar(Json::parse(text.clone()).unwrap_or_else(|_| Json::of(text))),
            Value::Text(text) => {
                if let Some(json) = self.typed_variable(item, text, place) {
                    return InputValue::Scalar(json);
                }
                InputValue::Text(self.template(item, text, place).unwrap_or_default())
            }
            Value::List(items) => InputValue::List(items.iter().map(|item| self.input_value(item, place)).collect()),
            Value::Map(_) => InputValue::Map(self.input_values(Some(item), place)),
        }
    }

    /// The values of an optional mapping, with their keys.
    pub(super) fn input_values(&mut self, mapping: Option<&Item>, place: Place) -> Vec<(String, InputValue)> {
        let entries = self.entries(mapping);
        entries.iter().map(|(key, entry)| (key.clone(), self.input_value(&entry.item, place))).collect()
    }

    /// A value that is only a `${user.*}` has the type of that input. A string stays a template, as any other variable.
    fn typed_variable(&mut self, item: &Item, text: &str, place: Place) -> Option<Json> {
        let is_whole = |piece: &Piece| matches!(piece, Piece::Placeholder(written) if *written == text);
        if !text.starts_with("${") || !scan(text).iter().any(is_whole) {
            return None;
        }
        match self.quietly(|loader| loader.declared_value(Placeholder { written: text, item, place })) {
            Declared::Value(value) => Some(value).filter(|value| !value.is_string()),
            Declared::No if place == Place::Input => self.structured_variable(text),
            Declared::No | Declared::WithoutValue => None,
        }
    }

    /// In a nested run, an input that is only a `${user.*}` keeps the JSON type that the calling workflow gave it.
    fn structured_variable(&mut self, text: &str) -> Option<Json> {
        let name = text.strip_prefix("${user.")?.strip_suffix('}')?;
        if !self.structured_vars.contains(name) {
            return None;
        }
        match self.use_variable(Namespace::User, name)? {
            "" => Some(Json::null()),
            json => Json::parse(json.to_owned()).ok(),
        }
    }

    fn report_unset(&mut self, placeholder: Placeholder, namespace: Namespace, name: &str) {
        self.unset_count += 1;
        if namespace == Namespace::User && self.purpose == Purpose::Form {
            return;
        }
        let severity = self.severity_of_unset(namespace, placeholder.place);
        if namespace == Namespace::User && severity == Severity::Error {
            self.unset_vars.insert(name.to_owned());
        }
        let hint = match namespace {
            Namespace::Env => format!("export {name}, or add it to the project's .env"),
            Namespace::User => match nearest(name, self.bindings.vars.keys().map(String::as_str)) {
                Some(passed) => format!("pass --var {name}=VALUE (you passed `{passed}`)"),
                None => format!("pass --var {name}=VALUE"),
            },
        };
        let message = format!("`${{{}}}` is not set", placeholder.inside());
        self.findings.add(severity, &placeholder.span_in(self.source), message).hint(hint);
    }

    fn severity_of_unset(&self, namespace: Namespace, place: Place) -> Severity {
        if self.purpose.only_checks() {
            Severity::Warning
        } else if namespace == Namespace::Env || place == Place::Setting {
            Severity::Error
        } else if place == Place::Label || self.current_node.is_echo {
            Severity::Warning
        } else {
            self.purpose.severity_of_new_rules()
        }
    }
}

/// Whether a variable that follows the template so far is the left side of a comparison.
fn is_compared(so_far: &Template, next: Option<&Piece>) -> bool {
    let before = match so_far.segments.last() {
        None => "",
        Some(Segment::Text(text)) => text,
        Some(Segment::Reference(_) | Segment::Variable(_)) => return false,
    };
    let Some(Piece::Text(after)) = next else { return false };
    is_left_side(before, after)
}
