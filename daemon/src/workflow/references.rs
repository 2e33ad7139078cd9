//! Reads `${…}`: fills in `env` and `user`, and resolves node references to their nodes.

use binex_proto::Severity;

use super::load::{Loader, Purpose};
use super::template::{InputValue, Reference, Segment, Step, Template};
use crate::document::{Item, Piece, Span, Value, nearest, scan};
use crate::model::Json;

/// Where a text stands, which decides what its placeholders may be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// A setting: variables only, and all must be set.
    Setting,
    /// Text for people, such as a description: variables only.
    Label,
    /// Settings for user code: variables only.
    Config,
    /// Text that names no node stays as it is.
    Prompt,
    Input,
    Condition,
}

impl Loader<'_> {
    /// `None` if a variable that the text cannot do without is missing.
    pub(super) fn template(&mut self, item: &Item, text: &str, place: Place) -> Option<Template> {
        let mut template = Template::default();
        let mut complete = true;
        for piece in scan(text) {
            let written = match piece {
                Piece::Text(text) => {
                    template.push_text(text);
                    continue;
                }
                Piece::Placeholder(written) => written,
            };
            let inside = written[2..written.len() - 1].trim();
            let at = |loader: &Self| loader.span_of(item, written);
            match inside.split_once('.') {
                Some((scope @ ("env" | "user"), name)) => match self.variable(scope, name) {
                    Some(value) => template.push_text(value),
                    None => {
                        self.report_unset(&at(self), scope, name, place);
                        complete = false;
                        template.push_text(written);
                    }
                },
                _ if matches!(place, Place::Prompt | Place::Input)
                    && let Some(item) = self.item_reference(inside) =>
                {
                    template.0.push(Segment::Reference(item));
                }
                Some(_) if !matches!(place, Place::Setting | Place::Label | Place::Config) => {
                    match self.reference(inside, place, at) {
                        Some(reference) => template.0.push(Segment::Reference(reference)),
                        None if place == Place::Condition => return None,
                        None => template.push_text(written),
                    }
                }
                _ => template.push_text(written),
            }
        }
        (complete || place != Place::Setting).then_some(template)
    }

    pub(super) fn plain_text(&mut self, item: &Item, text: &str, place: Place) -> Option<String> {
        if !text.contains("${") {
            return Some(text.to_owned());
        }
        Some(self.template(item, text, place)?.render(&mut |_| Json::null()))
    }

    /// Any value, with its variables filled in.
    pub(super) fn plain_json(&mut self, item: &Item) -> Json {
        self.input_value(item, Place::Config).render(&mut |_| Json::null())
    }

    pub(super) fn input_value(&mut self, item: &Item, place: Place) -> InputValue {
        match &item.value {
            Value::Null => InputValue::Scalar(Json::null()),
            Value::Bool(flag) => InputValue::Scalar(Json::of(flag)),
            Value::Number(text) => InputValue::Scalar(Json::parse(text.clone()).unwrap_or_else(|_| Json::of(text))),
            Value::Text(text) => InputValue::Text(self.template(item, text, place).unwrap_or_default()),
            Value::List(items) => InputValue::List(items.iter().map(|item| self.input_value(item, place)).collect()),
            Value::Map(map) => InputValue::Map(
                map.iter().map(|(key, entry)| (key.clone(), self.input_value(&entry.item, place))).collect(),
            ),
        }
    }

    fn report_unset(&mut self, span: &Span, scope: &str, name: &str, place: Place) {
        let is_needed = scope == "env" || place == Place::Setting || place != Place::Label && self.reaches_a_model;
        let severity = if is_needed && self.purpose == Purpose::Run { Severity::Error } else { Severity::Warning };
        self.unset_count += 1;
        let finding = self.findings.add(severity, span, format!("`${{{scope}.{name}}}` is not set"));
        if scope == "env" {
            finding.hint(format!("export {name}, or add it to the project's .env"));
        } else {
            let given = self.bindings.vars.keys().map(String::as_str);
            let note = nearest(name, given).map_or(String::new(), |near| format!(" (you passed `{near}`)"));
            finding.hint(format!("pass --var {name}=VALUE{note}"));
        }
    }

    /// `${item}`, in a `foreach` node.
    fn item_reference(&self, inside: &str) -> Option<Reference> {
        let rest = inside.strip_prefix("item").filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?;
        let node = self.fanning_out.filter(|_| !self.outputs.contains_key("item"))?;
        Some(Reference { path: path_of(rest), ..Reference::to(node) })
    }

    fn reference(&mut self, inside: &str, place: Place, at: impl Fn(&Self) -> Span) -> Option<Reference> {
        // An id may hold dots, so the longest one that fits is meant.
        let mut splits = inside.rmatch_indices('.').map(|(dot, _)| (&inside[..dot], &inside[dot + 1..]));
        let Some((id, node, rest)) = splits.find_map(|(id, rest)| Some((id, self.index_of(id)?, rest))) else {
            if place != Place::Prompt {
                let (id, _) = inside.rsplit_once('.')?;
                self.findings
                    .error(&at(self), format!("`${{{inside}}}` names no node"))
                    .hint("write `$${` for a literal `${`")
                    .suggest(id, self.outputs.keys().map(String::as_str).chain(["user", "env"]));
            }
            return None;
        };
        let declared = &self.outputs[node];
        let end = rest.find(['.', '[']).filter(|_| !declared.iter().any(|name| name == rest));
        let (output, path) = rest.split_at(end.unwrap_or(rest.len()));
        let position = declared.iter().position(|name| name == output);
        if position.is_none() && !declared.is_empty() {
            let severity = if place == Place::Input { Severity::Error } else { Severity::Warning };
            self.findings
                .add(severity, &at(self), format!("`{id}` declares no output `{output}`"))
                .hint(format!("its outputs are: {}", declared.join(", ")))
                .suggest(output, declared.iter().map(String::as_str));
        }
        Some(Reference { node, output: output.to_owned(), position, path: path_of(path) })
    }

    /// Where a placeholder stands within a value, which may be a block below its key.
    fn span_of(&self, item: &Item, written: &str) -> Span {
        let start = item.span.start;
        let reach = start + 4 * item.as_written().map_or(0, str::len) + 200;
        let nearby = &self.source[start..self.source.floor_char_boundary(reach)];
        nearby.find(written).map_or(item.span.clone(), |at| start + at..start + at + written.len())
    }
}

/// Reads `.items[0].name`.
fn path_of(written: &str) -> Vec<Step> {
    written.split(['.', '[', ']']).filter(|key| !key.is_empty()).map(|key| Step::Field(key.to_owned())).collect()
}
